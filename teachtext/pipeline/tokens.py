"""Token features: where a backbone is cut, and how much disk its tokens take."""

import logging
import shutil
from dataclasses import replace
from typing import Any

from teachtext.base.errors import InputError
from teachtext.datasets.catalog import PICTURE_TOKENS, TEXT_TOKENS
from teachtext.embeddings.registry import TOWER_TOKENS
from teachtext.pipeline.plan import Plan
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

log = logging.getLogger(__name__)

TUNED_BLOCKS = 2
VALUE_BYTES = 2
TOKENS_PER_WORD = 1.1


def cut(spec: Spec, frozen: int | None, cache: Cache) -> tuple[Spec, Spec]:
    """The specs of both towers, with `frozen` blocks of the picture tower below the cut.

    The text tower has as many blocks above its cut, or all of them if none is frozen.
    """
    config = _config(spec, cache)
    blocks, text_blocks = config.vision_config.num_hidden_layers, config.text_config.num_hidden_layers
    frozen = max(blocks - TUNED_BLOCKS, 0) if frozen is None else frozen
    if not 0 <= frozen < blocks:
        raise InputError(
            f"--frozen-blocks is {frozen}, and {spec.checkpoint.location} has {blocks} blocks. "
            f"Use a number from 0 to {blocks - 1}."
        )
    text = TOWER_TOKENS.spec(spec.checkpoint, frozen=frozen and max(text_blocks - blocks + frozen, 0))
    return replace(spec, settings={**spec.settings, "frozen": frozen}), text


def disk_needed(plan: Plan) -> int:
    """About how many bytes the plan's tokens take, if no video is long enough to get more frames."""
    values = 0.0
    for key, items in plan.todo.items():
        spec = plan.specs[key]
        if items and spec.modality == PICTURE_TOKENS:
            config = _config(spec, plan.cache)
            tower = config.vision_config
            tokens = (tower.image_size // tower.patch_size) ** 2 + (config.model_type == "clip")
            values += len(items) * spec.settings["frames"] * tokens * tower.hidden_size
        elif items and spec.modality == TEXT_TOKENS:
            config = _config(spec, plan.cache)
            most = config.text_config.max_position_embeddings
            lengths = (min(2 + TOKENS_PER_WORD * len(plan.texts[item].split()), most) for item in items)
            tokens = sum(lengths) if config.model_type == "clip" else most * len(items)
            values += tokens * config.text_config.hidden_size
    return round(values * VALUE_BYTES)


def announce_disk(plan: Plan, refuse: bool) -> dict[str, int]:
    """Say what the plan's tokens will take, if it has any, and return that as part of a report."""
    if not (needed := disk_needed(plan)):
        return {}
    from teachtext.media.requests import MAX_SECONDS_BETWEEN_FRAMES

    folder = plan.cache.features
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    message = f"The tokens will take about {_size(needed)} of disk, and {_size(free)} is free."
    if refuse and needed > free:
        raise InputError(f"{message} Use fewer --frames, or a --cache on a larger disk.")
    log.warning("%s A long video takes more, since it gets a frame every %g s.", message, MAX_SECONDS_BETWEEN_FRAMES)
    return {"token_bytes": needed}


def _size(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def _config(spec: Spec, cache: Cache) -> Any:
    from teachtext.base.pretrained import load

    return load("AutoConfig", spec.checkpoint.folder(cache.fingerprints))
