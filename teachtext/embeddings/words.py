"""Word vectors: one row per known word. A table is converted or trained once, and kept in the cache."""

import gzip
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from teachtext.base.checkpoints import Checkpoint, pin_files
from teachtext.base.errors import EncoderError, InputError
from teachtext.base.files import digest, read_record, staged, user_path, write_record
from teachtext.datasets.dataset import Dataset
from teachtext.embeddings.family import Context
from teachtext.embeddings.registry import TextEncoder
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

OWN_WORDS = "w2v-captions"
ENDINGS = [("'s", ""), ("ies", "y"), ("s", ""), ("es", "")]
ENDINGS += [("ied", "y"), ("ed", "e"), ("ed", ""), ("ing", "e"), ("ing", "")]
MIN_STEM = 3
WORDS_IN_MEAN = 50_000
# One worker and a seed make training repeatable.
TRAINING = {"vector_size": 300, "window": 5, "min_count": 1, "sg": 1, "epochs": 20, "workers": 1, "seed": 0}
FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")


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

    def weight_bytes(self) -> int:
        return self.vectors.nbytes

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


def words_of(text: str) -> list[str]:
    """Words, with apostrophes inside them kept and other punctuation dropped."""
    return re.findall(r"\w+(?:'\w+)*", text)


def convert_table(path: Path, cache: Cache) -> Checkpoint:
    """Pin a file of word2vec, GloVe, fastText or GrOVLE vectors."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give the path of a file of word vectors.")
    path = path.resolve()
    checkpoint = pin_files(path.parent, (path.name,), cache.fingerprints)
    if not cache.encoder_folder(checkpoint.revision).exists():
        _save(_read_vectors(path), cache.encoder_folder(checkpoint.revision), trained_on=[])
    return checkpoint


def train_table(dataset: Dataset | None, cache: Cache) -> Checkpoint:
    """Pin skip-gram vectors of the dataset's training captions, and of no others."""
    clips = dataset.training_clips() if dataset else []
    texts = sorted(text for clip in clips for text in clip.captions)
    videos = sorted({clip.video.key for clip in clips})
    checkpoint = Checkpoint(location="training captions", revision=digest([TRAINING, texts, videos]))
    if not cache.encoder_folder(checkpoint.revision).exists():
        # Ordered by hash: sorted text would show the model runs of near-identical sentences.
        sentences = [words for text in sorted(texts, key=digest) if (words := words_of(text.lower()))]
        if not sentences:
            raise InputError("w2v-captions learns from training captions, and there are none. Pass --captions.")
        vectors = _gensim_models().Word2Vec(sentences, **TRAINING).wv
        _save(vectors, cache.encoder_folder(checkpoint.revision), trained_on=videos)
    return checkpoint


def _read_vectors(path: Path) -> Any:
    """Binary if the name ends in .bin or .bin.gz, else text. The first bytes tell the variants apart."""
    models = _gensim_models()
    binary = path.name.lower().removesuffix(".gz").endswith(".bin")
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            start = file.readline(100)
        if start.startswith(FASTTEXT_MAGIC):
            return models.fasttext.load_facebook_vectors(str(path))
        # word2vec and fastText start with the table's shape. GloVe and GrOVLE start with the first word.
        no_header = not binary and not re.fullmatch(rb"\d+ \d+\s*", start)
        vectors = models.KeyedVectors.load_word2vec_format(str(path), binary=binary, no_header=no_header)
        if not vectors.vectors.size:
            raise ValueError("it holds no numbers")
    except (ValueError, TypeError, EOFError, OSError, AssertionError, NotImplementedError) as error:
        raise EncoderError(
            f"{path} is not a {'binary' if binary else 'text'} table of word vectors ({str(error)[:200]}). "
            "A binary file must end in .bin or .bin.gz; any other is read as text, a word and its numbers on each line."
        ) from error
    return vectors


def _gensim_models() -> Any:
    try:
        from gensim import models
    except ModuleNotFoundError as error:
        raise EncoderError(
            "Word vectors need gensim, which pip cannot install on this Python. "
            f"In teachtext's clone, run: scripts/install-gensim {shlex.quote(sys.executable)}"
        ) from error
    return models


def _save(vectors: Any, folder: Path, trained_on: Iterable[str]) -> None:
    """Store words as JSON and vectors as .npy: gensim's own format is a pickle, unsafe in a shared cache."""
    with staged(folder, if_exists="keep") as temporary:
        write_record(temporary / "words.json", "encoder", {"words": vectors.index_to_key})
        write_record(temporary / "encoder.json", "encoder", {"trained_on": list(trained_on)})
        np.save(temporary / "vectors.npy", vectors.vectors)
