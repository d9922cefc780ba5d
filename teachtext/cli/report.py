"""The command that writes the HTML report."""

from typing import TYPE_CHECKING, Any

import click

from teachtext.cli.common import command, device_option, path_option
from teachtext.cli.tables import printable

if TYPE_CHECKING:
    from teachtext.workspace import Workspace


@command(lambda result: printable(f"Wrote the report on {', '.join(result['runs'])} to {result['to']}"))
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option("--to", default="report.html", show_default=True, metavar="FILE", help="It may replace an older report.")
@click.option("--dataset", help="Score on this dataset as it is now. Default: each run's own, as it was then.")
@click.option("--split", default="test", show_default=True, help="train, val or test.")
@click.option("--against", metavar="RUN", help="The baseline, as for evaluate. Default: a student's model, untaught.")
@click.option("--qb-norm/--no-qb-norm", default=True, help="Use each run's hub correction, if it has one. Default: on.")
@path_option("--videos", "DIR", "Where the videos are now, for the pictures, if they moved since extract.")
@device_option
def report(workspace: Workspace, runs: tuple[str, ...], **options: Any) -> Any:
    """Write one HTML file with the results of runs, their curves, and what their teachers changed."""
    return workspace.report(*runs, **options)
