"""Options as dataclasses. msgspec checks their values, and the command line builds its flags and help from them."""

import math
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import field, fields
from functools import cache, reduce
from operator import or_
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import msgspec

from teachtext.base.errors import InputError


def option(default: Any, help: str, **limits: float) -> Any:
    """A dataclass field with its help text. The limits `ge`, `gt` and `le` hold for a number, or each of a tuple."""
    return field(default=default, metadata={"help": help, "limits": limits})


def derived(default: Any) -> Any:
    """A field that its component works out from the data. It is stored with the options, and no user sets it."""
    return field(default=default, metadata={"derived": True})


def _field_types(cls: type) -> dict[str, Any]:
    """Each field's type, less `| None`: a value of None means the default, and is never checked."""
    hints = get_type_hints(cls)
    for name, kind in hints.items():
        if NoneType in get_args(kind):
            hints[name] = reduce(or_, [part for part in get_args(kind) if part is not NoneType])
    return hints


_type_hints: Callable[[type], dict[str, Any]] = cache(_field_types)


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def settable(cls: type) -> dict[str, Any]:
    """The type of each option that a user can set."""
    types = _type_hints(cls)
    return {spec.name: types[spec.name] for spec in fields(cls) if not spec.metadata.get("derived")}


def choices_of(kind: Any) -> tuple[str, ...]:
    return get_args(kind) if get_origin(kind) is Literal else ()


def parse[Options](cls: type[Options], values: Mapping[str, Any]) -> Options:
    """Build a dataclass from a user's values. None means the default, and a name that it lacks is refused."""
    if unknown := values.keys() - settable(cls).keys():
        raise InputError(f"There is no option {min(unknown)!r}. The options are: {', '.join(settable(cls))}.")
    return pick(cls, values)


def pick[Options](cls: type[Options], values: Mapping[str, Any]) -> Options:
    """Build a dataclass from those of the values that it has fields for."""
    types, taken = _type_hints(cls), {}
    for spec in fields(cls):  # type: ignore[arg-type]
        if (value := values.get(spec.name)) is not None:
            taken[spec.name] = checked(spec.name, value, types[spec.name], **spec.metadata.get("limits", {}))
    return cls(**taken)


def checked(name: str, value: Any, kind: Any, **limits: Any) -> Any:
    """An option's value as `kind`. NumPy's scalars are numbers, and a tuple may be text with commas."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if get_origin(kind) is tuple:
        parts = value if isinstance(value, list | tuple) else str(value).replace(" ", "").split(",")
        return tuple(checked(name, part, get_args(kind)[0], **limits) for part in parts)
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{flag(name)} is {value}. Use a finite number.")
    try:
        return msgspec.convert(value, Annotated[kind, msgspec.Meta(**limits)] if limits else kind, strict=False)
    except msgspec.ValidationError as error:
        remedy = f"Use one of {', '.join(choices_of(kind))}" if choices_of(kind) else str(error).replace("`", "")
        raise InputError(f"{flag(name)} is {reprlib.repr(value)}. {remedy}.") from error
