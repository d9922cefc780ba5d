"""Prune, when workspaces are moved, copied and replaced, and when small records are damaged."""

import json
import os
import shutil

import numpy as np
import pytest

from teachtext import Workspace
from teachtext.base.errors import InputError, StorageError
from teachtext.base.files import text_key, write_record
from teachtext.base.fingerprints import fingerprint, merge_records
from teachtext.datasets.dataset import Dataset
from teachtext.store.segment import Rows
from tests.synthetic import spec

KEY = text_key("video")


def used(path, cache, feature, by_path=False):
    """A workspace that pins one feature. `by_path` registers it as the first release did."""
    workspace = Workspace(path, cache)
    workspace.datasets.save(Dataset(name="d", videos=[]))
    workspace.datasets.pin("d", "experts/x", spec(feature))
    workspace.cache.write(spec(feature), {KEY: Rows(np.ones((1, 2)))})
    if by_path:
        write_record(workspace.cache.root / f"workspaces/{text_key(str(path))}.json", "workspace", {"path": str(path)})
    else:
        workspace.cache.register(path)
    return workspace


def test_a_workspace_whose_name_another_took_is_asked_for_until_it_is_used_again(tmp_path):
    cache = tmp_path / "shared"
    used(tmp_path / "a", cache, "first").path.rename(tmp_path / "b")
    second = used(tmp_path / "a", cache, "second")
    with pytest.raises(InputError, match="cannot be seen"):
        second.cache_prune(delete=True)
    second.cache.register(tmp_path / "b")
    result = second.cache_prune(delete=True)
    assert (result["items"], result["workspaces"]) == ([], [str(tmp_path / "a"), str(tmp_path / "b")])


def test_what_cannot_be_computed_again_outlives_a_workspace_that_the_cache_has_lost(tmp_path):
    workspace = used(tmp_path / "a", tmp_path / "shared", "x", by_path=True)
    imported = workspace.cache.features / f"imported-{KEY}"
    imported.mkdir()
    tuned, damaged, table = (workspace.cache.encoder_folder(text_key(name)) for name in "abc")
    for folder, videos in ((tuned, [KEY]), (damaged, None), (table, [])):
        write_record(folder / "encoder.json", "encoder", {"trained_on": videos})
        os.utime(folder, (0, 0))
    result = workspace.cache_prune(delete=True)
    assert [folder.exists() for folder in (imported, tuned, damaged, table)] == [True, True, True, False]
    assert len(result["kept"]) == 3
    assert len(workspace.cache_prune(delete=True, irreplaceable=True)["items"]) == 3
    assert not imported.exists()


@pytest.mark.parametrize("by_path", [False, True])
def test_a_workspace_moves_with_its_own_cache(tmp_path, by_path):
    used(tmp_path / "a", None, "x", by_path).path.rename(tmp_path / "b")
    result = Workspace(tmp_path / "b").cache_prune(delete=True)
    assert (result["items"], result["workspaces"]) == ([], [str(tmp_path / "b")])


@pytest.mark.parametrize("by_path", [False, True])
def test_the_advice_for_a_moved_workspace_works(tmp_path, by_path):
    cache = tmp_path / "shared"
    used(tmp_path / "a", cache, "first", by_path).path.rename(tmp_path / "b")
    other = used(tmp_path / "other", cache, "second")
    with pytest.raises(InputError, match=r"--forget .* --workspace"):
        other.cache_prune()
    assert Workspace(tmp_path / "b", cache).cache_prune(delete=True, forget=tmp_path / "a")["items"] == []
    assert other.cache_prune()["items"] == []


def test_a_copy_of_a_workspace_does_not_take_the_original_s_place(tmp_path):
    original = used(tmp_path / "a", tmp_path / "shared", "first")
    shutil.copytree(original.path, tmp_path / "b")
    result = used(tmp_path / "b", original.cache.root, "second").cache_prune(delete=True)
    assert (result["items"], len(result["workspaces"])) == ([], 2)


@pytest.mark.parametrize("content", ["", '{"format": 1}', '{"format": 1, "path": null}'])
def test_a_damaged_registration_stops_only_prune_until_its_workspace_is_used(tmp_path, content):
    first = used(tmp_path / "a", tmp_path / "shared", "first")
    next((first.cache.root / "workspaces").iterdir()).write_text(content)
    second = used(tmp_path / "b", first.cache.root, "second")
    with pytest.raises(StorageError, match="registers it again"):
        second.cache_prune(delete=True)
    assert first.cache_prune(delete=True)["items"] == second.cache_prune(delete=True)["items"] == []


@pytest.mark.parametrize("content", ["", '{"format": 1}', '{"format": 1, "files": {"a": null}}'])
def test_a_damaged_record_of_hashes_costs_only_the_hashing(tmp_path, content):
    names, memory = ["a", "\udcff"], tmp_path / "memory"
    for name in names:
        (tmp_path / name).write_text("video")
    first = fingerprint(tmp_path, names, memory)
    (record,) = memory.rglob("*.parquet")
    record.write_text(content)
    record.with_suffix(".json").write_text(content)
    assert fingerprint(tmp_path, names, memory) == first
    merge_records(memory)
    assert fingerprint(tmp_path, names, memory) == first
    assert [path.suffix for path in memory.glob("*/*")] == [".parquet"]


@pytest.mark.parametrize("key", ["format", "items", "rows", "width", "timed", "failed"])
@pytest.mark.parametrize("value", [None, 10**15])
def test_a_segment_with_a_bad_attribute_counts_as_not_extracted(tmp_path, key, value):
    cache = used(tmp_path / "a", None, "x").cache
    path = cache.open(spec("x")).segments[0].path / "zarr.json"
    record = json.loads(path.read_text())
    record["attributes"][key] = "one" if value and key == "format" else value
    path.write_text(json.dumps(record))
    assert cache.open(spec("x")).missing([KEY]) == [KEY]


@pytest.mark.parametrize("record", [{}, {"trained_on": None}])
def test_an_encoder_that_lost_its_training_videos_is_not_taken_for_untrained(workspace, record):
    write_record(workspace.cache.encoder_folder("x") / "encoder.json", "encoder", record)
    with pytest.raises(StorageError, match="trained_on"):
        workspace.cache.videos_seen_by(spec("x"))
