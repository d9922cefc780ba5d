"""The papers' settings and published figures by name, such as "msrvtt/tt-ce+". The files here hold them."""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec

from teachtext.base.errors import InputError

Values = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Training options, and the features that the paper used. With `teachers`, it trains a student."""

    options: Values
    texts: list[str]
    experts: list[str]
    backbone: Values  # The checkpoint and the settings of the paper's tokens.
    teachers: list[str] | None
    note: str | None


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """A benchmark's file. `test_queries` gives the least and the most, since releases of the captions differ."""

    like: str = "papers"
    without: list[str] = field(default_factory=list)  # The recipes that it does not have.
    lacks: list[str] = field(default_factory=list)  # The experts that its archive does not have.
    parts: dict[str, Values] = field(default_factory=dict)
    test_videos: int = 0
    test_queries: tuple[int, int] = (0, 0)
    published: dict[str, dict[str, float]] = field(default_factory=dict)
    denoised: dict[str, dict[str, float]] = field(default_factory=dict)  # The figures of runs that denoise captions.


def benchmarks() -> list[str]:
    names = (path.name for path in files(__name__).iterdir())
    return sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml") and name != "papers.toml")


def recipe_names(benchmark: str) -> list[str]:
    return [
        f"{benchmark}/{model}" for model in _read("papers")["recipes"] if model not in _benchmark(benchmark).without
    ]


def recipe_named(name: str) -> Recipe:
    benchmark, _, model = name.partition("/")
    if benchmark not in benchmarks():
        raise InputError(f"There is no recipe {name!r}. Use BENCHMARK/MODEL with one of: {', '.join(benchmarks())}.")
    if name not in (names := recipe_names(benchmark)):
        raise InputError(f"There is no recipe {name!r}. For {benchmark}, use one of: {', '.join(names)}.")
    values: Values = {}
    for part in _read("papers")["recipes"][model]:
        values |= _part(benchmark, part)
    return Recipe(
        texts=values.pop("text", []),
        experts=[expert for expert in values.pop("experts", []) if expert not in _benchmark(benchmark).lacks],
        backbone=values.pop("backbone", {}),
        teachers=values.pop("teachers", None),
        note=values.pop("note", None),
        options=values,
    )


def papers_name(feature: str) -> str:
    """The name that recipes have for a feature, where an archive's file has another."""
    return _read("papers")["names"].get(feature, feature)


def published_figures(recipe: str, denoised: bool, benchmark: str | None, videos: int, queries: int) -> Values | None:
    """The text-to-video figures for a recipe, if a test split of this size is the whole of its own protocol."""
    protocol, _, model = recipe.partition("/")
    if protocol != benchmark or protocol not in benchmarks():
        return None
    facts = _benchmark(protocol)
    least, most = facts.test_queries
    if videos != facts.test_videos or not least <= queries <= most:
        return None
    return (facts.denoised if denoised else facts.published).get(model)


def _part(benchmark: str, part: str) -> Values:
    facts = _benchmark(benchmark)
    inherited = {} if benchmark == "papers" else _part(facts.like, part)
    return inherited | facts.parts.get(part, {})


def _benchmark(name: str) -> Benchmark:
    return msgspec.convert(_read(name), Benchmark)


@cache
def _read(name: str) -> Values:
    return tomllib.loads(files(__name__).joinpath(f"{name}.toml").read_text())
