"""How well and how fast words are found."""

import random
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import torch
import wordfreq

from benchmarks.timing import record
from teachtext import Workspace
from teachtext.base.checkpoints import Checkpoint
from teachtext.base.files import text_key, write_record
from teachtext.datasets.catalog import Pins
from teachtext.datasets.dataset import Dataset, Video
from teachtext.embeddings.words import WordEncoder
from teachtext.pipeline.words import transcripts
from teachtext.search.words import SOURCES, WordIndex
from teachtext.store.cache import Cache
from teachtext.store.segment import Rows
from teachtext.store.spec import Spec

WIDTH, LINES_PER_HOUR, WORDS_PER_LINE, VOCABULARY = 384, 900, 10, 20_000
QUERIES, PHRASE_WORDS = 21, 6
CHECKPOINT = Checkpoint(location="synthetic", revision=text_key("synthetic"))
# Word vectors stand in for the sentence encoder, so that the time is the index's own.
ENCODER = replace(WordEncoder.make_spec(CHECKPOINT), modality="sentence")
SPEECH = Spec(family="synthetic", version=2, modality="speech", checkpoint=CHECKPOINT, base=ENCODER)


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("dataset")
@click.option("--workspace", help="Where the dataset is, with a picture expert, speech and ocr.")
def accuracy(dataset, workspace):
    """R@1 of a dataset's captions with and without words, and of phrases from its own speech."""
    workspace = Workspace(workspace)
    loaded, pins = workspace.datasets.load(dataset), workspace.datasets.pins(dataset)
    captions = [(caption.text, caption.video) for caption in loaded.captions]
    spoken = transcripts(loaded, pins, workspace.cache, [video.name for video in loaded.videos], ["speech"])
    generator, phrases = random.Random(0), []
    for video, lines in spoken:
        said = " ".join(line.text for line in lines).split()
        if len(said) >= PHRASE_WORDS:
            start = generator.randint(0, len(said) - PHRASE_WORDS)
            phrases.append((" ".join(said[start : start + PHRASE_WORDS]), video))
    # Captions are the answers, so neither they nor the paths are searched.
    for kind, queries in (("captions", captions), ("spoken phrases", phrases)):
        for sources in (["pictures"], ["pictures", "speech", "ocr"]):
            first = found_first(workspace, dataset, queries, sources)
            record(f"{kind}, by {', '.join(sources)}", found_first=f"{first} of {len(queries)}")


def found_first(workspace, dataset, queries, sources):
    """How many of the (query, video) pairs give their video first."""
    answers = workspace.search(dataset, [query for query, _ in queries], top=1, only=sources)
    firsts = [[result["video"] for result in answer["results"]] for answer in answers]
    return sum(first == [video] for first, (_, video) in zip(firsts, queries, strict=True))


@main.command()
@click.option("--hours", default=1000, show_default=True)
def speed(hours):
    """CPU seconds to build, open and search an index of synthetic transcripts, beside a scan of their text."""
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as root:
        cache, folder = Cache(Path(root)), Path(root) / "words"
        dataset, lines = synthetic_talks(cache, hours)
        for work in ("build", "open"):
            seconds, index = cpu_timed(WordIndex.updated, folder, dataset, Pins({"speech": SPEECH}, {}), cache, "cpu")
            record(f"{work} the words of {hours} hours", seconds=seconds)
        record("the index's files", megabytes=sum(path.stat().st_size for path in folder.iterdir()) / 2**20)
        phrases = [" ".join(line.split()[:PHRASE_WORDS]) for line in random.Random(0).sample(lines, QUERIES)]
        scan, _ = cpu_timed(lambda: [line for line in lines if phrases[0] in line.casefold()])
        for kind, queries in (("quoted", [f'"{phrase}"' for phrase in phrases]), ("plain", phrases)):
            first, *rest = (cpu_timed(index.match, [query], SOURCES, None, 100)[0] for query in queries)
            median = statistics.median(rest)
            record(f"a {kind} phrase", seconds=median, first=first, slowest=max(rest), scan_seconds=scan)


def synthetic_talks(cache, hours):
    """Videos of an hour, whose words are as frequent as in English. Returns the dataset and all its lines."""
    generator = np.random.default_rng(0)
    vocabulary = wordfreq.top_n_list("en", VOCABULARY)
    frequencies = np.array([wordfreq.word_frequency(word, "en") for word in vocabulary])
    encoder = cache.encoder_folder(CHECKPOINT.revision)
    write_record(encoder / "words.json", "encoder", {"words": vocabulary})
    np.save(encoder / "vectors.npy", generator.standard_normal((VOCABULARY, WIDTH), np.float32))
    videos = [Video(f"{hour}.mp4", text_key(str(hour))) for hour in range(hours)]
    edges = np.linspace(0, 3600, LINES_PER_HOUR + 1)
    spans = np.column_stack([edges[:-1], edges[1:]])
    values = generator.standard_normal((LINES_PER_HOUR, WIDTH)).astype(np.float16)
    lines = []
    for start in range(0, hours, 50):
        items = {}
        for video in videos[start : start + 50]:
            drawn = generator.choice(VOCABULARY, (LINES_PER_HOUR, WORDS_PER_LINE), p=frequencies / frequencies.sum())
            said = [" ".join(vocabulary[word] for word in line) for line in drawn.tolist()]
            items[video.key] = Rows(values, spans.mean(axis=1), spans, said)
            lines += said
        cache.write(SPEECH, items)
    return Dataset(name="talks", videos=videos), lines


def cpu_timed(function, *arguments):
    began = time.process_time()
    result = function(*arguments)
    return time.process_time() - began, result


if __name__ == "__main__":
    main()
