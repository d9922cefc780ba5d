"""The task that encodes captions."""

import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from teachtext.base.errors import EncoderError
from teachtext.base.files import text_key
from teachtext.cluster.worker import Encoder, Job
from teachtext.embeddings.registry import load_text_encoder
from teachtext.store.cache import Cache
from teachtext.store.segment import UNSTORABLE, Rows, storable
from teachtext.store.spec import Spec
from teachtext.store.writer import SegmentWriter

FIRST_CALL = 32
LARGEST_CALL = 4096
SECONDS_PER_CALL = 3.0


def encode_captions(cache: Cache, spec: Spec, job: Job, texts: Sequence[str]) -> None:
    """Encode distinct captions into the cache. A thread stores each call's rows while the next call runs."""
    if job.again:
        stored = cache.open(spec).lengths
        texts = [text for text in texts if text_key(text) not in stored]
    encoder = job.encoder(spec, cache, load_text_encoder)
    start, count = 0, FIRST_CALL
    storing: Future | None = None
    with SegmentWriter(cache, spec) as writer, ThreadPoolExecutor(1) as thread:
        while start < len(texts) and not job.stopping:
            part, began = texts[start : start + count], time.perf_counter()
            encoded = _encode(encoder, spec, part)
            # Larger calls batch better. They stay short enough to report and to interrupt.
            per_second = len(part) / (time.perf_counter() - began)
            count = min(max(FIRST_CALL, int(per_second * SECONDS_PER_CALL)), LARGEST_CALL)
            if storing:
                storing.result()
            storing = thread.submit(_store, writer, encoder.name, part, encoded)
            job.advance(len(part))
            start += len(part)
        if storing:
            storing.result()


def _encode(encoder: Encoder, spec: Spec, texts: Sequence[str]) -> list[np.ndarray]:
    """A paragraph's token rows are those of its sentences, stacked. A single row covers it as one text."""
    if spec.modality != "tokens" or not any("\n" in text for text in texts):
        return encoder.encode([text.replace("\n", " ") for text in texts])
    rows = iter(encoder.encode([sentence for text in texts for sentence in text.split("\n")]))
    return [np.concatenate([next(rows) for _ in text.split("\n")]) for text in texts]


def _store(writer: SegmentWriter, name: str, texts: Sequence[str], encoded: Sequence[np.ndarray]) -> None:
    for text, values in zip(texts, encoded, strict=True):
        if np.ndim(values) != 2 or not len(values):
            raise EncoderError(f"{name} gave the shape {np.shape(values)}. Give (rows, width) arrays.")
        if not storable(Rows(values)):
            raise EncoderError(f"For the caption {text[:80]!r}, {name} {UNSTORABLE}.")
        writer.add(text_key(text), Rows(values))
    writer.save_if_due()
