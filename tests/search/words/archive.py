"""A dataset of timed words. Its encoder is a bag of word vectors, in which the words of a group are synonyms."""

import re
from dataclasses import replace

import numpy as np

from teachtext.base.checkpoints import Checkpoint
from teachtext.base.files import text_key, write_record
from teachtext.datasets.catalog import Pins
from teachtext.datasets.dataset import Caption, Dataset, Video
from teachtext.embeddings.words import WordEncoder
from teachtext.search.words import SOURCES, WordIndex
from teachtext.store.cache import Cache
from teachtext.store.segment import Rows
from teachtext.store.spec import Spec

GROUPS = [
    "holiday vacation urlaub",
    "staff employees mitarbeiter",
    "server machine",
    "crashed failed",
    "thirty",
    "days",
]
VECTORS = {word: np.eye(len(GROUPS) + 1)[number] for number, group in enumerate(GROUPS) for word in group.split()}
# An unknown query gets the mean of all vectors. Their opposites make that 0, which is like no line.
VECTORS |= {f"not{word}": -vector for word, vector in VECTORS.items()}
CHECKPOINT = Checkpoint(location="synonyms", revision=text_key("synonyms"))
ENCODER = replace(WordEncoder.make_spec(CHECKPOINT), modality="sentence")
EXPERTS = {
    name: Spec(family="synthetic", version=2, modality=name, checkpoint=CHECKPOINT, base=ENCODER)
    for name in ("speech", "ocr")
}


def embed(text):
    """A text with none of the words is like no query."""
    known = [VECTORS[word] for word in re.findall(r"\w+", text.lower()) if word in VECTORS]
    return np.mean(known, axis=0) if known else np.eye(len(GROUPS) + 1)[-1]


class Archive:
    def __init__(self, root):
        self.cache, self.folder = Cache(root / "cache"), root / "words"
        self.subtitles = root / "subtitles.json"
        self.videos, self.captions, self.pins = {}, [], Pins(dict(EXPERTS), {})
        folder = self.cache.encoder_folder(CHECKPOINT.revision)
        write_record(folder / "words.json", "encoder", {"words": list(VECTORS)})
        np.save(folder / "vectors.npy", np.array(list(VECTORS.values()), np.float32))

    def add(self, name, *lines, source="speech", step=4.0, captions=(), keep_words=True):
        """A line lasts 4 seconds, and one starts every `step`."""
        video = self.videos.setdefault(name, Video(name, text_key(name)))
        self.captions += [Caption(name, text) for text in captions]
        if lines:
            starts = step * np.arange(len(lines))
            rows = Rows(np.array([embed(line) for line in lines]), starts + 2)
            if keep_words:
                rows = rows._replace(spans=np.column_stack([starts, starts + 4]), words=lines)
            self.cache.write(EXPERTS[source], {video.key: rows})
        return self

    @property
    def dataset(self):
        return Dataset(
            name="d", videos=list(self.videos.values()), captions=list(self.captions), subtitles_record=self.subtitles
        )

    def index(self):
        return WordIndex.updated(self.folder, self.dataset, self.pins, self.cache, "cpu")


def find(index, query, sources=SOURCES, videos=None, limit=100):
    (hits,) = index.match([query], sources, videos, limit)
    return hits


def found(index, query, **options):
    """The videos, best first."""
    return list(dict.fromkeys(hit.video for hit in find(index, query, **options)))
