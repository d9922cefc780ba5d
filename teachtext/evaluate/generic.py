"""Generic sentences about videos, which show how a model scores a video by chance. Each encoder reads them once."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import numpy as np
import torch

from teachtext.base.errors import StorageError
from teachtext.base.files import digest
from teachtext.base.progress import progress_bar
from teachtext.models.weights import load_tensors, save_tensors
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

log = logging.getLogger(__name__)

SENTENCES_AT_ONCE = 32


def generic_sentences(count: int | None = None) -> list[str]:
    """All of them, or `count` that are spread over their topics."""
    lines = files(__package__).joinpath("generic.txt").read_text("utf-8").splitlines()
    sentences = [line for line in lines if line and not line.startswith("#")]
    if count is None:
        return sentences
    return [sentences[index * len(sentences) // count] for index in range(count)]


def cached_rows(
    cache: Cache, spec: Spec, sentences: Sequence[str], encode: Callable[[Sequence[str]], list[np.ndarray]]
) -> list[np.ndarray]:
    """Each sentence's rows. `encode` is called only if the cache lacks them, or they are damaged."""
    for stored in (sentences, generic_sentences()):
        with suppress(StorageError, KeyError):
            tensors, _ = load_tensors(_path(cache, spec, stored), remedy="")
            known = dict(zip(stored, tensors["values"].split(tensors["lengths"].tolist()), strict=True))
            return [known[sentence].numpy() for sentence in sentences]
    log.info("Encoding %d generic sentences, which calibrate scores. The cache keeps them.", len(sentences))
    rows: list[np.ndarray] = []
    with progress_bar("getting ready to search, once", len(sentences), "sentence") as bar:
        for start in range(0, len(sentences), SENTENCES_AT_ONCE):
            encoded = encode(sentences[start : start + SENTENCES_AT_ONCE])
            rows += [values.astype(np.float16) for values in encoded]
            bar.update(len(encoded))
    try:
        store_rows(cache, spec, sentences, rows)
    except (OSError, StorageError) as error:
        log.warning("The generic sentences cannot be saved (%s), so the next search will encode them again.", error)
    return rows


def store_rows(cache: Cache, spec: Spec, sentences: Sequence[str], rows: Sequence[np.ndarray]) -> None:
    tensors = {"values": torch.from_numpy(np.concatenate(rows)), "lengths": torch.tensor([len(own) for own in rows])}
    save_tensors(_path(cache, spec, sentences), tensors, {})


def _path(cache: Cache, spec: Spec, sentences: Sequence[str]) -> Path:
    return cache.root / "sentences" / f"{digest([spec.key, sentences])}.safetensors"
