"""Embed whole sets of captions and videos with a model, and measure its retrieval on them."""

from collections.abc import Callable

import torch
from torch import Tensor

from teachtext.train.data import Examples, Gallery
from teachtext.train.metrics import rank, summarize
from teachtext.train.models.scorer import Embedding, Scorer
from teachtext.train.tensors import Memory, Ragged, take


@torch.no_grad()
def embed_texts(model: Scorer, texts: Ragged, memory: Memory) -> Embedding:
    # In order of length, a batch has little padding.
    return _embed(lambda index: model.eval().encode_text(texts.take(index)), texts.lengths.argsort(stable=True), memory)


@torch.no_grad()
def embed_videos(model: Scorer, gallery: Gallery, memory: Memory) -> Embedding:
    order = torch.arange(len(gallery.clips), device=memory.device)
    return _embed(lambda index: model.eval().encode_video(gallery.take(index)), order, memory)


def _embed(encode: Callable[[Tensor], Embedding], order: Tensor, memory: Memory) -> Embedding:
    whole: Embedding = ()
    for index in order.split(1024 if order.is_cuda else 256):
        parts = encode(index)
        whole = whole or tuple(memory.place(memory.zeros((len(order), *own.shape[1:]), own.dtype)) for own in parts)
        for tensor, part in zip(whole, parts, strict=True):
            tensor[index.to(tensor.device)] = part.to(tensor.device)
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
