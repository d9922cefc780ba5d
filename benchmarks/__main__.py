"""Run the benchmarks, each in a process of its own, and print one table. They use a GPU if there is one."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import torch

from benchmarks.timing import ROWS_FILE
from teachtext.cli.tables import Figure, table

COLUMNS = ("work", "seconds", "api_seconds", "megabytes", "baseline", "ratio")


def benchmarks(videos, captions, random_weights):
    """Each benchmark's module and arguments."""
    gpu, weights = torch.cuda.is_available(), ["--random-weights"] * random_weights
    captions, videos = ["--captions", captions] if captions else [], ["--videos", videos] if videos else []
    return [
        ["training_step"],
        *([["recipe"]] * gpu),
        ["ts2net_step"],
        ["ranks"],
        ["text_extraction", "gpt2", *weights, "--count", 50_000 if gpu else 1000, *captions],
        ["text_extraction", "tower", *weights, "--count", 20_000 if gpu else 256, *captions],
        ["text_extraction", "host", *weights, "--count", 50_000],
        *([] if gpu or random_weights else [["speech", "--count", 6]]),
        ["video_extraction", "clips", *weights, "--count", 4000 if gpu else 60, *videos],
        ["video_extraction", "clips", "--free-encoder", "--count", 4000 if gpu else 400, *videos],
        ["video_extraction", "footage", *weights, "--count", 16 if gpu else 1],
        ["video_extraction", "talk", *weights, "--count", 16 if gpu else 1],
        *([] if gpu else [["video_extraction", "busy", *weights]]),
        ["search", "clips"],
        ["search", "hours"],
        ["search", "runs"],
        ["words", "speed"],
        ["scale"],
        ["memory"],
        *([] if random_weights else [["commands"]]),
    ]


@click.command(help=__doc__)
@click.option("--only", multiple=True, help="A module to run. Default: all.")
@click.option("--videos", help="A folder of short videos. Default: synthetic ones.")
@click.option("--captions", help="A captions file. Default: synthetic sentences.")
@click.option("--random-weights", is_flag=True, help="Use full-size encoders with random weights, and download none.")
@click.option("--json", "document", type=click.File("w"), default="-", help="Where the rows go as JSON.")
def main(only, videos, captions, random_weights, document):
    failed = []
    with tempfile.NamedTemporaryFile() as file:
        for module, *arguments in benchmarks(videos, captions, random_weights):
            command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]
            if module in (only or [module]):
                done = subprocess.run(command, env={**os.environ, ROWS_FILE: file.name}, stdout=sys.stderr)
                failed += [module] * bool(done.returncode)
        rows = [json.loads(line) for line in Path(file.name).read_text().splitlines()]
    cells = [[row.get(name) or "" for name in COLUMNS] for row in rows]
    print(table(COLUMNS, [[cell if isinstance(cell, str) else Figure(f"{cell:.4g}") for cell in row] for row in cells]))
    print(json.dumps(rows, indent=2), file=document)
    if failed:
        raise SystemExit(f"These benchmarks failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
