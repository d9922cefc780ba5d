"""A model and a loss in a package of the user's own."""

import os
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass, make_dataclass
from pathlib import Path
from typing import ClassVar

import pytest
import torch
from click.testing import CliRunner

from examples.my_lab.losses import Sigmoid
from examples.my_lab.nets import TwoTowers
from teachtext import DistillLoss, Loss, Model, Retriever, TeachTextError, Workspace, option
from teachtext.base import plugins
from teachtext.cli import main
from teachtext.experiments.identity import config_of
from teachtext.train.components import RESERVED

ROOT = Path(__file__).parents[2]


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder outside the checkout, with a copy of the example package."""
    shutil.copytree(ROOT / "examples/my_lab", tmp_path / "site/my_lab")
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setattr(plugins, "_named_modules", set())
    yield tmp_path / "site"
    for module in ("my_lab", "my_lab.nets", "my_lab.losses"):
        sys.modules.pop(module, None)


def test_the_examples_train_on_two_workers_teach_and_are_evaluated_and_searched(site, world, tmp_path):
    command = [sys.executable, "-m", "teachtext", "train", "d", "--name=mine", "--workspace", world.workspace.path]
    command += ["--model=my_lab.nets:TwoTowers", "--hidden=32", "--loss=my_lab.losses:Sigmoid", "--bias=-3"]
    command += ["--batch-size=8", "--seeds=2", "--workers=2"]
    environment = {**os.environ, "PYTHONPATH": f"{ROOT}{os.pathsep}{site}"}
    subprocess.run(command, env=environment, cwd=tmp_path, check=True)

    workspace = Workspace(world.workspace.path)  # It remembers the modules that the other process was given.
    assert [workspace.runs.finished(f"mine-seed{seed}").options["hidden"] for seed in (0, 1)] == [32, 32]
    student = workspace.distill("d", name="student", model="moee", teachers="mine", epochs=1)
    assert student["teachers"] == ["mine-seed0"]
    assert workspace.evaluate("mine", split="train")[0]["t2v"]["R@5"] > 50  # By chance, 16.
    caption = world.captions[0]
    found = workspace.search("d", caption.text, run="mine-seed0", top=3)
    assert caption.video in [result["video"] for result in found]


def test_a_class_serves_in_python_and_in_a_sweep(workspace, world, tmp_path):
    workspace.distill("d", name="given", model=TwoTowers, loss=Sigmoid, hidden=8, epochs=1, teachers="words")
    (teacher,) = workspace.runs.finished("given").teachers
    assert config_of(workspace.runs.finished(teacher)).model_options == TwoTowers.Options(hidden=8)
    (file := tmp_path / "sweep.toml").write_text(
        'dataset = "d"\nmodel = "examples.my_lab.nets:TwoTowers"\nepochs = 1\nvary.hidden = [4, 6]'
    )
    assert [run["run"] for run in workspace.sweep(file)] == ["sweep-hidden=4", "sweep-hidden=6"]
    assert workspace.export("sweep-hidden=6", to=tmp_path / "bundle")["vectors"]["width"] == 6


@dataclass(frozen=True, kw_only=True)
class Agreement(DistillLoss):
    def __call__(self, batch):
        return (batch.scores - batch.teacher_scores()[0].mean(dim=0)).square().mean()


class Tempered(TwoTowers):
    """It has what built-in models lack: a weight in its score, tied weights, and a tensor that is not stored."""

    defaults: ClassVar = {"epochs": 2, "hidden": 8}

    def __init__(self, inputs, options):
        super().__init__(inputs, options)
        self.gain, self.offset = torch.nn.Parameter(torch.ones(())), torch.full((1,), 0.5)
        self.video[2].weight = self.text[2].weight

    def score(self, text, video):
        return self.gain * Model.score(self, text, video) + self.offset


def test_an_unusual_model_and_distillation_loss_survive_storage(workspace, world, tmp_path):
    summary = workspace.distill("d", name="run", model=Tempered, distill_loss=Agreement, teachers="zero-shot")
    assert summary["epochs"] == 2
    assert len(workspace.search("d", "w1", run="run")) == 10
    assert not workspace.export("run", to=tmp_path / "bundle")["vectors"]["exact"]


def test_help_and_a_config_file_know_the_options_of_a_named_component(workspace, world, tmp_path):
    shown = CliRunner().invoke(main, ["train", "--model", "examples.my_lab.nets:TwoTowers", "--help"]).output
    assert "--hidden" in shown and "Width of both networks" in " ".join(shown.split())
    (file := tmp_path / "own.toml").write_text('model = "examples.my_lab.nets:TwoTowers"\nhidden = 5\nepochs = 1')
    places = ["--config", str(file), "--workspace", str(workspace.path)]
    assert CliRunner().invoke(main, ["train", "d", "--name", "run", *places]).exit_code == 0
    assert workspace.runs.finished("run").options["hidden"] == 5
    assert CliRunner().invoke(main, ["status", *places]).exit_code == 0


def test_entry_points_give_short_names(workspace, world, monkeypatch):
    entries = tomllib.loads((ROOT / "examples/pyproject.toml").read_text())["project"]["entry-points"]
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setattr(plugins, "_entry_points", lambda group: entries.get(group, {}))
    assert "two-towers: Width" in " ".join(CliRunner().invoke(main, ["train", "--help"]).output.split())
    assert workspace.train("d", name="run", model="two-towers", loss="sigmoid", epochs=1)["model"] == "two-towers"


def test_a_run_or_a_bundle_that_names_a_module_does_not_get_it_imported(workspace, world, tmp_path, monkeypatch):
    (tmp_path / "outsider.py").write_text("from examples.my_lab.nets import TwoTowers")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(plugins, "_named_modules", set())
    options = {"model": TwoTowers, "epochs": 1}
    workspace.train("d", name="run", **options)
    workspace.export("run", to=(bundle := tmp_path / "bundle"))
    for path in (workspace.path / "runs/run/run.json", bundle / "bundle.json"):
        path.write_text(path.read_text().replace("examples.my_lab.nets", "outsider"))
    for use in (
        lambda: workspace.evaluate("run"),
        lambda: workspace.search("d", "w1", run="run"),
        lambda: workspace.distill("d", name="student", teachers="run", epochs=1),
        lambda: workspace.search(bundle, "w1"),
        lambda: Retriever.load(bundle),
    ):
        with pytest.raises(TeachTextError, match="--plugin outsider"):
            use()
    workspace.status()
    workspace.distill("d", name="other", teachers="words", **options)
    assert "outsider" not in sys.modules
    assert Workspace(workspace.path, plugins="outsider").search(bundle, "w1")
    del sys.modules["outsider"]


@pytest.mark.parametrize(
    ("model", "message"),
    [("os:system", "subclass of Model"), ("nowhere.nets:Mine", "cannot be imported"), ("mine", "package.module:Class")],
)
def test_a_wrong_component_is_explained(workspace, world, model, message):
    with pytest.raises(TeachTextError, match=message):
        workspace.train("d", name="run", model=model)


@pytest.fixture
def with_options(monkeypatch):
    """Gives the name of a model that has these (name, type, default) options too."""

    def declare(*fields):
        options = make_dataclass("Options", fields, bases=(TwoTowers.Options,), frozen=True, kw_only=True)
        monkeypatch.setattr(TwoTowers, "Options", options)
        return "examples.my_lab.nets:TwoTowers"

    return declare


@pytest.mark.parametrize(
    ("field", "message"),
    [
        (("device", str, "mine"), "cannot pass on"),
        (("format", str, "mine"), "cannot pass on"),
        (("T", int, 1), "lower case"),
        (("seed", int, 1), "Two parts"),
        (("depth", int), "Give it a default"),
        (("folder", Path, Path()), "one of the types"),
        (("pair", tuple[int, str], (1, "a")), "one of the types"),
    ],
)
def test_an_option_that_could_not_get_its_value_is_refused(workspace, world, with_options, field, message):
    with pytest.raises(TeachTextError, match=message):
        workspace.train("d", name="run", model=with_options(field))
    assert not workspace.runs.names()


def test_every_option_of_the_commands_themselves_is_reserved():
    flags = {parameter.opts[0].lstrip("-").replace("-", "_") for parameter in main.commands["distill"].params}
    assert flags <= RESERVED


def test_options_that_may_be_none_keep_their_limits_and_flags(workspace, world, with_options):
    model = with_options(("depth", int | None, option(None, "Layers.", ge=1)), ("tied", bool | None, None))
    command = ["train", "d", "--name=run", "--model", model, "--epochs=1", "--workspace", str(workspace.path)]
    assert "Expected int >= 1" in CliRunner().invoke(main, [*command, "--depth=0"]).output
    assert CliRunner().invoke(main, [*command, "--depth=2", "--tied"]).exit_code == 0
    assert {"depth": 2, "tied": True}.items() <= workspace.runs.finished("run").options.items()


def test_a_run_whose_values_its_edited_model_refuses_stops_no_other(workspace, world, with_options):
    workspace.train("d", name="before", model=TwoTowers, hidden=4, epochs=1)
    edited = with_options(("hidden", int, option(8, "Width.", ge=8)))
    assert workspace.train("d", name="after", model=edited, epochs=1)["finished"]


class Undecorated(Sigmoid):
    strength: float = 2.0


class Unrelated(TwoTowers):
    @dataclass
    class Options:
        hidden: int = 3


class Weightless(Model):
    def encode_text(self, texts):
        return texts[0].values[:, 0]

    encode_video = encode_text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": Undecorated}, "Put @dataclass"),
        ({"loss": Loss}, "Define __call__"),
        ({"model": Unrelated}, "extend Model.Options"),
        ({"model": Weightless}, "no weights"),
    ],
)
def test_a_wrongly_declared_component_is_explained(workspace, world, options, message):
    with pytest.raises(TeachTextError, match=message):
        workspace.train("d", name="run", **options)


def test_a_broken_plugin_stops_only_the_runs_that_ask_for_it(workspace, world, monkeypatch):
    entries = {"teachtext.models": {"broken": "nowhere.nets:Mine"}}
    monkeypatch.setattr(plugins, "_entry_points", lambda group: entries.get(group, {}))
    command = ["train", "d", "--name=run", "--epochs=1", "--workspace", str(workspace.path)]
    assert "cannot be imported" in CliRunner().invoke(main, [*command, "--model=broken"]).output
    assert workspace.runs.names() == []
    assert CliRunner().invoke(main, command).exit_code == 0
