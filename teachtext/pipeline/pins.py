"""Decide which specs a dataset has after this call: what it pinned, and what the user adds or changes."""

from collections.abc import Sequence
from dataclasses import replace

from teachtext.base.errors import InputError
from teachtext.base.options import flag
from teachtext.datasets.catalog import Pins
from teachtext.datasets.dataset import Dataset
from teachtext.embeddings.family import Context, Families
from teachtext.embeddings.registry import EMBEDDINGS, feature_name
from teachtext.experts.registry import EXPERTS
from teachtext.pipeline.download import new_spec
from teachtext.pipeline.frames import FrameChoice, Frames, can_go_by_content
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec


def choose_pins(
    before: Pins,
    dataset: Dataset,
    cache: Cache,
    *,
    experts: Sequence[str],
    text: Sequence[str],
    frames: Frames,
    refresh: bool,
    frozen_blocks: int | None = None,
) -> Pins:
    """Each family says how its pinned specs are brought up to date, and which text tower comes along."""
    choice = FrameChoice(frames, before)
    context = Context(cache, dataset, frozen_blocks=frozen_blocks, refresh=refresh)
    pins = Pins({}, {})
    for name in dict.fromkeys([*before.experts, *experts]):
        count, by_content = choice.of(name)
        own_context = replace(context, frames=count, by_content=by_content)
        pins.experts[name], tower = _expert(name, name in experts, before, own_context)
        if tower:
            pins.text[name] = tower
    choice.check_names(pins)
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


def _expert(name: str, typed: bool, before: Pins, context: Context) -> tuple[Spec, Spec | None]:
    """An expert's spec, and that of its text tower if it has one."""
    pinned = before.experts.get(name)
    spec = _updated(EXPERTS, name, pinned, typed, context) if pinned else new_spec("experts", name, context)
    if "frames" in spec.settings:
        settings = {**spec.settings, "frames": context.frames, "by_content": True}
        if not (context.by_content and can_go_by_content(spec)):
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
