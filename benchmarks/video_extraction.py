"""The default `extract` as a whole command, beside benchmarks/video_peer.py as a whole process.

\b
clips    short clips
footage  edited 1080p footage, with a key frame every 2 s
talk     1080p slides, with a speaker in a corner
busy     the CPU time for a clip while other jobs fill the cores, beside that on an idle machine
"""

import os
import resource
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import av
import click
import numpy as np
import torch
import transformers
from PIL import Image

from benchmarks import footage, video_peer
from benchmarks.inputs import random_encoder, write_copies
from benchmarks.timing import record, require_same, timed
from teachtext import Workspace
from teachtext.base.devices import choose_device, gpu_count, int8_is_fastest
from teachtext.datasets.folder import find_videos
from teachtext.experts.registry import DEFAULT_EXPERT, EXPERTS

FREE_EXPERT = "benchmarks.free_expert:Free"
FRAMES_TO_COMPARE = 8
# Importing benchmarks.timing has made the command line's settings, which the peer should not inherit.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "GOMP_SPINCOUNT"}


class Shape(NamedTuple):
    count: int
    seconds: int
    height: int


SHAPES = {
    "clips": Shape(60, 15, 240),
    "footage": Shape(1, 600, 1080),
    "talk": Shape(1, 3600, 1080),
    "busy": Shape(8, 15, 240),
}


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


def run(*commands):
    """The cost of Python processes that run side by side, with all their children."""

    def cpu_seconds():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    def start_and_wait():
        lines = [[sys.executable, *map(str, command)] for command in commands]
        processes = [subprocess.Popen(line, env=ENVIRONMENT, stdout=log, stderr=log) for line in lines]
        return [process.wait() for process in processes]

    with tempfile.TemporaryFile("w+") as log:
        before = cpu_seconds()
        seconds, statuses = timed(start_and_wait)
        if any(statuses):
            log.seek(0)
            raise SystemExit(log.read()[-2000:])
    return Cost(seconds, cpu_seconds() - before)


class Contest:
    """The two sides, with the same weights. A first `extract` brings the files that both read into memory."""

    def __init__(self, folder, free, random_weights):
        self.folder, self.runs = folder, 0
        self.workspace = Workspace(folder / "workspace", folder / "cache")
        if free:
            self.expert, self.weights = FREE_EXPERT, "none"
        elif random_weights:
            self.weights = random_encoder("siglip", folder)
            self.expert = f"hf:{self.weights}"
        else:
            self.expert = DEFAULT_EXPERT
            self.workspace.download(experts=self.expert)
            self.weights = EXPERTS.find(self.expert).presets[self.expert]
        self.extract(self.one_frame())

    def one_frame(self):
        """A new folder whose only work is the start of a command."""
        path = self.folder / f"start{self.runs}" / "still.mp4"
        path.parent.mkdir()
        return footage.write_clip(path, 48 + 2 * self.runs, 1 / footage.RATE).parent

    def extract(self, videos):
        self.runs += 1
        places = ["--workspace", self.workspace.path, "--cache", self.workspace.cache.root]
        return run(
            ["-m", "teachtext", "extract", f"run{self.runs}", "--videos", videos, "--experts", self.expert, *places]
        )

    def peer(self, videos):
        """Its cost and its number of frames. Like `extract`, it has a process for each GPU."""
        parts = min(max(1, gpu_count()), len(find_videos(videos)))
        outputs = [self.folder / f"peer{part}.npy" for part in range(parts)]
        cost = run(*([video_peer.__file__, self.weights, outputs[part], part, parts, videos] for part in range(parts)))
        return cost, sum(len(np.load(output)) for output in outputs)

    def last_rows(self):
        """The rows that the last `extract` stored, by the video's name."""
        name, datasets = f"run{self.runs}", self.workspace.datasets
        (spec,), videos = datasets.pins(name).experts.values(), list(datasets.load(name).videos)
        found = self.workspace.cache.open(spec).read([video.key for video in videos])
        return {videos[position].name: rows for position, rows in found}

    def check_rows(self, path, rows):
        """Give the peer some of the frames that `extract` took, and compare.

        Here Pillow resizes them, as SigLIP's processor does. decord's own resizing keeps a cosine of only 0.99 to that.
        """
        import decord

        reader, device = decord.VideoReader(str(path)), "cuda" if gpu_count() else "cpu"
        resample = transformers.AutoImageProcessor.from_pretrained(self.weights).resample
        chosen = np.unique(np.linspace(0, len(rows.times) - 1, FRAMES_TO_COMPARE).astype(int))
        frames = reader.get_batch(np.round(rows.times[chosen] * reader.get_avg_fps()).astype(int)).asnumpy()
        frames = np.stack([Image.fromarray(frame).resize((video_peer.SIDE,) * 2, resample) for frame in frames])
        theirs = video_peer.encode(video_peer.load_model(self.weights, device), torch.from_numpy(frames).to(device))
        int8 = self.expert == DEFAULT_EXPERT and int8_is_fastest(choose_device())
        require_same([rows.values[chosen]], [theirs.float().cpu().numpy()], int8)


