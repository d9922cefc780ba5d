"""Words that were heard or seen in a video, as rows of a text embedding."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from teachtext.embeddings.family import Context
from teachtext.embeddings.registry import EMBEDDINGS, load_text_encoder
from teachtext.store.cache import Cache
from teachtext.store.segment import ABSENT, Rows
from teachtext.store.spec import Spec

EMBEDDING = "minilm"


class Line(NamedTuple):
    time: float
    text: str


class LineEmbedder:
    """Runs the text embedding that is an expert's `Spec.base`."""

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        assert spec.base
        self.encoder = load_text_encoder(spec.base, cache, device, precision)

    @staticmethod
    def spec(context: Context) -> Spec:
        return EMBEDDINGS.resolve(EMBEDDING, context)

    def rows(self, found: Sequence[list[Line]]) -> list[Rows]:
        """Timed rows for each sample's lines; none for a sample without any."""
        texts = list(dict.fromkeys(line.text for lines in found for line in lines))
        values = dict(zip(texts, self.encoder.encode(texts), strict=True)) if texts else {}
        rows = []
        for lines in found:
            embedded = [values[line.text] for line in lines]
            times = np.array([line.time for line in lines for _ in values[line.text]])
            rows.append(Rows(np.concatenate(embedded), times) if lines else ABSENT)
        return rows
