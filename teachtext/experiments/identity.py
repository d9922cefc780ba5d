"""What makes two runs the same: the values that they use, their features, other runs, data and the user's code.

Stored runs are compared by what today's code makes of their options. So an option that a run ignores, or one that
was added after it was trained, changes nothing.
"""

from typing import Any

from teachtext.base.errors import InputError
from teachtext.base.options import flag
from teachtext.experiments.runs import Run
from teachtext.train.components import COMPONENTS
from teachtext.train.config import Config


def config_of(run: Run) -> Config:
    return Config.of(run.architecture.options | run.options, student=bool(run.teachers))


def traits(run: Run) -> dict[str, Any]:
    """All that decides its weights, by the names under which a user would look for a difference."""
    return _traits(run, config_of(run).used(run.architecture.inputs))


def differences(planned: Run, other: Run) -> list[str]:
    """The traits in which a run differs from a planned one. It imports no component that the planned one lacks."""
    if any(other.options.get(name) != planned.options[name] for name in COMPONENTS.keys() & planned.options.keys()):
        return stored_differences(planned, other) or ["--teachers"]
    if bool(planned.teachers) != bool(other.teachers):
        return ["--teachers"]
    try:
        ours, theirs = traits(planned), traits(other)
    except InputError:  # The user has changed their component since, and it refuses the stored values.
        return stored_differences(planned, other) or ["its options"]
    if "hubs" not in other.options:  # It was begun before there was a choice, and the weights do not depend on it.
        theirs["--hubs"] = ours.get("--hubs")
    return [name for name in ours | theirs if ours.get(name) != theirs.get(name)]


def stored_differences(first: Run, second: Run) -> list[str]:
    """Those of the traits that both runs have stored. Having no other dataset or no start counts as one."""
    ours, theirs = (_traits(run, run.options) | _sources(run) for run in (first, second))
    return [name for name in ours if name in theirs and ours[name] != theirs[name]]


def _sources(run: Run) -> dict[str, list[str]]:
    return {"--also": sorted(run.also), "--init": list(run.init.values())}


def _traits(run: Run, options: dict[str, Any]) -> dict[str, Any]:
    inputs = run.architecture.inputs
    return {
        **{flag(name): list(value) if isinstance(value, tuple) else value for name, value in options.items()},
        "--text": [text.spec.key for text in inputs.texts],
        "--experts": [expert.spec.key for expert in inputs.experts],
        "the number of aligned pairs": sum(expert.keep == "frames" for expert in inputs.experts),
        "--teachers": sorted(run.teachers.values()),
        "the dataset's videos or captions": run.data,
        **{name: value for name, value in _sources(run).items() if value},
        **{f"the code of {flag(chooser)}": hashed for chooser, hashed in run.code.items()},
    }
