"""Results as text for a terminal."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from teachtext.report.table import Figure


def printable(text: str) -> str:
    """Spell out control characters and undecodable bytes, so that a file's name cannot drive the terminal."""
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in ("Cc", "Cs") else character for character in text
    )


def table(header: Sequence[str], rows: Sequence[Sequence[Any]], style: str = "plain") -> str:
    """Aligned columns: numbers to the right with one decimal, text to the left. `style` is one of tabulate's."""
    from tabulate import tabulate

    cells = [[f"{cell:.1f}" if isinstance(cell, float) else printable(str(cell)) for cell in row] for row in rows]
    numeric = [any(isinstance(cell, int | float | Figure) for cell in column) for column in zip(*rows, strict=True)]
    sides = ["right" if is_numeric else "left" for is_numeric in numeric]
    return tabulate(cells, header, style, disable_numparse=True, colalign=sides, preserve_whitespace=True)


def show_failures(failures: list[dict[str, Any]]) -> list[str]:
    lines = [printable(f"  {failure['video']}: {failure['reason']}") for failure in failures]
    return ["\n".join([f"Failed videos ({len(lines)}):", *lines])] if lines else []


def show_splits(splits: dict[str, dict[str, int]]) -> list[str]:
    """The size of each split and where it came from; nothing for a dataset without captions."""
    if not any(size["videos"] for size in splits.values()):
        return []
    words = {
        "stated": "stated",
        "benchmark": "by the benchmark",
        "kept": "kept from before",
        "few": "as too few to hold any out",
        "hash": "by hash",
    }
    rows = []
    for split, size in splits.items():
        origins = [f"{size[origin]} {phrase}" for origin, phrase in words.items() if size[origin]]
        rows.append([split, size["videos"], ", ".join(origins)])
    return [table(["split", "videos", "from"], rows)]


def show_files(counts: dict[str, int]) -> str:
    nouns = {"videos": "video", "photos": "photo", "audio": "audio file"}
    files = [f"{count} {nouns[kind]}{'' if count == 1 else 's'}" for kind, count in counts.items() if count]
    return ", ".join(files) or "0 videos"


def show_indexed(result: dict[str, Any]) -> str:
    """For someone who only searches: the files, and a plain line for each encoder."""
    lines = [f"{result['dataset']}: {show_files(result['files'])}"]
    words = {
        "to_compute": "to index",
        "computed": "indexed now",
        "cached": "indexed before",
        "absent": "with nothing to index",
        "failed": "failed",
    }
    for label, counts in result["features"].items():
        if label.startswith("experts/"):
            states = [f"{counts[state]} {phrase}" for state, phrase in words.items() if counts.get(state)]
            lines.append(printable(f"  {label.removeprefix('experts/')}: {', '.join(states)}"))
    return "\n".join(lines)


def show_extraction(result: dict[str, Any]) -> str:
    splits = show_splits(result["splits"])
    if result["splits"] and not splits:
        parts = [show_indexed(result)]
    else:
        header = ["feature", *(name.replace("_", " ") for name in next(iter(result["features"].values()), ()))]
        parts = [table(header, [[label, *counts.values()] for label, counts in result["features"].items()]), *splits]
    if excluded := [printable(f"{count} by {pattern}") for pattern, count in result["excluded"].items()]:
        parts.append(f"Excluded files: {', '.join(excluded)}")
    if skipped := [f"{kind} {count}" for kind, count in result["skipped"].items() if count]:
        parts.append(f"Skipped files of other kinds: {', '.join(skipped)}")
    if "subtitles" in result:
        parts.append(show_subtitles(result["subtitles"]))
    return "\n\n".join([*parts, *show_failures(result["failures"])])


def show_subtitles(subtitles: dict[str, Any]) -> str:
    lines = [f"Videos with subtitles: {subtitles['videos']}"]
    if subtitles["to_compute"]:
        lines.append(f"Subtitles still to read: {subtitles['to_compute']}")
    lines += [printable(f"  Left out {failure['file']}: {failure['reason']}") for failure in subtitles["failures"]]
    return "\n".join(lines)


def show_dataset(dataset: dict[str, Any]) -> str:
    splits = ", ".join(f"{count} {split}" for split, count in dataset["splits"].items())
    captions = f" ({splits}), {dataset['captions']} captions" if dataset["captions"] else ", no captions"
    lines = [f"{dataset['dataset']}: {show_files(dataset['files'])}{captions}"]
    if changed := dataset["changed_videos"]:
        lines.append(f"{changed} new or changed videos in its folders wait for extract, or for the rest of its shards.")
    for place in dataset["unreachable"]:
        lines.append(printable(f"{place['path']} cannot be reached, with {place['videos']} videos."))
    pending = {f"{label} (pending)": feature for label, feature in dataset["pending"].items()}
    columns = ("cached", "absent", "failed", "missing", "width")
    rows = [
        [label, *(feature[name] for name in columns), feature["bytes"] / 1e6]
        for label, feature in (dataset["features"] | pending).items()
    ]
    lines.append(table(["feature", *columns, "MB"], rows))
    if pending:
        lines.append(f"Pending features are used once they are whole. Run: teachtext extract {dataset['dataset']}")
    return "\n".join(lines)


def show_status(result: dict[str, Any]) -> str:
    parts = []
    for dataset in result["datasets"]:
        parts += [show_dataset(dataset), *show_failures(dataset["failures"])]
    parts += [printable(f"{damaged['dataset']}: {damaged['error']}") for damaged in result["damaged_datasets"]]
    if result["runs"]:
        parts.append(show_runs(result["runs"]))
    return "\n\n".join(parts) or (
        "This workspace is empty. If yours is in another folder, run this there or add --workspace.\n"
        "Start with: teachtext extract NAME --videos DIR"
    )


def show_runs(runs: dict[str, Any] | list[dict[str, Any]]) -> str:
    rows = [
        [
            *(run[name] for name in ("run", "dataset", "model", "text")),
            len(run["teachers"]),
            "finished" if run["finished"] else "unfinished",
            "-" if run["best_epoch"] is None else run["best_epoch"],
            run["val"]["geomean"] if run["val"] else "-",
            f"QB-Norm β={run['qb_norm']:g}" if run["qb_norm"] else run["hub_correction"] or "off",
        ]
        for run in (runs if isinstance(runs, list) else [runs])
    ]
    return table(["run", "dataset", "model", "text", "teachers", "state", "kept epoch", "val geomean", "hubs"], rows)
