"""The picture towers of SigLIP and CLIP, each of which brings its text tower along."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from teachtext.base.errors import InputError
from teachtext.datasets.catalog import PICTURE_TOKENS
from teachtext.embeddings.family import Context
from teachtext.embeddings.tower import VALUE_BYTES, TowerEncoder, TowerTokens, load_config
from teachtext.experts.vision import PictureExpert
from teachtext.int8.converted import in_threads
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

TUNED_BLOCKS = 2


class AlignedExpert(PictureExpert):
    """One row per frame, in the space that the two towers share."""

    presets = {
        "siglip": "google/siglip-base-patch16-224",
        "siglip2": "google/siglip2-base-patch16-224",
        "siglip2-large": "google/siglip2-large-patch16-256",
        "so400m": "google/siglip-so400m-patch14-384",
        "clip": "openai/clip-vit-base-patch32",
    }
    model_types = TowerEncoder.model_types
    bfloat16_types = int8_types = ["siglip"]
    int8_checkpoints = TowerEncoder.int8_checkpoints
    unused = ["text_model"]
    tower: ClassVar[type[TowerEncoder]] = TowerEncoder

    @classmethod
    def with_tower(
        cls, spec: Spec, pinned: Spec | None, pinned_tower: Spec | None, context: Context
    ) -> tuple[Spec, Spec | None]:
        if pinned_tower and pinned_tower.checkpoint == spec.checkpoint and not context.refresh:
            return spec, pinned_tower
        return spec, cls.tower.make_spec(spec.checkpoint)

    def features(self, model: Any, pixels: Any) -> Any:
        return model.get_image_features(pixel_values=pixels[:, 0]).pooler_output

    def convert(self, model: Any, folder: Path) -> dict[str, Any]:
        from teachtext.int8.siglip import write_picture_tower

        write_picture_tower(model.vision_model, folder)
        processor = self.processor()
        switches = dict.fromkeys(["do_center_crop", "do_normalize", "do_rescale"])  # It leaves out those that are None.
        return {"processor": switches | json.loads(processor.to_json_string())}

    def pooled(self, pixels: Any) -> np.ndarray:
        if not (int8 := self.int8):
            return super().pooled(pixels)
        pooled = in_threads(lambda frame: int8.run("tower", pixels=frame)[0], pixels.contiguous().numpy())
        return np.concatenate(pooled)[:, 0].astype(np.float16)


class PictureTokens(AlignedExpert):
    """One row per frame: all the tokens that leave the frozen blocks, one after another, before any LayerNorm."""

    modality = PICTURE_TOKENS
    presets = {f"{name}-tokens": location for name, location in AlignedExpert.presets.items()}
    prefixes = {"hf-tokens": "MODEL"}
    options = ["frames", "frozen_blocks"]

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        from torch import nn

        super().__init__(spec, cache, device, precision)
        tower = self.frozen.model.vision_model
        del tower.encoder.layers[spec.settings["frozen"] :]
        tower.post_layernorm = tower.head = nn.Identity()

    @classmethod
    def with_tower(
        cls, spec: Spec, pinned: Spec | None, pinned_tower: Spec | None, context: Context
    ) -> tuple[Spec, Spec | None]:
        """Cut both towers. The text tower has as many blocks above its cut, or all of them if none is frozen."""
        frozen = context.frozen_blocks
        if pinned and frozen is None:
            frozen = pinned.settings.get("frozen")
        if pinned_tower and _cut(spec, frozen) == pinned:
            return _cut(spec, frozen), pinned_tower
        config = load_config(spec, context.cache)
        blocks, text_blocks = config.vision_config.num_hidden_layers, config.text_config.num_hidden_layers
        if frozen is None:
            frozen = max(blocks - TUNED_BLOCKS, 0)
        if not 0 <= frozen < blocks:
            raise InputError(
                f"--frozen-blocks is {frozen}, and {spec.checkpoint.location} has {blocks} blocks. "
                f"Use a number from 0 to {blocks - 1}."
            )
        text_frozen = max(text_blocks - (blocks - frozen), 0) if frozen else 0
        return _cut(spec, frozen), TowerTokens.make_spec(spec.checkpoint, frozen=text_frozen)

    @classmethod
    def disk_needed(cls, spec: Spec, items: Sequence[str], cache: Cache) -> float:
        config = load_config(spec, cache)
        tower = config.vision_config
        class_tokens = 1 if config.model_type == "clip" else 0
        tokens = (tower.image_size // tower.patch_size) ** 2 + class_tokens
        return len(items) * spec.settings["frames"] * tokens * tower.hidden_size * VALUE_BYTES

    def features(self, model: Any, pixels: Any) -> Any:
        return model.vision_model(pixel_values=pixels[:, 0]).last_hidden_state.flatten(1)


def _cut(spec: Spec, frozen: int | None) -> Spec:
    return replace(spec, settings={**spec.settings, "frozen": frozen})
