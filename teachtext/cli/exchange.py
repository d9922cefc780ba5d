"""The commands that bring features in and take them out."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from teachtext.cli.common import captions_option, command, device_option, list_option
from teachtext.cli.tables import printable, show_splits, table
from teachtext.search.queries import read_queries

if TYPE_CHECKING:
    from teachtext.workspace import Workspace


def show_import(result: dict[str, Any]) -> str:
    columns = ("modality", "width", "imported", "absent")
    rows = [[label, *(feature[name] for name in columns)] for label, feature in result["features"].items()]
    title = f"{result['dataset']}: {result['videos']} videos, {result['captions']} captions"
    return "\n".join([title, table(["feature", *columns], rows), *show_splits(result["splits"])])


def show_bundle(result: dict[str, Any]) -> str:
    vectors, folder = result["vectors"], Path(result["to"])
    model = result["run"] or "zero-shot"
    lines = [f"Wrote {model} with {result['exported']} videos of {result['dataset']} to {folder}."]
    if result["searchable"]:
        lines.append(f'Search it with: teachtext search {shlex.quote(str(folder))} "a sentence"')
    for encoder in result["downloads"]:
        lines.append(f"That downloads {encoder} once. --offline would put it in the bundle.")
    lines.append(
        f"{folder / 'vectors'} has {vectors['videos']} video and {vectors['texts']} text vectors of width "
        f"{vectors['width']}. {vectors['scoring']}"
    )
    return "\n".join(map(printable, lines))


def show_export(result: dict[str, Any]) -> str:
    if "vectors" in result:
        return show_bundle(result)
    if "transcripts" in result:
        written = f"Wrote {len(result['transcripts'])} transcripts to {result['to']}."
        return printable(f"{written} Videos with no subtitles or speech: {result['absent']}")
    counts = f"{result['exported']} items, {result['absent']} absent, {len(result['left_out'])} left out"
    return printable(f"Wrote {result['feature']} to {result['to']}: {counts}")


@command(show_import, name="import")
@click.argument("dataset")
@click.argument("source")
@captions_option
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
@click.option("--pair", metavar="EXPERT", help="SOURCE has a vector for each caption, in the space of this expert.")
def import_(workspace: Workspace, dataset: str, source: str, **options: Any) -> Any:
    """Bring in features that were computed elsewhere.

    SOURCE is an HDF5, .npz, .npy, .pt, safetensors or pickle file, a folder with a file for each video, or a
    Collaborative Experts or TeachText archive, packed or not. A dataset that does not exist is made, and needs no
    video files.
    """
    return workspace.import_(dataset, source, **options)


@command(show_export)
@click.argument("name", metavar="RUN_OR_DATASET")
@click.option("--to", metavar="PATH", help="A new folder or, for a feature, a new .h5 file.")
@click.option("--transcripts", metavar="FOLDER", help="In place of --to: a new folder for WebVTT transcripts.")
@click.option("--feature", help="A dataset's feature that status lists, such as siglip2 or text/gpt2.")
@click.option("--dataset", help="The videos of a run's bundle. Default: the run's own dataset, as it is now.")
@click.option("--queries", metavar="FILE", help="Sentences for the text vectors, one a line. Default: the captions.")
@click.option("--offline", is_flag=True, help="Put the Hub's text encoders in the bundle, so that it needs no network.")
@device_option
def export(workspace: Workspace, name: str, queries: str | None, **options: Any) -> Any:
    """Write a run as a bundle with .npy vectors, a cached feature, or transcripts.

    A bundle searches on another machine, without the cache. A dataset's name gives the bundle of its zero-shot
    scorer or, with --feature, that feature as HDF5 or .npy files.
    """
    return workspace.export(name, queries=read_queries(queries) if queries else None, **options)
