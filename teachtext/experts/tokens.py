"""The tokens that leave the frozen blocks of an aligned picture tower, for TS2-Net."""

from typing import Any

from torch import Tensor, nn

from teachtext.experts.vision import AlignedExpert
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec


class PictureTokens(AlignedExpert):
    """One row per frame: all its tokens, one after another, before any LayerNorm."""

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        super().__init__(spec, cache, device, precision)
        tower = self.frozen.model.vision_model
        del tower.encoder.layers[spec.settings["frozen"] :]
        tower.post_layernorm = tower.head = nn.Identity()

    def features(self, model: Any, pixels: Tensor) -> Tensor:
        return model.vision_model(pixel_values=pixels[:, 0]).last_hidden_state.flatten(1)
