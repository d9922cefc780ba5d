"""The commands of stage two."""

from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

from teachtext.base.options import flag
from teachtext.cli.common import command, compute_options, device_option, list_option, path_option
from teachtext.cli.results import FORMATS, show_evaluation
from teachtext.cli.students import show_students
from teachtext.cli.tables import printable, show_runs
from teachtext.cli.training_options import TrainingCommand
from teachtext.embeddings.tuned.options import Tuning

if TYPE_CHECKING:
    from teachtext.workspace import Workspace


tensorboard_option = path_option("--tensorboard", "DIR", "Write each run's curves here, for TensorBoard.")


def training_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """The dataset, the run's name, its features, and how it is trained."""
    options: list[Callable[..., Any]] = [
        click.argument("dataset"),
        click.option("--name", required=True, metavar="RUN", help="The run's name. The same command resumes it."),
        list_option("--text", "Default: the aligned tower, or else the first text embedding. Several are joined."),
        list_option("--experts", "Default: all of the dataset's that suit the model."),
        click.option("--recipe", metavar="BENCHMARK/MODEL", help="A paper's settings, such as msrvtt/tt-ce+."),
        list_option("--also", "Further datasets to train on. Validation stays with DATASET."),
        click.option("--init", metavar="RUN", help="Start from this run's weights, with its model and features."),
        tensorboard_option,
        click.option("--seeds", type=int, help="Train this many seeds side by side, as RUN-seed0, RUN-seed1, ..."),
    ]
    for option in reversed([*options, compute_options]):
        function = option(function)
    return function


@command(show_runs, cls=TrainingCommand)
@training_options
def train(workspace: Workspace, dataset: str, **options: Any) -> Any:
    """Train a model on a dataset's cached features."""
    return workspace.train(dataset, **options)


@command(show_students, cls=TrainingCommand)
@list_option("--teachers", "Runs, text embeddings or zero-shot. Default: all but runs; for matched, the towers.")
@click.option("--teacher-model", metavar="NAME", help="Default: the student's, or aligned for a light one.")
@list_option("--teacher-experts", "Default: the student's. Giving them more is TeachVideo.")
@training_options
def distill(workspace: Workspace, dataset: str, **options: Any) -> Any:
    """Train a student that learns from teachers (TeachText).

    A teacher that is named by a text embedding is trained with the student's options, unless it exists already.
    """
    return workspace.distill(dataset, **options)


@command(show_runs)
@click.argument("file")
@click.option("--dataset", help="Default: the one that the file names.")
@tensorboard_option
@compute_options
def sweep(workspace: Workspace, file: str, **options: Any) -> Any:
    """Train the runs of a TOML file, sharing teachers and skipping finished runs."""
    return workspace.sweep(file, **options)


@command(show_evaluation)
@click.argument("runs", nargs=-1, required=True)
@click.option("--dataset", help="Default: each run's own, as it was when the run began.")
@click.option("--split", type=click.Choice(["train", "val", "test", "all"]), default="test", show_default=True)
@click.option("--against", metavar="RUN", help="The baseline of the differences. Default: the first run.")
@click.option("--qb-norm/--no-qb-norm", default=True, help="Use each run's QB-Norm, if it has one (the default).")
@click.option(
    "--format", type=click.Choice([*FORMATS, "json"], case_sensitive=False), default="table", show_default=True
)
@click.option("--dual-softmax", is_flag=True, help="Rescore with all test queries at once. Every table says so.")
@click.option("--dual-scale", type=float, help="Its factor from scores to logits. Default: the model's own, or 100.")
@click.option("--moments", is_flag=True, help="For timed captions, also measure the moments that search gives.")
@path_option("--ranks", "FILE", "Write each caption's rank and best videos to this CSV file.")
@path_option("--video-ranks", "FILE", "Write each video's rank and best captions to this CSV file.")
@click.option("--top", default=5, show_default=True, help="How many best results those files list.")
@path_option("--save-scores", "DIR", "Write each score matrix with its ground truth, as DIR/RUN.npz.")
@path_option("--truth", "FILE", "For a score matrix: each row's right column, from 0. Default: the diagonal.")
@device_option
def evaluate(workspace: Workspace, runs: tuple[str, ...], **options: Any) -> Any:
    """Measure retrieval in both directions.

    Runs that differ only in their seeds share a row. NAME stands for NAME-seed0, NAME-seed1, ...
    In place of a run, give a dataset for its untrained scorer, or a score matrix as .npy, .npz or .pt.
    """
    return workspace.evaluate(*runs, **options)


def show_tuning(result: dict[str, Any]) -> str:
    steps = ", ".join(f"{epoch['perplexity']:.1f}" for epoch in result["history"] if epoch["perplexity"])
    measured = f" Validation perplexity by epoch, from the untuned model on: {steps}." if steps else ""
    return printable(
        f"{result['dataset']} has the text embedding {result['text']}, of epoch {result['best_epoch']}.{measured}"
    )


def _tuning_options(function: Callable[..., Any]) -> Callable[..., Any]:
    for field in reversed(fields(Tuning)):
        option = click.option(flag(field.name), default=field.default, show_default=True, help=field.metadata["help"])
        function = option(function)
    return function


@command(show_tuning, name="tune-text")
@click.argument("dataset")
@click.option("--text", default="gpt2", show_default=True, help="A GPT-2: a preset, hf:ORG/MODEL or hf:FOLDER.")
@click.option("--name", help="The new text embedding's name. Default: TEXT-finetune.")
@_tuning_options
@device_option
def tune_text(workspace: Workspace, dataset: str, **options: Any) -> Any:
    """Tune a GPT-2 on the training captions, and add it to the dataset as a text embedding."""
    return workspace.tune_text(dataset, **options)
