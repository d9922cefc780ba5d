"""How many frames each expert takes: what --frames says, or else what the dataset has."""

from collections.abc import Mapping
from typing import NamedTuple

from teachtext.base.errors import InputError, some
from teachtext.datasets.catalog import Pins
from teachtext.embeddings.family import DEFAULT_FRAMES
from teachtext.experts.registry import EXPERTS
from teachtext.store.spec import Spec

MAX_FRAMES = 1024
EVERY_EXPERT = ""

Frames = int | str | Mapping[str, int | str] | None


class Sampling(NamedTuple):
    """The frames from a short video, and whether a long one is covered by content."""

    frames: int
    by_content: bool


class FrameChoice:
    """Reads a value such as 4, "auto", "auto,so400m=2" or {"so400m": 2}, for a dataset that has these pins."""

    def __init__(self, frames: Frames, before: Pins) -> None:
        self._pinned = {name: spec for name, spec in before.experts.items() if "frames" in spec.settings}
        if frames is None or isinstance(frames, Mapping):
            values = dict(frames or {})
        else:
            parts = (part.rpartition("=") for part in str(frames).split(","))
            values = {name.strip(): value.strip() for name, _, value in parts}
        self._asked = {name: _sampling(name, value) for name, value in values.items()}

    def of(self, name: str) -> Sampling:
        if asked := self._asked.get(name) or self._asked.get(EVERY_EXPERT):
            return asked
        if pinned := self._pinned.get(name):
            return Sampling(pinned.settings["frames"], "by_content" in pinned.settings)
        return self._for_new_expert()

    def check_names(self, pins: Pins) -> None:
        """Refuse a number of frames that no expert has taken."""
        takers = [name for name, spec in pins.experts.items() if "frames" in spec.settings]
        if unknown := sorted(self._asked.keys() - {EVERY_EXPERT, *takers}):
            raise InputError(
                f"--frames names {unknown[0]!r}, which is not among the experts that take frames here "
                f"({some(takers, 20)}). Name one of those, or add it with --experts."
            )

    def _for_new_expert(self) -> Sampling:
        """As many as the dataset's first expert, and evenly spaced if those with that many are."""
        specs = list(self._pinned.values())
        count = specs[0].settings["frames"] if specs else DEFAULT_FRAMES
        alike = [spec for spec in specs if spec.settings["frames"] == count and can_go_by_content(spec)]
        return Sampling(count, count == DEFAULT_FRAMES and all("by_content" in spec.settings for spec in alike))


def can_go_by_content(spec: Spec) -> bool:
    family = EXPERTS.of(spec)
    return "by_content" in (family.options if family else spec.settings)


def _sampling(name: str, value: int | str) -> Sampling:
    if value == "auto":
        return Sampling(DEFAULT_FRAMES, True)
    if not (str(value).isdecimal() and 1 <= int(value) <= MAX_FRAMES):
        whose = f" for {name}" if name else ""
        raise InputError(f"--frames is {value}{whose}. Use a number from 1 to {MAX_FRAMES}, or auto.")
    return Sampling(int(value), False)
