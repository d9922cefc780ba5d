"""The options of tune-text. The command line reads their defaults, so this imports little."""

from dataclasses import asdict, dataclass
from math import isfinite
from typing import Any, Self

from teachtext.base.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Tuning:
    epochs: int = 3
    batch_size: int = 32
    learning_rate: float = 5e-5
    seed: int = 0

    @classmethod
    def from_options(cls, options: dict[str, Any]) -> Self:
        known = asdict(cls())
        for name, value in options.items():
            if name not in known:
                raise InputError(f"tune-text has no option {name!r}. The options are: {', '.join(known)}.")
            least = "of at least 0" if name == "seed" else "above 0"
            if (
                type(value) is not type(known[name])
                or not isfinite(value)
                or not (0 < value < 2**32 or (name, value) == ("seed", 0))
            ):
                raise InputError(f"--{name.replace('_', '-')} is {value!r}. Use a number {least}, like {known[name]}.")
        return cls(**options)
