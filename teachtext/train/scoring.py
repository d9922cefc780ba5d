"""Embed whole sets of captions and videos with a model, and score them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from teachtext.train.data import Examples, Gallery, Queries
from teachtext.train.models.scorer import Embedding, Scorer
from teachtext.train.tensors import Memory, Ragged, take


@torch.no_grad()
def embed_texts(model: Scorer, queries: Queries, memory: Memory) -> Embedding:
    """The distinct texts."""
    order = queries.texts[0].lengths.argsort(stable=True)  # In order of length, a batch has little padding.
    return _embed(lambda index: model.eval().encode_text(queries.take(index)), order, queries.texts, memory)


@torch.no_grad()
def embed_videos(model: Scorer, gallery: Gallery, memory: Memory) -> Embedding:
    order = torch.arange(len(gallery.clips), device=memory.device)
    return _embed(lambda index: model.eval().encode_video(gallery.take(index)), order, gallery.experts, memory)


def _embed(encode: Callable[[Tensor], Embedding], order: Tensor, inputs: list[Ragged], memory: Memory) -> Embedding:
    whole: Embedding = ()
    for index in order.split(min(ragged.batch_size for ragged in inputs)):
        parts = encode(index)
        whole = whole or tuple(memory.place(memory.zeros((len(order), *part.shape[1:]), part.dtype)) for part in parts)
        for tensor, part in zip(whole, parts, strict=True):
            tensor[index.to(tensor.device)] = part.to(tensor.device)
    return whole


def select(embedding: Embedding, index: Tensor) -> Embedding:
    """Some items of an embedding, on the index's device."""
    return tuple(take(tensor, index) for tensor in embedding)


@dataclass(frozen=True)
class Embedded:
    """A model's embeddings of some clips and their distinct texts, and which of the clips it can score."""

    model: Scorer
    texts: Embedding
    videos: Embedding
    present: Tensor

    @classmethod
    def of(cls, model: Scorer, examples: Examples, memory: Memory) -> Self:
        texts = embed_texts(model, examples.queries, memory)
        return cls(model, texts, embed_videos(model, examples.gallery, memory), examples.gallery.present)

    def select(self, texts: Tensor, clips: Tensor | slice) -> tuple[Embedding, Embedding]:
        if isinstance(clips, slice):
            return select(self.texts, texts), tuple(tensor[clips].to(texts.device) for tensor in self.videos)
        return select(self.texts, texts), select(self.videos, clips)

    @torch.no_grad()
    def scores(self, texts: Tensor, clips: Tensor | slice) -> Tensor:
        return self.model.score(*self.select(texts, clips))
