"""`teachtext cache`: look after a cache, safely beside running jobs."""

from typing import TYPE_CHECKING, Any

import click

from teachtext.cli.common import command
from teachtext.cli.tables import printable, table

if TYPE_CHECKING:
    from teachtext.workspace import Workspace


def _show_verification(result: dict[str, Any]) -> str:
    lines = [f"Checked {result['segments']} segments; {len(result['damaged'])} are damaged."]
    if result["damaged"]:
        lines += [*map(printable, result["damaged"]), "Run teachtext extract on your datasets to compute them again."]
    return "\n".join(lines)


def _show_pruning(result: dict[str, Any]) -> str:
    def listed(items: list[dict[str, Any]]) -> str:
        return table(["why", "MB", "path"], [[item["reason"], item["bytes"] / 1e6, item["path"]] for item in items])

    lines = [f"Workspaces that use this cache: {printable(', '.join(result['workspaces']))}"]
    if not result["items"]:
        lines.append("There is nothing to prune.")
    elif result["deleted"]:
        lines += [listed(result["items"]), "These were deleted."]
    else:
        lines += [listed(result["items"]), "Nothing was deleted. To delete these, add --delete."]
    if result["kept"]:
        lines += [
            listed(result["kept"]),
            "No known workspace uses these, but they are kept: nothing can compute them again. "
            "--irreplaceable prunes them too, unless an import is running or was killed in the last day.",
        ]
    return "\n".join(lines)


@command(_show_verification, status=lambda result: 1 if result["damaged"] else 0)
def verify(workspace: Workspace) -> Any:
    """Check every segment against its checksums."""
    return workspace.cache_verify()


@command(lambda result: f"Merged {result['merged']} small segments into {result['written']}.")
def compact(workspace: Workspace) -> Any:
    """Merge small segments into fewer files."""
    return workspace.cache_compact()


@command(_show_pruning)
@click.option("--delete", is_flag=True, help="Delete what is listed.")
@click.option("--irreplaceable", is_flag=True, help="Prune unused imported features and tuned encoders too.")
@click.option(
    "--forget", multiple=True, metavar="DIR", help="A workspace that is gone, and needs its features no more."
)
def prune(workspace: Workspace, **options: Any) -> Any:
    """List the features that no workspace of this cache uses."""
    return workspace.cache_prune(**options)


cache = click.Group("cache", [verify, compact, prune], help="Verify, compact or prune the cache.")
