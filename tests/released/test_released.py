"""What the released code stored opens whole, and means the same. make.py made the archive and the expected values.

Except to see how a dataset is migrated, only the public API is used, so that any part behind it may be rewritten.
"""

import json
import logging
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from teachtext import Workspace

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "expected.json").read_text())
LONG = "long.mp4"
RUNS = {run["run"]: run for run in EXPECTED["status"]["runs"]}


@pytest.fixture
def stored(tmp_path):
    """The workspace, with the bundle beside it. Only the path of the tiny CLIP is changed, to where it is now."""
    with tarfile.open(HERE / "workspace.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    old, new = json.dumps(EXPECTED["checkpoint"]), json.dumps(str(tmp_path / "clip"))
    for path in (tmp_path / "workspace").rglob("*.json"):
        if old in (text := path.read_text()):
            path.write_text(text.replace(old, new))
    return Workspace(tmp_path / "workspace")


def assert_holds(found, expected, tolerance=1e-4, where=""):
    """Later code may add keys, and other CPUs round differently."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value, tolerance, f"{where}/{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for position, value in enumerate(expected):
            assert_holds(found[position], value, tolerance, f"{where}/{position}")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, abs=tolerance), where
    else:
        assert found == expected, where


def assert_finds(workspace, dataset, run, expected):
    """In a workspace, the long video is now ranked by its scenes too."""
    for answer in expected:
        results = [own for own in answer["results"] if own["video"] != LONG or isinstance(dataset, Path)]
        (found,) = workspace.search(dataset, [answer["query"]], run=run, top=100, only="pictures", device="cpu")
        found["results"] = [own for own in found["results"] if own["video"] != LONG or isinstance(dataset, Path)]
        found["results"] = found["results"][: len(results)]
        assert_holds(found, {**answer, "results": results}, where=str(run))


def run_command(workspace, command, **changes):
    method, dataset, options = command
    return getattr(workspace, method)(dataset, **{**options, **changes}, device="cpu", workers=1)


def tensor_files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*.safetensors")}


def run_names(workspace):
    return {run["run"] for run in workspace.status()["runs"]}


def test_status_shows_every_dataset_feature_and_run(stored):
    assert_holds(stored.status(), EXPECTED["status"])


def test_the_cache_is_sound_and_all_of_it_is_in_use(stored):
    assert not stored.cache_verify()["damaged"]
    items = stored.cache_prune(forget=Path(EXPECTED["checkpoint"]).with_name("workspace"))["items"]
    assert {item["reason"] for item in items} == {"old snapshot"}


def test_snapshots_become_tables_under_their_addresses_and_runs_outlive_a_prune(stored):
    path = stored.path / "datasets/d/snapshots" / f"{stored.datasets.current('d')}.json"
    record = json.loads(path.read_text())
    stored.datasets.save(replace(stored.datasets.load("d")))
    assert (record["format"], json.loads(path.read_text())["format"]) == (1, 2)
    dataset = stored.datasets.load("d")
    assert (dataset.snapshot, dataset.source) == (path.stem, record["source"])
    for name in ("videos", "captions"):
        assert list(map(list, getattr(dataset, name))) == record[name]
    assert stored.cache_prune(delete=True, forget=Path(EXPECTED["checkpoint"]).with_name("workspace"))["items"]
    test_every_run_scores_as_it_did(stored)
    test_a_new_student_reuses_the_stored_teachers(stored)


def test_every_run_scores_as_it_did(stored):
    for name, expected in EXPECTED["evaluate"].items():
        assert_holds(stored.evaluate(name, device="cpu"), [expected], where=name)


def test_every_run_finds_what_it_did(stored):
    for name, expected in EXPECTED["search"].items():
        assert_finds(stored, RUNS[name]["dataset"], name, expected)


def test_a_stored_index_with_a_long_video_is_made_again_with_its_scenes(stored):
    before = tensor_files(stored.path / "indexes")
    assert len(before) == len(EXPECTED["indexed"]) + 1
    for name in EXPECTED["indexed"]:
        assert_finds(stored, RUNS[name]["dataset"], name, EXPECTED["search"][name])
    (found,) = stored.search("d", "a dog", run="aligned", in_=LONG, device="cpu")
    assert found["moments"][0]["end"] > found["moments"][0]["start"]
    after = tensor_files(stored.path / "indexes")
    assert {path.parent.name for path in before if path not in after} == set(EXPECTED["indexed"])


def test_the_zero_shot_model_finds_what_plain_search_did(stored):
    stored.train("d", name="mean", model="zero-shot", device="cpu")
    assert_finds(stored, "d", "mean", EXPECTED["zero_shot"])


def test_the_bundle_finds_what_it_did_without_the_workspace(stored, tmp_path):
    assert_finds(Workspace(tmp_path / "empty"), tmp_path / "bundle", None, EXPECTED["bundle"])


def test_the_same_commands_train_nothing_again(stored, caplog):
    before = tensor_files(stored.path / "runs")
    caplog.set_level(logging.INFO, "teachtext")
    for command in EXPECTED["finished"]:
        caplog.clear()
        summaries = run_command(stored, command)
        for summary in summaries if "seeds" in command[2] else [summaries]:
            assert_holds(summary, RUNS[summary["run"]])
        assert "already trained" in caplog.text.lower()
    assert (run_names(stored), tensor_files(stored.path / "runs")) == (RUNS.keys(), before)


def test_a_new_student_reuses_the_stored_teachers(stored):
    (command,) = (own for own in EXPECTED["finished"] if own[2]["name"] == "student")
    assert run_command(stored, command, name="again")["teachers"] == RUNS["student"]["teachers"]
    assert run_names(stored) == {*RUNS, "again"}


@pytest.mark.parametrize("command", EXPECTED["unfinished"], ids=lambda command: command[2]["name"])
def test_an_unfinished_run_resumes_to_the_same_model(stored, command):
    """Starting over would give another model: see `interrupt` in make.py."""
    name = run_command(stored, command)["run"]
    expected = EXPECTED["resumed"][name]
    results = stored.search("d", expected["query"], run=name, top=100, only="pictures", qb_norm=False, device="cpu")
    scores = {own["video"]: own["score"] for own in results}
    assert scores | {LONG: 0} == pytest.approx(expected["scores"] | {LONG: 0}, abs=0.01)
    one_query = 100 / expected["evaluate"]["queries"]
    assert_holds(stored.evaluate(name, device="cpu")[0]["t2v"], expected["evaluate"]["t2v"], 1.01 * one_query)
    assert run_names(stored) == RUNS.keys()


@pytest.mark.parametrize("name", ["series", "students"])
def test_a_third_seed_joins_its_series(stored, name):
    (command,) = (own for own in EXPECTED["finished"] if own[2]["name"] == name)
    before = tensor_files(stored.path / "runs")
    run_command(stored, command, seeds=3)
    seeds = [f"{name}-seed{seed}" for seed in range(3)]
    assert [own["series"]["runs"] for own in stored.evaluate(name, device="cpu")] == [seeds] * 3
    assert before.items() < tensor_files(stored.path / "runs").items()
