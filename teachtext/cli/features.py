"""The commands of stage one."""

from typing import TYPE_CHECKING, Any

import click

from teachtext.cli.common import captions_option, command, compute_options, list_option, path_option
from teachtext.cli.tables import show_extraction, show_status, table

if TYPE_CHECKING:
    from teachtext.workspace import Workspace

SOME_VIDEOS_FAILED = 3


def _exit_status(result: dict[str, Any]) -> int:
    return SOME_VIDEOS_FAILED if any(failure["new"] for failure in result["failures"]) else 0


@command(show_extraction, status=_exit_status)
@click.argument("dataset")
@click.option("--videos", metavar="DIR", multiple=True, help="A folder of videos to add, or where one has moved to.")
@click.option("--remove-videos", metavar="DIR", multiple=True, help="A folder whose videos leave the dataset.")
@click.option("--exclude", metavar="PATTERN", multiple=True, help="Files or folders to leave out, such as '*.jpg'.")
@click.option("--remove-exclude", metavar="PATTERN", multiple=True, help="Stop leaving out what this pattern names.")
@captions_option
@path_option("--sentences", "FILE", "Sentences without videos, one a line, which teach a light student.")
@click.option("--benchmark", metavar="NAME", help="Take captions and splits from a published benchmark.")
@click.option("--annotations", metavar="DIR", help="The folder of that benchmark's annotation files.")
@list_option("--experts", "Video encoders to add, such as siglip2 (default), siglip2-large, speech, hf:ORG/MODEL.")
@list_option("--text", "Text encoders to add, such as gpt2, roberta, w2v:FILE, hf:ORG/MODEL.")
@list_option(
    "--frames",
    "auto (default): 8, or one a scene if long. N: that many, or one every 5 s. EXPERT=N: for that expert alone.",
    metavar="auto|N|EXPERT=N",
)
@click.option("--frozen-blocks", type=int, help="Blocks below cached tokens (default: all but the last two).")
@list_option("--drop", "Encoders to remove from the dataset. Their features stay cached until a prune.")
@click.option("--run", help="Also compute the features that this run reads, in the versions that it trained on.")
@click.option("--refresh", is_flag=True, help="Move the dataset's encoders to their latest revisions.")
@click.option("--retry-failed", is_flag=True, help="Try the videos again that are on record as failed or silent.")
@click.option("--dry-run", is_flag=True, help="Only show what would be computed.")
@click.option("--shard", metavar="I/N", help="Do part I of N, counting from 0, as one job of an array.")
@compute_options
@click.option("--precision", default="auto", show_default=True, help="auto, float32, float16, bfloat16 or int8.")
def extract(workspace: Workspace, dataset: str, **options: Any) -> Any:
    """Encode a dataset's videos and captions into the cache.

    Only what the cache lacks is computed. A known dataset remembers its folders, excludes, captions and encoders.
    Exits with status 3 if some videos failed; everything else is kept.
    """
    return workspace.extract(dataset, **options)


@command(lambda result: table(["encoder", "weights", "revision"], [list(row.values()) for row in result]))
@click.argument("dataset", required=False)
@list_option("--experts", "Video encoders. Default, with nothing else named: siglip2.")
@list_option("--text", "Text encoders.")
@click.option("--refresh", is_flag=True, help="Move the named encoders to their latest revisions.")
def download(workspace: Workspace, dataset: str | None, **options: Any) -> Any:
    """Fetch and pin weights, so that later commands work offline.

    With DATASET, this also fetches the revisions that the dataset has pinned.
    """
    return workspace.download(dataset, **options)


@command(show_status)
@click.argument("dataset", required=False)
def status(workspace: Workspace, dataset: str | None) -> Any:
    """Show what is cached, what failed, and the runs."""
    return workspace.status(dataset)
