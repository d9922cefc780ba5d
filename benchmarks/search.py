"""A warm query beside one exact product over as many frames, and its share of exact search's top 10.

The videos are blends of a few hundred clips, which are synthetic or else those of a --dataset of the workspace.
"""

import shutil
import statistics
import tempfile
import time
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

import click
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from benchmarks.timing import median_seconds, record, report, timed
from teachtext import Workspace
from teachtext.base.checkpoints import Checkpoint
from teachtext.base.devices import choose_device
from teachtext.base.files import text_key, write_record
from teachtext.datasets.dataset import Caption, Dataset, Video
from teachtext.embeddings.words import WordEncoder
from teachtext.evaluate.generic import generic_sentences, store_rows
from teachtext.models.embedded import embed_texts, embed_videos
from teachtext.search import chance, shortlist
from teachtext.store.segment import Rows
from teachtext.store.spec import Spec
from teachtext.web.server import Site

FRAMES_OF = {"clips": 8, "hours": 720}  # A frame every 5 seconds.
CLIPS, WIDTH, QUERIES, ADDED, RUNS = 700, 768, 100, 10, 300
FRAMES_AT_ONCE, TARGET_FRAMES = 50_000, 5_000_000
PRODUCT_FRAMES = 1_000_000  # The product's time for more is taken in proportion.
CHECKPOINT = Checkpoint(location="synthetic", revision=text_key("synthetic"))
# Word vectors stand in for the text tower, so that the time is the search's own. The word wN is the query N.
TEXT = replace(WordEncoder.make_spec(CHECKPOINT), modality="sentence")
EXPERT = Spec(family="synthetic", version=1, modality="picture", checkpoint=CHECKPOINT)


class Material(NamedTuple):
    """(V, 8, D) unit frames, and the unit vectors of queries and of the generic sentences."""

    clips: Tensor
    queries: Tensor
    generic: Tensor


def synthetic():
    """Pictures and sentences lie about two means, and each varies most in directions of its own."""
    torch.manual_seed(0)
    spectrum = normalize((torch.arange(WIDTH) + 10.0) ** -0.6, dim=0)
    meaning, looks, wording = (spectrum[:, None] * torch.linalg.qr(torch.randn(WIDTH, WIDTH)).Q for _ in range(3))
    picture_mean, text_mean = normalize(torch.randn(2, WIDTH))
    topics = torch.randn(CLIPS, WIDTH) @ meaning
    whole = 0.7 * picture_mean + 0.35 * topics + 0.45 * torch.randn(CLIPS, WIDTH) @ looks
    changes = torch.rand(CLIPS, 1, 1) * torch.randn(CLIPS, 8, WIDTH) @ (0.4 * meaning + 0.5 * looks)

    def sentences(topics):
        return normalize(0.8 * text_mean + 0.35 * topics + 0.45 * torch.randn_like(topics) @ wording)

    generic = sentences(torch.randn(len(generic_sentences()), WIDTH) @ meaning)
    return Material(normalize(whole[:, None] + changes, dim=2), sentences(topics[:QUERIES]), generic)


def real(name):
    """The frames of a dataset's first aligned expert, and one caption each of some of its videos."""
    workspace = Workspace()
    dataset, retriever = workspace.datasets.load(name), workspace.retriever(name, device="cpu")
    loader, clips = (
        retriever.loader(name),
        [clip for split in ("train", "val", "test") for clip in dataset.clips(split)],
    )
    frames, shares = embed_videos(retriever.model, loader.experts(clips), loader.memory)[:2]
    captions = [clip.captions[0] for clip in clips[-QUERIES:]]
    queries = embed_texts(retriever.model, loader.texts(captions), loader.memory)[0]
    eight = torch.arange(8) * (shares > 0).sum(dim=1, keepdim=True) // 8
    return Material(
        frames[torch.arange(len(frames))[:, None], eight], queries, retriever.encode_generic(generic_sentences())[0]
    )


def blends(clips, count):
    """New clips, each mostly one of these. They keep the mean and the covariance."""
    mean = clips.mean(dim=(0, 1))
    weights = normalize(torch.randn(count, 3) * torch.tensor([0, 0.35, 0.35]) + torch.tensor([1, 0, 0]))
    chosen = torch.randint(len(clips), (count, 3))
    blended = torch.nn.functional.embedding_bag(
        chosen, (clips - mean).flatten(1), mode="sum", per_sample_weights=weights
    )
    return blended.view(count, *clips.shape[1:]) + mean


