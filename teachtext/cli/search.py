"""The commands that search, and that show results."""

import sys
from typing import TYPE_CHECKING, Any

import click

from teachtext.cli.common import command, device_option
from teachtext.cli.tables import Figure, printable, table
from teachtext.search.queries import STANDARD_INPUT, read_queries

if TYPE_CHECKING:
    from teachtext.workspace import Workspace


def show_results(results: list[dict[str, Any]]) -> str:
    rows = [
        [rank, Figure(f"{result['score']:.3f}"), "-" if result["time"] is None else result["time"], result["video"]]
        for rank, result in enumerate(results, 1)
    ]
    return table(["rank", "score", "at (s)", "video"], rows)


def show_search(found: list[dict[str, Any]]) -> str:
    if "query" in found[0]:
        parts = [f"{printable(answer['query'])}\n{show_results(answer['results'])}" for answer in found]
    else:
        parts = [show_results(found)]
    if beta := found[0].get("results", found)[0]["qb_norm"]:
        parts.append(f"Ranked with the run's QB-Norm (β={beta:g}), which can lower scores. --no-qb-norm turns it off.")
    return "\n\n".join(parts)


@command(show_search)
@click.argument("dataset")
@click.argument("query", required=False)
@click.option("--queries", metavar="FILE", help="Many queries, one a line. - is standard input.")
@click.option("--run", help="A trained run. Default: zero-shot.")
@click.option("--top", default=10, show_default=True, help="How many videos to list.")
@click.option("--qb-norm/--no-qb-norm", default=True, help="Use the run's QB-Norm, if it has one. Default: on.")
@click.option("--windows/--no-windows", default=True, help="Search videos of over a minute by window. Default: on.")
@device_option
def search(workspace: "Workspace", dataset: str, query: str | None, queries: str | None, **options: Any) -> Any:
    """List the videos that match a sentence best.

    DATASET may also be the path of a bundle that export wrote. Without QUERY, queries are read from a pipe.
    """
    if query is not None and queries:
        raise click.UsageError("Give a QUERY or --queries, not both.")
    if query is None and not queries and sys.stdin.isatty():
        raise click.UsageError("Give a QUERY in quotes, or --queries FILE.")
    if query is None or query == STANDARD_INPUT:
        return workspace.search(dataset, read_queries(queries or STANDARD_INPUT), **options)
    return workspace.search(dataset, query, **options)


@command(lambda result: printable(f"Wrote the report on {', '.join(result['runs'])} to {result['to']}"))
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option("--to", default="report.html", show_default=True, metavar="FILE", help="It may replace an older report.")
@click.option("--dataset", help="Score on this dataset as it is now. Default: each run's own, as it was then.")
@click.option("--split", default="test", show_default=True, help="train, val or test.")
@click.option("--against", metavar="RUN", help="The baseline. Default for a student: the same model without teachers.")
@click.option("--qb-norm/--no-qb-norm", default=True, help="Use each run's QB-Norm, if it has one. Default: on.")
@device_option
def report(workspace: "Workspace", runs: tuple[str, ...], **options: Any) -> Any:
    """Write one HTML file with the results of runs, their curves, and what their teachers changed."""
    return workspace.report(*runs, **options)
