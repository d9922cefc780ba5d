"""Whole commands with real encoders, through the command line (start-up included) and through a warm Python API."""

import csv
import tempfile
from functools import partial
from pathlib import Path

import click

from benchmarks.inputs import fill, sentences, write_videos
from benchmarks.timing import record, timed, whole_command
from teachtext import Workspace
from teachtext.train.config import DISTILL_WEIGHTS, flag

VIDEOS = {
    "one 15 s 240p video": {"count": 1},
    "one 15 s 1080p video": {"count": 1, "height": 1080},
    "an hour at 240p": {"count": 1, "seconds": 3600, "rate": 2},
}
CAPTIONS = {"one-word captions": (60, 1), "paragraphs": (60, 150)}
EXPERTS = "siglip,siglip-tokens,dinov2,resnet,xclip,vjepa2"


class Both:
    """Runs each command in two workspaces, so that neither way finds the other's work done."""

    def __init__(self, folder):
        self.cli, self.api = (Workspace(folder / own, folder / own / "cache") for own in ("cli", "api"))

    def __call__(self, work, verb, /, *arguments, **options):
        typed = [part for name, own in options.items() for part in (flag(name), own)]
        places = ["--workspace", self.cli.path, "--cache", self.cli.cache.root]
        seconds, megabytes = whole_command(*verb.split(), *arguments, *typed, *places)
        method = getattr(self.api, {"import": "import_"}.get(verb, verb.replace(" ", "_").replace("-", "_")))
        api_seconds, _ = timed(partial(method, *arguments, **options))
        record(f"{verb}: {work}", seconds=seconds, api_seconds=api_seconds, megabytes=megabytes)


def stage_one(run, folder, experts):
    for index, (work, shape) in enumerate(VIDEOS.items()):
        write_videos(videos := folder / f"videos{index}", **shape)
        # Long videos differ in decoding, which the experts share, so the lightest one stands for all.
        for expert in experts if index == 0 else ["resnet"]:
            run(f"{expert}, {work}", "extract", f"d{index}", videos=videos, experts=expert)
    run("nothing to do", "extract", "d0")
    run("zero-shot, first query", "search", "d0", "a dog runs")
    for work, (count, words) in CAPTIONS.items():
        with (captions := folder / f"{words}.csv").open("w", newline="") as file:
            rows = [("0/0.mp4", text, "train") for text in sentences(count, words)]
            csv.writer(file).writerows([("video", "caption", "split"), *rows])
        run(f"gpt2, {count} {work}", "extract", "d1", captions=captions, text="gpt2")
        if words == 1:
            run(f"{count} {work}", "tune-text", "d1", epochs=1)
            for workspace in (run.cli, run.api):
                workspace.extract("d1", drop="gpt2-finetune")


def stage_two(run, folder, times):
    """On noise with the widths of SigLIP and GPT-2."""
    name, size = f"x{times}", f"{times:g} x MSR-VTT"
    for workspace in (run.cli, run.api):
        texts = {"pair": ("sentence", 768, 1), "words": ("tokens", 768, 10)}
        fill(workspace, name, {"pair": ("picture", 768, 8)}, texts, times)
    train = partial(run, epochs=1)
    train(f"aligned, one epoch, {size}", "train", name, name=name)
    for model in ("moee", "ce+", "mmt"):
        train(f"{model}, one epoch, {size}", "train", name, name=f"{name}-{model}", model=model, text="words")
    for loss in DISTILL_WEIGHTS if times < 0.1 else ["huber"]:
        train(
            f"aligned, {loss}, one epoch, {size}",
            "distill",
            name,
            name=f"{name}-{loss}",
            teachers=name,
            distill_loss=loss,
        )
    run(f"aligned, {size}", "evaluate", name)
    run(size, "status", name)
    run(size, "cache verify")


@click.command(help=__doc__)
@click.option("--experts", default=EXPERTS, help="Those to time; siglip must be among them.")
@click.option("--times", multiple=True, type=float, default=[0.02, 0.2], help="Sizes, as multiples of MSR-VTT's.")
def main(experts, times):
    with tempfile.TemporaryDirectory() as name:
        run = Both(folder := Path(name))
        record("--help", seconds=whole_command("--help")[0])
        stage_one(run, folder, experts.split(","))
        for size in times:
            stage_two(run, folder, size)


if __name__ == "__main__":
    main()
