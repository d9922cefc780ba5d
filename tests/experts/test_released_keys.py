"""Addresses as commit 5dc4ca0 made them. Users' caches are found by these."""

import json
from dataclasses import asdict

import pytest

from teachtext.base.errors import StorageError
from teachtext.datasets.catalog import Pins
from teachtext.pipeline.pins import choose_pins
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

EXPERTS = {
    "hf:siglip": ["aligned-a095e4fb5fcf3ab895257a545a3f1f15", "tower-0cbaa8fb559a49fb9c0c09cb15d5b196"],
    "hf-tokens:clip": [
        "aligned-tokens-ec81502b79ba4fa6342012851e791262",
        "tower-tokens-6519e49cd6e1c6d7c33f82f77171deda",
    ],
    "hf:dinov2": ["picture-0cde82504ce97d1137c2460761767b5f"],
    "hf:xclip": ["xclip-4927119cb6786699bc1ae7c14ca2e3dc"],
    "hf:vjepa2": ["vjepa2-4610ef7290529577229b1b127b66c8e8"],
    "hf:whisper": ["whisper-8b7378cf54f9a339e7dede134bff1b1f"],
    "hf:audio-spectrogram-transformer": ["ast-3c8eac453ff933b5bafe7f08bf751cad"],
    "hf:clap": ["clap-1d604023a0e41f519f542093dc5de1ec"],
}
TEXT = {
    "hf:gpt2": ["causal-af486511a155496677f0019bf46ec375"],
    "hf:bert": ["tokens-b0e58e5c096d5e895c45f470384d4a99"],
    "hf:bert.pooled": ["sentences-1ca0712aecbd974f458d2cc3d9782333"],
    "glove:vectors.txt": ["words-20d61bdf5882874388539e841770a0a0"],
}


@pytest.fixture
def choose(tmp_path, monkeypatch):
    """Pin checkpoints that have no weights, each in a folder named after its model type."""
    monkeypatch.chdir(tmp_path)
    for request in [*EXPERTS, *TEXT][:-1]:
        folder = tmp_path / request.partition(":")[2]
        folder.mkdir()
        (folder / "config.json").write_text(json.dumps({"model_type": folder.stem}))
        (folder / "model.safetensors").touch()
    (tmp_path / "bert.pooled/modules.json").touch()
    (tmp_path / "vectors.txt").write_text("dog 1 2\n")

    def choose(before, experts=(), text=(), frames=None):
        return choose_pins(before, None, Cache(tmp_path), experts=experts, text=text, frames=frames, refresh=False)

    return choose


def test_every_family_keeps_its_keys_and_its_pins(choose):
    pins = choose(Pins({}, {}), list(EXPERTS), list(TEXT), frames=8)
    for request, keys in (EXPERTS | TEXT).items():
        name = request.removesuffix(":vectors.txt")
        assert [specs[name].key for specs in (pins.experts, pins.text) if name in specs] == keys
    assert choose(pins) == pins
    assert (pins.aligned(), pins.backbones()) == (["hf:siglip"], ["hf-tokens:clip"])


def test_a_stored_spec_with_a_missing_or_wrong_key_gives_a_message(choose):
    spec = choose(Pins({}, {}), ["hf:dinov2"]).experts["hf:dinov2"]
    record = json.loads(json.dumps(asdict(spec)))
    assert Spec.from_json(record) == spec
    damaged = [{key: value for key, value in record.items() if key != lost} for lost in record]
    damaged += [{**record, key: None} for key in record if key != "base"]
    damaged += [None, {**record, "family": "../outside"}, {**record, "settings": {"frames": None}}]
    for own in damaged:
        with pytest.raises(StorageError, match="spec of a feature is damaged"):
            Spec.from_json(own)


def test_new_picture_experts_go_by_content_unless_the_dataset_has_chosen_its_frames(choose):
    def by_content(pins):
        return [name for name, spec in pins.experts.items() if spec.settings.get("by_content")]

    new, evenly = choose(Pins({}, {}), list(EXPERTS)), choose(Pins({}, {}), list(EXPERTS), frames="8")
    assert by_content(new) == ["hf:siglip", "hf:dinov2"]
    assert choose(new) == choose(evenly, frames="auto") == new
    assert choose(new, frames=8) == evenly
    assert by_content(choose(choose(Pins({}, {}), ["hf:siglip"], frames=8), ["hf:dinov2"])) == []
    assert by_content(choose(choose(Pins({}, {}), ["hf:xclip"]), ["hf:dinov2"])) == ["hf:dinov2"]
    assert by_content(choose(choose(Pins({}, {}), ["hf:xclip"], frames=12), ["hf:dinov2"])) == []
