"""The text towers of SigLIP, CLIP and VideoPrism."""

import re
import string
from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from teachtext.base.checkpoints import Checkpoint
from teachtext.base.pretrained import load, load_tokenizer
from teachtext.datasets.catalog import TEXT_TOKENS
from teachtext.embeddings.pieces import Siglip2Tokenizer
from teachtext.embeddings.transformer import TokenEncoder
from teachtext.int8.converted import in_threads
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

INT8_BATCH = 4  # With fewer captions, a product waits for its weights to arrive from memory.
VALUE_BYTES = 2
TOKENS_PER_WORD = 1.1
PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")


class TowerEncoder(TokenEncoder):
    """One pooled row per caption."""

    modality = "sentence"
    presets = {}
    model_types = ["siglip", "clip"]
    bfloat16_types = int8_types = ["siglip"]
    int8_checkpoints = ["google/siglip2-base-patch16-224"]
    unused = ["vision_model"]

    def open_tokenizer(self, checkpoint: Checkpoint) -> Any:
        return Siglip2Tokenizer(self.folder) if Siglip2Tokenizer.suits(checkpoint) else load_tokenizer(self.folder)

    def positions(self, model: Any) -> int:
        return model.config.text_config.max_position_embeddings

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        # SigLIP pools its last position and was trained on text padded in full, with no mask. CLIP is causal and
        # pools its end token, so padding changes nothing there.
        padding = "max_length" if self.int8 or self.frozen.model.config.model_type == "siglip" else False
        lowered = [text.lower() for text in texts]
        return self.tokenizer(lowered, padding=padding, truncation=True, max_length=self.max_tokens)["input_ids"]

    def features(self, model: Any, tokens: Any, mask: Any) -> Any:
        return model.get_text_features(input_ids=tokens).pooler_output[:, None]

    def convert(self, model: Any, folder: Path) -> dict[str, Any]:
        from teachtext.int8.siglip import write_text_tower

        write_text_tower(model.text_model, folder)
        return {"positions": self.positions(model)}

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        if not (int8 := self.int8):
            return super().encode(texts)
        batches = batched(self.tokenize(texts), INT8_BATCH)
        pooled = in_threads(lambda ids: int8.run("tower", tokens=np.array(ids))[0], batches)
        return list(np.concatenate(pooled).astype(np.float16))


class VideoPrismTower(TowerEncoder):
    """One row per caption: that of a class token which follows the text, and sees none of the padding."""

    model_types = ["videoprism"]
    bfloat16_types = []
    unused = ["video_model"]

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        # Google's own code gives the tower bare lower-case words and a full stop. transformers leaves that step out.
        words = (PUNCTUATION.sub(" ", text).split() for text in texts)
        return super().tokenize([" ".join(own) + "." for own in words])

    def features(self, model: Any, tokens: Any, mask: Any) -> Any:
        # Without a mask, the tower would not be causal.
        return model.get_text_features(input_ids=tokens, attention_mask=mask).pooler_output[:, None]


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

    def features(self, model: Any, tokens: Any, mask: Any) -> Any:
        return model.text_model(input_ids=tokens).last_hidden_state


def load_config(spec: Spec, cache: Cache) -> Any:
    """The model's settings, with the defaults that its config.json leaves out."""
    return load("AutoConfig", spec.checkpoint.folder(cache.fingerprints))
