"""Damaged, unfinished and retired things give the right result or a message."""

import hashlib
import json
import os
import shutil
from dataclasses import replace

import pytest

from teachtext import Workspace
from teachtext.base import fingerprints
from teachtext.base.errors import InputError, MissingFeaturesError, StorageError
from teachtext.search import index, queries
from teachtext.store.segment import ABSENT
from tests.search.test_index import everything, stored


def zero_the_middle(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 3)
        file.write(bytes(path.stat().st_size // 3))


@pytest.mark.parametrize("restarted", [False, True])
def test_an_index_file_with_zeroed_bytes_is_made_again(workspace, world, small_segments, embedded, restarted):
    expected = everything(workspace)
    embedded.clear()
    zero_the_middle(stored(workspace)[0])
    assert everything(Workspace(workspace.path) if restarted else workspace) == pytest.approx(expected, abs=1e-6)
    assert 0 < len(embedded) < len(world.videos)


def test_an_unchanged_index_is_opened_without_reading_it_whole(workspace, world, monkeypatch):
    expected = everything(workspace)
    fingerprints.hashes_of.cache_clear()
    monkeypatch.setattr(hashlib, "file_digest", None)
    assert everything(Workspace(workspace.path)) == expected


def test_a_bundle_with_zeroed_bytes_in_any_file_that_search_reads_is_refused(workspace, world, tmp_path):
    workspace.export(world.train(bank=True), to=tmp_path / "bundle")
    names = ["weights.safetensors", "bank.safetensors", "bundle.json", "index/*", "encoders/*/vectors.npy"]
    for number, name in enumerate(names):
        copy = shutil.copytree(tmp_path / "bundle", tmp_path / str(number))
        assert workspace.search(copy, "w1")
        zero_the_middle(next(copy.glob(name)))
        for reader in (workspace, Workspace(workspace.path)):
            with pytest.raises(StorageError, match="export it again"):
                reader.search(copy, "w1")


def test_a_missing_or_null_key_of_a_bundle_gives_a_message(workspace, world, tmp_path):
    workspace.export(world.train(), to=tmp_path / "bundle")
    path = tmp_path / "bundle" / "bundle.json"
    record = json.loads(path.read_text())

    def broken(fields, optional=()):
        for key in fields.keys() - optional:
            yield {**fields, key: None}
            yield {other: value for other, value in fields.items() if other != key}

    architectures = [{**record, "architecture": own} for own in broken(record["architecture"], {"settings"})]
    for changed in [*broken(record, {"run", "captions", "checksums"}), *architectures]:
        path.write_text(json.dumps(changed))
        with pytest.raises(StorageError, match="export it again"):
            Workspace(workspace.path).search(path.parent, "w1")


def test_search_follows_a_feature_from_empty_to_whole(workspace, world):
    everything(workspace)
    spec = world.experts["look"] = replace(world.experts["look"], settings={"frames": 4})
    world.save()
    first, *others = world.videos
    for items in ({}, {first.key: ABSENT}):
        if items:
            workspace.cache.write(spec, items)
        with pytest.raises(MissingFeaturesError, match="teachtext extract d"):
            everything(workspace)
    for count in (2, len(others)):
        workspace.cache.write(spec, {own.key: world.frames([3]) for own in others[:count]})
        assert everything(workspace).keys() == {own.name for own in others[:count]}


@pytest.mark.parametrize("cause", ["videos gone", "run deleted"])
def test_a_file_that_others_may_have_mapped_is_deleted_only_much_later(workspace, world, monkeypatch, cause):
    everything(workspace, run=world.train() if cause == "run deleted" else None)
    (path,) = stored(workspace)
    with path.open("rb") as mapped:
        if cause == "run deleted":
            shutil.rmtree(workspace.runs.folder("run"))
        world.save(videos=world.videos[:9])
        assert len(everything(Workspace(workspace.path))) == 9
        assert (path.exists(), os.fstat(mapped.fileno()).st_nlink) == (False, 1)
        monkeypatch.setattr(index, "RETIRED_SECONDS", 0)
        everything(Workspace(workspace.path))
        assert os.fstat(mapped.fileno()).st_nlink == 0
    assert path.parent.exists() == (cause == "videos gone")


def test_a_loaded_index_lets_go_of_a_file_that_another_process_retired(workspace, world):
    expected = everything(workspace)
    library = workspace._library("d", "auto", None)
    before = library.searcher(None)
    shutil.rmtree(workspace.path / "indexes")
    assert library.searcher(None) is not before
    assert everything(workspace) == expected


def test_queries_come_from_a_pipe_that_has_a_writer_and_no_other_is_waited_for(tmp_path):
    reader, writer = os.pipe()
    os.write(writer, b"a dog\n")
    os.close(writer)
    assert queries.read_queries(f"/dev/fd/{reader}") == ["a dog"]
    os.close(reader)
    os.mkfifo(tmp_path / "fifo")
    with pytest.raises(InputError, match="is a pipe"):
        queries.read_queries(str(tmp_path / "fifo"))


def test_too_many_queries_are_refused(tmp_path):
    path = tmp_path / "queries.txt"
    path.write_bytes(b"a\n" * 1_000_001)
    with pytest.raises(InputError, match="1,000,000 lines"):
        queries.read_queries(str(path))
    os.truncate(path, 20 << 30)
    with pytest.raises(InputError, match="20,480 MiB"):
        queries.read_queries(str(path))
