"""A run is known by the values that it uses, and a damaged one stops nothing else."""

import json
import shutil
import threading
from dataclasses import dataclass, replace

import numpy as np
import pytest

from teachtext import TeachTextError
from teachtext.base.errors import InputError, LeakError, StorageError
from teachtext.base.files import text_key
from teachtext.base.options import settable
from teachtext.datasets.dataset import Dataset, Video
from teachtext.experiments import job
from teachtext.models.ce import CollaborativeExperts
from teachtext.store.segment import Rows
from teachtext.train import loop
from teachtext.train.components import COMPONENTS, option_classes
from teachtext.train.config import Config, Teaching, Training
from teachtext.workspace.arguments import ComputeOptions, DistillOptions
from tests.synthetic import QUICK, fill, resplit, spec


@pytest.fixture
def toy(workspace):
    return fill(workspace)


@pytest.mark.parametrize(
    "ignored",
    [{"top_k": 5}, {"margin": 0.4}, {"fuse": "mean"}, {"layers": 2}, {"text_ghosts": 3}, {"epochs": np.int64(3)}],
    ids=str,
)
def test_an_option_that_a_run_ignores_changes_nothing(workspace, toy, monkeypatch, ignored):
    first = workspace.train("toy", name="run", **QUICK)
    monkeypatch.setattr(loop, "train", pytest.fail)
    assert workspace.train("toy", name="run", **QUICK | ignored) == first


def test_an_option_that_is_added_later_keeps_runs_teachers_and_series(workspace, toy, monkeypatch):
    first = workspace.distill("toy", name="student", teachers="pieces", seeds=1, **QUICK)

    @dataclass(frozen=True, kw_only=True)
    class Options(CollaborativeExperts.Options):
        new: int = 0

    monkeypatch.setattr(CollaborativeExperts, "Options", Options)
    assert workspace.distill("toy", name="student", teachers="pieces", seeds=2, **QUICK)[:1] == first
    assert len(workspace.runs.names()) == 4
    assert workspace.evaluate("student")[0]["series"]["runs"] == ["student-seed0", "student-seed1"]
    with pytest.raises(InputError, match="differs in --new"):
        workspace.distill("toy", name="student", teachers="pieces", seeds=1, new=1, **QUICK)


def test_captions_of_another_dataset_in_the_cache_change_no_architecture(workspace, toy):
    words, twin = spec("words", "tokens"), spec("twin", "tokens")
    keys = [text_key(text) for text in toy.texts]
    workspace.cache.write(twin, {keys[at]: rows for at, rows in workspace.cache.open(words).read(keys)})
    workspace.datasets.pin("toy", "text/twin", twin)
    for own, count in ((words, 2), (twin, 3)):
        workspace.cache.write(own, {text_key("elsewhere"): Rows(np.ones((count, 8)))})
    workspace.train("toy", name="run", text="words,twin", **QUICK)
    assert workspace.runs.finished("run").architecture.options["by_token"]


def test_a_configuration_has_its_model_s_defaults():
    config = Config.of({"model": "aligned"})
    assert (config.training.epochs, config.model_options.scale) == (60, 100)


def test_editors_know_every_built_in_option():
    built_in = [options for chooser, name, options in option_classes({}) if name in COMPONENTS[chooser].built_in]
    owned = {name for options in built_in for name in settable(options)}
    others = {
        "text",
        "experts",
        "recipe",
        "teachers",
        "teacher_model",
        "teacher_experts",
        "also",
        "init",
        "tensorboard",
        *ComputeOptions.__annotations__,
    }
    assert DistillOptions.__annotations__.keys() == {
        *owned,
        *settable(Training),
        *settable(Teaching),
        *COMPONENTS,
        *others,
    }


