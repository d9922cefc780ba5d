"""Which features a model reads, and in what shape."""

from dataclasses import dataclass
from typing import Literal

from teachtext.datasets.catalog import Pins
from teachtext.store.spec import Spec


@dataclass(frozen=True, kw_only=True)
class Input:
    """One feature as a model takes it. `keep` says what loading makes of an item's rows:

    - "mean", or the "unit-mean" of the normalised rows;
    - the "first" `max_rows`, or that many "spread" evenly, which go through `clusters` NetVLAD clusters;
    - "ends": at most `max_rows`, which are the first ones and the last;
    - "frames": `max_rows` unit vectors, each the mean of a stretch of normalised rows;
    - "timed": the maximum over all rows, then spread rows, each with its second (or -1) as one more channel.
    """

    name: str
    spec: Spec
    width: int
    keep: Literal["mean", "unit-mean", "first", "ends", "spread", "frames", "timed"] = "mean"
    max_rows: int = 1
    clusters: int = 0
    ghosts: int = 0

    @property
    def pooled_width(self) -> int:
        return self.width * max(self.clusters, 1)


@dataclass(frozen=True)
class Inputs:
    """A model's text embeddings and experts, in the order in which its batches hold them."""

    texts: tuple[Input, ...]
    experts: tuple[Input, ...]

    @property
    def pins(self) -> Pins:
        return Pins(
            experts={expert.name: expert.spec for expert in self.experts},
            text={text.name: text.spec for text in self.texts},
        )
