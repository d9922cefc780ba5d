"""Say how much disk a plan will take, where its families give an estimate."""

import logging
import shutil
from collections.abc import Iterable, Sequence

from teachtext.base.errors import InputError
from teachtext.embeddings.registry import EMBEDDINGS
from teachtext.experts.registry import EXPERTS
from teachtext.media.requests import MAX_SECONDS_BETWEEN_FRAMES
from teachtext.pipeline.plan import Plan

log = logging.getLogger(__name__)

ITEMS_AT_ONCE = 1 << 17


def disk_needed(plan: Plan) -> int:
    """About how many bytes, if no video is long enough to get more frames."""
    needed = 0.0
    for key in filter(plan.has_work, plan.specs):
        spec = plan.specs[key]
        family = (EMBEDDINGS if key in plan.texts else EXPERTS).of(spec)
        if not family:
            continue
        if key in plan.texts:
            parts: Iterable[Sequence[str]] = plan.texts[key].rounds(plan.todo[key], ITEMS_AT_ONCE)
        else:
            parts = ([video.name for video in part] for part in plan.videos.rounds(plan.todo[key], ITEMS_AT_ONCE))
        needed += sum(family.disk_needed(spec, part, plan.cache) for part in parts)
    return round(needed)


def announce_disk(plan: Plan, refuse: bool) -> dict[str, int]:
    """Say what the plan's large features will take, if it has any, and return that as part of a report."""
    if not (needed := disk_needed(plan)):
        return {}
    folder = plan.cache.features
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    message = f"The large features will take about {_size(needed)} of disk, and {_size(free)} is free."
    if refuse and needed > free:
        raise InputError(f"{message} Use fewer --frames, or a --cache on a larger disk.")
    log.warning("%s A long video takes more, since it gets a frame every %g s.", message, MAX_SECONDS_BETWEEN_FRAMES)
    return {"token_bytes": needed}


def _size(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
