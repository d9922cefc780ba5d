"""Tables of word vectors, converted or trained once and kept in the cache in a form that maps into memory."""

import gzip
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from teachtext.base.checkpoints import Checkpoint, pin_files
from teachtext.base.errors import EncoderError, InputError
from teachtext.base.files import digest, staged, write_record
from teachtext.datasets.dataset import Dataset
from teachtext.store.cache import Cache

# One worker and a seed make training repeatable.
TRAINING = {"vector_size": 300, "window": 5, "min_count": 1, "sg": 1, "epochs": 20, "workers": 1, "seed": 0}
FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")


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
        from gensim.models import Word2Vec

        _save(Word2Vec(sentences, **TRAINING).wv, cache.encoder_folder(checkpoint.revision), trained_on=videos)
    return checkpoint


def _read_vectors(path: Path) -> Any:
    """Binary if the name ends in .bin or .bin.gz, else text. The first bytes tell the variants apart."""
    from gensim.models import KeyedVectors
    from gensim.models.fasttext import load_facebook_vectors

    binary = path.name.lower().removesuffix(".gz").endswith(".bin")
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            start = file.readline(100)
        if start.startswith(FASTTEXT_MAGIC):
            return load_facebook_vectors(str(path))
        # word2vec and fastText start with the table's shape. GloVe and GrOVLE start with the first word.
        no_header = not binary and not re.fullmatch(rb"\d+ \d+\s*", start)
        vectors = KeyedVectors.load_word2vec_format(str(path), binary=binary, no_header=no_header)
        if not vectors.vectors.size:
            raise ValueError("it holds no numbers")
    except (ValueError, TypeError, EOFError, OSError, AssertionError, NotImplementedError) as error:
        raise EncoderError(
            f"{path} is not a {'binary' if binary else 'text'} table of word vectors ({str(error)[:200]}). "
            "A binary file must end in .bin or .bin.gz; any other is read as text, a word and its numbers on each line."
        ) from error
    return vectors


def _save(vectors: Any, folder: Path, trained_on: Iterable[str]) -> None:
    """Store words as JSON and vectors as .npy: gensim's own format is a pickle, unsafe in a shared cache."""
    with staged(folder, if_exists="keep") as temporary:
        write_record(temporary / "words.json", "encoder", {"words": vectors.index_to_key})
        write_record(temporary / "encoder.json", "encoder", {"trained_on": list(trained_on)})
        np.save(temporary / "vectors.npy", vectors.vectors)
