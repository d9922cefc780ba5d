"""The types of the API's arguments, and how a wrong one is refused."""

import functools
import inspect
import os
from annotationlib import Format
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date
from operator import or_
from types import UnionType
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Union, get_args, get_origin

from teachtext.base.errors import InputError
from teachtext.base.files import Location
from teachtext.base.options import checked

if TYPE_CHECKING:  # Where these are quoted, it is so that a TypedDict's annotations can be read without them.
    from teachtext.models.base import Model
    from teachtext.train.losses.base import DistillLoss, Loss


Names = str | Sequence[str] | None
"""A list of names, or one string with commas between them."""


class ComputeOptions(TypedDict, total=False):
    """Where work runs. docs/cluster.md explains them."""

    device: str
    workers: int | None
    scheduler: str | None
    slurm: Mapping[str, Any] | None


class ExtractOptions(ComputeOptions, total=False):
    precision: Literal["auto", "float32", "float16", "bfloat16", "int8"]


class TrainOptions(ComputeOptions, total=False):
    """For an editor to complete. `teachtext train --help` explains them, and your own components add theirs."""

    text: Names
    experts: Names
    recipe: str
    also: Names
    init: str
    tensorboard: Location
    model: "str | type[Model]"  # noqa: UP037
    loss: "str | type[Loss]"  # noqa: UP037
    seed: int
    epochs: int
    rounds: int
    batch_size: int
    optimizer: Literal["adamw", "radam", "ranger", "bert-adam"]
    learning_rate: float
    schedule: Literal["cosine", "decay"]
    rate_decay: float
    weight_decay: float
    clip_norm: float
    keep_best: bool
    qb_norm: bool
    train_on_val: bool
    hubs: Literal["neighbours", "qb-norm"]
    margin: float
    scale: float
    width: int
    layers: int
    video_tokens: int
    text_clusters: int
    text_ghosts: int
    max_tokens: int
    fuse: Literal["concat", "mean"]
    standardize: bool
    expert_clusters: int | Sequence[int]
    expert_ghosts: int
    max_rows: int | Sequence[int]
    shift: bool
    selection: bool
    matching: bool
    gated: bool
    top_k: int
    backbone_rate: float


class DistillOptions(TrainOptions, total=False):
    teachers: Names
    teacher_model: "str | type[Model]"  # noqa: UP037
    teacher_experts: Names
    distill_loss: "str | type[DistillLoss]"  # noqa: UP037
    distill_weight: float
    denoise: int
    aggregate: Literal["mean", "min", "max"]
    rescale: bool
    temperature: float
    match_weight: float
    rank_k: int


def checking_arguments[Class: type](cls: Class) -> Class:
    """Make each public method check its arguments against their annotations, so that a mistake gets a message."""
    for name, method in inspect.getmembers(cls, inspect.isfunction):
        if not name.startswith("_") or name == "__init__":
            setattr(cls, name, _checking(method))
    return cls


def _checking(method: Callable) -> Callable:
    signature = inspect.signature(method, annotation_format=Format.FORWARDREF)  # Some names are imported late.

    @functools.wraps(method)
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            bound = signature.bind(*arguments, **options)
        except TypeError as error:
            raise InputError(f"{method.__name__}: {error}. See help(Workspace.{method.__name__}).") from error
        for name, value in bound.arguments.items():
            parameter = signature.parameters[name]
            if name != "self" and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
                plain = checked(name, _plain(value), _plain_type(parameter.annotation))
                bound.arguments[name] = value if isinstance(value, os.PathLike) else plain
        return method(*bound.args, **bound.kwargs)

    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


def _plain(value: Any) -> Any:
    """With paths and days as text, and with lists in place of arrays and other collections."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, date):
        return date.isoformat(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Collection) and not isinstance(value, str | bytes):
        return list(map(_plain, value))
    return value


@functools.cache
def _plain_type(kind: Any) -> Any:
    """The type of what `_plain` gives."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        plain = list(map(_plain_type, parts))
        return Any if Any in plain else functools.reduce(or_, plain)
    if origin is Sequence:
        return list[_plain_type(parts[0])]  # type: ignore[misc]
    if origin is Mapping:
        return dict[parts[0], _plain_type(parts[1])]  # type: ignore[misc,valid-type]
    if origin is os.PathLike or kind is date:
        return str
    return Any if origin is Callable else kind
