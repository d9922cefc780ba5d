"""The release scored with one of a dataset's aligned pairs. Its commands still mean that, and new ones do not."""

import tarfile
from pathlib import Path

import pytest

from teachtext import Workspace
from tests.released.make_two_pairs import COMMANDS, QUICK, run


@pytest.fixture
def stored(tmp_path):
    with tarfile.open(Path(__file__).with_name("two_pairs.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return Workspace(tmp_path / "workspace")


def test_the_same_commands_train_nothing_again(stored):
    before = stored.status()["runs"]
    for name in COMMANDS:
        run(stored, name)
    assert stored.status()["runs"] == before


@pytest.mark.parametrize("name", ["plain", "light"])
def test_a_further_seed_is_the_same_model_with_the_same_kind_of_correction(stored, name):
    summaries = run(stored, name, seeds=2)
    first, second = (stored.runs.read(summary["run"]) for summary in summaries)
    assert (second.architecture.model, second.architecture.inputs) == (
        first.architecture.model,
        first.architecture.inputs,
    )
    assert (second.series, second.options["hubs"]) == (first.series, "qb-norm")
    assert [own["run"] for own in run(stored, name, seeds=2)] == [first.name, second.name]


def test_a_run_with_one_pair_does_not_stand_in_for_one_with_two(stored):
    student = stored.distill("toy", name="new", **QUICK)
    assert (student["text"], student["hub_correction"] != "qb-norm") == ("look,second", True)
    assert "both" not in student["teachers"]
    assert student["gain"]["untaught"]["run"] != "both"
