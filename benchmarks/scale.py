"""How planning, opening the cache and `status` grow with a dataset, using the tests' trivial encoders."""

import os
import resource
import tempfile
from pathlib import Path

import click

from benchmarks.timing import median_seconds, timed
from teachtext import Workspace
from tests import plain, tiny

CAPTIONS_EACH = 10


def make_sources(folder, count):
    """Tiny videos that differ in a trailing MP4 `free` box, a thousand to a folder, and distinct captions."""
    clip = tiny.write_video(folder / "clip.mp4", seconds=0.2).read_bytes()
    with (folder / "captions.csv").open("w") as captions:
        captions.write("video,caption\n")
        for index in range(count):
            name = f"{index // 1000}/{index}.mp4"
            (folder / "videos" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "videos" / name).write_bytes(clip + b"\0\0\0\x10free" + index.to_bytes(8))
            captions.writelines(f"{name},take {take} of the clip number {index}\n" for take in range(CAPTIONS_EACH))
    return {"videos": folder / "videos", "captions": folder / "captions.csv"}


def walk(folder):
    return [os.stat(f"{root}/{name}") for root, _, names in os.walk(folder) for name in names]


def measure(folder, count):
    sources, encoder = make_sources(folder, count), plain.checkpoint(folder / "plain")
    workspace = Workspace(folder / "workspace", folder / "cache")
    first, result = timed(lambda: workspace.extract("d", **sources, experts=encoder, text=encoder, frames=1))
    assert [own["computed"] for own in result["features"].values()] == [count, count * CAPTIONS_EACH]
    workspace.extract("uncaptioned", videos=sources["videos"], experts=encoder, frames=1)
    specs = workspace.datasets.pins("d").labelled().values()
    work = {
        "extract with nothing to do (s)": lambda: workspace.extract("d"),
        "the same without captions (s)": lambda: workspace.extract("uncaptioned"),
        "a bare walk with stat (s)": lambda: walk(sources["videos"]),
        "opening both features (s)": lambda: [workspace.cache.open(spec) for spec in specs],
        "status (s)": lambda: workspace.status("d"),
    }
    return {
        "first extract (s)": first,
        **{name: median_seconds(function, 1, warm_ups=0) for name, function in work.items()},
        "files in the cache": sum(path.is_file() for path in workspace.cache.root.rglob("*")),
        "peak memory so far (MB)": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


@click.command(help=__doc__)
@click.option("--videos", default=100_000)
def main(videos):
    plain.register()
    columns = []
    for count in (videos // 10, videos):
        with tempfile.TemporaryDirectory() as folder:
            columns.append(measure(Path(folder), count))
    print(f"{'videos':32}{videos // 10:10}{videos:10}    growth")
    for name, small in columns[0].items():
        print(f"{name:32}{small:10.2f}{columns[1][name]:10.2f}{columns[1][name] / small:10.1f}")


if __name__ == "__main__":
    main()
