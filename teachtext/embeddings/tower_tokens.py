"""The tokens that leave the frozen blocks of an aligned text tower, for TS2-Net."""

from typing import Any

from torch import Tensor, nn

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

    def features(self, model: Any, tokens: Tensor) -> Tensor:
        return model.text_model(input_ids=tokens).last_hidden_state
