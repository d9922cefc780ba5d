"""The tokens that leave the frozen blocks of an aligned text tower, for TS2-Net."""

from collections.abc import Sequence

import numpy as np
from torch import nn

from teachtext.embeddings.tokens import by_length, padded, tokens_per_batch
from teachtext.embeddings.tower import TowerEncoder
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec


class TowerTokens(TowerEncoder):
    """One row per token, before any LayerNorm. The last row is the one that the tower pools."""

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        super().__init__(spec, cache, device, precision)
        tower = self.frozen.model.text_model
        del tower.encoder.layers[spec.settings["frozen"] :]
        tower.final_layer_norm = nn.Identity()

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        lowered = [text.lower() for text in texts]
        ids = self.tokenizer(lowered, padding=self.padding, truncation=True, max_length=self.max_tokens)["input_ids"]
        device = self.frozen.device
        rows: dict[int, np.ndarray] = {}
        for batch in by_length(ids, len, tokens_per_batch(device)):
            tokens = padded([ids[position] for position in batch], self.tokenizer.pad_token_id)
            with self.frozen.running() as model:
                hidden = model.text_model(input_ids=tokens.to(device)).last_hidden_state  # (B, T, D)
            rows.update(zip(batch, hidden.half().cpu().numpy(), strict=True))
        return [rows[position][: len(own)] for position, own in enumerate(ids)]
