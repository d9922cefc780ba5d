"""The whole TT-CE+ recipe on noise of MSR-VTT's shape: three teachers and a student, validation included.

At full size it needs a GPU and 15 GB of disk.
"""

import tempfile

import click

from benchmarks.inputs import fill
from benchmarks.timing import record, report, whole_command
from teachtext import Workspace

RECIPE = "msrvtt/tt-ce+"
AUTHORS_SECONDS = 59 * 60  # Their steps alone on an H100, extrapolated from the time of one.
# Each feature's modality, width and rows.
EXPERTS = {
    "resnext101_32x48d": ("picture", 2048, 1),
    "senet154": ("picture", 2048, 1),
    "densenet161": ("picture", 2208, 1),
    "r2p1d-ig65m": ("motion", 512, 1),
    "r2p1d-ig65m-kinetics": ("motion", 512, 1),
    "audio": ("sound", 128, 15),
    "speech": ("speech", 300, 20),
}
TEXTS = {"w2v": ("tokens", 300, 10), "gpt2-xl": ("tokens", 1600, 10), "gpt2-xl-finetune": ("tokens", 1600, 10)}


@click.command(help=__doc__)
@click.option("--times", default=1.0, help="The dataset's size, as a multiple of MSR-VTT's.")
@click.option("--epochs", default=100)
def main(times, epochs):
    with tempfile.TemporaryDirectory() as folder:
        fill(workspace := Workspace(folder, f"{folder}/cache"), "d", EXPERTS, TEXTS, times)
        options = ["--recipe", RECIPE, "--optimizer", "adamw", "--epochs", epochs]
        seconds, _ = whole_command(workspace, "train", "d", "--name", "r", *options)
    if (times, epochs) == (1, 100):
        report("The TT-CE+ recipe", "the authors' code on an H100", AUTHORS_SECONDS, seconds)
    else:
        record(f"The TT-CE+ recipe at {times:g} x MSR-VTT, {epochs} epochs", seconds=seconds)


if __name__ == "__main__":
    main()
