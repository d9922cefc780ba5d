"""The one interface of every model. Training, distillation, metrics and search know nothing else of it."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from teachtext.store.cache import Cache
from teachtext.train.config import TrainConfig
from teachtext.train.data import Examples
from teachtext.train.tensors import Padded

ROWS_PER_BLOCK = 512

Embedding = tuple[Tensor, ...]
"""Float tensors whose first axis is the captions or the videos, so that they can be stored, sliced and joined.

Their other axes do not depend on the batch. The first tensor holds an item's vector, or one for each frame
with zeros as padding.
"""


def inner_products(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right.T`. On AMD processors torch uses one core if a side is a single vector, but all for a batch."""
    if left.is_cuda or (len(left) == 1) == (len(right) == 1):
        return left @ right.T
    if len(left) == 1:
        return inner_products(right, left).T
    count = len(left) // ROWS_PER_BLOCK
    blocks, rest = left[: count * ROWS_PER_BLOCK].unflatten(0, (count, ROWS_PER_BLOCK)), left[count * ROWS_PER_BLOCK :]
    return torch.cat([blocks.bmm(right.T.expand(count, -1, -1)).flatten(0, 1), rest @ right.T])


class Group(NamedTuple):
    """Parameters that share a learning rate and a weight decay."""

    parameters: list[nn.Parameter]
    rate: float
    decay: float


class Scorer(nn.Module, ABC):
    """A dual encoder. In evaluation mode, an item's embedding does not depend on the rest of its batch."""

    starts_trained = False
    """Whether it retrieves before its first step. Then that state competes with the epochs."""

    @abstractmethod
    def encode_text(self, texts: list[Padded]) -> Embedding:
        """`texts` follows the architecture's order."""

    @abstractmethod
    def encode_video(self, experts: list[Padded]) -> Embedding:
        """`experts` follows the architecture's order. An expert that a video lacks has no real row."""

    @abstractmethod
    def score(self, text: Embedding, video: Embedding) -> Tensor:
        """(Q, V) scores on the scale of a cosine."""

    def start(self, examples: Examples, config: TrainConfig, cache: Cache) -> None:
        """Take statistics of the training data, or pretrained weights, before the first step."""

    def groups(self, config: TrainConfig) -> list[Group]:
        """What the optimiser updates."""
        return [Group(list(self.parameters()), config.learning_rate, config.weight_decay)]

    def logit_scale(self, config: TrainConfig) -> Tensor | float:
        """The factor from scores to logits."""
        return config.scale

    def text_vectors(self, text: Embedding) -> Tensor:
        """(Q, D), to go with `video_vectors`."""
        return text[0]

    def video_vectors(self, video: Embedding) -> Tensor:
        """(V, D), whose inner products with `text_vectors` come as near to the scores as one vector can."""
        return video[0] if video[0].ndim == 2 else normalize(video[0].sum(dim=1))

    def expert_weights(self, text: Embedding) -> Tensor | None:
        """The (Q, E) weight that each caption gives each expert, in a model that has such weights."""
        return None
