"""Search over 1,000,000 stored vectors beside one matrix-vector product."""

import statistics
import tempfile
from dataclasses import replace

import click
import numpy as np
import torch

from benchmarks.timing import record, report, timed
from teachtext import Workspace
from teachtext.base.checkpoints import Checkpoint
from teachtext.base.files import text_key, write_record
from teachtext.datasets.dataset import Caption, Dataset, Video
from teachtext.embeddings.words import WordEncoder
from teachtext.store.segment import Rows
from teachtext.store.spec import Spec

WIDTH, ROUNDS, ADDED = 768, 21, 100
# Frames of a video, and the vectors of it that a query is multiplied with.
SHAPES = {"zero-shot": (1, 1), "aligned": (8, 9)}
CHECKPOINT = Checkpoint(location="synthetic", revision=text_key("synthetic"))
# Word vectors stand in for the text tower, so that the time is the search's own.
TEXT = replace(WordEncoder.make_spec(CHECKPOINT), modality="sentence")
EXPERT = Spec(family="synthetic", version=1, modality="picture", checkpoint=CHECKPOINT)


def add_videos(workspace, start, count, frames):
    random, times = np.random.default_rng(start), np.arange(frames) + 0.5
    videos = [Video(f"{index}.mp4", text_key(str(index))) for index in range(start, start + count)]
    for first in range(0, count, 40_000 // frames):
        part = videos[first : first + 40_000 // frames]
        # Random signs and fractions under one exponent, since drawing real numbers would take longer than indexing.
        bits = random.integers(0, 1 << 16, (len(part), frames, WIDTH), np.uint16) & 0x83FF | 0x3C00
        values = bits.view(np.float16)
        workspace.cache.write(EXPERT, {video.key: Rows(rows, times) for video, rows in zip(part, values, strict=True)})
    return videos


def prepare(workspace, model, videos):
    """Pin the features, and give the model a run on a few of the videos."""
    words = [f"w{index}" for index in range(64)]
    vectors = np.random.default_rng(0).standard_normal((len(words), WIDTH), np.float32)
    write_record(workspace.cache.encoder_folder(CHECKPOINT.revision) / "words.json", "encoder", {"words": words})
    np.save(workspace.cache.encoder_folder(CHECKPOINT.revision) / "vectors.npy", vectors)
    workspace.cache.write(TEXT, {text_key(word): Rows(row[None]) for word, row in zip(words, vectors, strict=True)})
    for name in ("few", "many"):
        for label, spec in (("experts/look", EXPERT), ("text/look", TEXT)):
            workspace.datasets.pin(name, label, spec)
    few = [video._replace(split="train") for video in videos[: len(words)]]
    captions = [Caption(video.name, word) for video, word in zip(few, words, strict=True)]
    workspace.datasets.save(Dataset(name="few", videos=few, captions=captions))
    workspace.train("few", name="run", model=model, epochs=1, device="cpu")


def speed(workspace, model, vectors):
    frames, each = SHAPES[model]
    videos = add_videos(workspace, 0, -(-vectors // each), frames)
    prepare(workspace, model, videos)
    workspace.datasets.save(Dataset(name="many", videos=videos))

    def search(searched=workspace):
        return searched.search("many", "w1 w2", run="run", device="cpu")

    def files():
        return {(path, path.stat().st_mtime_ns) for path in (workspace.path / "indexes").rglob("*.safetensors")}

    work = f"{model}, {len(videos) * each} vectors"
    seconds, _ = timed(search)
    record(
        f"{work}: building the index", seconds=seconds, gigabytes=sum(path.stat().st_size for path, _ in files()) / 1e9
    )
    cold = Workspace(workspace.path, workspace.cache.root)
    record(f"{work}: opening it, with a first query", seconds=timed(lambda: search(cold))[0])

    matrix, vector = np.full((vectors, WIDTH), 0.5, np.float32), np.ones(WIDTH, np.float32)
    sides = {
        "a warm query": search,
        "NumPy's product": lambda: matrix @ vector,
        "torch's product": lambda: torch.mv(torch.from_numpy(matrix), torch.from_numpy(vector)),
    }
    rounds = [[timed(side)[0] for side in sides.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(side) for side in zip(*rounds, strict=True)]
    report(f"{work}: a warm query", "one matrix-vector product", min(medians[1:]), medians[0])

    before = files()
    workspace.datasets.save(Dataset(name="many", videos=videos + add_videos(workspace, len(videos), ADDED, frames)))
    seconds, _ = timed(search)
    record(f"{work}: a query after adding {ADDED} videos", seconds=seconds)
    if before - files():
        raise SystemExit("Adding videos changed stored segments.")


@click.command(help=__doc__)
@click.argument("model", type=click.Choice(list(SHAPES)), default="aligned")
@click.option("--vectors", default=1_000_000)
def main(model, vectors):
    with tempfile.TemporaryDirectory() as folder:
        speed(Workspace(folder, f"{folder}/cache"), model, vectors)


if __name__ == "__main__":
    main()
