"""What worked keeps serving while a dataset changes, and one job undoes nothing of another."""

import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

from teachtext.base.errors import EncoderError, StorageError
from teachtext.cli import main
from teachtext.datasets import inventory
from teachtext.workspace import features
from tests import plain, tiny
from tests.pipeline.interrupt import interrupted


@pytest.fixture
def expert(sources):
    return sources[0]["experts"]


@pytest.fixture
def second():
    return "tests.plain:OtherColours"


@pytest.fixture
def first(workspace, clips, expert):
    return workspace.extract("d", videos=clips.videos, captions=clips.captions, experts=expert, frames=2)


def cached(workspace, part="features"):
    (status,) = workspace.status("d")["datasets"]
    return [counts["cached"] for counts in status[part].values()]


def computed(result):
    return [counts["computed"] for counts in result["features"].values()]


def frames(workspace):
    return [spec.settings["frames"] for spec in workspace.datasets.pins("d").experts.values()]


@pytest.mark.parametrize("again", [{}, {"frames": 3}])
def test_an_interrupted_replacement_leaves_the_old_feature_serving_and_goes_on(workspace, first, again):
    interrupted(workspace, frames=3)
    assert (frames(workspace), cached(workspace), cached(workspace, "pending")) == ([2], [6], [2])
    assert workspace.cache_prune(delete=True)["items"] == []
    assert computed(workspace.extract("d", **again)) == [4]
    assert (frames(workspace), cached(workspace), cached(workspace, "pending")) == ([3], [6], [])


def test_asking_for_the_old_setting_calls_a_replacement_off(workspace, first):
    interrupted(workspace, frames=3)
    assert computed(workspace.extract("d", frames=2)) == [0]
    assert (frames(workspace), cached(workspace, "pending")) == ([2], [])


def test_a_dropped_expert_serves_until_the_one_that_was_added_with_it_is_whole(workspace, first, expert, second):
    interrupted(workspace, experts=second, drop=expert)
    assert list(workspace.datasets.pins("d").experts) == [expert]
    assert computed(workspace.extract("d", experts=second, drop=expert)) == [4]
    assert list(workspace.datasets.pins("d").experts) == [second]


def test_an_expert_that_cannot_load_replaces_nothing(workspace, first, expert, second, monkeypatch):
    def fail(*arguments):
        raise EncoderError("cannot load")

    with monkeypatch.context() as patch, pytest.raises(EncoderError):
        patch.setattr(features, "compute_missing", fail)
        workspace.extract("d", experts=second, drop=expert)
    assert list(workspace.extract("d")["features"]) == [f"experts/{expert}"]


def test_the_last_shard_puts_a_replacement_in_use(workspace, first, expert):
    assert workspace.extract("d", frames=3, shard="0/2")["pending"] == [f"experts/{expert}"]
    assert (frames(workspace), cached(workspace)) == ([2], [6])
    assert workspace.extract("d", frames=3, shard="1/2")["pending"] == []
    assert (frames(workspace), cached(workspace)) == ([3], [6])


def test_a_replacement_waits_for_a_folder_that_is_away(workspace, first, tmp_path):
    tiny.write_video(tmp_path / "drive" / "far.mp4", colour=(1, 2, 3))
    workspace.extract("d", videos=tmp_path / "drive")
    shutil.move(tmp_path / "drive", tmp_path / "unplugged")
    assert [failure["video"] for failure in workspace.extract("d", frames=3)["failures"]] == ["drive/far.mp4"]
    assert (frames(workspace), cached(workspace)) == ([2], [7])
    shutil.move(tmp_path / "unplugged", tmp_path / "drive")
    assert (computed(workspace.extract("d")), frames(workspace)) == ([1], [3])


def test_a_replacement_waits_for_a_video_that_failed_for_a_passing_reason(workspace, first, monkeypatch):
    encode = plain.Colours.encode

    def overflow_on_white(self, samples):
        return [
            own._replace(values=own.values * (1e6 if own.values.min() > 200 else 1)) for own in encode(self, samples)
        ]

    monkeypatch.setattr(plain.Colours, "encode", overflow_on_white)
    assert len(workspace.extract("d", frames=3)["failures"]) == 1
    assert (frames(workspace), cached(workspace)) == ([2], [6])


