"""Peak memory of training and evaluation at MSR-VTT's size and at ten times that, on noise of SigLIP's shape."""

import tempfile

import click

from benchmarks.inputs import fill
from benchmarks.timing import record, whole_command
from teachtext import Workspace


@click.command(help=__doc__)
@click.option("--times", multiple=True, type=float, default=[1, 10], help="Sizes, as multiples of MSR-VTT's.")
def main(times):
    for size in times:
        with tempfile.TemporaryDirectory() as folder:
            workspace = Workspace(folder, f"{folder}/cache")
            fill(workspace, "d", {"pair": ("picture", 768, 8)}, {"tower": ("sentence", 768, 1)}, size)
            for command in (["train", "d", "--name", "r", "--epochs", 1, "--width", 256], ["evaluate", "r"]):
                seconds, megabytes = whole_command(workspace, *command)
                record(f"{command[0]} ce+ at {size:g} x MSR-VTT", seconds=seconds, megabytes=megabytes)


if __name__ == "__main__":
    main()
