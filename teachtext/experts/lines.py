"""Words that were heard or seen in a video, as rows of a text embedding."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from teachtext.embeddings.family import Context
from teachtext.embeddings.registry import EMBEDDINGS, load_text_encoder
from teachtext.experts.registry import Expert
from teachtext.media.requests import Sample
from teachtext.store.cache import Cache
from teachtext.store.segment import ABSENT, Rows
from teachtext.store.spec import Spec

EMBEDDING = "multilingual"
RECENT_TEXTS = 4096
WITHOUT_WORDS = 1  # The version whose rows have neither words nor spans.


class Line(NamedTuple):
    """Words that last from `start` to `end`. `time` is the moment that stands for them."""

    time: float
    start: float
    end: float
    text: str


def embed_lines(found: Sequence[Sequence[Line]], embed: Callable[[list[str]], list[np.ndarray]]) -> list[Rows]:
    """For each list of lines, an embedding's rows with their lines' times and words."""
    texts = list(dict.fromkeys(line.text for lines in found for line in lines))
    values = dict(zip(texts, embed(texts), strict=True)) if texts else {}

    def rows(lines: Sequence[Line]) -> Rows:
        times, starts, ends, words = zip(*(line for line in lines for _ in values[line.text]), strict=True)
        vectors = np.concatenate([values[line.text] for line in lines])
        return Rows(vectors, np.array(times), np.column_stack([starts, ends]), list(words))

    return [rows(lines) if lines else ABSENT for lines in found]


class LinesExpert(Expert):
    """Reads timed lines of text from its samples, and runs the text embedding that is its `Spec.base` on them."""

    version = 2
    earlier_versions = [WITHOUT_WORDS]

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        assert spec.base
        super().__init__(spec, cache, device, precision)
        self.embedding = load_text_encoder(spec.base, cache, device, precision)
        self.keeps_words = spec.version != WITHOUT_WORDS
        self.embedded: dict[str, np.ndarray] = {}

    @classmethod
    def embedding_spec(cls, context: Context) -> Spec:
        return EMBEDDINGS.resolve(EMBEDDING, context)

    @classmethod
    def update(cls, name: str, pinned: Spec, typed: bool, context: Context) -> Spec:
        """A pin stands until a refresh. One without words also gives way when the user names it again."""
        outdated = context.refresh or (typed and pinned.version != cls.version)
        return cls.resolve(name, context) if outdated else pinned

    def read(self, samples: Sequence[Sample]) -> list[list[Line]]:
        raise NotImplementedError

    def encode(self, samples: Sequence[Sample]) -> list[Rows]:
        found = embed_lines(self.read(samples), self._embed)
        return found if self.keeps_words else [Rows(rows.values, rows.times) for rows in found]

    def _embed(self, texts: list[str]) -> list[np.ndarray]:
        """A line that stays on screen is embedded once."""
        if len(self.embedded) > RECENT_TEXTS:
            self.embedded.clear()
        if new := [text for text in texts if text not in self.embedded]:
            self.embedded.update(zip(new, self.embedding.encode(new), strict=True))
        return [self.embedded[text] for text in texts]