def once_during(monkeypatch, module, name, action):
    """Let another job act just before the next call of a function."""
    function = getattr(module, name)

    def wrapped(*arguments):
        monkeypatch.setattr(module, name, function)
        action()
        return function(*arguments)

    monkeypatch.setattr(module, name, wrapped)


def test_a_folder_that_another_job_adds_during_the_hashing_stays(workspace, first, tmp_path, monkeypatch):
    for index, name in enumerate("xy"):
        tiny.write_video(tmp_path / name / "new.mp4", colour=(index * 90, 2, 3))
    once_during(monkeypatch, inventory, "hash_files", lambda: workspace.extract("d", videos=tmp_path / "y"))
    workspace.extract("d", videos=tmp_path / "x")
    assert {"x/new.mp4", "y/new.mp4"} <= {video.name for video in workspace.datasets.load("d").videos}


def test_an_encoder_that_another_job_drops_during_the_work_stays_dropped(workspace, first, expert, monkeypatch):
    once_during(monkeypatch, features, "compute_missing", lambda: workspace.extract("d", drop=expert))
    workspace.extract("d")
    assert workspace.datasets.pins("d").experts == {}


def test_downloads_that_once_were_the_same_error_page_are_not_copies(workspace, clips, expert, tmp_path):
    whole = shutil.copytree(clips.videos, tmp_path / "whole")
    for name in ("red.mp4", "white.mp4"):
        (clips.videos / name).write_text("<html>Not found</html>")
    workspace.extract("d", videos=clips.videos, captions=clips.captions, experts=expert)
    shutil.copytree(whole, clips.videos, dirs_exist_ok=True)
    workspace.extract("d")
    assert len(workspace.datasets.load("d").training_clips()) == 4


def test_a_converted_video_is_named_if_it_loses_an_imported_feature(workspace, first, clips, tmp_path, caplog):
    np.savez(tmp_path / "outside.npz", red=np.ones((1, 2)))
    workspace.import_("d", tmp_path / "outside.npz")
    (clips.videos / "red.mp4").unlink()
    tiny.write_video(clips.videos / "red.mkv")
    workspace.extract("d")
    assert "outside was imported, and lacks 1 new or changed videos: red.mkv" in caplog.text


def test_extract_prints_its_splits_and_what_it_skipped(workspace, first, clips, tmp_path):
    (tmp_path / "more").mkdir()
    shutil.copy(clips.videos / "red.mp4", tmp_path / "more" / "copy.qt")
    (tmp_path / "more" / "photo.dng").touch()
    folders = [f"--videos={folder}" for folder in (clips.videos, tmp_path / "more")]
    output = CliRunner().invoke(main, ["extract", "d", *folders, f"--workspace={workspace.path}"]).output
    assert "train 4 4 stated" in " ".join(output.split())
    assert "other kinds: photos 1" in output
    assert len(workspace.datasets.load("d").videos) == 7


def damaged_copies(record):
    """The record with each of its keys, at any depth, left out or null."""
    for key, value in record.items():
        if key in (
            "traced",
            "settings",
            "source",
            "sentences",
            "earlier_keys",
            "former",
        ):  # What they hold is optional.
            yield {**record, key: None}
            continue
        yield {other: kept for other, kept in record.items() if other != key}
        if value is not None:
            yield {**record, key: None}
        if isinstance(value, dict):
            yield from ({**record, key: inner} for inner in damaged_copies(value))
        elif isinstance(value, list):
            yield {**record, key: [None]}


@pytest.mark.parametrize("pattern", ["current.json", "snapshots/*.json", "pins/*.json"])
def test_a_damaged_record_gets_a_message_and_stops_no_other_dataset(workspace, first, pattern):
    folder = shutil.copytree(workspace.path / "datasets/d", workspace.path / "datasets/harmed")
    (path,) = folder.glob(pattern)
    for record in damaged_copies(json.loads(path.read_text())):
        path.write_text(json.dumps(record))
        with pytest.raises(StorageError, match="is damaged"):
            workspace.extract("harmed")
        status = workspace.status()
        assert [[own["dataset"] for own in status[part]] for part in ("datasets", "damaged_datasets")] == [
            ["d"],
            ["harmed"],
        ]