def compare(contest, work, videos):
    (theirs, their_frames), ours = contest.peer(videos), contest.extract(videos)
    rows, free = contest.last_rows(), contest.expert == FREE_EXPERT
    record(
        f"{work}, with no encoder" if free else work,
        seconds=ours.seconds,
        cpu_seconds=ours.cpu_seconds,
        start_seconds=contest.extract(contest.one_frame()).seconds,
        frames=sum(len(own.values) for own in rows.values()),
        baseline="decord" if free else f"decord and SigLIP in {str(video_peer.DTYPE).removeprefix('torch.')}",
        baseline_seconds=theirs.seconds,
        baseline_cpu_seconds=theirs.cpu_seconds,
        baseline_frames=their_frames,
        ratio=theirs.seconds / ours.seconds,
    )
    if not free:
        name = next((name for name in sorted(rows) if has_square_pixels(videos / name)), min(rows))
        contest.check_rows(videos / name, rows[name])


@contextmanager
def other_jobs():
    """A process for each core, that keeps it busy."""
    jobs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for job in jobs:
            job.kill()
            job.wait()


def compare_busy(contest, clip, count):
    """The start of a command is left out of both sides."""

    def cpu_seconds_a_clip(name):
        videos = contest.folder / name
        write_copies(clip.read_bytes() + b"\0\0\0\x0cfree" + name.encode(), videos, count)
        return (contest.extract(videos).cpu_seconds - contest.extract(contest.one_frame()).cpu_seconds) / count

    idle = cpu_seconds_a_clip("idle")
    with other_jobs():
        busy = cpu_seconds_a_clip("busy")
    work = "CPU time for a clip on a busy machine"
    record(work, seconds=busy, baseline="an idle one", baseline_seconds=idle, ratio=idle / busy)


def has_square_pixels(path):
    """decord ignores the shape of pixels, so on other videos the two sides do not see the same picture."""
    with av.open(str(path)) as container:
        return float(container.streams.video[0].sample_aspect_ratio or 1) == 1


def link_videos(source, folder, count):
    folder.mkdir()
    for index, name in zip(range(count), find_videos(source), strict=False):
        path = (source / name).resolve()
        (folder / f"{index:06}{path.suffix}").symlink_to(path)


def write_one(row, path, shape, key_seconds):
    if row == "footage":
        return footage.write_footage(path, shape.height, shape.seconds)
    if row == "talk":
        return footage.write_talk(path, shape.height, shape.seconds)
    return footage.write_clip(path, shape.height, shape.seconds, key_seconds)


@click.command(help=__doc__)
@click.argument("row", type=click.Choice(list(SHAPES)))
@click.option("--count", type=int, help="How many videos. Default: 60 clips, 8 for busy, or one long video.")
@click.option("--seconds", type=int, help="Of each synthetic video. Default: 15, 600 of footage, 3600 of a talk.")
@click.option("--height", type=int, help="Of each synthetic video. Default: 240 for clips, and else 1080.")
@click.option("--key-seconds", type=float, help="Between the clips' key frames. Default: x264's own choice.")
@click.option("--videos", type=Path, help="A folder to use in place of synthetic videos, at steady frame rates.")
@click.option("--free-encoder", is_flag=True, help="Time the host's side alone, with an encoder that costs nothing.")
@click.option("--random-weights", is_flag=True)
def main(row, key_seconds, videos, free_encoder, random_weights, **sizes):
    shape = SHAPES[row]._replace(**{name: size for name, size in sizes.items() if size})
    with tempfile.TemporaryDirectory() as name:
        contest, chosen = Contest(Path(name), free_encoder, random_weights), Path(name, "videos")
        if videos:
            link_videos(videos, chosen, shape.count)
            work = f"{row}: {len(find_videos(chosen))} given"
        else:
            write_copies(write_one(row, Path(name, "one.mp4"), shape, key_seconds).read_bytes(), chosen, shape.count)
            work = f"{row}: {shape.count} x {shape.seconds} s at {shape.height}p"
            work += f", a key frame every {key_seconds:g} s" if key_seconds else ""
        if row == "busy":
            compare_busy(contest, chosen / min(find_videos(chosen)), shape.count)
        else:
            compare(contest, work, chosen)


if __name__ == "__main__":
    main()
