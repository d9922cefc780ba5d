"""What is said in a video: Whisper's transcript, embedded phrase by phrase."""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from teachtext.base.checkpoints import pin
from teachtext.base.pretrained import load_tokenizer, quietly
from teachtext.embeddings.family import Context
from teachtext.experts.lines import Line, LinesExpert
from teachtext.experts.sound import SoundExpert
from teachtext.media.requests import Sample
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

# Whisper writes words for any sound. A window counts as speech only if it passes all three of these tests.
MAX_NO_SPEECH_PROBABILITY = 0.5
MIN_MEAN_LOG_PROBABILITY = -1.0
MAX_COMPRESSION_RATIO = 2.4  # Text that compresses better than this is a loop.

MAX_TOKENS = 224
SECONDS_PER_TIMESTAMP = 0.02
PAUSE_WITHIN = 3  # A window ends at a pause in so many last seconds, so that no word is cut in two.
# Subtitles taught Whisper to describe sounds, as in "[Applause]", "(upbeat music)" or just "Music".
DESCRIPTIONS = re.compile(r"\[[^\]]*\]?|\([^)]*\)?|\*[^*]*\*|[♪♫]|^\W*(music|applause|laughter)\W*$", re.IGNORECASE)


class SpeechExpert(LinesExpert, SoundExpert):
    """The text embedding's rows for each phrase, timed by the phrase's middle."""

    modality = "speech"
    presets = {"speech": "openai/whisper-base"}
    prefixes = {}
    bfloat16_types = ["whisper"]
    loader = "WhisperForConditionalGeneration"
    # Given a full 30 s, Whisper may stop early and expect to hear the rest again. Padding makes it finish.
    seconds = 25

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        super().__init__(spec, cache, device, precision)
        self.tokenizer = load_tokenizer(self.folder)
        self.config = self.frozen.model.generation_config
        if self.keeps_words:
            self.request = replace(self.request, seconds=self.seconds - PAUSE_WITHIN, pause_within=PAUSE_WITHIN)

    @classmethod
    def from_location(cls, location: str, context: Context) -> Spec:
        return cls.make_spec(pin(location, context.cache.fingerprints), cls.embedding_spec(context))

    @quietly()  # transformers warns of the options that its own Whisper passes on.
    def read(self, samples: Sequence[Sample]) -> list[list[Line]]:
        """The phrases in each window, in the language that is spoken."""
        import torch

        found: list[list[Line]] = [[] for _ in samples]
        inputs = self.inputs(samples)
        with self.frozen.running() as model:
            heard = model.get_encoder()(**inputs)
            start = torch.full((len(samples), 1), self.config.decoder_start_token_id, device=self.frozen.device)
            first = model(encoder_outputs=heard, decoder_input_ids=start).logits[:, 0].float().softmax(dim=-1)
            # The token for "no speech" is the one before that for "no timestamps".
            no_speech = first[:, self.config.no_timestamps_token_id - 1]
            spoken = (no_speech <= MAX_NO_SPEECH_PROBABILITY).nonzero()[:, 0].tolist()
            if not spoken:
                return found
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
        for position, ids, id_scores in zip(spoken, tokens.cpu().numpy(), scores.cpu().numpy(), strict=True):
            if self._is_speech(ids, id_scores):
                found[position] = list(self._phrases(ids.tolist(), samples[position]))
        return found

    def _is_speech(self, tokens: np.ndarray, log_probabilities: np.ndarray) -> bool:
        words = tokens < self.tokenizer.eos_token_id
        text = self.tokenizer.decode(tokens[words].tolist()).encode()
        loops = len(text) > MAX_COMPRESSION_RATIO * len(zlib.compress(text))
        return bool(text) and not loops and log_probabilities[words].mean() >= MIN_MEAN_LOG_PROBABILITY

    def _phrases(self, tokens: list[int], sample: Sample) -> Iterator[Line]:
        """The text between timestamp tokens. An unfinished phrase ends with the sound."""
        length, zero = len(sample.data) / self.request.rate, self.config.no_timestamps_token_id + 1
        start, words = 0.0, []
        for token in [*tokens, zero + round(self.seconds / SECONDS_PER_TIMESTAMP)]:
            if token < self.tokenizer.eos_token_id:
                words.append(token)
            elif token >= zero:
                end = min((token - zero) * SECONDS_PER_TIMESTAMP, length)
                text = DESCRIPTIONS.sub("", self.tokenizer.decode(words)).strip()
                if start < length and any(map(str.isalnum, text)):
                    yield Line(sample.time + (start + end) / 2, sample.time + start, sample.time + end, text)
                start, words = end, []
