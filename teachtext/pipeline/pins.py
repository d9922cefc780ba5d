"""Decide which specs a dataset has after this call: what it pinned, and what the user adds or changes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from teachtext.base.errors import InputError
from teachtext.base.files import user_path
from teachtext.datasets.catalog import Pins
from teachtext.datasets.dataset import Dataset
from teachtext.embeddings.registry import OWN_WORDS, TOWER, TUNED, WORDS, feature_name
from teachtext.experts.registry import ALIGNED, DEFAULT_FRAMES, MAX_FRAMES, TOKEN_PREFIX, TOKENS
from teachtext.pipeline.download import expert_spec, text_spec
from teachtext.pipeline.tokens import cut
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec


def choose_pins(
    before: Pins,
    dataset: Dataset,
    cache: Cache,
    *,
    experts: Sequence[str],
    text: Sequence[str],
    frames: int | None,
    refresh: bool,
    frozen_blocks: int | None = None,
) -> Pins:
    """Hub revisions stay pinned unless `refresh` is set. Local weights are followed as their files change."""
    pins = _experts(before, cache, experts, frames, refresh, frozen_blocks)
    typed = {feature_name(request): request for request in text}
    if len(typed) < len(set(text)):
        raise InputError(f"--text names two files for one embedding ({', '.join(text)}). Give one file for each.")
    for name in dict.fromkeys([*before.text, *typed]):
        if name in pins.text:
            continue
        spec = before.text.get(name)
        if spec is None or typed.get(name, name) != name:
            spec = text_spec(typed[name], dataset, cache, refresh)
        elif request := _request_again(name, spec, name in typed, refresh):
            spec = text_spec(request, dataset, cache, refresh)
        pins.text[name] = spec
    return pins


def _experts(
    before: Pins, cache: Cache, experts: Sequence[str], frames: int | None, refresh: bool, frozen_blocks: int | None
) -> Pins:
    """The experts, with the text towers that they bring along."""
    if frames is None:
        pinned = (spec.settings["frames"] for spec in before.experts.values() if "frames" in spec.settings)
        frames = next(pinned, DEFAULT_FRAMES)
    if not 1 <= frames <= MAX_FRAMES:
        raise InputError(f"--frames is {frames}. Use a number from 1 to {MAX_FRAMES}.")
    pins = Pins({}, {})
    for name in dict.fromkeys([*before.experts, *experts]):
        spec = before.experts.get(name)
        if spec is None or (request := _request_again(name, spec, name in experts, refresh)):
            spec = expert_spec(request if spec and request else name, frames, cache, refresh)
        if "frames" in spec.settings:
            spec = replace(spec, settings={**spec.settings, "frames": frames})
        pins.experts[name] = spec
        if spec.family == ALIGNED.name:
            tower = before.text.get(name)
            kept = tower and tower.checkpoint == spec.checkpoint and not refresh
            pins.text[name] = tower if tower and kept else TOWER.spec(spec.checkpoint)
        elif spec.family == TOKENS.name:
            old = before.experts.get(name)
            frozen = old.settings["frozen"] if old and frozen_blocks is None else frozen_blocks
            if spec == old and spec.settings["frozen"] == frozen and name in before.text:
                pins.text[name] = before.text[name]
            else:
                pins.experts[name], pins.text[name] = cut(spec, frozen, cache)
    if frozen_blocks is not None and not pins.backbones():
        raise InputError("--frozen-blocks is for cached tokens. Add --experts siglip-tokens, or leave it out.")
    return pins


def _request_again(name: str, spec: Spec, typed: bool, refresh: bool) -> str | None:
    """What to resolve so that a pinned feature is up to date; None if the pin stands."""
    checkpoint = spec.checkpoint
    if spec.is_imported or spec.family == TUNED.name:
        return None
    if not checkpoint.is_local:
        return name if refresh or name == OWN_WORDS else None
    if spec.family == WORDS.name:
        table = Path(checkpoint.location, *checkpoint.files)
        return f"{name}:{table}" if table.exists() else None
    prefix = TOKEN_PREFIX if spec.family == TOKENS.name else "hf"
    if typed and user_path(name.removeprefix(f"{prefix}:")).is_dir():
        return name
    return f"{prefix}:{checkpoint.location}" if Path(checkpoint.location).exists() else None
