"""Word vectors: one row per known word."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TypedDict

import numpy as np

from teachtext.base.errors import EncoderError
from teachtext.base.files import read_record, user_path
from teachtext.embeddings.family import Context
from teachtext.embeddings.registry import TextEncoder
from teachtext.embeddings.word_tables import convert_table, train_table, words_of
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

OWN_WORDS = "w2v-captions"
ENDINGS = [("'s", ""), ("ies", "y"), ("s", ""), ("es", "")]
ENDINGS += [("ied", "y"), ("ed", "e"), ("ed", ""), ("ing", "e"), ("ing", "")]
MIN_STEM = 3
WORDS_IN_MEAN = 50_000


class _Vocabulary(TypedDict):
    words: list[str | None]  # gensim leaves None in the place of a repeated word.


class WordEncoder(TextEncoder):
    """Looks each word up as typed, in lower case, then without its ending.

    A word that is still unknown is dropped. A caption with no known word becomes one row, the table's mean.
    """

    modality = "tokens"
    presets = {OWN_WORDS: "training captions"}
    prefixes = dict.fromkeys(("w2v", "glove", "fasttext", "grovle"), "FILE")

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        folder = cache.encoder_folder(spec.checkpoint.revision)
        if not folder.exists():
            raise EncoderError(f"The word vectors {folder} are gone. Run extract with the same --text to remake them.")
        remedy = "Delete its folder, and run extract with the same --text."
        words = read_record(folder / "words.json", "encoder", _Vocabulary, remedy)["words"]
        self.index = {word: row for row, word in enumerate(words) if word is not None}
        self.vectors = np.load(folder / "vectors.npy", mmap_mode="r")
        self._found: dict[str, int | None] = {}

    @classmethod
    def feature_name(cls, request: str) -> str:
        """A dataset knows "w2v:FILE" as "w2v"."""
        return request.partition(":")[0]

    @classmethod
    def learns_from_captions(cls, request: str) -> bool:
        return request == OWN_WORDS

    @classmethod
    def resolve(cls, request: str, context: Context) -> Spec:
        if request == OWN_WORDS:
            return cls.make_spec(train_table(context.dataset, context.cache))
        return cls.make_spec(convert_table(user_path(request.partition(":")[2]), context.cache))

    @classmethod
    def update(cls, name: str, pinned: Spec, typed: bool, context: Context) -> Spec:
        """A table follows its file or the training captions, and outlasts its file."""
        if name == OWN_WORDS:
            return cls.resolve(name, context)
        path = Path(pinned.checkpoint.location, *pinned.checkpoint.files)
        if pinned.checkpoint.is_local and path.exists():
            return cls.make_spec(convert_table(path, context.cache))
        return pinned

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        found = [[row for word in words_of(text) if (row := self._row(word)) is not None] for text in texts]
        return [self.vectors[rows] if rows else self._mean for rows in found]

    @cached_property
    def _mean(self) -> np.ndarray:
        rows = [self.index[word] for word in sorted(self.index)[:WORDS_IN_MEAN]]
        return self.vectors[rows].mean(axis=0, keepdims=True)

    def _row(self, word: str) -> int | None:
        if word not in self._found:
            self._found[word] = next((self.index[form] for form in _forms(word) if form in self.index), None)
        return self._found[word]


def _forms(word: str) -> Iterator[str]:
    yield word
    yield (word := word.lower())
    for ending, replacement in ENDINGS:
        stem = word.removesuffix(ending)
        if stem != word and len(stem + replacement) >= MIN_STEM:
            yield stem + replacement
            if ending in ("ed", "ing") and not replacement and stem[-1] == stem[-2]:  # As in "running".
                yield stem[:-1]
