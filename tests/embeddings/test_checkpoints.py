import shutil

import pytest
from safetensors.torch import load_file, save_file

from teachtext.base.checkpoints import pin
from teachtext.base.errors import EncoderError
from teachtext.embeddings.registry import load_text_encoder
from teachtext.store.cache import Cache
from tests import tiny
from tests.embeddings.agreement import resolve_text


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache")


@pytest.fixture
def folder(tmp_path):
    return tiny.tiny_gpt2(tmp_path / "model")


def load(folder, cache):
    return load_text_encoder(resolve_text(f"hf:{folder}", None, cache), cache)


def drop_a_weight(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["transformer.h.1.mlp.c_fc.weight"]
    save_file(weights, folder / "model.safetensors")


def test_a_missing_weight_is_an_error_and_never_random(folder, cache):
    drop_a_weight(folder)
    with pytest.raises(EncoderError, match=r"lacks the weights h\.1\.mlp\.c_fc\.weight"):
        load(folder, cache)


@pytest.mark.parametrize(
    ("pattern", "message"), [("tokenizer*", "tokenizer"), ("*.safetensors", "lacks config.json or weights")]
)
def test_missing_files_are_an_error(pattern, message, folder, cache):
    for path in folder.glob(pattern):
        path.unlink()
    with pytest.raises(EncoderError, match=message):
        load(folder, cache)


def test_weights_that_were_cut_short_are_an_error(folder, cache):
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(EncoderError, match="cannot load"):
        load(folder, cache)


def test_a_model_of_another_kind_is_named(tmp_path, cache):
    with pytest.raises(EncoderError, match="of type 'dinov2'"):
        load(tiny.tiny_dinov2(tmp_path / "model"), cache)


def test_a_copy_is_the_same_feature_and_an_edit_is_not(folder, cache, tmp_path):
    spec = resolve_text(f"hf:{folder}", None, cache)
    assert resolve_text(f"hf:{shutil.copytree(folder, tmp_path / 'copy')}", None, cache).key == spec.key
    drop_a_weight(folder)
    assert resolve_text(f"hf:{folder}", None, cache).key != spec.key
    with pytest.raises(EncoderError, match="has changed"):
        load_text_encoder(spec, cache)


@pytest.mark.pretrained
def test_pinning_a_model_that_is_already_here_prints_nothing(cache, capfd):
    from huggingface_hub.utils import enable_progress_bars

    enable_progress_bars()
    first = pin("sentence-transformers/all-MiniLM-L6-v2", cache.fingerprints)
    capfd.readouterr()
    assert pin(first.location, cache.fingerprints) == first
    assert "Fetching" not in capfd.readouterr().err
