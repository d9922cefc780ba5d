"""What a dataset offers a model, narrowed by the user's --text and --experts."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from teachtext.base.errors import InputError, MissingFeaturesError, some
from teachtext.batches.inputs import Input
from teachtext.datasets.catalog import PICTURE_TOKENS, TEXT_TOKENS, Pins
from teachtext.datasets.dataset import Clip
from teachtext.store.cache import Cache
from teachtext.store.feature import Feature
from teachtext.store.spec import Spec

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Features:
    """`training` holds the dataset's training clips. An empty choice leaves the choice to the model."""

    dataset: str
    pins: Pins
    cache: Cache
    training: Sequence[Clip] = ()
    chosen_texts: Sequence[str] = ()
    chosen_experts: Sequence[str] = ()
    first_pair_only: bool = False
    _opened: dict[str, Feature] = field(default_factory=dict)

    def choose(self, texts: Sequence[str], experts: Sequence[str]) -> Self:
        for kind, names, pinned in (("text", texts, self.pins.text), ("experts", experts, self.pins.experts)):
            if unknown := [name for name in names if name not in pinned]:
                raise MissingFeaturesError(
                    f"The dataset {self.dataset!r} has no {kind}/{unknown[0]} (it has: {some(pinned, 20)}). "
                    f"Run: teachtext extract {self.dataset} --{kind} {','.join(unknown)}"
                )
        return replace(self, chosen_texts=sorted(set(texts)), chosen_experts=sorted(set(experts)))

    def open(self, spec: Spec) -> Feature:
        if spec.key not in self._opened:
            self._opened[spec.key] = self.cache.open(spec)
        return self._opened[spec.key]

    @property
    def all_texts(self) -> list[str]:
        """The dataset's text embeddings, less the tokens from inside a backbone."""
        return [name for name, spec in self.pins.text.items() if spec.modality != TEXT_TOKENS]

    @property
    def all_experts(self) -> list[str]:
        """The dataset's experts, less the tokens from inside a backbone."""
        return [name for name, spec in self.pins.experts.items() if spec.modality != PICTURE_TOKENS]

    def texts(self) -> list[str]:
        """The chosen text embeddings; or else the aligned tower, or the first one."""
        if names := self.chosen_texts or self.pins.aligned()[:1] or self.all_texts[:1]:
            return list(names)
        raise MissingFeaturesError(
            f"{self.dataset!r} has no text embedding. Run: teachtext extract {self.dataset} --text gpt2"
        )

    def experts(self) -> list[str]:
        """The chosen experts, or else all that two training videos have. Any other would keep random weights."""
        if not (names := self.chosen_experts or self.all_experts):
            raise MissingFeaturesError(
                f"{self.dataset!r} has no expert that this model reads. "
                f"Run: teachtext extract {self.dataset} --experts siglip2"
            )
        keys, rare = [clip.video.key for clip in self.training if clip.video.key], []
        for name in names:
            coverage = self.open(self.pins.experts[name]).coverage(keys)
            if coverage["cached"] + coverage["missing"] < 2:  # Loading says what to run for missing ones.
                rare.append(name)
        if len(rare) == len(names) or (rare and self.chosen_experts):
            raise MissingFeaturesError(
                f"Fewer than two training videos of {self.dataset!r} have these experts ({some(rare)}). "
                f"Choose other --experts, or see: teachtext status {self.dataset}"
            )
        if rare:
            log.warning("The model leaves out %s, which fewer than two training videos have.", some(rare, 20))
        return sorted(set(names).difference(rare))

    def pairs(self) -> list[str]:
        """The aligned experts that the choice admits together with their text towers.

        Unless it is chosen, an imported pair gives way to those that can search.
        """
        if not (self.chosen_texts or self.chosen_experts):
            pairs = self.pins.towers() or self.pins.declared()
        else:
            texts, experts = self.chosen_texts or self.pins.text, self.chosen_experts or self.pins.experts
            pairs = [name for name in self.pins.aligned() if name in texts and name in experts]
        return pairs[:1] if self.first_pair_only else pairs

    def pair(self, model: str) -> str:
        """The first of `pairs`, for a model that needs one."""
        if not (aligned := self.pins.aligned()):
            raise MissingFeaturesError(
                f"{model} needs an aligned expert, and {self.dataset!r} has none. Use another model, import text with "
                f"--pair, or run: teachtext extract {self.dataset} --experts siglip2"
            )
        if not (pairs := self.pairs()):
            raise InputError(
                f"{model} needs one aligned expert with its own text tower. Leave out --text and --experts, or "
                f"have both name one of: {some(aligned)}."
            )
        return pairs[0]

    def text(self, name: str, tokens: bool = False, **shape: Any) -> Input:
        """A text embedding as an input. `shape` takes the fields of `Input`; `tokens` admits a backbone's."""
        return self._input("text", name, self.pins.text[name], tokens, shape)

    def expert(self, name: str, tokens: bool = False, **shape: Any) -> Input:
        """An expert as an input, with the same arguments as `text`."""
        return self._input("experts", name, self.pins.experts[name], tokens, shape)

    def _input(self, kind: str, name: str, spec: Spec, tokens: bool, shape: dict[str, Any]) -> Input:
        if spec.modality in (PICTURE_TOKENS, TEXT_TOKENS) and not tokens:
            raise InputError(
                f"{kind}/{name} holds a backbone's tokens, which this model does not read. "
                f"Choose another --{kind}, or leave out --model."
            )
        return Input(name=name, spec=spec, width=self.open(spec).width, **shape)
