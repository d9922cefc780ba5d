"""The one interface of every model. Training, distillation, metrics and search know nothing else of it."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from teachtext.train.tensors import Padded, Ragged

Embedding = tuple[Tensor, ...]
"""Float tensors whose first axis is the captions or the videos, so that they can be stored, sliced and joined."""


class Scorer(nn.Module, ABC):
    """A dual encoder. In evaluation mode, an item's embedding does not depend on the rest of its batch."""

    @abstractmethod
    def encode_text(self, text: Padded) -> Embedding: ...

    @abstractmethod
    def encode_video(self, experts: list[Padded]) -> Embedding:
        """`experts` follows the architecture's order. An expert that a video lacks has no real row."""

    @abstractmethod
    def score(self, text: Embedding, video: Embedding) -> Tensor:
        """(Q, V) scores in [-1, 1]."""

    def standardize(self, text: Ragged, experts: list[Ragged]) -> None:
        """Take statistics from the training data, before the first step."""
