"""Embed whole sets of captions and videos with a model, and measure its retrieval on them."""

from collections.abc import Callable

import torch
from torch import Tensor

from teachtext.train.data import Examples, Gallery
from teachtext.train.metrics import rank, summarize
from teachtext.train.models.scorer import Embedding, Scorer
from teachtext.train.tensors import Memory, Ragged, take

BATCH = 512


@torch.no_grad()
def embed_texts(model: Scorer, texts: Ragged, memory: Memory) -> Embedding:
    return _embed(lambda index: model.eval().encode_text(texts.take(index)), len(texts), memory)


@torch.no_grad()
def embed_videos(model: Scorer, gallery: Gallery, memory: Memory) -> Embedding:
    return _embed(lambda index: model.eval().encode_video(gallery.take(index)), len(gallery.clips), memory)


def _embed(encode: Callable[[Tensor], Embedding], count: int, memory: Memory) -> Embedding:
    whole: Embedding = ()
    for start in range(0, count, BATCH):
        parts = encode(torch.arange(start, min(start + BATCH, count), device=memory.device))
        whole = whole or tuple(memory.place(memory.zeros((count, *part.shape[1:]), part.dtype)) for part in parts)
        for tensor, part in zip(whole, parts, strict=True):
            tensor[start : start + BATCH] = part
    return whole


def select(embedding: Embedding, index: Tensor) -> Embedding:
    """Some items of an embedding, on the index's device."""
    return tuple(take(tensor, index) for tensor in embedding)


@torch.no_grad()
def measure(model: Scorer, examples: Examples, memory: Memory) -> dict[str, dict[str, float]]:
    """Text-to-video and video-to-text metrics, with every caption as a query."""
    queries = examples.queries
    texts, videos = embed_texts(model, queries.texts, memory), embed_videos(model, examples.gallery, memory)

    def scores(rows: slice, columns: slice) -> Tensor:
        return model.score(
            select(texts, queries.text_of[rows]), tuple(own[columns].to(memory.device) for own in videos)
        )

    t2v, v2t = rank(scores, queries.clip_of, len(examples.gallery.clips))
    return {"t2v": summarize(t2v), "v2t": summarize(v2t)}
