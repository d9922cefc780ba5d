"""What `distill` prints: its runs, and what each student gained."""

from typing import Any

from teachtext.cli.tables import printable, show_runs, table

ROLES = {"student": "student", "untaught": "without teachers", "teacher": "best teacher"}
HEADER = ["", "run", "text", "val R@1", "val geomean", "ms a query", "MB"]


def show_students(result: dict[str, Any] | list[dict[str, Any]]) -> str:
    gains = [student["gain"] for student in (result if isinstance(result, list) else [result])]
    parts = [f"{_contenders(gain)}\n{_verdict(gain)}".strip("\n") for gain in gains]
    advice = dict.fromkeys(printable(gain["advice"]) for gain in gains if gain["advice"])
    return "\n\n".join([show_runs(result), *parts, *advice])


def _contenders(gain: dict[str, Any]) -> str:
    rows = []
    for key, role in ROLES.items():
        if own := gain[key]:
            val = own["val"] or {}
            figures = [val.get("R@1"), val.get("geomean"), own["query_ms"], own["megabytes"]]
            rows.append([role, own["run"], own["text"], *("-" if figure is None else figure for figure in figures)])
    return table(HEADER, rows)


def _verdict(gain: dict[str, Any]) -> str:
    lines, against_teacher = [], []
    if gain["over_untaught"] is not None:
        opening = "Its teachers add nothing that is clear" if gain["teachers_add_nothing"] else "Its teachers help"
        lines.append(f"{opening}: {gain['over_untaught']:+.1f} in geomean over the same run without them.")
    if gain["over_teacher"] is not None:
        against_teacher.append(f"{gain['over_teacher']:+.1f} in geomean")
    if gain["times_faster"] and gain["times_smaller"]:
        against_teacher.append(f"{1 / gain['times_faster']:.0%} of the time for a query")
        against_teacher.append(f"{1 / gain['times_smaller']:.0%} of the size")
    if against_teacher:
        lines.append(f"Against its best teacher: {', '.join(against_teacher)}.")
    return "\n".join(lines)
