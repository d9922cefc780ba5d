"""The text encoders by name: from what a user types to a spec, and from a spec to an encoder."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from teachtext.base.checkpoints import Checkpoint, pin
from teachtext.base.errors import EncoderError, InputError
from teachtext.base.files import user_path
from teachtext.datasets.catalog import TEXT_TOKENS
from teachtext.datasets.dataset import Dataset
from teachtext.embeddings import tables
from teachtext.store.cache import Cache
from teachtext.store.spec import Family, Spec, encoder_class

PRESETS = {
    "openai-gpt": "openai-community/openai-gpt",
    "gpt2": "openai-community/gpt2",
    "gpt2-large": "openai-community/gpt2-large",
    "gpt2-xl": "openai-community/gpt2-xl",
    "roberta": "FacebookAI/roberta-base",
    "albert": "albert/albert-base-v2",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
}
OWN_WORDS = "w2v-captions"
TABLES = ("w2v", "glove", "fasttext", "grovle")

WORDS = Family(name="words", version=1, modality="tokens", encoder="teachtext.embeddings.words:WordEncoder")
TOWER = Family(
    name="tower",
    version=1,
    modality="sentence",
    encoder="teachtext.embeddings.tower:TowerEncoder",
    model_types=("siglip", "clip"),
)
TOWER_TOKENS = Family(
    name="tower-tokens", version=1, modality=TEXT_TOKENS, encoder="teachtext.embeddings.tower_tokens:TowerTokens"
)
MASKED_TYPES = ("roberta", "albert", "bert", "distilbert", "xlm-roberta", "mpnet")
# Chosen by a checkpoint's modules.json, since its model type is that of the transformer inside.
SENTENCES = Family(
    name="sentences",
    version=1,
    modality="sentence",
    encoder="teachtext.embeddings.sentences:SentenceEncoder",
    model_types=MASKED_TYPES,
)
CAUSAL = Family(
    name="causal",
    version=1,
    modality="tokens",
    encoder="teachtext.embeddings.causal:CausalEncoder",
    model_types=("gpt2",),
)
TUNED = Family(name="tuned", version=1, modality="tokens", encoder="teachtext.embeddings.causal:TunedEncoder")
FAMILIES = [
    WORDS,
    TOWER,
    TOWER_TOKENS,
    CAUSAL,
    TUNED,
    Family(
        name="tokens",
        version=1,
        modality="tokens",
        encoder="teachtext.embeddings.tokens:TokenEncoder",
        model_types=(*MASKED_TYPES, "openai-gpt"),
    ),
    SENTENCES,  # Last, so that a model's type alone never chooses it.
]


class TextEncoder(Protocol):
    """Built as `Class(spec, cache, device, precision)`."""

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        """One (T, D) array with at least one row for each text, whatever else is in the call."""


def feature_name(request: str) -> str:
    """The name under which a dataset knows what the user typed: "w2v:FILE" is known as "w2v"."""
    prefix = request.partition(":")[0]
    return prefix if prefix in TABLES else request


def resolve_text(request: str, dataset: Dataset, cache: Cache) -> Spec:
    """The spec for a preset, "hf:MODEL" or "w2v:FILE" as it is today."""
    prefix, _, location = request.partition(":")
    if request == OWN_WORDS:
        return WORDS.spec(tables.train_table(dataset, cache))
    if prefix in TABLES:
        if not location:
            raise InputError(
                f"{prefix} needs a file of word vectors: --text {prefix}:FILE. Without one, use --text {OWN_WORDS}."
            )
        return WORDS.spec(tables.convert_table(user_path(location), cache))
    if request not in PRESETS and not (prefix == "hf" and location):
        choices = ", ".join([*PRESETS, OWN_WORDS, *(f"{table}:FILE" for table in TABLES)])
        raise InputError(f"There is no text embedding {request!r}. Use {choices}, hf:ORG/MODEL or hf:FOLDER.")
    checkpoint = pin(PRESETS.get(request, location), cache.fingerprints)
    return checkpoint_spec(checkpoint, cache)


def checkpoint_spec(checkpoint: Checkpoint, cache: Cache) -> Spec:
    """The spec that runs a pinned transformers or sentence-transformers checkpoint."""
    families = [SENTENCES] if "modules.json" in checkpoint.files else FAMILIES
    return family_for(checkpoint, families, cache).spec(checkpoint)


def family_for(checkpoint: Checkpoint, families: list[Family], cache: Cache) -> Family:
    """The family that runs this checkpoint's type of model."""
    model_type = checkpoint.config(cache.fingerprints).get("model_type")
    for family in families:
        if model_type in family.model_types:
            return family
    known = ", ".join(dict.fromkeys(name for family in families for name in family.model_types))
    raise EncoderError(f"{checkpoint.location} is a model of type {model_type!r}. Here, use one of type {known}.")


def load_text_encoder(spec: Spec, cache: Cache, device: str = "auto", precision: str = "auto") -> TextEncoder:
    return encoder_class(spec, FAMILIES)(spec, cache, device, precision)
