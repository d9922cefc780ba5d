"""The commands of stage two."""

from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

from teachtext.cli.common import command, compute_options, device_option, list_option
from teachtext.cli.tables import show_evaluation, show_runs, show_search
from teachtext.train.config import TrainConfig

if TYPE_CHECKING:
    from teachtext.workspace import Workspace


def training_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """The dataset, the run's name, its features, and an option for each field of TrainConfig."""
    options: list[Callable[..., Any]] = [
        click.argument("dataset"),
        click.option("--name", required=True, metavar="RUN", help="The run's name. The same command resumes it."),
        list_option("--text", metavar="T", help="Default: the aligned tower, or else the first text embedding."),
        list_option("--experts", "Default: all of the dataset's."),
        click.option("--seeds", type=int, help="Train this many seeds side by side, as RUN-seed0, RUN-seed1, ..."),
    ]
    for field in fields(TrainConfig):
        flag, kind, choices = field.name.replace("_", "-"), type(field.default), field.metadata.get("choices")
        options.append(
            click.option(
                f"--{flag}/--no-{flag}" if kind is bool else f"--{flag}",
                type=click.Choice(choices, case_sensitive=False) if choices else kind,
                default=field.default,
                show_default=True,
                help=field.metadata["help"],
            )
        )
    for option in reversed([*options, compute_options]):
        function = option(function)
    return function


@command(show_runs)
@training_options
def train(workspace: "Workspace", dataset: str, **options: Any) -> Any:
    """Train a model on a dataset's cached features."""
    return workspace.train(dataset, **options)


@command(show_runs)
@list_option("--teachers", "Runs, text embeddings or zero-shot. Default: all but runs.")
@training_options
def distill(workspace: "Workspace", dataset: str, **options: Any) -> Any:
    """Train a student that learns from teachers (TeachText).

    A teacher that is named by a text embedding is trained with the student's options, unless it exists already.
    """
    return workspace.distill(dataset, **options)


@command(show_evaluation)
@click.argument("runs", nargs=-1, required=True)
@click.option("--dataset", help="Default: each run's own, as it was when the run began.")
@click.option("--split", type=click.Choice(["train", "val", "test"]), default="test", show_default=True)
@device_option
def evaluate(workspace: "Workspace", runs: tuple[str, ...], **options: Any) -> Any:
    """Measure retrieval in both directions."""
    return workspace.evaluate(*runs, **options)


@command(show_search)
@click.argument("dataset")
@click.argument("query")
@click.option("--run", help="A trained run. Default: zero-shot.")
@click.option("--top", default=10, show_default=True, help="How many videos to list.")
@device_option
def search(workspace: "Workspace", dataset: str, query: str, **options: Any) -> Any:
    """List the videos that match a sentence best."""
    return workspace.search(dataset, query, **options)
