"""A video keeps its split, and its earlier keys, through whatever happens to its file."""

import json
import os
from dataclasses import replace

import pytest

from teachtext.datasets.assemble import assemble
from teachtext.datasets.captions import CaptionRow
from teachtext.datasets.catalog import Catalog
from teachtext.datasets.dataset import Caption, Dataset, Video
from teachtext.datasets.history import EMPTY_FILE
from teachtext.datasets.snapshots import Snapshots
from teachtext.datasets.splits import split_sizes

IDS = [f"v{index}" for index in range(60)]
SOURCE = {"videos": "/videos"}


def files(extension, ids=IDS, folder=""):
    return {f"{folder}{video}.{extension}": f"{video}-{extension}" for video in ids}


def step(before, keys, references=IDS, source=SOURCE, splits=None):
    rows = references and [CaptionRow(video, "text", (splits or {}).get(video, "")) for video in references]
    return assemble("d", keys, rows, source, before)[0]


def splits_of(dataset):
    return [video.split for video in dataset.videos]


@pytest.fixture
def first():
    return step(None, files("mp4"))


@pytest.mark.parametrize("references", [IDS, list(files("mkv")), None])
def test_a_converted_video_keeps_its_split_and_its_earlier_key(first, references):
    converted = step(first, files("mkv"), references)
    assert splits_of(converted) == splits_of(first) != splits_of(step(None, files("mkv")))
    assert converted.earlier_keys == {f"{video}-mkv": [f"{video}-mp4"] for video in IDS}
    assert step(converted, files("mkv"), references) == converted


def test_history_lasts_through_renames_edits_unread_files_and_absences(first):
    others, dataset = files("mp4", IDS[1:]), first
    for name, key in [("v0.mp4", "b"), ("x.mp4", "b"), ("x.mp4", ""), ("x.avi", "c"), (None, None), ("x.mkv", "d")]:
        keys = {name: key, **others} if name else others
        dataset = step(dataset, keys, list(keys))
    assert (dataset.earlier_keys, dataset.former) == ({"d": ["b", "c", "v0-mp4"]}, [])
    assert splits_of(dataset) == splits_of(first)


def test_a_video_that_is_moved_and_converted_is_known_by_its_id():
    source = {**SOURCE, "benchmark": "msvd"}
    first = step(None, files("mp4", folder="old/"), source=source)
    assert step(first, files("mkv", folder="new/"), source=source).earlier_keys["v7-mkv"] == ["v7-mp4"]


def test_files_that_swap_names_take_their_splits_along_and_stay_unrelated():
    first = step(None, {"a.mp4": "1", "b.mp4": "2"}, ["a", "b"], splits={"a": "train", "b": "test"})
    swapped = step(first, {"a.mp4": "2", "b.mp4": "1"}, ["a", "b"])
    assert (splits_of(swapped), swapped.earlier_keys, swapped.former) == (["test", "train"], {}, [])


@pytest.mark.parametrize(("shared", "trained"), [("same", 0), (EMPTY_FILE, 1)])
def test_a_converted_copy_of_a_test_video_is_not_trained_on(shared, trained):
    stated = {"a": "train", "b": "test"}
    first = step(None, {"a.mp4": shared, "b.mp4": shared}, ["a", "b"], splits=stated)
    assert len(step(first, files("mkv", "ab"), ["a", "b"], splits=stated).training_clips()) == trained


def test_each_split_says_where_it_came_from():
    first = step(None, files("mp4", "ab"), ["a", "b"], splits={"a": "train", "b": "train"})
    sizes = split_sizes(step(first, files("mp4", "abc"), ["a", "b", "c"], splits={"b": "train", "c": "test"}))
    assert sizes["train"] == {"videos": 2, "stated": 1, "benchmark": 0, "kept": 1, "few": 0, "hash": 0}
    assert (sizes["val"]["videos"], sizes["test"]["stated"]) == (0, 1)
    assert sum(size["hash"] for size in split_sizes(step(None, files("mp4"))).values()) == 60
    benchmark = step(None, files("mp4", "a"), ["a"], {**SOURCE, "benchmark": "msvd"}, {"a": "test"})
    assert split_sizes(benchmark)["test"]["benchmark"] == 1


def store_without_history(root, *snapshots):
    for age, dataset in enumerate(snapshots):
        Snapshots(root / "d").write(dataset, dataset.snapshot)
        os.utime(root / "d" / "snapshots" / f"{dataset.snapshot}.json", (age, age))
    (root / "d" / "current.json").write_text(json.dumps({"format": 1, "snapshot": snapshots[-1].snapshot}))
    return Catalog(root)


def test_conversions_that_were_never_recorded_are_found_in_the_older_snapshots(tmp_path):
    snapshots = [step(None, files(extension)) for extension in ("mp4", "avi", "mkv")]
    catalog = store_without_history(tmp_path, *snapshots)
    loaded = catalog.load("d")
    assert loaded.earlier_keys["v3-mkv"] == ["v3-avi", "v3-mp4"]
    assert replace(loaded, earlier_keys={}) == snapshots[-1] == catalog.load("d", snapshots[-1].snapshot)
    assert catalog.load("d", catalog.current("d")) == loaded


def test_older_snapshots_without_conversions_change_nothing(tmp_path, first):
    fewer = step(None, files("mp4", IDS[1:]))
    catalog = store_without_history(tmp_path, first, fewer)
    assert (catalog.load("d"), catalog.current("d")) == (fewer, fewer.snapshot)


def test_history_and_undecodable_names_are_stored(tmp_path):
    video = Video("caf\udce9.mp4", "new", "test")
    dataset = Dataset(
        name="d",
        videos=[video],
        captions=[Caption(video.name, "text", 0, 2.5)],
        source={"videos": "/\udce9", "videos:\udce9/": "/other"},
        earlier_keys={"new": ["old"]},
        former=[Video("gone.mp4", "key", "val")],
    )
    Catalog(tmp_path).save(dataset)
    loaded = Catalog(tmp_path).load("d")
    assert (loaded, loaded.snapshot) == (dataset, dataset.snapshot)
