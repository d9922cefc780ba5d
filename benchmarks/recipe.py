"""The whole TT-CE+ recipe on noise of MSR-VTT's shape: three teachers and a student, validation included.

At full size it needs a GPU and 15 GB of disk.
"""

import tempfile

import click

from benchmarks.inputs import fill
from benchmarks.timing import record, report, whole_command
from teachtext import Workspace
from teachtext.experiments.recipes import CE_PLUS_EXPERTS, TEACHERS

AUTHORS_SECONDS = 59 * 60  # Their steps alone on an H100, extrapolated from the time of one.
SHAPES = [("picture", 2048, 1)] * 2 + [
    ("picture", 2208, 1),
    ("motion", 512, 1),
    ("sound", 128, 15),
    ("speech", 300, 20),
]
EXPERTS = dict(zip(CE_PLUS_EXPERTS, [*SHAPES, ("motion", 512, 1)], strict=True))
TEXTS = {name: ("tokens", width, 10) for name, width in zip(TEACHERS, (300, 1600, 1600), strict=True)}


@click.command(help=__doc__)
@click.option("--times", default=1.0, help="The dataset's size, as a multiple of MSR-VTT's.")
@click.option("--epochs", default=100)
def main(times, epochs):
    with tempfile.TemporaryDirectory() as folder:
        fill(workspace := Workspace(folder, f"{folder}/cache"), "d", EXPERTS, TEXTS, times)
        options = ["--recipe", "msrvtt/tt-ce+", "--optimizer", "adamw", "--epochs", epochs]
        seconds, _ = whole_command(workspace, "train", "d", "--name", "r", *options)
    if (times, epochs) == (1, 100):
        report("The TT-CE+ recipe", "the authors' code on an H100", AUTHORS_SECONDS, seconds, (59 / 6, 59 / 2))
    else:
        record(f"The TT-CE+ recipe at {times:g} x MSR-VTT, {epochs} epochs", seconds=seconds)


if __name__ == "__main__":
    main()
