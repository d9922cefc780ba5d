"""The time and memory of planning and `status` for a large dataset, with the tests' trivial encoders.

All but a few hundred videos are empty files, whose hashes and features are put in the cache by hand.
"""

import os
import tempfile
from itertools import batched
from pathlib import Path

import click
import numpy as np

from benchmarks.inputs import write_videos
from benchmarks.timing import median_seconds, record, report, whole_command
from teachtext import Workspace
from teachtext.base.files import text_key
from teachtext.base.fingerprints import Fingerprint, Hashes, stamp_of
from teachtext.datasets.subtitles import Subtitles
from teachtext.pipeline.extract import CAPTIONS_PER_TASK, VIDEOS_PER_TASK
from teachtext.store.segment import Rows
from tests import plain

CAPTIONS_EACH, WORDS_EACH, VOCABULARY = 10, 9, 10_000
REAL_VIDEOS = 100
ENCODERS = ["--experts", plain.EXPERT, "--text", plain.TEXT, "--frames", 1]


class Collection:
    """A folder of videos and a captions file. Captions have about 55 characters, and compress as English does."""

    def __init__(self, folder):
        self.workspace = Workspace(folder / "workspace", folder / "cache")
        self.videos, self.captions = folder / "videos", folder / "captions.csv"
        self.random = np.random.default_rng(0)
        letters = self.random.integers(ord("a"), ord("z") + 1, (VOCABULARY, 8), np.uint8)
        self.words = np.array([word[: self.random.integers(2, 9)].tobytes().decode() for word in letters], object)

    def describe(self, names):
        """Add captions of these videos to the file, and return them."""
        ranks = (VOCABULARY ** self.random.random((len(names) * CAPTIONS_EACH, WORDS_EACH))).astype(int)  # Zipf's law
        texts = list(map(" ".join, self.words[ranks].tolist()))
        with self.captions.open("a") as file:
            file.write("" if file.tell() else "video,caption\n")
            file.writelines(f"{names[at // CAPTIONS_EACH]},{text}\n" for at, text in enumerate(texts))
        return texts

    def add_real(self, name, seed):
        names = write_videos(self.videos / name, REAL_VIDEOS, height=48, seconds=1, rate=2, seed=seed)
        self.describe([f"{name}/{inner}" for inner in names])

    def add_synthetic(self, count):
        """The cache gets what an extraction would have left, in segments of the same sizes."""
        cache = self.workspace.cache
        sample = self.videos.with_name("sample")
        write_videos(sample, 1, height=48, seconds=1, rate=2)
        self.workspace.extract("sample", videos=sample, experts=plain.EXPERT, text=plain.TEXT, frames=1)
        expert, text = self.workspace.datasets.pins("sample").labelled().values()
        picture, sentence = Rows(np.ones((1, 3), np.float16), np.zeros(1)), Rows(np.ones((1, 4), np.float16))
        keys = []
        for numbers in batched(range(count), 16 * VIDEOS_PER_TASK):
            names, files = [f"{number // 1000}/{number}.mp4" for number in numbers], {}
            for folder in {name.partition("/")[0] for name in names}:
                (self.videos / folder).mkdir(parents=True, exist_ok=True)
            for name in names:
                open(f"{self.videos}/{name}", "x").close()
                files[name] = Fingerprint(text_key(name), stamp_of(f"{self.videos}/{name}"))
            Hashes(self.videos, cache.fingerprints).remember(files)
            for part in batched(files.values(), VIDEOS_PER_TASK):
                cache.write(expert, {file.key: picture for file in part})
            for part in batched(self.describe(names), CAPTIONS_PER_TASK):
                cache.write(text, dict.fromkeys(map(text_key, part), sentence))
            keys += [file.key for file in files.values()]
        self.workspace.datasets.update_subtitles("d", lambda _: Subtitles(opened="".join(keys)))

    def walk(self):
        return [os.stat(f"{root}/{name}") for root, _, names in os.walk(self.videos) for name in names]


def measure(collection, size):
    workspace = collection.workspace

    def command(work, *arguments):
        seconds, megabytes = whole_command(workspace, *arguments)
        record(f"{size}: {work}", seconds=seconds, megabytes=megabytes)

    collection.add_real("first", seed=1)
    sources = ["--videos", collection.videos, "--captions", collection.captions]
    command("first extract", "extract", "d", *sources, *ENCODERS)
    command("extract with nothing to do, whole command", "extract", "d")
    bare, ours = median_seconds(collection.walk, 3, 0), median_seconds(lambda: workspace.extract("d"), 3, 0)
    report(f"{size}: extract with nothing to do", "a bare walk with stat", bare, ours)
    command("status", "status", "d")
    more = ["--experts", "tests.plain:OtherColours", "--text", "tests.plain:OtherChecksums"]
    command("planning two more encoders", "extract", "d", *more, "--dry-run")
    write_videos(collection.videos / "second", REAL_VIDEOS, height=48, seconds=1, rate=2, seed=2)
    command("extract with new videos", "extract", "d")
    collection.add_real("third", seed=3)
    command("extract with new videos and captions", "extract", "d")


@click.command(help=__doc__)
@click.option("--videos", default=100_000, help="1,000,000 take ten minutes, and 2 GB of disk.")
def main(videos):
    with tempfile.TemporaryDirectory() as folder:
        collection = Collection(Path(folder).resolve())
        collection.add_synthetic(videos - REAL_VIDEOS)
        measure(collection, f"{videos:,} videos")


if __name__ == "__main__":
    main()
