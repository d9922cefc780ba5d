"""Encoders in a package of the user's own."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest

from teachtext.base.checkpoints import pin_files
from teachtext.base.errors import EncoderError, InputError
from teachtext.base.files import text_key, write_record
from teachtext.base.plugins import remembered
from teachtext.experts.registry import load_expert
from teachtext.store.segment import Rows
from tests import plain

ROOT = Path(__file__).parents[2]


@pytest.fixture
def teachtext(workspace, tmp_path):
    """The command, with a copy of the example package on its path."""
    shutil.copytree(ROOT / "examples/my_lab", tmp_path / "site/my_lab")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [ROOT, tmp_path / "site"]))}

    def run(*arguments):
        command = [sys.executable, "-m", "teachtext", *arguments, "--workspace", workspace.path, "--json"]
        features = json.loads(subprocess.check_output(command, env=environment, cwd=tmp_path))["features"]
        return [counts["computed"] for counts in features.values()]

    return run


def test_the_example_extracts_on_two_workers_and_is_remembered(teachtext, workspace, clips, tmp_path):
    assert teachtext("extract", "d", "--videos", clips.videos, "--experts=my_lab.experts:Colours", "--workers=2") == [6]
    (spec,) = workspace.datasets.pins("d").experts.values()
    (red,) = [video.key for video in workspace.datasets.load("d").videos if video.name == "red.mp4"]
    ((_, rows),) = workspace.cache.open(spec).read([red])
    assert rows.values[:, 3 * 16].tolist() == [1] * len(rows.times)
    assert spec.key.startswith("my_lab.experts.Colours-")

    source = tmp_path / "site/my_lab/experts.py"
    source.write_text(source.read_text().replace("version = 1", "version = 20"))
    assert teachtext("extract", "d") == [6]


def test_an_entry_point_names_the_same_feature(teachtext, workspace, clips, tmp_path):
    entries = tomllib.loads((ROOT / "examples/pyproject.toml").read_text())["project"]["entry-points"]
    installed = tmp_path / "site/my_lab-0.1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: my-lab\nVersion: 0.1.0\n")
    (installed / "entry_points.txt").write_text(
        f"[teachtext.experts]\ncolours = {entries['teachtext.experts']['colours']}\nbroken = not_there:Expert\n"
    )
    assert teachtext("extract", "d", "--videos", clips.videos, "--experts=colours") == [6]
    assert teachtext("extract", "e", "--videos", clips.videos, "--experts=my_lab.experts:Colours") == [0]


@pytest.mark.parametrize("name", ["stranger:Expert", "innocent"])
def test_a_pin_or_a_spec_that_names_a_module_does_not_get_it_imported(name, workspace, clips, tmp_path, monkeypatch):
    (tmp_path / "stranger.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    workspace.extract("d", videos=clips.videos, experts=plain.EXPERT)
    own = workspace.datasets.pins("d").experts[plain.EXPERT]
    spec = replace(own, family="stranger:Expert")
    download = workspace.cache.root / "downloads" / f"{text_key(f'experts/{plain.EXPERT}')}.json"
    write_record(download, "download", {"spec": asdict(spec)})
    workspace.extract("e", videos=clips.videos, experts=plain.EXPERT)

    workspace.datasets.pin("d", f"experts/{name}", own)
    workspace.extract("d", refresh=True)
    workspace.datasets.pin("d", f"experts/{name}", spec)
    workspace.status("d")
    for refresh in (False, True):
        with pytest.raises(InputError, match="--plugin stranger"):
            workspace.extract("d", refresh=refresh)
    with pytest.raises(InputError, match="--plugin stranger"):
        load_expert(spec, workspace.cache)

    workspace.cache.write(
        spec, {video.key: Rows(np.ones((1, 2)), np.zeros(1)) for video in workspace.datasets.load("d").videos}
    )
    assert workspace.extract("d")["features"][f"experts/{name}"]["cached"] == 6


def test_own_weights_are_followed_and_changed_ones_refused(workspace, clips, tmp_path, monkeypatch):
    def resolve(cls, request, context):
        return cls.make_spec(pin_files(tmp_path, ("net.pt",), context.cache.fingerprints), **cls.settings(context))

    monkeypatch.setattr(plain.Colours, "resolve", classmethod(resolve))
    (tmp_path / "net.pt").write_text("first")
    workspace.extract("d", videos=clips.videos, experts=plain.EXPERT)
    checkpoint = workspace.datasets.pins("d").experts[plain.EXPERT].checkpoint
    assert checkpoint.folder(workspace.cache.fingerprints) == tmp_path
    (tmp_path / "net.pt").write_text("the second")
    with pytest.raises(EncoderError, match="has changed"):
        checkpoint.folder(workspace.cache.fingerprints)
    assert workspace.extract("d")["features"][f"experts/{plain.EXPERT}"]["computed"] == 6


def test_a_prefix_is_not_taken_for_a_module(workspace, clips, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("vectors").write_text("red 1 2\n")
    workspace.extract("d", videos=clips.videos, captions=clips.captions, experts=plain.EXPERT, text="glove:vectors")
    assert remembered(workspace.path) == ["tests.plain"]


@pytest.mark.parametrize(
    ("family", "output"),
    [(plain.Colours, np.ones((1, 3))), (plain.Colours, Rows(np.ones((1, 3)))), (plain.Checksums, np.ones(3))],
)
def test_rows_of_the_wrong_shape_give_a_message(family, output, workspace, clips, monkeypatch):
    monkeypatch.setattr(family, "encode", lambda self, inputs: [output] * len(inputs))
    with pytest.raises(EncoderError, match=f"{family.__name__} .*shape"):
        workspace.extract("d", videos=clips.videos, captions=clips.captions, experts=plain.EXPERT, text=plain.TEXT)