def add_videos(workspace, clips, start, count, frames):
    videos = [Video(f"{index}.mp4", text_key(str(index))) for index in range(start, start + count)]
    times, size = 5 * np.arange(frames) + 2.5, FRAMES_AT_ONCE // frames
    for first in range(0, count, size):
        part = videos[first : first + size]
        values = blends(clips, len(part) * frames // 8).view(len(part), frames, -1).half().numpy()
        workspace.cache.write(EXPERT, {video.key: Rows(rows, times) for video, rows in zip(part, values, strict=True)})
    return videos


def prepare(workspace, material, name, videos, captions=()):
    folder, words = workspace.cache.encoder_folder(CHECKPOINT.revision), [f"w{row}" for row in range(QUERIES)]
    write_record(folder / "words.json", "encoder", {"words": words})
    np.save(folder / "vectors.npy", material.queries.numpy())
    rows = dict(zip(generic_sentences(), material.generic[:, None].half().numpy(), strict=True))
    for sentences in (generic_sentences(), generic_sentences(chance.SENTENCES)):
        store_rows(workspace.cache, TEXT, sentences, [rows[sentence] for sentence in sentences])
    for label, spec in (("experts/look", EXPERT), ("text/look", TEXT)):
        workspace.datasets.pin(name, label, spec)
    workspace.datasets.save(Dataset(name=name, videos=videos, captions=list(captions)))
    return words


def product_seconds(frames, width):
    """One float32 product with every frame, and its maximum: the faster of torch's and, on a CPU, NumPy's."""
    device, count = choose_device(), min(frames, PRODUCT_FRAMES)
    matrix, vector = torch.full((count, width), 0.5, device=device), torch.ones(width, device=device)
    sides = [lambda: torch.mv(matrix, vector).max().item()]
    if device.type == "cpu":
        sides.append(lambda: (matrix.numpy() @ vector.numpy()).max())
    return min(median_seconds(side, 7) for side in sides) * frames / count


def scan_seconds(workspace):
    """A thread's share of one scan of the codes, which is the part of a query that grows with the index."""
    searcher = workspace._library("many", "auto", None).searcher(None)
    if not searcher.shortlist:
        return None
    scans = [partial(shard.codes.highest, shard.codes.mean.numpy(), 10, None) for shard in searcher.shards()]
    return sum(median_seconds(scan, 7) for scan in scans) / torch.get_num_threads()


def large_index(workspace, material, shape, frames):
    each = FRAMES_OF[shape]
    videos = add_videos(workspace, material.clips, 0, frames // each, each)
    queries = prepare(workspace, material, "many", videos)
    work, search = f"{len(videos) * each} frames in {len(videos)} videos", partial(workspace.search, "many")

    def files():
        return {path for path in (workspace.path / "indexes").rglob("*") if path.is_file()}

    seconds, _ = timed(lambda: search(queries[0]))
    record(f"{work}: indexing", seconds=seconds, gigabytes=sum(path.stat().st_size for path in files()) / 1e9)
    seconds, _ = timed(lambda: Workspace(workspace.path, workspace.cache.root).search("many", queries[0]))
    record(f"{work}: opening the index, with a first query", seconds=seconds)

    exact = Workspace(workspace.path, workspace.cache.root)
    with patch.object(shortlist, "EXACT_BYTES", float("inf")):
        expected = [answer["results"] for answer in exact.search("many", queries)]
    del exact
    began = time.process_time()
    seconds, found = zip(*(timed(partial(search, query)) for query in queries), strict=True)
    cpu_seconds = (time.process_time() - began) / len(queries)
    pairs = zip(found, expected, strict=True)
    shared = [{own["key"] for own in ours} & {own["key"] for own in theirs} for ours, theirs in pairs]
    recall = sum(map(len, shared)) / sum(map(len, expected))
    record(f"{work}: all queries", share_of_exact_top_10=recall, slowest=max(seconds), mean_cpu_seconds=cpu_seconds)
    product = product_seconds(len(videos) * each, material.clips.shape[2])
    report(f"{work}: a warm query", "one exact product", product, statistics.median(seconds))
    if len(videos) * each < TARGET_FRAMES and (scan := scan_seconds(workspace)):
        growth = TARGET_FRAMES / (len(videos) * each)
        ours = statistics.median(seconds) + (growth - 1) * scan
        report(
            f"{shape}: the same, extrapolated to {TARGET_FRAMES} frames", "one exact product", growth * product, ours
        )
    if recall < 0.99:
        raise SystemExit("Search missed more than 1% of the exact results.")

    added = add_videos(workspace, material.clips, len(videos), ADDED, each)
    workspace.datasets.save(Dataset(name="many", videos=videos + added))
    record(f"{work}: a query after adding {ADDED} videos", seconds=timed(lambda: search(queries[0]))[0])


def many_runs(workspace, material):
    videos = [video._replace(split="train") for video in add_videos(workspace, material.clips, 0, QUERIES, 8)]
    words = prepare(
        workspace, material, "few", videos, (Caption(own.name, f"w{row}") for row, own in enumerate(videos))
    )
    rows = map(Rows, material.queries[:, None].numpy())
    workspace.cache.write(TEXT, dict(zip(map(text_key, words), rows, strict=True)))
    workspace.train("few", name="run", model="zero-shot")
    shelf = workspace._shelf("few", "auto", [], None)
    shelf.load()
    client = Site(shelf, ["localhost"]).app.test_client()

    def seconds():
        return median_seconds(lambda: client.get("/api/search?run=run&q=w1").json["results"], QUERIES)

    with_one = seconds()
    for number in range(1, RUNS):
        shutil.copytree(workspace.runs.folder("run"), workspace.runs.folder(f"copy{number}"))
    report(f"The server's query, with {RUNS} runs", "with one run", with_one, seconds())


@click.command(help=__doc__)
@click.argument("shape", type=click.Choice([*FRAMES_OF, "runs"]), default="clips")
@click.option("--frames", default=200_000)
@click.option("--dataset", help="A dataset with an aligned expert and captions. Default: synthetic clips.")
def main(shape, frames, dataset):
    material = real(dataset) if dataset else synthetic()
    torch.manual_seed(1)
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(folder, f"{folder}/cache")
        if shape == "runs":
            many_runs(workspace, material)
        else:
            large_index(workspace, material, shape, frames)


if __name__ == "__main__":
    main()
