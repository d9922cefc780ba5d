"""The results of `evaluate` as the rows and cells of a table, for any format to draw."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

METRICS = ("R@1", "R@5", "R@10", "R@50", "MdR", "MnR", "geomean")
MOMENT_METRICS = ("R@1 IoU 0.5", "R@1 IoU 0.7", "R@5 IoU 0.5", "R@5 IoU 0.7", "mIoU")
DUAL_SOFTMAX = "† Dual softmax has seen the test queries: compare only with figures that use it too."
DIRECTIONS = {"t2v": "Text to video", "v2t": "Video to text"}
COUNTS = ("videos", "queries", "left_out")
CORRECTIONS = {
    "qb-norm": "β marks QB-Norm, which lowers each video by how well a whole bank of sentences matches it. "
    "The higher β is, the more the best matches count.",
    "neighbours": '"neighbours" marks nearest-neighbour normalisation, which lowers each video by a share of its best '
    "scores in a bank of sentences.",
}

Result = Mapping[str, Any]


class Figure(str):
    """A number that is already written out."""


class Row(NamedTuple):
    """A series of seeds, the zero-shot scorer or a paper. `figures` holds (mean, deviation) by direction and metric."""

    name: str
    result: Result
    figures: dict[str, dict[str, tuple[float, float | None]]]
    seeds: int | None = None
    corrections: tuple[str, ...] = ()  # "off", "neighbours" or QB-Norm's β, for each seed unless all are the same.


def rows_of(results: Sequence[Result]) -> Iterator[Row]:
    for result in results:
        members = [other for other in results if other["series"] == result["series"]]
        if members[0] is result:
            yield _series_row(sorted(members, key=lambda member: member["series"]["runs"].index(member["run"])))
            if paper := result["published"]:
                yield _single_row(f"{paper['recipe']} (published)", paper)
    shown = [
        result["t2v"] for result in results if result["zero_shot"] and result["model"] == result["zero_shot"]["model"]
    ]
    for zero_shot in (result["zero_shot"] for result in results):
        if zero_shot and zero_shot["t2v"] not in shown:
            shown.append(zero_shot["t2v"])
            yield _single_row(f"({zero_shot['model']})", zero_shot)


def _series_row(members: list[Result]) -> Row:
    series, figures = members[0]["series"], {}
    for way in (*DIRECTIONS, "moments"):
        figures[way] = {name: (spread["mean"], spread["deviation"]) for name, spread in (series[way] or {}).items()}
    written = tuple(f"{own['qb_norm']:g}" if own["qb_norm"] else own["hub_correction"] or "off" for own in members)
    return Row(series["name"], members[0], figures, len(members), written if len(set(written)) > 1 else written[:1])


def _single_row(name: str, result: Result) -> Row:
    return Row(
        name, result, {way: {key: (value, None) for key, value in result.get(way, {}).items()} for way in DIRECTIONS}
    )


def cells(rows: list[Row], way: str, all_counts: bool) -> tuple[list[str], list[list[Any]]]:
    """One direction's header and cells. A column that would say nothing is left out."""
    rows = [row for row in rows if row.figures.get(way)]

    def column(name: str) -> list[Any]:
        return [row.result.get(name, "") for row in rows]

    columns: dict[str, list[Any]] = {
        "run": [row.name + (" †" if row.result.get("dual_softmax") else "") for row in rows]
    }
    if len(set(column("dataset")) - {""}) > 1:
        columns["dataset"] = column("dataset")
    if any((row.seeds or 0) > 1 for row in rows):
        columns["seeds"] = [row.seeds or "" for row in rows]
    if all_counts:
        columns["split"] = column("split")
    columns["videos"] = column("videos")
    if column("clips") != column("videos"):
        columns["clips"] = column("clips")
    if all_counts:
        columns["queries"] = column("queries")
    if all_counts or any(column("left_out")):
        columns["left out"] = column("left_out")
    for name in MOMENT_METRICS if way == "moments" else METRICS:
        columns[name] = [_figure(*row.figures[way][name]) if name in row.figures[way] else "" for row in rows]
    if way == "t2v" and any(set(row.corrections) - {"off"} for row in rows):
        columns["hub correction"] = [", ".join(map(_correction, row.corrections)) for row in rows]
    if way == "t2v" and (difference := next(filter(None, column("difference")), None)):
        columns[f"geomean less {difference['against']} [95%]"] = list(map(_interval, column("difference")))
    return list(columns), [list(row) for row in zip(*columns.values(), strict=True)]


def too_few_videos(results: Sequence[Result]) -> str:
    """A warning if some gallery is too small for its figures to mean anything."""
    if not (sizes := [result["videos"] for result in results if result["too_few_videos"]]):
        return ""
    return (
        f"These figures mean little: among only {min(sizes)} videos, even random weights score high. "
        "Put more captioned videos in this split."
    )


def explain_corrections(results: Sequence[Result]) -> str:
    """What the column "hub correction" means, if there is one."""
    used = {result["hub_correction"] for result in results}
    if not (meanings := [meaning for name, meaning in CORRECTIONS.items() if name in used]):
        return ""
    opening = "A hub correction lowers the videos that match almost any sentence, and sees no test query."
    return " ".join([opening, *meanings, "--no-qb-norm turns it off."])


def _correction(written: str) -> str:
    return written if written in ("off", "neighbours") else f"β={written}"


def _figure(mean: float, deviation: float | None) -> Figure:
    return Figure(f"{mean:.1f}" if deviation is None else f"{mean:.1f} ± {deviation:.1f}")


def _interval(difference: Result | None) -> str:
    return Figure("{value:+.1f} [{low:+.1f}, {high:+.1f}]".format(**difference["geomean"])) if difference else ""
