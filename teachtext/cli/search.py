"""The commands that search."""

from typing import TYPE_CHECKING, Any

import click

from teachtext.cli.common import command, device_option
from teachtext.cli.tables import table

if TYPE_CHECKING:
    from teachtext.workspace import Workspace


def show_search(results: list[dict[str, Any]]) -> str:
    rows = [
        [rank, f"{own['score']:6.3f}", "-" if own["time"] is None else own["time"], own["video"]]
        for rank, own in enumerate(results, 1)
    ]
    return table(["rank", " score", "at (s)", "video"], rows)


@command(show_search)
@click.argument("dataset")
@click.argument("query")
@click.option("--run", help="A trained run. Default: zero-shot.")
@click.option("--top", default=10, show_default=True, help="How many videos to list.")
@device_option
def search(workspace: "Workspace", dataset: str, query: str, **options: Any) -> Any:
    """List the videos that match a sentence best."""
    return workspace.search(dataset, query, **options)


COMMANDS = [search]
