"""The text tower of an aligned picture model: one pooled row per caption."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from teachtext.base.pretrained import Frozen, load_tokenizer
from teachtext.embeddings.tokens import by_length, padded, tokens_per_batch
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec


class TowerEncoder:
    """SigLIP and CLIP."""

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        folder = spec.checkpoint.folder(cache.fingerprints)
        self.tokenizer = load_tokenizer(folder)
        self.frozen = Frozen(folder, device, precision, unused=("vision_model",))
        config = self.frozen.model.config
        self.max_tokens = config.text_config.max_position_embeddings
        # SigLIP pools its last position and was trained on text padded in full, with no mask. CLIP is causal and
        # pools its end token, so padding changes nothing there.
        self.padding = "max_length" if config.model_type == "siglip" else False

    def features(self, model: Any, tokens: Tensor) -> Tensor:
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
