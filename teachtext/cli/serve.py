"""The command that serves the search page."""

import os
import sys
import threading
import webbrowser
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from teachtext.cli.common import command, device_option, list_option

if TYPE_CHECKING:
    from teachtext.workspace import Workspace


@command(lambda result: "Stopped.")
@click.argument("dataset", metavar="FOLDER|DATASET|BUNDLE")
@list_option("--experts", "For a folder: what to index, in order. Default: pictures, speech and on-screen text.")
@list_option("--run", "The runs to offer. Default: zero-shot and all that trained on the dataset.")
@click.option("--videos", metavar="DIR", help="Where the videos are now, as for a bundle on another machine.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8000, show_default=True, type=click.IntRange(0, 65535), help="0 takes a free one.")
@list_option("--allow-host", "More names or addresses under which browsers may ask for the page.", "NAME")
@click.option("--browser/--no-browser", default=None, help="Open the page. Default: from a terminal on a desktop.")
@device_option
def serve(workspace: Workspace, dataset: str, browser: bool | None, **options: Any) -> Any:
    """Serve a page that searches videos and plays the results.

    A folder is indexed behind the page: pictures first, then speech, then on-screen text. Where there is no
    workspace, its index is kept in ~/.local/share/teachtext/workspace.
    """
    from teachtext.workspace import Workspace
    from teachtext.workspace.serving import announce

    def ready(url: str) -> None:
        announce(url)
        if _at_a_desktop() if browser is None else browser:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()  # Some browsers do not return.

    given = click.get_current_context().params
    has_workspace = given["workspace"] or os.environ.get("TEACHTEXT_WORKSPACE") or workspace.datasets.root.is_dir()
    if not has_workspace and workspace.folder_to_index(dataset):
        workspace = Workspace(_own_workspace(), given["cache"])
    return workspace.serve(dataset, ready=ready, **options)


def _own_workspace() -> Path:
    """The same from any current folder, so that a folder is indexed once."""
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "teachtext" / "workspace"


def _at_a_desktop() -> bool:
    has_screen = sys.platform == "darwin" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
    return has_screen and sys.stderr.isatty() and "SSH_CONNECTION" not in os.environ
