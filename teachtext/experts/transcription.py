"""Whisper's greedy transcription with timestamps: by transformers for a batch, or in int8 for one window."""

from typing import Any, NamedTuple

import numpy as np

from teachtext.base.pretrained import quietly
from teachtext.int8.converted import Converted

MAX_NO_SPEECH_PROBABILITY = 0.5
MAX_TOKENS = 224


class Written(NamedTuple):
    """The (T,) tokens after the prompt, and the (T,) log probability of each."""

    tokens: np.ndarray
    log_probabilities: np.ndarray


@quietly()  # transformers warns of the options that its own Whisper passes on.
def transcribe(model: Any, spectrograms: Any) -> list[Written | None]:
    """What is said in each window, or None if the model expects no speech there."""
    import torch

    config, found = model.generation_config, {}
    heard = model.get_encoder()(spectrograms)
    start = torch.full((len(spectrograms), 1), config.decoder_start_token_id, device=spectrograms.device)
    first = model(encoder_outputs=heard, decoder_input_ids=start).logits[:, 0].float().softmax(dim=-1)
    if spoken := (first[:, _no_speech_token(config)] <= MAX_NO_SPEECH_PROBABILITY).nonzero()[:, 0].tolist():
        output = model.generate(
            encoder_outputs=type(heard)(last_hidden_state=heard.last_hidden_state[spoken]),
            task="transcribe",
            return_timestamps=True,
            force_unique_generate_call=True,
            max_new_tokens=MAX_TOKENS,
            return_dict_in_generate=True,
            output_scores=True,
        )
        scores = model.compute_transition_scores(output.sequences, output.scores, normalize_logits=True)
        tokens = output.sequences[:, -scores.shape[1] :]  # (B, T), without the prompt
        found = dict(zip(spoken, map(Written, tokens.cpu().numpy(), scores.cpu().numpy(), strict=False), strict=True))
    return [found.get(position) for position in range(len(spectrograms))]


def transcribe_in_int8(model: Converted, config: Any, spectrogram: np.ndarray) -> Written | None:
    """The same for one (mels, T) window. `config` is the model's generation config."""
    decoder = _Decoder(model, spectrogram)
    first = decoder.step(config.decoder_start_token_id)
    if np.exp(first[_no_speech_token(config)] - _log_sum_exp(first)) > MAX_NO_SPEECH_PROBABILITY:
        return None
    decoder.step(max(config.lang_to_id.values(), key=lambda language: first[language]))
    token, log_probabilities = config.task_to_id["transcribe"], []
    tokens: list[int] = []
    while token != config.eos_token_id and len(tokens) < MAX_TOKENS:
        logits = allowed_logits(decoder.step(token), tokens, config)
        token = int(logits.argmax())
        tokens.append(token)
        log_probabilities.append(logits[token] - _log_sum_exp(logits))
    return Written(np.array(tokens), np.array(log_probabilities))


class _Decoder:
    """The decoder's state for one window."""

    def __init__(self, model: Converted, spectrogram: np.ndarray) -> None:
        self.model = model
        self.heard = model.run("encoder", spectrogram=spectrogram[None])
        self.past = [array[:, :, :0] for array in self.heard]  # Each is (1, heads, tokens so far, D / heads).

    def step(self, token: int) -> np.ndarray:
        """Take a token, and give the logits of the next."""
        inputs = {"token": np.array([[token]]), "position": np.array([self.past[0].shape[2]])}
        for index, (heard, past) in enumerate(zip(self.heard, self.past, strict=True)):
            inputs |= {f"heard_{index}": heard, f"past_{index}": past}
        logits, *self.past = self.model.run("decoder", **inputs)
        return logits[0, 0]


def allowed_logits(logits: np.ndarray, tokens: list[int], config: Any) -> np.ndarray:
    """The logits, with -inf for whatever may not follow `tokens`. Each phrase lies between two timestamps."""
    logits, zero = logits.copy(), config.no_timestamps_token_id + 1
    logits[[*(config.suppress_tokens or []), config.no_timestamps_token_id]] = -np.inf
    text, timestamps = logits[:zero], logits[zero:]  # Views.
    times = [token - zero for token in tokens if token >= zero]
    if not tokens:
        text[:] = timestamps[config.max_initial_timestamp_index + 1 :] = -np.inf
    elif tokens[-1] < zero:  # Within a phrase, which must end after it began.
        timestamps[: times[-1] + 1] = -np.inf
    elif len(tokens) > 1 and tokens[-2] < zero:  # A phrase has ended. Another begins, or the transcript ends.
        text[: config.eos_token_id] = timestamps[: times[-1]] = -np.inf
    else:  # A phrase has begun.
        timestamps[:] = -np.inf
    if _log_sum_exp(timestamps) > text.max():
        text[:] = -np.inf
    return logits


def _no_speech_token(config: Any) -> int:
    return config.no_timestamps_token_id - 1


def _log_sum_exp(logits: np.ndarray) -> float:
    largest = logits.max()
    return largest + np.log(np.exp(logits - largest).sum()) if largest > -np.inf else largest
