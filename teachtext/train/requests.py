"""What a user asks to train, before it is held against a dataset."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from teachtext.base.errors import InputError
from teachtext.base.files import checked_name
from teachtext.train.config import MODELS, TrainConfig
from teachtext.train.recipes import recipe_named

MAX_SEEDS = 1000


@dataclass(frozen=True, kw_only=True)
class Request:
    """One run. `options` holds only the fields of TrainConfig that were given, and an empty list means the default.

    With `teachers`, even an empty list, the run is a student.
    """

    name: str
    options: dict[str, Any] = field(default_factory=dict)
    texts: list[str] = field(default_factory=list)
    experts: list[str] = field(default_factory=list)
    recipe: str | None = None
    teachers: list[str] | None = None
    teacher_experts: list[str] = field(default_factory=list)
    teacher_model: str | None = None

    def __post_init__(self) -> None:
        checked_name(self.name, "run")
        TrainConfig.from_options(self.options)
        if self.recipe:
            recipe_named(self.recipe)
        if self.teacher_model not in (None, *MODELS):
            raise InputError(f"--teacher-model is {self.teacher_model!r}. Use one of {', '.join(MODELS)}.")

    def over_seeds(self, count: int | None) -> list[Self]:
        """This request, or one for each of `count` seeds from its own on, named NAME-seedK."""
        if count is None:
            return [self]
        if type(count) is not int or not 1 <= count <= MAX_SEEDS:
            raise InputError(f"--seeds is {count!r}. Use a number from 1 to {MAX_SEEDS}.")
        first = self.options.get("seed", 0)
        return [
            replace(self, name=f"{self.name}-seed{seed}", options={**self.options, "seed": seed})
            for seed in range(first, first + count)
        ]
