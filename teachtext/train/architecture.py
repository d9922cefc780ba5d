"""Which features a model reads and in what shape: all that is needed to build it again."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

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


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """`settings` holds the JSON values that one model alone needs."""

    model: str
    texts: tuple[Input, ...]
    experts: tuple[Input, ...]
    width: int = 0
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def pins(self) -> Pins:
        return Pins(*({source.name: source.spec for source in inputs} for inputs in (self.experts, self.texts)))

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        texts, experts = (
            tuple(Input(**{**fields, "spec": Spec.from_json(fields["spec"])}) for fields in record[kind])
            for kind in ("texts", "experts")
        )
        return cls(**{**record, "texts": texts, "experts": experts})
