import json
import os
import time

import pytest

from teachtext.base import fingerprints
from teachtext.base.errors import InputError, StorageError
from teachtext.base.files import checked_name, read_record, staged, write_record
from teachtext.base.fingerprints import fingerprint


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_behind(tmp_path):
    write_record(tmp_path / "a.json", "run", {"value": 1})
    with pytest.raises(RuntimeError), staged(tmp_path / "a.json") as temporary:
        temporary.write_text("half")
        raise RuntimeError
    assert read_record(tmp_path / "a.json", "run") == {"value": 1}
    assert os.listdir(tmp_path) == ["a.json"]


@pytest.mark.parametrize(("inside", "if_exists"), [("a.json", "replace"), ("a.json", "refuse"), ("", "refuse")])
def test_the_slower_of_two_writers_is_told_that_its_work_was_not_kept(tmp_path, inside, if_exists):
    with pytest.raises(InputError, match="exists already"), staged(tmp_path / "out", if_exists) as slow:
        write_record(slow / inside, "run", {"by": "slow"})
        write_record(tmp_path / "out" / inside, "run", {"by": "quick"})
    assert read_record(tmp_path / "out" / inside, "run") == {"by": "quick"}
    assert os.listdir(tmp_path) == ["out"]


def test_a_writer_may_accept_the_folder_that_another_finished_first(tmp_path):
    with staged(tmp_path / "run", if_exists="keep") as slow:
        write_record(slow / "a.json", "run", {"by": "slow"})
        with staged(tmp_path / "run") as quick:
            write_record(quick / "a.json", "run", {"by": "quick"})
    assert read_record(tmp_path / "run" / "a.json", "run") == {"by": "quick"}


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(StorageError, match=r"run format 99.*Upgrade"):
        read_record(tmp_path / "a.json", "run")


@pytest.mark.parametrize("name", ["", "..", "a/b", ".hidden", "-x", "a b", "a\n", "x" * 101])
def test_names_that_are_no_plain_folder_are_refused(name):
    with pytest.raises(InputError):
        checked_name(name, "run")


def test_a_file_is_hashed_once_until_it_changes_even_with_its_mtime_put_back(tmp_path, monkeypatch):
    path = tmp_path / "a.mp4"
    path.write_bytes(b"one")
    time.sleep(0.05)
    first, _ = fingerprint(tmp_path, ["a.mp4"], tmp_path / "memory")
    with monkeypatch.context() as patch:
        patch.setattr(fingerprints, "_hash", pytest.fail)
        assert fingerprint(tmp_path, ["a.mp4"], tmp_path / "memory")[0] == first
    before = path.stat()
    path.write_bytes(b"two")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert fingerprint(tmp_path, ["a.mp4"], tmp_path / "memory")[0]["a.mp4"].key != first["a.mp4"].key
