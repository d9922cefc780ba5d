"""What is said in a video: Whisper's transcript, embedded phrase by phrase."""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from teachtext.base.checkpoints import pin
from teachtext.base.pretrained import load, load_tokenizer
from teachtext.embeddings.family import Context
from teachtext.experts.lines import Line, LinesExpert
from teachtext.experts.sound import WhisperListener
from teachtext.experts.transcription import transcribe, transcribe_in_int8
from teachtext.int8.converted import in_threads
from teachtext.media.requests import Sample
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

# Whisper writes words for any sound. A window in which it expects speech must pass these two tests as well.
MIN_MEAN_LOG_PROBABILITY = -1.0
MAX_COMPRESSION_RATIO = 2.4  # Text that compresses better than this is a loop.

SECONDS_PER_TIMESTAMP = 0.02
PAUSE_WITHIN = 3  # A window ends at a pause in so many last seconds, so that no word is cut in two.
# Subtitles taught Whisper to describe sounds, as in "[Applause]", "(upbeat music)" or just "Music".
DESCRIPTIONS = re.compile(r"\[[^\]]*\]?|\([^)]*\)?|\*[^*]*\*|[♪♫]|^\W*(music|applause|laughter)\W*$", re.IGNORECASE)


class SpeechExpert(LinesExpert, WhisperListener):
    """The text embedding's rows for each phrase, timed by the phrase's middle."""

    modality = "speech"
    presets = {"speech": "openai/whisper-base"}
    prefixes = {}
    int8_types = ["whisper"]
    loader = "WhisperForConditionalGeneration"
    # Given a full 30 s, Whisper may stop early and expect to hear the rest again. Padding makes it finish.
    seconds = 25

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        super().__init__(spec, cache, device, precision)
        self.tokenizer = load_tokenizer(self.folder)
        self.config = load("GenerationConfig", self.folder)
        if self.keeps_words:
            self.request = replace(self.request, seconds=self.seconds - PAUSE_WITHIN, pause_within=PAUSE_WITHIN)

    @classmethod
    def from_location(cls, location: str, context: Context) -> Spec:
        return cls.make_spec(pin(location, context.cache.fingerprints), cls.embedding_spec(context))

    def convert(self, model: Any, folder: Path) -> dict[str, Any]:
        from teachtext.int8.whisper import write_transcriber

        write_transcriber(model, folder)
        return {}

    def read(self, samples: Sequence[Sample]) -> list[list[Line]]:
        """The phrases in each window, in the language that is spoken."""
        spectrograms = self.spectrograms(samples)
        if self.int8:
            found = in_threads(partial(transcribe_in_int8, self.int8, self.config), spectrograms.numpy())
        else:
            with self.frozen.running() as model:
                found = transcribe(model, spectrograms)
        return [
            list(self._phrases(written.tokens.tolist(), sample)) if written and self._is_speech(*written) else []
            for written, sample in zip(found, samples, strict=True)
        ]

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
