"""The options of `train` and `distill`. Models and losses own most of them, and importing those takes seconds."""

from collections import defaultdict
from dataclasses import Field, fields
from typing import Any, get_origin

import click

from teachtext.base.errors import TeachTextError
from teachtext.base.options import choices_of, flag, settable
from teachtext.cli.common import LateOptions, config_values
from teachtext.cli.tables import printable

CLICK_TYPES = {int: click.INT, float: click.FLOAT}


class TrainingCommand(LateOptions):
    """Gets the options of every installed component, and of those that its arguments or its --config name."""

    def late_options(self, context: click.Context, arguments: list[str]) -> list[click.Option]:
        from teachtext.train.components import COMPONENTS, component_name

        finder = click.Command(None, params=[click.Option([flag(name)]) for name in (*COMPONENTS, "config")])
        probe = click.Context(finder, ignore_unknown_options=True, resilient_parsing=True)
        given = finder.make_parser(probe).parse_args(list(arguments))[0]
        given = {name: value for name, value in given.items() if isinstance(value, str)}
        if "config" in given:
            given = config_values(given["config"], self.name or "") | given
        try:
            named = {name: component_name(name, given[name]) for name in COMPONENTS.keys() & given}
            return _options(named, student=self.name != "train")
        except TeachTextError as error:
            raise click.ClickException(printable(str(error))) from error


def _options(named: dict[str, str], student: bool) -> list[click.Option]:
    from teachtext.models import DEFAULTS, MODELS, STUDENT_DEFAULTS
    from teachtext.train.components import COMPONENTS, option_classes
    from teachtext.train.config import Teaching, Training
    from teachtext.train.losses import DEFAULT_DISTILL_LOSS, DEFAULT_LOSS

    defaults = {
        "model": f"the first of {', '.join(STUDENT_DEFAULTS if student else DEFAULTS)} that suits the features",
        "loss": DEFAULT_LOSS,
        "distill_loss": f"{DEFAULT_DISTILL_LOSS}; match for the model matched",
    }
    choosers = [name for name in COMPONENTS if student or name != "distill_loss"]
    options = []
    for name in choosers:
        help = f"{', '.join(COMPONENTS[name].names())}, or your own package.module:Class.  [default: {defaults[name]}]"
        options.append(click.Option([flag(name)], metavar="NAME", help=help))

    components = [(chooser, name, cls) for chooser, name, cls in option_classes(named) if chooser in choosers]
    classes: list[tuple[str, type]] = [("", Training), ("", Teaching)] if student else [("", Training)]
    classes += [(name, cls) for _, name, cls in components]
    owners: dict[str, dict[str, Field]] = defaultdict(dict)
    types: dict[str, set] = defaultdict(set)
    for owner, cls in classes:
        for field in fields(cls):
            if field.name in settable(cls):
                owners[field.name][owner] = field
                types[field.name].add(settable(cls)[field.name])
    models = {name: MODELS.stored(name).defaults for chooser, name, _ in components if chooser == "model"}
    for name, its_owners in owners.items():
        by_model = {model: values[name] for model, values in models.items() if name in values}
        options.append(_option(name, types[name], _help(its_owners, by_model)))
    return options


def _option(name: str, types: set, help: str) -> click.Option:
    """Where its owners disagree on the type, the value stays text until the chosen one reads it."""
    kind = next(iter(types)) if len(types) == 1 else str
    if kind is bool:
        return click.Option([f"{flag(name)}/--no-{flag(name)[2:]}"], default=None, help=help)
    if choices_of(kind):
        return click.Option([flag(name)], type=click.Choice(choices_of(kind), case_sensitive=False), help=help)
    metavar = "A,B,C" if get_origin(kind) is tuple else None
    return click.Option([flag(name)], type=CLICK_TYPES.get(kind, click.STRING), metavar=metavar, help=help)


def _help(owners: dict[str, Field], by_model: dict[str, Any]) -> str:
    first = next(iter(owners.values()))
    others = {owner: field.default for owner, field in owners.items() if field.default != first.default} | by_model
    defaults = [_written(first.default), *(f"{owner} {_written(value)}" for owner, value in others.items())]
    whose = "" if "" in owners else f"{', '.join(owners)}: "
    shown = "" if first.default is None else f"  [default: {'; '.join(defaults)}]"
    return f"{whose}{first.metadata.get('help', '')}{shown}"


def _written(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value).lower()
