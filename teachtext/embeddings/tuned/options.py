"""The options and the outcome of tune-text. The command line reads the defaults, so this imports little."""

from dataclasses import dataclass
from typing import TypedDict

from teachtext.base.options import option


@dataclass(frozen=True, kw_only=True)
class Tuning:
    epochs: int = option(3, "The most passes over the training captions.", ge=1)
    batch_size: int = option(32, "Captions per step.", ge=1)
    learning_rate: float = option(5e-5, "AdamW's rate.", gt=0, le=2**32)
    seed: int = option(0, "Seed of the batches and the dropout.", ge=0, le=2**32 - 1)


class TuningOptions(TypedDict, total=False):
    epochs: int
    batch_size: int
    learning_rate: float
    seed: int


class Epoch(TypedDict):
    epoch: int
    perplexity: float | None  # On the validation captions, if there are any.


class Outcome(TypedDict):
    best_epoch: int
    history: list[Epoch]


class Tuned(Outcome):
    dataset: str
    text: str
