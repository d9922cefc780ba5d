"""Whisper in int8 against transformers in float32."""

import numpy as np
import pytest
import torch
import transformers

from teachtext.experts import transcription
from teachtext.experts.registry import load_expert
from teachtext.int8.converted import Converted
from teachtext.int8.whisper import write_transcriber
from teachtext.media.requests import Sample
from tests import tiny
from tests.embeddings.agreement import assert_agree, resolve_expert
from tests.media.files import tones


def test_the_rows_of_each_second_agree_with_float32(cache, tmp_path):
    spec = resolve_expert(f"hf:{tiny.tiny_whisper(tmp_path / 'model')}", 8, cache)
    low, full = (load_expert(spec, cache, "cpu", precision) for precision in ("int8", "float32"))
    samples = [Sample(0.0, tones(3, 16000)), Sample(30.0, tones(1, 16000))]
    assert low.int8
    assert_agree(*(np.concatenate([rows.values for rows in expert.encode(samples)]) for expert in (low, full)))


def test_the_decoder_writes_what_transformers_writes(tmp_path, monkeypatch):
    monkeypatch.setattr(transcription, "MAX_TOKENS", 8)
    folder = tiny.tiny_transcriber(tmp_path / "model")
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder).requires_grad_(False)
    converted = Converted.open("whisper", lambda target: write_transcriber(model, target) or {})
    spectrogram = torch.randn(1, 80, 3000, generator=torch.Generator().manual_seed(0))
    ours = transcription.transcribe_in_int8(converted, model.generation_config, spectrogram[0].numpy())
    (theirs,) = transcription.transcribe(model, spectrogram)
    assert len(ours.tokens) > 3
    assert ours.tokens.tolist() == theirs.tokens.tolist()
    np.testing.assert_allclose(ours.log_probabilities, theirs.log_probabilities, atol=0.1)
    monkeypatch.setattr(transcription, "MAX_NO_SPEECH_PROBABILITY", 0)
    assert transcription.transcribe_in_int8(converted, model.generation_config, spectrogram[0].numpy()) is None


@pytest.mark.parametrize("seed", range(10))
def test_the_tokens_that_may_follow_are_those_that_transformers_allows(seed):
    config = transformers.GenerationConfig(
        eos_token_id=20, no_timestamps_token_id=24, max_initial_timestamp_index=3, suppress_tokens=[2, 21, 22, 23]
    )
    rules = transformers.WhisperTimeStampLogitsProcessor(config, begin_index=0)
    suppress = transformers.SuppressTokensLogitsProcessor(config.suppress_tokens)
    random, tokens = np.random.default_rng(seed), []
    while len(tokens) < 30 and config.eos_token_id not in tokens:
        logits = random.normal(0, 3, 45).astype(np.float32)
        ours, so_far = transcription.allowed_logits(logits, tokens, config), torch.tensor([tokens], dtype=torch.long)
        np.testing.assert_array_equal(ours, rules(so_far, suppress(so_far, torch.from_numpy(logits)[None]))[0])
        tokens.append(int(ours.argmax()))
