"""Each expert's own number of frames."""

import json

import pytest
from click.testing import CliRunner

from teachtext.base.errors import InputError
from teachtext.cli import main
from teachtext.datasets.catalog import Pins
from teachtext.pipeline.pins import choose_pins
from teachtext.store.cache import Cache

FIRST, SECOND, THIRD, SOUND = "hf:siglip", "hf:a=b.clip", "hf:dinov2", "hf:whisper"


@pytest.fixture
def choose(tmp_path, monkeypatch):
    """Pin checkpoints that have no weights, each in a folder whose name ends with its model type."""
    monkeypatch.chdir(tmp_path)
    for request in (FIRST, SECOND, THIRD, SOUND):
        (folder := tmp_path / request.removeprefix("hf:")).mkdir()
        (folder / "config.json").write_text(json.dumps({"model_type": folder.name.split(".")[-1]}))
        (folder / "model.safetensors").touch()

    def choose(before=None, experts=(), frames=None, refresh=False):
        before = before or Pins({}, {})
        return choose_pins(before, None, Cache(tmp_path), experts=experts, text=(), frames=frames, refresh=refresh)

    return choose


def frames_of(pins):
    return ["auto" if "by_content" in spec.settings else spec.settings["frames"] for spec in pins.experts.values()]


def test_an_expert_keeps_its_own_frames_until_they_are_named_again(choose):
    mixed = choose(choose(experts=[FIRST]), [SECOND], {SECOND: 2})
    assert frames_of(mixed) == ["auto", 2]
    assert mixed == choose(None, [FIRST, SECOND], f"{SECOND}=2") == choose(None, [FIRST, SECOND], f"{SECOND} = 2, auto")
    assert mixed == choose(mixed) == choose(mixed, [FIRST, SECOND]) == choose(mixed, refresh=True)
    assert frames_of(choose(mixed, [THIRD])) == ["auto", 2, "auto"]
    assert frames_of(choose(mixed, frames={FIRST: 4})) == [4, 2]
    assert frames_of(choose(mixed, [THIRD], f"3,{SECOND}=auto")) == [3, "auto", 3]
    assert frames_of(choose(mixed, [SECOND], 3)) == [3, 3]


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ("dinov2=2", "names 'dinov2'.*hf:siglip"),
        ({SOUND: 2}, "names 'hf:whisper'"),
        ({FIRST: 0}, "is 0 for hf:siglip"),
        (f"{FIRST}=", "Use a number"),
        (FIRST, "Use a number"),
    ],
)
def test_frames_that_no_expert_can_take_are_refused(choose, frames, message):
    with pytest.raises(InputError, match=message):
        choose(None, [FIRST, SOUND], frames)


def test_an_expert_is_added_with_its_own_frames_and_the_others_features_stay(workspace, clips, encoders):
    workspace.extract("d", videos=clips.videos, experts=encoders.siglip, frames=3)
    options = ["--experts", encoders.dinov2, "--frames", f"{encoders.dinov2}=2", "--frames", "3", "--json"]
    done = CliRunner().invoke(main, ["extract", "d", *options, "--workspace", str(workspace.path)])
    features = json.loads(done.stdout)["features"]
    assert [features[f"experts/{name}"]["computed"] for name in (encoders.siglip, encoders.dinov2)] == [0, 6]
    rows = [set(workspace.cache.open(spec).lengths.values()) for spec in workspace.datasets.pins("d").experts.values()]
    assert rows == [{3}, {2}]