def test_a_converted_video_is_still_one_that_the_run_has_seen(workspace, toy):
    workspace.train("toy", name="run", **QUICK)
    resplit(workspace, toy, "later", {"train": "", "val": "", "test": "test"})
    later = workspace.datasets.load("later")
    workspace.datasets.save(replace(later, earlier_keys={toy.videos[-1].key: [toy.videos[0].key]}))
    with pytest.raises(LeakError, match="has seen 1 test videos"):
        workspace.evaluate("run", dataset="later")


def test_a_copy_in_a_new_dataset_is_known_by_its_name_and_captions(workspace, toy):
    workspace.train("toy", name="run", **QUICK)
    videos = [Video(video.name.replace("mp4", "mkv"), text_key(video.key), "test") for video in toy.videos[:5]]
    captions = [caption._replace(video=caption.video.replace("mp4", "mkv")) for caption in toy.captions[:15]]
    workspace.datasets.save(Dataset(name="converted", videos=videos, captions=captions))
    with pytest.raises(LeakError, match="has seen 5 test videos"):
        workspace.evaluate("run", dataset="converted")


@pytest.mark.parametrize("content", ["", "{", '{"format": 2}', '{"format": 1, "config": null}', '{"format": 99}'])
def test_one_unreadable_run_stops_no_other(workspace, world, tmp_path, caplog, content):
    options = {"model": "moee", "epochs": 1, "teachers": "words"}
    (teacher,) = workspace.distill("d", name="first", **options)["teachers"]
    (workspace.path / "runs" / teacher / "run.json").write_text(content)
    assert [run["run"] for run in workspace.status()["runs"]] == ["first"]
    assert f"The run {teacher} is left out" in caplog.text
    assert workspace.distill("d", name="second", **options)["finished"]
    assert "first" in workspace.report("first", to=tmp_path / "report.html")["runs"]
    assert workspace.cache_prune(delete=True)["items"] == []
    with pytest.raises(StorageError, match=r"run\.json"):
        workspace.evaluate(teacher)


@pytest.mark.parametrize("name", ["run.json", "videos.json", "history.json"])
def test_a_missing_or_null_key_gives_a_message_or_changes_nothing(workspace, world, name):
    world.train(bank=True)
    path, expected = workspace.path / "runs/run" / name, workspace.evaluate("run")
    record = json.loads(path.read_text())
    for key in record:
        for damaged in ({**record, key: None}, {other: record[other] for other in record if other != key}):
            path.write_text(json.dumps(damaged))
            workspace.status()
            try:
                assert workspace.evaluate("run") == expected
            except StorageError as error:
                assert name in str(error)


def test_deleting_the_history_leaves_qb_norm_on(workspace, world):
    world.train(bank=True)
    expected = workspace.evaluate("run")
    (workspace.path / "runs/run/history.json").unlink()
    assert workspace.evaluate("run") == expected
    assert expected[0]["qb_norm"] == 20


@pytest.mark.parametrize("name", ["weights.safetensors", "bank.safetensors"])
@pytest.mark.parametrize("damage", ["zeroed", "same shape", "other shape"])
def test_damaged_tensors_and_those_of_another_run_are_refused(workspace, world, name, damage):
    path = workspace.runs.folder(world.train(bank=True)) / name
    if damage == "zeroed":
        path.write_bytes(path.read_bytes()[:-64] + bytes(64))
    else:
        world.train("other", bank=True, seed=1, width=8 if damage == "same shape" else 4)
        shutil.copy(workspace.runs.folder("other") / name, path)
    for use in (lambda: workspace.evaluate("run"), lambda: workspace.search("d", "w1", run="run")):
        with pytest.raises(StorageError, match=name):
            use()


def test_a_run_that_another_node_has_finished_may_appear_late(workspace, world, monkeypatch):
    run = workspace.runs.finished(world.train())
    hidden = run.weights_path.rename(run.folder / "hidden")
    threading.Timer(0.2, hidden.rename, [run.weights_path]).start()
    job.wait_until_finished(run)
    run.weights_path.unlink()
    monkeypatch.setattr(job, "NFS_SECONDS", 0)
    with pytest.raises(TeachTextError, match="must share it"):
        job.wait_until_finished(run)
