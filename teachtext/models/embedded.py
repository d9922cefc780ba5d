"""Embed whole sets of captions and videos with a model, and score them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from teachtext.batches.loader import Examples
from teachtext.batches.tensors import Memory, Padded, Ragged, take
from teachtext.models.base import Embedding, Model


def embed_texts(model: Model, texts: Sequence[Ragged], memory: Memory) -> Embedding:
    order = texts[0].lengths.argsort(stable=True)  # In order of length, a batch has little padding.
    return _embed(model.eval().encode_text, texts, order, memory)


def embed_videos(model: Model, experts: Sequence[Ragged], memory: Memory) -> Embedding:
    return _embed(model.eval().encode_video, experts, torch.arange(len(experts[0]), device=memory.device), memory)


@torch.no_grad()
def _embed(
    encode: Callable[[list[Padded]], Embedding], inputs: Sequence[Ragged], order: Tensor, memory: Memory
) -> Embedding:
    outputs: Embedding = ()
    for index in order.split(min(items.batch_size for items in inputs)):
        parts = as_embedding(encode([items.take(index) for items in inputs]))
        if not outputs:  # The first batch shows their shapes.
            outputs = tuple(memory.place(memory.zeros((len(order), *part.shape[1:]), part.dtype)) for part in parts)
        for tensor, part in zip(outputs, parts, strict=True):
            tensor[index.to(tensor.device)] = part.to(tensor.device)
    return outputs


def as_embedding(embedding: Embedding | Tensor) -> Embedding:
    """A model's embedding in float32, whatever it ran in. It may give a single tensor."""
    parts = (embedding,) if isinstance(embedding, Tensor) else embedding
    return tuple(part.float() for part in parts)


def select(embedding: Embedding, index: Tensor) -> Embedding:
    """Some items of an embedding, on the index's device."""
    return tuple(take(tensor, index) for tensor in embedding)


@dataclass(frozen=True)
class Embedded:
    """A model's embeddings of some clips and their distinct texts, and which of the clips it can score."""

    model: Model
    texts: Embedding
    videos: Embedding
    present: Tensor

    @classmethod
    def of(cls, model: Model, examples: Examples, memory: Memory) -> Self:
        texts = embed_texts(model, examples.queries.texts, memory)
        return cls(model, texts, embed_videos(model, examples.gallery.experts, memory), examples.gallery.present)

    def select(self, texts: Tensor, clips: Tensor | slice) -> tuple[Embedding, Embedding]:
        if isinstance(clips, slice):
            return select(self.texts, texts), tuple(tensor[clips].to(texts.device) for tensor in self.videos)
        return select(self.texts, texts), select(self.videos, clips)

    @torch.no_grad()
    def scores(self, texts: Tensor, clips: Tensor | slice) -> Tensor:
        return self.model.score(*self.select(texts, clips))
