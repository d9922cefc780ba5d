"""The text embeddings by name, and the class that each one extends."""

from collections.abc import Sequence

import numpy as np

from teachtext.embeddings.family import Families, Family
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

EMBEDDINGS = Families(
    kind="text embedding",
    group="teachtext.embeddings",
    base="teachtext.embeddings.registry:TextEncoder",
    built_in={
        "causal": "teachtext.embeddings.causal:CausalEncoder",
        "tokens": "teachtext.embeddings.transformer:TokenEncoder",
        "sentences": "teachtext.embeddings.sentences:SentenceEncoder",
        "words": "teachtext.embeddings.words:WordEncoder",
        "tower": "teachtext.embeddings.tower:TowerEncoder",
        "tower-tokens": "teachtext.embeddings.tower:TowerTokens",
        "videoprism-tower": "teachtext.embeddings.tower:VideoPrismTower",
        "tuned": "teachtext.embeddings.tuned.family:TunedEncoder",
    },
)


class TextEncoder(Family):
    """A family of text embeddings. Its `modality` is "tokens" or "sentence"."""

    registry = EMBEDDINGS

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        """One (T, D) array with at least one row for each text, whatever else is in the call."""
        raise NotImplementedError

    @classmethod
    def feature_name(cls, request: str) -> str:
        return request

    @classmethod
    def learns_from_captions(cls, request: str) -> bool:
        return False


def feature_name(request: str) -> str:
    """The name under which a dataset knows what the user typed."""
    return _built_in(request).feature_name(request)


def learns_from_captions(request: str) -> bool:
    """Whether the embedding is made from a dataset's training captions, so that it needs them all."""
    return _built_in(request).learns_from_captions(request)


def _built_in(request: str) -> type[TextEncoder]:
    families = map(EMBEDDINGS.stored, EMBEDDINGS.built_in)
    return next((family for family in families if family.answers_to(request)), TextEncoder)


def load_text_encoder(spec: Spec, cache: Cache, device: str = "auto", precision: str = "auto") -> TextEncoder:
    return EMBEDDINGS.load(spec, cache, device, precision)
