"""Encoders in int8 against themselves in float32, and when they run so."""

import os

import numpy as np
import pytest
import torch

from teachtext.base.devices import encoder_dtype
from teachtext.base.errors import InputError
from teachtext.base.files import unique_name
from teachtext.embeddings.registry import load_text_encoder
from teachtext.embeddings.tower import TowerEncoder
from teachtext.experts.aligned import AlignedExpert
from teachtext.experts.registry import load_expert
from teachtext.int8.converted import VERSION
from teachtext.media.requests import Sample
from tests import tiny
from tests.embeddings.agreement import assert_agree, resolve_expert, resolve_text

CAPTIONS = ["a dog runs", "", "the red ball " * 40, "a man", "a cat in the garden"]


def test_siglips_towers_agree_with_float32_whatever_is_in_the_batch(encoders, cache):
    spec = resolve_expert(encoders.siglip, 8, cache)
    frames = np.random.default_rng(0).integers(0, 256, (5, 1, 4, 4, 3), np.uint8).repeat(8, 2).repeat(8, 3)
    samples = [Sample(0.0, frame) for frame in frames]
    low, full = (load_expert(spec, cache, "cpu", precision) for precision in ("int8", "float32"))
    assert (bool(low.int8), full.int8, low.request) == (True, None, full.request)
    ours, theirs = (np.concatenate([rows.values for rows in expert.encode(samples)]) for expert in (low, full))
    assert_agree(ours, theirs)
    np.testing.assert_array_equal(ours[3:4], low.encode(samples[3:4])[0].values)

    tower = TowerEncoder.make_spec(spec.checkpoint)
    low, full = (load_text_encoder(tower, cache, "cpu", precision) for precision in ("int8", "float32"))
    ours, theirs = (np.concatenate(encoder.encode(CAPTIONS)) for encoder in (low, full))
    assert_agree(ours, theirs)
    np.testing.assert_allclose(ours[3:4], low.encode(CAPTIONS[3:4])[0], rtol=1e-3, atol=1e-5)


def test_a_sentence_encoder_agrees_with_float32_whatever_is_in_the_batch(cache, tmp_path):
    folder = tiny.tiny_sentences(tmp_path / "model", transformer=tiny.tiny_bert)
    spec = resolve_text(f"hf:{folder}", None, cache)
    low, full = (load_text_encoder(spec, cache, "cpu", precision) for precision in ("int8", "float32"))
    captions = [*CAPTIONS, "a cat runs", "the red dog"] * 50
    ours, theirs = (np.concatenate(encoder.encode(captions)) for encoder in (low, full))
    assert (bool(low.int8), full.int8) == (True, None)
    assert_agree(ours, theirs)
    np.testing.assert_allclose(ours[5:6], low.encode(captions[5:6])[0], rtol=1e-3, atol=1e-5)


def test_what_a_killed_conversion_left_goes_after_a_day(encoders, cache, kept):
    old, recent = (kept / "teachtext" / f"int8-{VERSION}" / f".tmp-{unique_name()}" for _ in range(2))
    for folder in (old, recent):
        folder.mkdir(parents=True)
        (folder / "tower.weights").touch()
    os.utime(old, (0, 0))
    load_expert(resolve_expert(encoders.siglip, 8, cache), cache, "cpu", "int8")
    assert (old.exists(), recent.exists()) == (False, True)


@pytest.mark.parametrize(
    ("measured", "avx2", "amx", "chosen"),
    [(True, True, False, True), (False, True, False, False), (True, True, True, False), (True, False, False, False)],
)
def test_auto_takes_int8_only_where_it_was_measured_and_is_fastest(
    measured, avx2, amx, chosen, encoders, cache, monkeypatch
):
    spec = resolve_expert(encoders.siglip, 8, cache)
    monkeypatch.setattr(AlignedExpert, "int8_checkpoints", [spec.checkpoint.location] if measured else [])
    monkeypatch.setattr(torch.cpu, "_is_avx2_supported", lambda: avx2)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: amx)
    assert bool(load_expert(spec, cache, "cpu").int8) == chosen


def test_tokens_and_models_with_no_int8_form_keep_their_floats(encoders, cache):
    for request in (encoders.siglip.replace("hf:", "hf-tokens:"), encoders.dinov2):
        spec = resolve_expert(request, 8, cache)
        spec.settings["frozen"] = 1
        assert load_expert(spec, cache, "cpu", "int8").int8 is None


def test_int8_on_a_gpu_is_refused():
    with pytest.raises(InputError, match="--device cpu"):
        encoder_dtype(torch.device("cuda"), "int8")


def test_extract_says_that_it_uses_int8(workspace, clips, encoders, caplog, monkeypatch):
    monkeypatch.setattr("teachtext.base.devices._announced", set())
    caplog.set_level("INFO")
    sources = {"videos": clips.videos, "captions": clips.captions}
    workspace.extract("d", **sources, experts=encoders.siglip, frames=1, device="cpu", precision="int8")
    assert [message[:21] for message in caplog.messages if "Using" in message] == ["Using the CPU in int8"]
