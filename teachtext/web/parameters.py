"""Read the parameters of a request."""

from flask import request

from teachtext.base.errors import InputError

MOST_SECONDS = 1e6


def only(*known: str, repeatable: tuple[str, ...] = ()) -> None:
    """Refuse any other parameter: a misspelt filter must not look as if it had worked."""
    if unknown := request.args.keys() - set(known):
        raise InputError(f"There is no parameter {min(unknown)[:40]!r}. The parameters are: {', '.join(known)}.")
    for name, values in request.args.lists():
        if len(values) > 1 and name not in repeatable:
            raise InputError(f"{name} is given {len(values)} times. Give it once.")


def switch(name: str, default: str = "true") -> bool:
    if (value := request.args.get(name, default).lower()) not in ("true", "false", "1", "0"):
        raise InputError(f"{name} is {value[:20]!r}. Use true or false.")
    return value in ("true", "1")


def seconds(name: str) -> float | None:
    if name not in request.args:
        return None
    value = request.args.get(name, type=float)
    if value is None or not 0 <= value < MOST_SECONDS:
        raise InputError(f"{name} is {request.args[name][:20]!r}. Give the seconds from the video's start.")
    return value
