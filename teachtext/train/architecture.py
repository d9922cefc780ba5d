"""Which features a model reads and in what shape: all that is needed to build it again."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from teachtext.base.errors import InputError, MissingFeaturesError, some
from teachtext.datasets.catalog import Pins
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec
from teachtext.train.config import ZERO_SHOT, TrainConfig

log = logging.getLogger(__name__)

# These modalities go through NetVLAD, by default with TeachText's cluster counts for MSR-VTT. Others are averaged.
SEQUENCE_CLUSTERS = {"sound": 8, "speech": 19, "ocr": 43}
SPREAD_ROWS = 128


@dataclass(frozen=True, kw_only=True)
class Input:
    """One feature as a model takes it.

    `keep` says what loading makes of an item's rows: their "mean", the "unit-mean" of the normalised rows, the
    "first" `max_rows`, or that many "spread" evenly. Rows that are kept go through `clusters` NetVLAD clusters.
    """

    name: str
    spec: Spec
    width: int
    keep: Literal["mean", "unit-mean", "first", "spread"] = "mean"
    max_rows: int = 1
    clusters: int = 0
    ghosts: int = 0

    @property
    def pooled_width(self) -> int:
        return self.width * max(self.clusters, 1)


@dataclass(frozen=True, kw_only=True)
class Architecture:
    model: str
    text: Input
    experts: tuple[Input, ...]
    width: int = 0

    @property
    def pins(self) -> Pins:
        return Pins({own.name: own.spec for own in self.experts}, {self.text.name: self.text.spec})

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        text, *experts = (
            Input(**{**own, "spec": Spec.from_json(own["spec"])}) for own in (record["text"], *record["experts"])
        )
        return cls(**{**record, "text": text, "experts": tuple(experts)})


def choose_architecture(
    dataset: str,
    pins: Pins,
    cache: Cache,
    config: TrainConfig,
    text: str | None = None,
    experts: Sequence[str] = (),
    training: Collection[str] = (),
) -> Architecture:
    """Without a choice, a model reads the aligned tower or else the first text, and every expert that it can learn.

    `training` holds the keys of the training videos.
    """
    for flag, names, pinned in (("text", [text] if text else [], pins.text), ("experts", experts, pins.experts)):
        if unknown := [name for name in names if name not in pinned]:
            raise MissingFeaturesError(
                f"The dataset {dataset!r} has no {flag}/{unknown[0]} (it has: {some(pinned, 20)}). "
                f"Run: teachtext extract {dataset} --{flag} {','.join(unknown)}"
            )
    if not config.learns:
        return _zero_shot(dataset, pins, cache, {*experts, *([text] if text else [])})

    text = text or next(iter([*pins.aligned(), *pins.text]), None)
    if text is None:
        raise MissingFeaturesError(f"{dataset!r} has no text embedding. Run: teachtext extract {dataset} --text gpt2")
    inputs, unlearnable = [], []
    for name in dict.fromkeys(experts or pins.experts):
        feature, spec = cache.open(pins.experts[name]), pins.experts[name]
        coverage = feature.coverage(training)
        # What no training video has would be scored with random weights. What is still missing, loading names.
        if coverage["cached"] + coverage["missing"] < 2:
            unlearnable.append(name)
        else:
            inputs.append(_expert(name, spec, feature.width, config))
    if not inputs or (experts and unlearnable):
        raise MissingFeaturesError(
            f"Fewer than two training videos of {dataset!r} have these experts ({some(unlearnable)}). "
            f"Choose other --experts, or see: teachtext status {dataset}"
        )
    if unlearnable:
        log.warning("The model leaves out %s, which fewer than two training videos have.", some(unlearnable, 20))
    spec = pins.text[text]
    tokens: dict[str, Any] = {
        "keep": "first",
        "max_rows": config.max_tokens,
        "clusters": config.text_clusters,
        "ghosts": config.text_ghosts,
    }
    return Architecture(
        model=config.model,
        text=Input(name=text, spec=spec, width=cache.open(spec).width, **(tokens if spec.modality == "tokens" else {})),
        # In order of width, experts of one shape are neighbours and share a batched product.
        experts=tuple(sorted(inputs, key=lambda own: (own.pooled_width, own.name))),
        width=config.width,
    )


def _expert(name: str, spec: Spec, width: int, config: TrainConfig) -> Input:
    if spec.modality not in SEQUENCE_CLUSTERS:
        return Input(name=name, spec=spec, width=width)
    return Input(
        name=name,
        spec=spec,
        width=width,
        keep="first" if config.max_rows else "spread",
        max_rows=config.max_rows or SPREAD_ROWS,
        clusters=config.expert_clusters or SEQUENCE_CLUSTERS[spec.modality],
        ghosts=config.expert_ghosts,
    )


def _zero_shot(dataset: str, pins: Pins, cache: Cache, chosen: set[str]) -> Architecture:
    aligned = pins.aligned()
    if not aligned:
        raise MissingFeaturesError(
            f"Zero-shot scoring needs an aligned expert, and {dataset!r} has none. Use a trained run, or run: "
            f"teachtext extract {dataset} --experts siglip"
        )
    if len(chosen) > 1 or not chosen <= set(aligned):
        raise InputError(
            f"Zero-shot scoring uses one aligned expert with its own text tower, not {some(sorted(chosen))}. "
            f"Leave out --text and --experts, or name one of: {some(aligned)}."
        )
    name = min(chosen, default=aligned[0])
    width = cache.open(pins.experts[name]).width
    return Architecture(
        model=ZERO_SHOT,
        text=Input(name=name, spec=pins.text[name], width=width),
        experts=(Input(name=name, spec=pins.experts[name], width=width, keep="unit-mean"),),
    )
