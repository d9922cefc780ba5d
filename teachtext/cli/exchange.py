"""The commands that bring features in and take them out."""

from typing import TYPE_CHECKING, Any

import click

from teachtext.cli.common import command, list_option
from teachtext.cli.tables import printable, table

if TYPE_CHECKING:
    from teachtext.workspace import Workspace


def show_import(result: dict[str, Any]) -> str:
    columns = ("modality", "width", "imported", "absent")
    rows = [[label, *(own[name] for name in columns)] for label, own in result["features"].items()]
    title = f"{result['dataset']}: {result['videos']} videos, {result['captions']} captions"
    return f"{title}\n{table(['feature', *columns], rows)}"


def show_export(result: dict[str, Any]) -> str:
    counts = f"{result['exported']} items, {result['absent']} absent, {len(result['left_out'])} left out"
    return printable(f"Wrote {result['feature']} to {result['to']}: {counts}")


@command(show_import, name="import")
@click.argument("dataset")
@click.argument("source")
@click.option("--captions", metavar="FILE", help="A table with the columns video, caption and optionally split.")
@click.option(
    "--benchmark", metavar="NAME", help="A published protocol, such as msrvtt-1ka. Default: an archive's own."
)
@click.option("--annotations", metavar="DIR", help="That benchmark's annotation files, or those that an archive lacks.")
@list_option("--only", "The features to take from an archive. Default: all.")
@click.option("--name", help="The feature's name. Default: --key, or else that of SOURCE.")
@click.option(
    "--modality",
    help="What the rows are: features (default), picture, motion, face, sound, speech, ocr; or, of captions, "
    "tokens or sentence.",
)
@click.option("--key", help="Which array to take, where each video has several.")
@click.option("--ids", metavar="FILE", help="The ids of the rows of one large array, one a line.")
@click.option("--rate", type=float, help="Rows for each second of video, which gives each row its time.")
def import_(workspace: "Workspace", dataset: str, source: str, **options: Any) -> Any:
    """Bring in features that were computed elsewhere.

    SOURCE is an HDF5, .npz, .npy or pickle file, a folder of .npy or .npz files, or a Collaborative Experts or
    TeachText archive, packed or not. A dataset that does not exist is made, and needs no video files.
    """
    return workspace.import_(dataset, source, **options)


@command(show_export)
@click.argument("dataset")
@click.option("--feature", required=True, help="A feature that status lists, such as siglip or text/gpt2.")
@click.option("--to", required=True, metavar="PATH", help="A new .h5 file, or a new folder for .npy files.")
def export(workspace: "Workspace", dataset: str, **options: Any) -> Any:
    """Write a cached feature as HDF5 or .npy files."""
    return workspace.export(dataset, **options)
