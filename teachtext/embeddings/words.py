"""Word vectors: one row per known word."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from string import ascii_lowercase

import numpy as np

from teachtext.base.errors import EncoderError
from teachtext.base.files import read_record
from teachtext.embeddings.tables import words_of
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

ENDINGS = (
    *(("'s", ""), ("ies", "y"), ("s", ""), ("es", ""), ("ied", "y")),
    *(("ed", "e"), ("ed", ""), ("ing", "e"), ("ing", "")),
)
MIN_STEM = 3
CORRECTED_LENGTHS = range(5, 25)
WORDS_IN_MEAN = 50_000


class WordEncoder:
    """Looks each word up as typed, in lower case, without its ending, then with one typing error undone.

    A word that is still unknown is dropped. A caption with no known word becomes one row, the table's mean.
    """

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        folder = cache.encoder_folder(spec.checkpoint.revision)
        if not folder.exists():
            raise EncoderError(f"The word vectors {folder} are gone. Run extract with the same --text to remake them.")
        words = read_record(folder / "words.json", "encoder")["words"]
        self.index = {word: row for row, word in enumerate(words) if word is not None}
        self.vectors = np.load(folder / "vectors.npy", mmap_mode="r")
        self._found: dict[str, int | None] = {}

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        found = [[row for word in words_of(text) if (row := self._row(word)) is not None] for text in texts]
        return [self.vectors[rows] if rows else self._mean for rows in found]

    @cached_property
    def _mean(self) -> np.ndarray:
        rows = [self.index[word] for word in sorted(self.index)[:WORDS_IN_MEAN]]
        return self.vectors[rows].mean(axis=0, keepdims=True)

    def _row(self, word: str) -> int | None:
        if word not in self._found:
            row = next((self.index[form] for form in _forms(word) if form in self.index), None)
            if row is None and len(word) in CORRECTED_LENGTHS and word.isalpha():
                # Tables list common words first, so the lowest row is the likeliest correction.
                row = min((self.index[form] for form in _one_edit(word.lower()) if form in self.index), default=None)
            self._found[word] = row
        return self._found[word]


def _forms(word: str) -> Iterator[str]:
    yield word
    yield (word := word.lower())
    for ending, replacement in ENDINGS:
        stem = word.removesuffix(ending)
        if stem != word and len(stem + replacement) >= MIN_STEM:
            yield stem + replacement
            if ending in ("ed", "ing") and not replacement and stem[-1] == stem[-2]:
                yield stem[:-1]


def _one_edit(word: str) -> Iterator[str]:
    for cut in range(len(word) + 1):
        head, tail = word[:cut], word[cut:]
        yield head + tail[1:]
        yield head + tail[1:2] + tail[:1] + tail[2:]
        for letter in ascii_lowercase:
            yield head + letter + tail
            yield head + letter + tail[1:]
