"""The command that serves the search page."""

from typing import TYPE_CHECKING, Any

import click

from teachtext.cli.common import command, device_option, list_option

if TYPE_CHECKING:
    from teachtext.workspace import Workspace


@command(lambda result: "Stopped.")
@click.argument("dataset")
@list_option("--run", "The runs to offer. Default: zero-shot and all that trained on the dataset.")
@click.option("--videos", metavar="DIR", help="Where the videos are now, as for a bundle on another machine.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8000, show_default=True, type=click.IntRange(0, 65535), help="0 takes a free one.")
@list_option("--allow-host", "More names or addresses under which browsers may ask for the page.", "NAME")
@device_option
def serve(workspace: "Workspace", dataset: str, **options: Any) -> Any:
    """Serve a page that searches a dataset or a bundle and plays the results."""
    return workspace.serve(dataset, **options)
