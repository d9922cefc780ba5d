"""The text towers of SigLIP and CLIP."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from teachtext.base.pretrained import load, load_tokenizer
from teachtext.datasets.catalog import TEXT_TOKENS
from teachtext.embeddings.family import CheckpointFamily
from teachtext.embeddings.registry import TextEncoder
from teachtext.embeddings.transformer import by_length, padded, tokens_per_batch
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

VALUE_BYTES = 2
TOKENS_PER_WORD = 1.1


class TowerEncoder(CheckpointFamily, TextEncoder):
    """One pooled row per caption."""

    modality = "sentence"
    model_types = ["siglip", "clip"]
    bfloat16_types = ["siglip"]
    unused = ["vision_model"]

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        super().__init__(spec, cache, device, precision)
        self.tokenizer = load_tokenizer(self.folder)
        config = self.frozen.model.config
        self.max_tokens = config.text_config.max_position_embeddings
        # SigLIP pools its last position and was trained on text padded in full, with no mask. CLIP is causal and
        # pools its end token, so padding changes nothing there.
        self.padding = "max_length" if config.model_type == "siglip" else False

    def features(self, model: Any, tokens: Any) -> Any:
        """(B, T) token ids to (B, rows, D). A caption keeps no more rows than it has tokens."""
        return model.get_text_features(input_ids=tokens).pooler_output[:, None]

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        lowered = [text.lower() for text in texts]
        ids = self.tokenizer(lowered, padding=self.padding, truncation=True, max_length=self.max_tokens)["input_ids"]
        device = self.frozen.device
        rows: dict[int, np.ndarray] = {}
        for batch in by_length(ids, len, tokens_per_batch(device)):
            tokens = padded([ids[position] for position in batch], self.tokenizer.pad_token_id)
            with self.frozen.running() as model:
                values = self.features(model, tokens.to(device))
            rows.update(zip(batch, values.half().cpu().numpy(), strict=True))
        return [rows[position][: len(text_ids)] for position, text_ids in enumerate(ids)]


class TowerTokens(TowerEncoder):
    """One row per token that leaves the frozen blocks, before any LayerNorm. The tower pools the last row."""

    modality = TEXT_TOKENS
    prefixes = {}  # It only comes along with its picture tower.

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        from torch import nn

        super().__init__(spec, cache, device, precision)
        tower = self.frozen.model.text_model
        del tower.encoder.layers[spec.settings["frozen"] :]
        tower.final_layer_norm = nn.Identity()

    @classmethod
    def disk_needed(cls, spec: Spec, items: Sequence[str], cache: Cache) -> float:
        config = load_config(spec, cache)
        most = config.text_config.max_position_embeddings
        if config.model_type == "siglip":
            tokens = most * len(items)
        else:
            tokens = sum(min(2 + TOKENS_PER_WORD * len(text.split()), most) for text in items)
        return tokens * config.text_config.hidden_size * VALUE_BYTES

    def features(self, model: Any, tokens: Any) -> Any:
        return model.text_model(input_ids=tokens).last_hidden_state


def load_config(spec: Spec, cache: Cache) -> Any:
    """The model's settings, with the defaults that its config.json leaves out."""
    return load("AutoConfig", spec.checkpoint.folder(cache.fingerprints))
