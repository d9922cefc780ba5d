import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from teachtext import Workspace
from teachtext.base.errors import InputError
from teachtext.base.files import text_key
from teachtext.store import upkeep
from teachtext.store.segment import ABSENT, Rows
from tests.synthetic import QUICK, fill, spec

SPEC = spec("numbers")
KEYS = [text_key(str(number)) for number in range(40)]


def write(cache, number):
    cache.write(SPEC, {KEYS[number]: Rows(np.full((1, 2), number), np.array([number]))})


def numbers(feature, count):
    return [(rows.values[0, 0], rows.times[0]) for _, rows in sorted(feature.read(KEYS[:count]))]


def test_compaction_keeps_every_state_and_a_reader_that_opened_before_it(workspace):
    cache = workspace.cache
    cache.write(SPEC, {KEYS[10]: ABSENT}, {KEYS[11]: "cut short", KEYS[0]: "hung once"})
    for number in (0, 1, 2, 1):
        write(cache, number)
    before = cache.open(SPEC)
    assert workspace.cache_compact() == {"merged": 5, "written": 1}
    after = cache.open(SPEC)
    assert (len(after.segments), after.lengths, after.failed) == (1, before.lengths, {KEYS[11]: "cut short"})
    assert numbers(before, 3) == numbers(after, 3) == [(0, 0), (1, 1), (2, 2)]


def test_a_writer_and_reader_lose_nothing_beside_two_processes_that_compact(workspace, tmp_path):
    script = (
        "import os, random, time, teachtext, zarr\n"
        f"workspace = teachtext.Workspace({str(workspace.path)!r}); print(flush=True)\n"
        f"while not os.path.exists({str(tmp_path / 'stop')!r}):\n"
        # Without a pause the two would merge each other's copies for ever, and the reader would never catch up.
        "    workspace.cache_compact(); workspace.cache_verify(); time.sleep(random.uniform(0.02, 0.2))"
    )
    write(workspace.cache, 0)
    others = [subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) for _ in range(2)]
    try:
        for other in others:
            other.stdout.readline()
        for number in range(len(KEYS)):
            write(workspace.cache, number)
            assert numbers(workspace.cache.open(SPEC), number + 1) == [(own, own) for own in range(number + 1)]
    finally:
        (tmp_path / "stop").touch()
    assert [other.communicate() and other.returncode for other in others] == [0, 0]
    assert len(workspace.cache.open(SPEC).segments) < len(KEYS)
    assert list(workspace.cache.root.rglob(".damaged*")) == []


def test_verify_finds_silent_damage_and_sets_it_aside(workspace):
    write(workspace.cache, 0)
    write(workspace.cache, 1)
    chunk = workspace.cache.open(SPEC).segments[1].path / "values/c.0.0"
    before = chunk.stat()
    chunk.write_bytes(bytes(before.st_size))
    os.utime(chunk, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert workspace.cache_verify() == {"segments": 2, "damaged": [f"{chunk} does not match its checksum"]}
    assert workspace.cache.open(SPEC).missing(KEYS[:2]) == KEYS[1:2]


def pruned(result):
    return [Path(item["path"]).name for item in result["items"]]


def test_prune_lists_first_and_spares_what_any_workspace_s_datasets_or_runs_use(workspace, tmp_path):
    other = Workspace(tmp_path / "other", cache=workspace.cache.root)
    fill(other)
    other.train("toy", name="run", **QUICK)
    other.datasets.pin("toy", "experts/move", None)
    write(workspace.cache, 0)
    assert pruned(workspace.cache_prune()) == [SPEC.key]
    assert workspace.cache.open(SPEC).segments
    assert pruned(workspace.cache_prune(delete=True)) == [SPEC.key]
    assert len(os.listdir(workspace.cache.features)) == 6
    assert other.evaluate("run")[0]["videos"] == 20

    shutil.rmtree(other.path)
    with pytest.raises(InputError, match="cannot be seen from here"):
        workspace.cache_prune(delete=True)
    assert len(pruned(workspace.cache_prune(delete=True, forget=[other.path]))) == 6
    assert workspace.cache_prune() == {"deleted": False, "workspaces": [], "items": [], "kept": []}


def test_prune_spares_a_feature_that_a_job_pins_meanwhile(workspace):
    write(workspace.cache, 0)
    looks = iter([[], [SPEC]])
    assert upkeep.prune(workspace.cache, lambda: next(looks), delete=True) == ([], [])
    assert numbers(workspace.cache.open(SPEC), 1) == [(0, 0)]


def test_prune_removes_what_killed_jobs_left_but_not_what_is_being_written(workspace):
    write(workspace.cache, 0)
    old, new = (
        workspace.cache.feature_folder(SPEC) / "segments" / name for name in (".tmp-1-00000000", ".tmp-2-00000000")
    )
    old.mkdir()
    new.mkdir()
    os.utime(old, (0, 0))
    assert pruned(workspace.cache_prune(delete=True)) == [".tmp-1-00000000"]
    assert (old.exists(), new.exists(), len(workspace.cache.open(SPEC).segments)) == (False, True, 1)


def test_upkeep_leaves_other_people_s_files_alone(workspace):
    write(workspace.cache, 0)
    root = workspace.cache.root
    theirs = [root / name for name in ("features/msrvtt/resnet.h5", "features/README", "encoders/mine/a", ".tmp-notes")]
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        for own in (path, path.parent):
            os.utime(own, (0, 0))
    (workspace.cache.feature_folder(SPEC) / "segments/Thumbs.db").touch()
    assert workspace.cache_verify() == {"segments": 1, "damaged": []}
    assert workspace.cache_compact()["merged"] == 0
    assert pruned(workspace.cache_prune(delete=True)) == [SPEC.key]
    assert all(path.exists() for path in theirs)


AS_USERS = """
import os, sys
import numpy as np, zarr
from teachtext import TeachTextError, Workspace
from teachtext.store.segment import Rows
from tests.synthetic import spec

def write(folder, key):
    cache = Workspace(cache=folder).cache
    cache.write(spec("shared"), {key * 32: Rows(np.ones((1, 2)))})

write(sys.argv[2], "0")  # Every import is done before the change of user.
os.umask(0o002)
for user, group, key in ((60001, 60000, "a"), (60002, 60000, "b"), (60003, 60003, "c")):
    sys.stdout.flush()
    if not os.fork():
        os.setgroups([]), os.setgid(group), os.setuid(user)
        workspace = Workspace(cache=sys.argv[1])
        workspace.cache.register(workspace.path)
        try:
            write(sys.argv[1], key)
            workspace.cache_compact()
        except TeachTextError as error:
            print("may not write" in str(error), end=" ")
        print(len(list(workspace.cache.open(spec("shared")).read([key * 32 for key in "abc"]))), flush=True)
        os._exit(0)
    os.wait()
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")
def test_a_group_shares_a_cache_and_others_can_only_read_it(tmp_path):
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 0, 60000)
        os.chmod(folder, 0o2775)
        command = [sys.executable, "-c", AS_USERS, folder, tmp_path]
        output = subprocess.check_output(command, text=True, cwd=Path(__file__).parents[2])
    assert output.splitlines() == ["1", "2", "True 2"]
