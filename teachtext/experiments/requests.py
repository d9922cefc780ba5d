"""What a user asks to train, before it is held against a dataset."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from teachtext.base.files import checked_name
from teachtext.base.options import checked
from teachtext.base.plugins import name_of
from teachtext.experiments.recipes import recipe_named
from teachtext.train.components import COMPONENTS, component_name

MAX_SEEDS = 1000


@dataclass(frozen=True, kw_only=True)
class Request:
    """One run. `options` holds only the values that were given, and an empty list means the default.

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
    also: list[str] = field(default_factory=list)
    init: str | None = None
    first_defaults: bool = False  # As in `Run`.

    @classmethod
    def of(cls, name: Any, options: Mapping[str, Any], teacher_model: Any, recipe: Any, **features: Any) -> Self:
        """From a user's values. The components that they name may be imported from now on."""
        given = {option: name_of(value) for option, value in options.items() if value is not None}
        if "hubs" in given:
            given.setdefault("qb_norm", True)
        elif given.get("qb_norm"):
            given["hubs"] = "qb-norm"
        for option in given.keys() & COMPONENTS.keys():
            given[option] = component_name(option, given[option])
        if teacher_model is not None:
            teacher_model = component_name("model", checked("teacher_model", name_of(teacher_model), str))
        if recipe is not None:
            recipe = checked("recipe", recipe, str).lower()
            recipe_named(recipe)  # Refuses an unknown one.
        name = checked_name(checked("name", name, str), "run")
        return cls(name=name, options=given, teacher_model=teacher_model, recipe=recipe, **features)

    @property
    def components(self) -> list[str]:
        """The names of the models and losses that were given."""
        names = [self.teacher_model, *(self.options.get(chooser) for chooser in COMPONENTS)]
        return [name for name in names if name]

    def over_seeds(self, count: Any) -> list[Self]:
        """This request, or one for each of `count` seeds from its own on, named NAME-seedK."""
        if count is None:
            return [self]
        first = checked("seed", self.options.get("seed", 0), int)
        return [
            replace(self, name=f"{self.name}-seed{seed}", options={**self.options, "seed": seed})
            for seed in range(first, first + checked("seeds", count, int, ge=1, le=MAX_SEEDS))
        ]
