"""Frozen teachers, embedded once, so that a step pays only for their products of batch by batch."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from teachtext.train.data import Examples
from teachtext.train.models.scorer import Embedding, Scorer
from teachtext.train.scoring import embed_texts, embed_videos, select
from teachtext.train.tensors import Memory


@dataclass(frozen=True)
class Teacher:
    """A model's embeddings of the student's distinct texts and clips, and which of the clips it can score."""

    model: Scorer
    texts: Embedding
    videos: Embedding
    present: Tensor

    @classmethod
    def embed(cls, model: Scorer, examples: Examples, memory: Memory) -> Self:
        """`examples` holds the student's clips and captions, as this model reads them."""
        texts = embed_texts(model, examples.queries.texts, memory)
        return cls(model, texts, embed_videos(model, examples.gallery, memory), examples.gallery.present)

    @torch.no_grad()
    def scores(self, texts: Tensor, clips: Tensor) -> Tensor:
        return self.model.score(select(self.texts, texts), select(self.videos, clips))
