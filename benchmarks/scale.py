"""How planning, opening the cache and `status` grow with a dataset, using the tests' trivial encoders."""

import os
import resource
import tempfile
from pathlib import Path

import click

from benchmarks.inputs import write_videos
from benchmarks.timing import record, report, timed
from teachtext import Workspace
from tests import plain

CAPTIONS_EACH = 10


def make_sources(folder, count):
    names = write_videos(folder / "videos", count, height=48, seconds=1, rate=2)
    with (folder / "captions.csv").open("w") as captions:
        captions.write("video,caption\n")
        for index, name in enumerate(names):
            captions.writelines(f"{name},take {take} of the clip number {index}\n" for take in range(CAPTIONS_EACH))
    return {"videos": folder / "videos", "captions": folder / "captions.csv"}


def walk(folder):
    return [os.stat(f"{root}/{name}") for root, _, names in os.walk(folder) for name in names]


def measure(folder, count):
    sources = make_sources(folder, count)
    workspace = Workspace(folder / "workspace", folder / "cache")
    first, result = timed(lambda: workspace.extract("d", **sources, experts=plain.EXPERT, text=plain.TEXT, frames=1))
    assert [counts["computed"] for counts in result["features"].values()] == [count, count * CAPTIONS_EACH]
    workspace.extract("uncaptioned", videos=sources["videos"], experts=plain.EXPERT, frames=1)
    specs = workspace.datasets.pins("d").labelled().values()
    work = {
        "opening both features": lambda: [workspace.cache.open(spec) for spec in specs],
        "status": lambda: workspace.status("d"),
        "extract with nothing to do": lambda: workspace.extract("d"),
    }
    size, files = f"{count} videos", sum(path.is_file() for path in workspace.cache.root.rglob("*"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    record(f"{size} with captions: first extract", seconds=first, megabytes=peak, files=files)
    for name, function in work.items():
        record(f"{size} with captions: {name}", seconds=timed(function)[0])
    bare, ours = timed(lambda: walk(sources["videos"]))[0], timed(lambda: workspace.extract("uncaptioned"))[0]
    report(f"{size}: extract with nothing to do", "a bare walk with stat", bare, ours)


@click.command(help=__doc__)
@click.option("--videos", default=100_000)
def main(videos):
    for count in (videos // 10, videos):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), count)


if __name__ == "__main__":
    main()
