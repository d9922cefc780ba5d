"""Decide which specs a dataset has after this call: what it pinned, and what the user adds or changes."""

from collections.abc import Sequence
from dataclasses import replace

from teachtext.base.errors import InputError
from teachtext.base.options import flag
from teachtext.datasets.catalog import Pins
from teachtext.datasets.dataset import Dataset
from teachtext.embeddings.family import DEFAULT_FRAMES, Context, Families
from teachtext.embeddings.registry import EMBEDDINGS, feature_name
from teachtext.experts.registry import EXPERTS
from teachtext.pipeline.download import new_spec
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

MAX_FRAMES = 1024


def choose_pins(
    before: Pins,
    dataset: Dataset,
    cache: Cache,
    *,
    experts: Sequence[str],
    text: Sequence[str],
    frames: int | str | None,
    refresh: bool,
    frozen_blocks: int | None = None,
) -> Pins:
    """Each family says how its pinned specs are brought up to date, and which text tower comes along."""
    count, by_content = _frames(before, frames)
    context = Context(cache, dataset, count, frozen_blocks, refresh, by_content)
    pins = Pins({}, {})
    for name in dict.fromkeys([*before.experts, *experts]):
        pins.experts[name], tower = _expert(name, name in experts, before, context)
        if tower:
            pins.text[name] = tower
    if frozen_blocks is not None:
        _check_option_is_read("frozen_blocks", pins)

    requests = {feature_name(request): request for request in text}
    if len(requests) < len(set(text)):
        raise InputError(f"--text names two files for one embedding ({', '.join(text)}). Give one file for each.")
    for name in dict.fromkeys([*before.text, *requests]):
        if name in pins.text:
            continue
        request = requests.get(name, name)
        if name in before.text and request == name:
            pins.text[name] = _updated(EMBEDDINGS, name, before.text[name], name in requests, context)
        else:
            pins.text[name] = new_spec("text", request, context)
    return pins


def _frames(before: Pins, frames: int | str | None) -> tuple[int, bool]:
    """The frames from a short video, and whether a long one is covered by content. A dataset's experts agree."""
    if frames is None:
        pinned = [spec for spec in before.experts.values() if "frames" in spec.settings]
        count = pinned[0].settings["frames"] if pinned else DEFAULT_FRAMES
        chose_evenly = any(_can_go_by_content(spec) and "by_content" not in spec.settings for spec in pinned)
        return count, count == DEFAULT_FRAMES and not chose_evenly
    if frames == "auto":
        return DEFAULT_FRAMES, True
    if not (str(frames).isdecimal() and 1 <= int(frames) <= MAX_FRAMES):
        raise InputError(f"--frames is {frames}. Use a number from 1 to {MAX_FRAMES}, or auto.")
    return int(frames), False


def _can_go_by_content(spec: Spec) -> bool:
    family = EXPERTS.of(spec)
    return "by_content" in (family.options if family else spec.settings)


def _expert(name: str, typed: bool, before: Pins, context: Context) -> tuple[Spec, Spec | None]:
    """An expert's spec, and that of its text tower if it has one."""
    pinned = before.experts.get(name)
    spec = _updated(EXPERTS, name, pinned, typed, context) if pinned else new_spec("experts", name, context)
    if "frames" in spec.settings:
        settings = {**spec.settings, "frames": context.frames, "by_content": True}
        if not (context.by_content and _can_go_by_content(spec)):
            del settings["by_content"]
        spec = replace(spec, settings=settings)
    family = EXPERTS.of(spec)
    return family.with_tower(spec, pinned, before.text.get(name), context) if family else (spec, None)


def _updated(families: Families, name: str, pinned: Spec, typed: bool, context: Context) -> Spec:
    """The pin of a family that is not here stands. A refresh says what is lacking."""
    family = families.stored(pinned.family) if context.refresh and not pinned.is_imported else families.of(pinned)
    return family.update(name, pinned, typed, context) if family else pinned


def _check_option_is_read(option: str, pins: Pins) -> None:
    if not any(option in family.options for family in map(EXPERTS.of, pins.experts.values()) if family):
        presets = [preset for family in EXPERTS.installed() if option in family.options for preset in family.presets]
        raise InputError(f"No expert here takes {flag(option)}. Add --experts {presets[0]}, or leave it out.")
