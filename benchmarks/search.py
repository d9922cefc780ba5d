"""Search over 1,000,000 stored vectors beside one matrix-vector product, or for a 15-second event in a long video."""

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


def event(workspace, name):
    """Join three frames of each test clip, 5 s apart, into one video. The dataset's other clips compete with it."""
    real = Workspace()
    dataset, pins = real.datasets.load(name), real.datasets.pins(name)
    pair, tests = pins.aligned()[0], dataset.clips("test")
    feature = real.cache.open(pins.experts[pair])
    keys = [video.key for video in dataset.videos]
    rows = {keys[position]: found for position, found in feature.read(keys)}
    stretches = [rows[clip.video.key].values for clip in tests]
    values = np.concatenate(
        [frames[[len(frames) // 6, len(frames) // 2, 5 * len(frames) // 6]] for frames in stretches]
    )
    long = Video("long", text_key("long"))
    workspace.cache.write(pins.experts[pair], {**rows, long.key: Rows(values, 5 * (np.arange(len(values)) + 0.5))})
    for kind, specs in vars(pins).items():
        workspace.datasets.pin("joined", f"{kind}/{pair}", specs[pair])
    others = [video for video in dataset.videos if video.split != "test"]
    workspace.datasets.save(Dataset(name="joined", videos=[long, *others]))
    print(f"{len(tests)} events in {len(values) / 12:.0f} minutes, among {len(others)} other clips; a caption for each")
    for windows in (True, False):
        answers = workspace.search("joined", [clip.captions[0] for clip in tests], windows=windows)
        hits = [(at, hit) for at, answer in enumerate(answers) for hit in answer["results"] if hit["video"] == "long"]
        right = sum(hit["time"] // 15 == at for at, hit in hits)
        print(f"  windows={windows}: in the top 10 for {len(hits)}, and at the right 15 seconds for {right}")


@click.command(help=__doc__)
@click.argument("model", type=click.Choice(list(SHAPES)), default="aligned")
@click.option("--vectors", default=1_000_000)
@click.option("--event", "dataset", help="Search for events instead, in the cached frames of this real dataset.")
def main(model, vectors, dataset):
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(folder, f"{folder}/cache")
        if dataset:
            event(workspace, dataset)
        else:
            speed(workspace, model, vectors)


if __name__ == "__main__":
    main()
