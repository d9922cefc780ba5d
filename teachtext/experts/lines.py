"""Words that were heard or seen in a video, as rows of a text embedding."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from teachtext.embeddings.registry import load_text_encoder
from teachtext.experts.registry import Expert
from teachtext.media.requests import Sample
from teachtext.store.cache import Cache
from teachtext.store.segment import ABSENT, Rows
from teachtext.store.spec import Spec

EMBEDDING = "minilm"


class Line(NamedTuple):
    time: float
    text: str


class LinesExpert(Expert):
    """Reads timed lines of text from its samples, and runs the text embedding that is its `Spec.base` on them."""

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        assert spec.base
        super().__init__(spec, cache, device, precision)
        self.embedding = load_text_encoder(spec.base, cache, device, precision)

    def read(self, samples: Sequence[Sample]) -> list[list[Line]]:
        raise NotImplementedError

    def encode(self, samples: Sequence[Sample]) -> list[Rows]:
        found = self.read(samples)
        texts = list(dict.fromkeys(line.text for lines in found for line in lines))
        values = dict(zip(texts, self.embedding.encode(texts), strict=True)) if texts else {}
        rows = []
        for lines in found:
            times = np.array([line.time for line in lines for _ in values[line.text]])
            rows.append(Rows(np.concatenate([values[line.text] for line in lines]), times) if lines else ABSENT)
        return rows
