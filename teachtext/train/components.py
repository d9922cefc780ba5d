"""Find the models and losses of a run, and refuse one of the user's own that is declared in a way that cannot work."""

import inspect
import logging
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any, get_args, get_origin

from teachtext.base.errors import InputError
from teachtext.base.options import checked, choices_of, settable
from teachtext.models import MODELS
from teachtext.models.base import Model
from teachtext.train.losses import DISTILL_LOSSES, LOSSES

log = logging.getLogger(__name__)

COMPONENTS = {"model": MODELS, "loss": LOSSES, "distill_loss": DISTILL_LOSSES}  # By the option that chooses each.
# The commands and sweep files take these for themselves, so a component would never get their values.
RESERVED = {
    *COMPONENTS,
    *("dataset", "name", "text", "experts", "recipe", "seeds", "teachers", "teacher_model", "teacher_experts"),
    *("also", "init", "tensorboard"),
    *("device", "precision", "workers", "scheduler", "slurm", "runs", "vary"),
    *("workspace", "cache", "plugin", "config", "json", "format", "help"),
}


def component_name(chooser: str, name: Any) -> str:
    """Check a component that the user named, and let it be imported from now on."""
    name, registry = checked(chooser, name, str), COMPONENTS[chooser]
    if name.lower() in registry.built_in:
        return name.lower()
    _options_class(name, registry.named(name))
    return name


def option_classes(named: Mapping[str, str]) -> Iterator[tuple[str, str, type]]:
    """For each installed or named component: the option that chooses it, its name, and the class of its options.

    An installed one that is broken stops only the runs that ask for it.
    """
    for chooser, registry in COMPONENTS.items():
        names = registry.names()
        if chooser in named and named[chooser] not in names:
            names.append(named[chooser])
        for name in names:
            try:
                yield chooser, name, _options_class(name, registry.stored(name))
            except InputError as error:
                log.warning("The installed %s %s is left out. %s", registry.kind, name, error)


def _options_class(name: str, component: type) -> type:
    if inspect.isabstract(component):
        raise InputError(f"{name} is abstract. Define {', '.join(sorted(vars(component)['__abstractmethods__']))}.")
    options: type = component
    if issubclass(component, Model):
        options = component.Options
        if not issubclass(options, Model.Options):
            raise InputError(f"The Options of {name} do not extend Model.Options. Write: class Options(Model.Options).")
    assert is_dataclass(options)
    declared = {field.name: field for field in fields(options)}
    for option, annotation in inspect.get_annotations(options).items():
        if "__dataclass_fields__" not in vars(options) and "ClassVar" not in str(annotation):
            raise InputError(
                f"{option} is no option of {name}. Put @dataclass(frozen=True, kw_only=True) above {options.__name__}."
            )
    for option, kind in settable(options).items():
        if option in RESERVED or option != option.lower():
            raise InputError(
                f"{name} has the option {option!r}, which a command cannot pass on. "
                "Give it a name in lower case that teachtext distill --help does not list."
            )
        if declared[option].default is MISSING or not _is_supported(kind):
            raise InputError(
                f"{name} cannot have the option {option!r} as it is declared. Give it a default, and one of the types "
                "bool, int, float, str, Literal[...] and tuple[int, ...]."
            )
    return options


def _is_supported(kind: Any) -> bool:
    """Whether a value can come from the command line, and be stored as JSON."""
    if get_origin(kind) is tuple:
        return get_args(kind)[1:] == (...,) and _is_supported(get_args(kind)[0])
    return kind in (bool, int, float, str) or bool(choices_of(kind))
