"""Whole commands with real encoders, through the command line (start-up included) and through a warm Python API."""

import csv
import re
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from urllib.request import urlopen

import click

from benchmarks.inputs import fill, sentences, write_videos
from benchmarks.timing import record, timed, whole_command
from teachtext import Workspace
from teachtext.base.options import flag
from teachtext.train.losses import DISTILL_LOSSES

EXPERTS = "siglip,siglip-tokens,dinov2,resnet,audio,speech,ocr,xclip"
TEXTS = "gpt2,roberta,albert,minilm,w2v-captions"
LARGE_VIDEOS = {"15 s at 1080p": {"height": 1080}, "an hour at 240p": {"seconds": 3600, "rate": 2}}
CAPTIONS = {"one-word captions": (20, 1), "paragraphs of 150 words": (20, 150)}


class Both:
    """Runs each command in two workspaces, so that neither way finds the other's work done."""

    def __init__(self, folder):
        self.workspaces = [Workspace(folder / way, folder / way / "cache") for way in ("cli", "api")]
        for workspace in self.workspaces:
            workspace.path.mkdir()

    def __call__(self, work, verb, /, *arguments, **options):
        """A relative path lies in the workspace."""
        cli, api = self.workspaces
        typed = [part for name, value in options.items() for part in (flag(name), value)]
        with chdir(cli.path):
            seconds, megabytes = whole_command(cli, *verb.split(), *arguments, *typed)
        method = getattr(api, "import_" if verb == "import" else re.sub("[ -]", "_", verb))
        with chdir(api.path):
            api_seconds, _ = timed(lambda: method(*arguments, **options))
        record(f"{verb}: {work}", seconds=seconds, api_seconds=api_seconds, megabytes=megabytes)


def write_captions(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("video", "caption", "split"), *rows])
    return path


def encoders(run, folder, experts, texts):
    run.workspaces[1].download(experts=experts, text=[text for text in texts if text != "w2v-captions"])
    run("weights that are here", "download", experts=experts[0])
    write_videos(short := folder / "short", 1, sound=True)
    Workspace(folder / "warm", folder / "warm/cache").extract("d", videos=short, experts=experts[-1])  # For imports.
    for expert in experts:
        run(f"{expert}, 15 s at 240p", "extract", expert, videos=short, experts=expert)
    # Large videos differ in decoding, which the experts share, so a light one stands for all.
    for index, (work, shape) in enumerate(LARGE_VIDEOS.items()):
        write_videos(videos := folder / f"large{index}", 1, **shape)
        run(f"xclip, {work}", "extract", f"large{index}", videos=videos, experts="xclip")
    for work, (count, words) in CAPTIONS.items():
        captions = write_captions(folder / f"{words}.csv", [("0/0", text, "train") for text in sentences(count, words)])
        for text in texts:
            sources = {"videos": short, "captions": captions, "experts": experts[-1]}  # That expert is cached by now.
            run(f"{text}, {count} {work}", "extract", f"{text}-{words}", **sources, text=text)


def small_job(run, folder):
    """Every command that needs real encoders, on 12 videos of 2 frames."""
    names = write_videos(videos := folder / "few", 12, seconds=5)
    rows = zip(names, sentences(len(names)), ["train"] * 8 + ["val", "test"] * 2, strict=True)
    sources = {"videos": videos, "captions": write_captions(folder / "few.csv", rows)}
    run("both forms of SigLIP, 12 videos", "extract", "few", **sources, experts="siglip,siglip-tokens", frames=2)
    run("nothing to do", "extract", "few")
    run("one epoch, 12 videos", "tune-text", "few", epochs=1)
    run("ts2net, one epoch, 12 videos", "train", "few", name="few", model="ts2net", epochs=1)
    run("zero-shot, a first query", "search", "few", "a dog runs")
    run("zero-shot, a second query", "search", "few", "a cat sleeps")
    run("ts2net, a first query", "search", "few", "a dog runs", run="few")
    run("ts2net, 12 videos", "report", "few")
    run("a bundle, 12 videos", "export", "few", to="bundle")
    record("serve: until a first answer", seconds=first_answer(run.workspaces[0], "few"))


def first_answer(workspace, dataset):
    command = [sys.executable, "-m", "teachtext", "serve", dataset, "--port", "0"]
    command += ["--workspace", workspace.path, "--cache", workspace.cache.root]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as server:
        urls = (url for line in server.stderr for url in re.findall(r"http://\S+", line))
        try:
            return timed(lambda: urlopen(f"{next(urls)}api/search?q=dog&run=").read())[0]
        finally:
            server.terminate()


def stage_two(run, folder, times):
    """On noise with the widths of SigLIP and GPT-2."""
    name, size = f"x{times}", f"{times:g} x MSR-VTT"
    for workspace in run.workspaces:
        texts = {"pair": ("sentence", 768, 1), "words": ("tokens", 768, 10)}
        fill(workspace, name, {"pair": ("picture", 768, 8)}, texts, times)

    def epoch(verb, work, **options):
        run(f"{work}, one epoch, {size}", verb, name, name=f"{name}-{work}", epochs=1, **options)

    epoch("train", "aligned")
    epoch("train", "max-margin", loss="max-margin")
    for model in ("moee", "ce+", "mmt"):
        epoch("train", model, model=model, text="words")
    for loss in DISTILL_LOSSES.built_in:
        epoch("distill", loss, teachers=f"{name}-aligned", distill_loss=loss)
    (sweep := folder / "sweep.toml").write_text(f'[runs."{name}"]\nepochs = 1\nvary.scale = [30, 50]')
    run(f"two runs of one epoch, {size}", "sweep", sweep, dataset=name)
    run(f"aligned, {size}", "evaluate", f"{name}-aligned")
    run(f"a feature, {size}", "export", name, feature="experts/pair", to=f"{name}.h5")
    run(f"a feature, {size}", "import", f"{name}-imported", f"{name}.h5")
    run(size, "status", name)
    for verb in ("verify", "compact", "prune"):
        run(size, f"cache {verb}")


@click.command(help=__doc__)
@click.option("--experts", default=EXPERTS, show_default=True)
@click.option("--text", default=TEXTS, show_default=True)
@click.option("--times", multiple=True, type=float, default=[0.02, 0.25], help="Sizes, as multiples of MSR-VTT's.")
def main(experts, text, times):
    with tempfile.TemporaryDirectory() as name:
        run = Both(folder := Path(name))
        record("--help", seconds=whole_command(run.workspaces[0], "extract", "--help")[0])
        encoders(run, folder, experts.split(","), text.split(","))
        small_job(run, folder)
        for size in times:
            stage_two(run, folder, size)


if __name__ == "__main__":
    main()
