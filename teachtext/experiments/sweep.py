"""A sweep file: many runs, as one TOML document. docs/experiments.md gives the format."""

import math
from itertools import product
from pathlib import Path
from typing import Any

from teachtext.base.errors import InputError
from teachtext.base.files import read_toml

MAX_RUNS = 10_000
MAX_BYTES = 16 << 20


def read_sweep(path: Path) -> tuple[str | None, list[tuple[str, dict[str, Any]]]]:
    """The file's dataset, if it names one, and each run's name and options, in the file's order."""
    shared = _table(read_toml(path, "a sweep file", MAX_BYTES), path, "the file")
    dataset = shared.pop("dataset", None)
    single_run: dict[str, Any] = {str(shared.pop("name", path.stem)): {}}
    tables = shared.pop("runs", single_run)
    if not (isinstance(tables, dict) and tables and isinstance(dataset, str | None)):
        raise InputError(f'{path} must name its dataset as dataset = "NAME", and each run in a table [runs.NAME].')
    shared_axes = _table(shared.pop("vary", {}), path, "vary")
    runs: list[tuple[str, dict[str, Any]]] = []
    for name, table in tables.items():
        options = _table(table, path, f"runs.{name}")
        axes = {key: values for key, values in shared_axes.items() if key not in options}
        axes |= _table(options.pop("vary", {}), path, f"runs.{name}.vary")
        if wrong := [key for key, values in axes.items() if not (isinstance(values, list) and values)]:
            raise InputError(f"In {path}, vary.{wrong[0]} is not a list of values. Write it as [FIRST, SECOND].")
        if len(runs) + math.prod(map(len, axes.values())) > MAX_RUNS:
            raise InputError(f"{path} describes more than {MAX_RUNS} runs. Vary fewer options at once.")
        for values in product(*axes.values()):
            varied = dict(zip(axes, values, strict=True))
            runs.append(("-".join([name, *map(_label, varied.items())]), {**shared, **options, **varied}))
    return dataset, runs


def _table(table: Any, path: Path, where: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(f"In {path}, {where} is {table!r}, and must be a table of options. Write it as [{where}].")
    return {key.lower().replace("-", "_"): value for key, value in table.items()}


def _label(choice: tuple[str, Any]) -> str:
    """A varied value as part of a name. Numbers and switches say which option they are."""
    key, value = choice
    text = "+".join(map(str, value)) if isinstance(value, list) else str(value).replace(",", "+")
    text = text if isinstance(value, str | list) else f"{key.replace('_', '-')}={text.lower()}"
    return "".join(letter if letter.isalnum() or letter in ".+=-" else "_" for letter in text)
