"""The options of a training run. The command line builds its options and their help from this class."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from teachtext.base.errors import InputError

ZERO_SHOT = "zero-shot"
MODELS = ("moee", "ce", "ce+", ZERO_SHOT)
LOSSES = ("max-margin", "infonce")
MAX_SEEDS = 1000


def option(default: Any, help: str, **limits: Any) -> Any:
    """A field with its help text, and with `choices`, `least`, `above` or `most` as its limits."""
    return field(default=default, metadata={"help": help, **limits})


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """How to train. Which features to train on is chosen apart from this."""

    model: str = option("ce+", "The model.", choices=MODELS)
    epochs: int = option(100, "Passes over the training videos, each with one caption per video.", least=1)
    seed: int = option(0, "Seed of the weights and the batches.", least=0, most=2**32 - 1)
    batch_size: int = option(64, "Videos per step.", least=2)
    learning_rate: float = option(1e-3, "AdamW's rate in the first epoch.", above=0)
    rate_decay: float = option(0.95, "Factor on the rate after each epoch.", above=0, most=1)
    weight_decay: float = option(1e-5, "Decoupled weight decay.", least=0)
    loss: str = option("infonce", "The ranking loss.", choices=LOSSES)
    margin: float = option(0.2, "Margin of max-margin.", least=0)
    scale: float = option(20.0, "Factor from scores to the logits of InfoNCE.", above=0)
    distill_weight: float = option(1.0, "Weight of the distillation loss, where there are teachers.", least=0)
    width: int = option(768, "Width that the experts share in ce and ce+.", least=1)
    text_clusters: int = option(8, "NetVLAD clusters over a caption's tokens.", least=1)
    text_ghosts: int = option(1, "Ghost clusters over a caption's tokens.", least=0)
    max_tokens: int = option(128, "A caption keeps this many of its first tokens.", least=1)
    expert_clusters: int = option(0, "NetVLAD clusters over sound, speech and OCR; 0 gives 8, 19 and 43.", least=0)
    expert_ghosts: int = option(0, "Ghost clusters over sound, speech and OCR.", least=0)
    max_rows: int = option(0, "Sound, speech and OCR keep this many first rows; 0 spreads 128 evenly.", least=0)
    standardize: bool = option(True, "Give each input channel mean 0 and deviation 1 on the training data.")

    def __post_init__(self) -> None:
        for spec in fields(self):
            kind: Any = type(spec.default)
            value, limits = getattr(self, spec.name), spec.metadata
            if kind is float and type(value) is int:
                object.__setattr__(self, spec.name, value := float(value))
            if type(value) is not kind or (kind is float and not math.isfinite(value)):
                wanted = f"a value of type {kind.__name__}"
            elif value not in limits.get("choices", [value]):
                wanted = f"one of {', '.join(limits['choices'])}"
            elif value < limits.get("least", value):
                wanted = f"at least {limits['least']}"
            elif "above" in limits and value <= limits["above"]:
                wanted = f"more than {limits['above']}"
            elif value > limits.get("most", value):
                wanted = f"at most {limits['most']}"
            else:
                continue
            raise InputError(f"--{spec.name.replace('_', '-')} is {value!r}. Use {wanted}.")

    @property
    def learns(self) -> bool:
        return self.model != ZERO_SHOT

    def over_seeds(self, name: str, count: int) -> dict[str, Self]:
        """This configuration for `count` seeds from its own on, by the names of their runs."""
        if not 1 <= count <= MAX_SEEDS:
            raise InputError(f"--seeds is {count}. Use a number from 1 to {MAX_SEEDS}.")
        return {f"{name}-seed{seed}": replace(self, seed=seed) for seed in range(self.seed, self.seed + count)}

    @classmethod
    def from_options(cls, options: dict[str, Any]) -> Self:
        """Build from keyword options, in which None means the default."""
        known = [spec.name for spec in fields(cls)]
        if unknown := options.keys() - known:
            raise InputError(f"There is no training option {min(unknown)!r}. The options are: {', '.join(known)}.")
        return cls(**{name: value for name, value in options.items() if value is not None})
