"""The one interface of every model. Training, distillation, metrics and search know nothing else of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from teachtext.base.options import option
from teachtext.batches.inputs import Inputs
from teachtext.batches.loader import Examples
from teachtext.batches.tensors import Padded, Ragged
from teachtext.models.features import Features
from teachtext.store.cache import Cache

ROWS_PER_BLOCK = 512

Embedding = tuple[Tensor, ...]
"""Float tensors whose first axis is the captions or the videos, and whose other axes do not depend on the batch."""


def inner_products(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right.T`. On AMD processors torch uses one core if a side is a single vector, but all for a batch."""
    if left.is_cuda or (len(left) == 1) == (len(right) == 1) or max(len(left), len(right)) < ROWS_PER_BLOCK:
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


class Model(nn.Module, ABC):
    """A dual encoder. In evaluation mode, an item's embedding does not depend on the rest of its batch.

    A subclass needs `encode_text` and `encode_video`. Everything else has a default.
    """

    @dataclass(frozen=True, kw_only=True)
    class Options:
        """Each field is an option of `train` and `distill`."""

        scale: float = option(10.0, "Factor from scores to the logits of a loss.", gt=0)

        def unused(self, inputs: Inputs) -> dict[str, str]:
            """The options that change nothing, each with the reason, such as "with --no-selection"."""
            return {}

    defaults: ClassVar[dict[str, Any]] = {}
    """Its own defaults for any training options."""
    learns: ClassVar[bool] = True
    starts_trained = False
    """Whether it retrieves before its first step. Then that state competes with the epochs."""
    starts_as_search = False
    """Whether that state is the scorer of plain search. It then gets the same bank, and must not end below it."""
    imitates = False
    """Whether its text side stands in for the aligned towers. It is then always a student, and they teach it too."""
    per_frame: ClassVar[bool] = False
    """Whether the second axis of a video's 3-D tensors is its frames, with zeros as padding that may be cut off."""
    replayable: ClassVar[bool] = False
    """Whether it never branches on a tensor's values, so that a step can be replayed as a CUDA graph."""
    score_uses_weights: ClassVar[bool] = True
    """If `score` needs only its arguments, a teacher's weights can leave the GPU."""

    def __init__(self, inputs: Inputs, options: Any) -> None:
        super().__init__()
        self.inputs, self.options = inputs, options

    @classmethod
    def choose_inputs(cls, features: Features, options: Any) -> Inputs:
        """What it reads, and in what shape. By default, one mean row of each feature."""
        return Inputs(tuple(map(features.text, features.texts())), tuple(map(features.expert, features.experts())))

    @classmethod
    def derive(cls, features: Features, inputs: Inputs, options: Any) -> dict[str, Any]:
        """Values for the fields of `Options` that are `derived` from the data."""
        return {}

    @classmethod
    def suits(cls, features: Features) -> bool:
        """Whether it can be the default model for these features."""
        return True

    @classmethod
    def teacher_texts(cls, features: Features, text: str) -> list[str]:
        """What it reads as the teacher of one text embedding; nothing, if it cannot read that one."""
        return [text]

    @abstractmethod
    def encode_text(self, texts: list[Padded]) -> Embedding:
        """`texts` follows the order of `inputs.texts`."""

    @abstractmethod
    def encode_video(self, experts: list[Padded]) -> Embedding:
        """`experts` follows the order of `inputs.experts`. An expert that a video lacks has no real row."""

    def score(self, text: Embedding, video: Embedding) -> Tensor:
        """(Q, V) scores on the scale of a cosine."""
        return inner_products(text[0], video[0])

    def start(self, examples: Examples, cache: Cache) -> None:
        """Take statistics of the training data, or pretrained weights, before the first step."""

    def imitate(self, texts: Sequence[Ragged], targets: Mapping[str, Tensor]) -> None:
        """For a model that `imitates`: fit these sentences to their `tower_vectors`, before the first step."""

    def tower_vectors(self, text: Embedding) -> dict[str, Tensor]:
        """Its (Q, D) text vectors that lie in an aligned expert's own space, by the revision of that expert."""
        return {}

    def parameter_groups(self, rate: float, decay: float) -> list[Group]:
        """What the optimiser updates, given --learning-rate and --weight-decay."""
        return [Group(list(self.parameters()), rate, decay)]

    def logit_scale(self) -> Tensor | float:
        """The factor from scores to logits."""
        return self.options.scale

    def text_vectors(self, text: Embedding) -> Tensor:
        """(Q, D), to go with `video_vectors`."""
        return text[0].flatten(1)

    def video_vectors(self, video: Embedding) -> Tensor:
        """(V, D), whose inner products with `text_vectors` come as near to the scores as one vector can."""
        return normalize(video[0].sum(dim=1)) if self.per_frame else video[0].flatten(1)

    def peak_vectors(self, video: Embedding) -> tuple[Tensor, Tensor]:
        """(N, D) vectors and each one's video. No score is much above its best product with `text_vectors`."""
        vectors = self.video_vectors(video)
        return vectors, torch.arange(len(vectors), device=vectors.device)

    @property
    def weighs_frames(self) -> bool:
        """Whether its `score` is that of `WeightedFrames`, up to an inner product, and so takes `SharedFrames`."""
        return False

    def formula(self, videos: Sequence[Embedding]) -> str | None:
        """How exported tensors give the scores of these videos; None if the vectors' inner product is the score."""
        if type(self).score is Model.score:
            return None
        return "The inner product is approximate. For exact scores, search the bundle."

    def expert_weights(self, text: Embedding) -> Tensor | None:
        """The (Q, E) weight that each caption gives each expert, in a model that has such weights."""
        return None
