import numpy as np
import pytest
import torch
import transformers

from teachtext.experts.registry import load_expert
from teachtext.experts.spectrograms import ast_spectrogram, whisper_spectrogram
from teachtext.media.requests import Sample
from teachtext.store.cache import Cache
from tests.embeddings.agreement import PRECISION, assert_agree, on_each_device, real, request_for, resolve_expert
from tests.media.files import tones


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache")


def own_pipeline(spec, cache, sound, rate):
    folder = spec.checkpoint.folder(cache.fingerprints)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
    return model, extractor(sound / 32768, sampling_rate=rate, return_tensors="pt")


@on_each_device
@pytest.mark.parametrize("name", ["tiny_whisper", real("audio")])
def test_whisper_gives_the_mean_of_each_second_that_is_not_silent(name, device, cache, tmp_path):
    spec = resolve_expert(request_for(name, tmp_path), 8, cache)
    sound = tones(3.5, 16000)
    sound[16000:32000] = 0
    rows, _ = load_expert(spec, cache, device, PRECISION).encode([Sample(30.0, sound), Sample(0.0, tones(1, 16000))])
    model, inputs = own_pipeline(spec, cache, sound, 16000)
    steps = model.encoder(**inputs).last_hidden_state[0]  # 50 a second
    assert_agree(rows.values, torch.stack([steps[:50].mean(0), steps[100:150].mean(0), steps[150:175].mean(0)]))
    assert rows.times.tolist() == [30.5, 32.5, 33.25]
    assert (spec.modality, spec.settings) == ("sound", {})


@on_each_device
@pytest.mark.parametrize(("name", "rate"), [("tiny_ast", 16000), ("tiny_clap", 48000)])
def test_ast_and_clap_give_the_models_own_row_for_each_window_alone(name, rate, device, cache, tmp_path):
    spec = resolve_expert(request_for(name, tmp_path), 8, cache)
    expert = load_expert(spec, cache, device, PRECISION)
    samples = [Sample(0.0, tones(10, rate)), Sample(10.0, tones(0.1, rate))]
    assert (expert.request.rate, expert.request.seconds) == (rate, 10)
    for sample, rows, middle in zip(samples, expert.encode(samples), (5, 10.05), strict=True):
        model, inputs = own_pipeline(spec, cache, sample.data, rate)
        assert_agree(rows.values, getattr(model, "get_audio_features", model)(**inputs).pooler_output)
        np.testing.assert_allclose(rows.times, [middle])


def test_a_batch_of_spectrograms_equals_those_of_the_extractors():
    random = np.random.default_rng(0)
    windows = [tones(10, 16000), random.integers(-9, 9, 16000), random.integers(-30000, 30000, 450)]
    windows = [(window / 32768).astype(np.float32) for window in windows]
    sound = torch.nn.utils.rnn.pad_sequence(list(map(torch.from_numpy, windows)), batch_first=True)
    whisper, ast = transformers.WhisperFeatureExtractor(), transformers.ASTFeatureExtractor()
    theirs = whisper(windows, sampling_rate=16000).input_features
    np.testing.assert_allclose(whisper_spectrogram(sound, whisper), theirs, atol=1e-3)
    theirs = ast(windows, sampling_rate=16000).input_values
    np.testing.assert_allclose(ast_spectrogram(sound, torch.tensor(list(map(len, windows))), ast), theirs, atol=1e-3)
