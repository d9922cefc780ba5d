"""The command that searches."""

import os
import shlex
import sys
from typing import TYPE_CHECKING, Any

import click

from teachtext.base.errors import some
from teachtext.base.kinds import PHOTOS, VIDEOS
from teachtext.base.results import FoundMoment, SearchResult
from teachtext.cli.common import command, device_option, list_option, path_option
from teachtext.cli.tables import Figure, printable, table
from teachtext.search.queries import SOURCES, STANDARD_INPUT, read_queries

if TYPE_CHECKING:
    from teachtext.workspace import Workspace


EVIDENCE_CHARACTERS = 100
LABELS = {"speech": "said", "subtitles": "subtitle", "ocr": "on screen", "captions": "caption", "paths": "name"}


def clock(seconds: float) -> str:
    """Such as 5:07 or 1:05:07."""
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}:{rest:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def show_evidence(moment: FoundMoment) -> str:
    parts = []
    for evidence in moment["evidence"]:
        label, text = LABELS.get(evidence["source"], evidence["source"]), evidence["text"]
        if text and evidence["source"] != "paths":
            label += f': "{text[:EVIDENCE_CHARACTERS]}{"..." if len(text) > EVIDENCE_CHARACTERS else ""}"'
        parts.append(label)
    return "; ".join(dict.fromkeys(parts))


def show_results(results: list[SearchResult]) -> str:
    """A line for each moment. A path is relative if the file is under the current folder."""
    if not results:
        return "Nothing matches."
    rows: list[list[Any]] = []
    notes = []
    for rank, result in enumerate(results, 1):
        path = (result["path"] or result["video"]).removeprefix(os.path.join(os.getcwd(), ""))
        for moment in result["moments"]:
            first, start, end = moment is result["moments"][0], moment["start"], moment["end"]
            at = "-" if start is None or end is None else f"{clock(start)}-{clock(round(end))}"
            score = Figure(f"{moment['score']:.3f}{'?' if result['weak'] else ' '}")
            rows.append([rank if first else "", score, at, path if first else "", show_evidence(moment)])
            notes += [f"Saved {moment['cut']}"] if "cut" in moment else []
        if result["copies"]:
            notes.append(f"{result['video']} has identical copies: {some(result['copies'])}")
    lines = [table(["rank", "score", "at", "video", "found in"], rows), *map(printable, notes)]
    if all(result["weak"] for result in results):
        return "\n".join(["Nothing matches well. These come nearest.", *lines])
    return "\n".join([*lines, *(["? marks a weak match."] if any(result["weak"] for result in results) else [])])


def show_search(found: list[Any]) -> str:
    if found and "query" in found[0]:
        parts = [f"{printable(answer['query'])}\n{show_results(answer['results'])}" for answer in found]
        results = [result for answer in found for result in answer["results"]]
    else:
        parts, results = [show_results(found)], found
    if results and (beta := results[0]["qb_norm"]):
        parts.append(f"Ranked with the run's QB-Norm (β={beta:g}), which can lower scores. --no-qb-norm turns it off.")
    elif results and results[0]["hub_correction"]:
        parts.append("Scores are lowered for videos that match almost anything. --no-qb-norm turns that off.")
    return "\n\n".join(parts)


@command(show_search)
@click.argument("dataset")
@click.argument("query", required=False)
@click.option("--queries", metavar="FILE", help="Many queries, one a line. - is standard input.")
@path_option("--like", "FILE", "Find what looks like a picture or a clip, in place of a QUERY.")
@click.option("--run", help="A trained run. Default: none.")
@click.option("--top", default=10, show_default=True, help="How many videos to list.")
@list_option("--only", f"Search only these: {', '.join(SOURCES)}.")
@click.option("--in", "in_", metavar="PLACE", multiple=True, help="A folder, a video or a pattern. May be repeated.")
@click.option("--after", metavar="DATE", help="Recorded on or after a day, such as 2024-06-01.")
@click.option("--before", metavar="DATE", help="Recorded before a day.")
@path_option("--cut", "DIR", "Save each listed moment as a file in this folder.")
@click.option("--qb-norm/--no-qb-norm", default=True, help="Lower videos that match almost anything. Default: on.")
@click.option("--windows/--no-windows", default=True, help="Rank a long video by its best part. Default: on.")
@device_option
def search(workspace: Workspace, dataset: str, query: str | None, queries: str | None, **options: Any) -> Any:
    """List the videos that match a sentence best, by what is seen, said and written in them.

    DATASET may also be a bundle: its path, or hf:ORG/NAME. Without QUERY, queries are read from a pipe.
    """
    if [query, queries or None, options["like"]].count(None) < 2:
        raise click.UsageError("Give a QUERY or --queries or --like, not both.")
    if options["like"]:
        return workspace.search(dataset, **options)
    if query is None and not queries and sys.stdin.isatty():
        raise click.UsageError("Give a QUERY in quotes, or --queries FILE.")
    if query is None or query == STANDARD_INPUT:
        return workspace.search(dataset, read_queries(queries or STANDARD_INPUT), **options)
    if query.lower().endswith((*PHOTOS, *VIDEOS)) and (os.path.isfile(query) or query.lower().endswith(PHOTOS)):
        hint = f"teachtext search {shlex.quote(dataset)} --like {shlex.quote(query)}"
        click.echo(
            printable(f"This searches for the words {query}. To find what looks like that file, run: {hint}"), err=True
        )
    return workspace.search(dataset, query, **options)
