"""What a loss is, and what it gets."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import torch
from torch import Tensor

from teachtext.base.options import option
from teachtext.models.base import Embedding, Model


class Encoded(NamedTuple):
    """A batch as one model sees it. `present` says which of its B videos the model can score."""

    model: Model
    text: Embedding
    video: Embedding
    present: Tensor

    def scores(self) -> Tensor:
        return self.model.score(self.text, self.video)

    def vectors(self) -> tuple[Tensor, Tensor]:
        """A (B, D) vector for each caption, and for each video."""
        return self.model.text_vectors(self.text), self.model.video_vectors(self.video)


@dataclass(frozen=True)
class Batch:
    """B captions and their B clips. In the (B, B) `scores`, rows are captions and the true pairs are the diagonal.

    `negatives` marks the false pairs. It leaves out the true ones, and those of clips that share footage.
    `scale` is the model's factor from scores to logits.
    """

    scores: Tensor
    negatives: Tensor
    scale: Tensor | float
    student: Encoded
    teachers: Sequence[Encoded] = ()

    @torch.no_grad()
    def teacher_scores(self) -> tuple[Tensor, Tensor]:
        """The (N, B, B) scores of the N teachers, and the (N, B) videos that each can score."""
        scores = torch.stack([teacher.scores() for teacher in self.teachers])
        return scores, torch.stack([teacher.present for teacher in self.teachers])


@dataclass(frozen=True, kw_only=True)
class Loss(ABC):
    """A subclass is a frozen dataclass. Each of its fields is an option of `train` and `distill`."""

    uses_scale: ClassVar[bool] = True
    replayable: ClassVar[bool] = False
    """Whether it never branches on a tensor's values, so that a step can be replayed as a CUDA graph."""
    weight_beside: ClassVar[float | None] = None
    """The default weight of any distillation loss beside this one, in place of that loss's own."""

    @abstractmethod
    def __call__(self, batch: Batch) -> Tensor:
        """A scalar."""

    def unused(self) -> dict[str, str]:
        """The options that change nothing, each with the reason."""
        return {}


@dataclass(frozen=True, kw_only=True)
class DistillLoss(Loss):
    """A loss that holds a student to its teachers. Denoising joins their scores by the same two options."""

    aggregate: Literal["mean", "min", "max"] = option("mean", "How the teachers' scores are joined.")
    rescale: bool = option(True, "Put each teacher's scores on one scale first.")

    weight: ClassVar[float] = 1.0
    """The default of --distill-weight."""
