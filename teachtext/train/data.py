"""Read clips and captions from the cache into tensors, in the shape that a model takes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from teachtext.base.errors import InputError, MissingFeaturesError, some
from teachtext.base.files import text_key
from teachtext.datasets.dataset import Clip
from teachtext.store.cache import Cache, Feature
from teachtext.store.segment import Rows
from teachtext.train.architecture import Architecture, Input
from teachtext.train.tensors import Memory, Padded, Ragged

log = logging.getLogger(__name__)

# Rows of these are events. A row of any other modality stands for the time around it too.
SPARSE_MODALITIES = ("speech", "ocr", "face")


@dataclass(frozen=True)
class Gallery:
    """Clips, with each expert's rows for them. `present` says which clips a model can score."""

    clips: Sequence[Clip]
    experts: list[Ragged]
    present: Tensor

    def take(self, index: Tensor) -> list[Padded]:
        return [expert.take(index) for expert in self.experts]

    def only_present(self) -> "Gallery":
        """Without the clips whose video failed or has none of the experts."""
        kept = self.present.nonzero()[:, 0]
        if not len(kept):
            return Gallery([], [], kept.bool())
        experts = [Ragged(own.values, own.starts[kept], own.lengths[kept], kept.device) for own in self.experts]
        return Gallery([self.clips[index] for index in kept.tolist()], experts, self.present[kept])

    def left_out(self) -> list[str]:
        """The names of the clips that `only_present` drops."""
        return [
            clip.video.name if clip.start is None else f"{clip.video.name} from {clip.start:g} s"
            for clip, present in zip(self.clips, self.present.tolist(), strict=True)
            if not present
        ]


@dataclass(frozen=True)
class Queries:
    """The Q captions of a gallery's clips, clip by clip. Each distinct text is held once."""

    texts: Ragged
    text_of: Tensor  # (Q,) position in `texts`
    clip_of: Tensor  # (Q,) position in the gallery
    cut: int = 0  # How many texts lost tokens.


@dataclass(frozen=True)
class Examples:
    gallery: Gallery
    queries: Queries


@dataclass(frozen=True)
class Loader:
    """Loads what one architecture reads. `dataset`, and `run` if it is a finished run's, are names for messages."""

    cache: Cache
    architecture: Architecture
    memory: Memory
    dataset: str
    run: str | None = None

    @cached_property
    def features(self) -> list[Feature]:
        return [self.cache.open(expert.spec) for expert in self.architecture.experts]

    def examples(self, clips: Sequence[Clip], purpose: str) -> tuple[Examples | None, list[str]]:
        """The clips that the model can score, if any, with their captions; and the names of the others."""
        if not clips:
            return None, []
        gallery = self.gallery(clips)
        left_out = report_left_out(gallery, purpose)
        gallery = gallery.only_present()
        return Examples(gallery, self.queries(gallery.clips)) if gallery.clips else None, left_out

    def gallery(self, clips: Sequence[Clip]) -> Gallery:
        keys = [clip.video.key for clip in clips]
        experts, failed = [], {""}
        for expert, feature in zip(self.architecture.experts, self.features, strict=True):
            if missing := set(feature.missing(key for key in keys if key)):
                names = {clip.video.name: None for clip in clips if clip.video.key in missing}
                raise self._missing(expert, "videos", list(names))
            failed.update(feature.failed)
            experts.append(self._ragged(expert, feature, keys, clips))
        whole = torch.tensor([key not in failed for key in keys], device=self.memory.device)
        return Gallery(clips, experts, whole & (torch.stack([own.lengths for own in experts]) > 0).any(dim=0))

    def queries(self, clips: Sequence[Clip]) -> Queries:
        text, device = self.architecture.text, self.memory.device
        positions: dict[str, int] = {}
        text_of = [positions.setdefault(caption, len(positions)) for clip in clips for caption in clip.captions]
        keys, feature = [text_key(caption) for caption in positions], self.cache.open(text.spec)
        if missing := [repr(own) for own, key in zip(positions, keys, strict=True) if not feature.lengths.get(key)]:
            raise self._missing(text, "captions", missing)
        counts = torch.tensor([len(clip.captions) for clip in clips])
        return Queries(
            texts=self._ragged(text, feature, keys),
            text_of=torch.tensor(text_of, device=device),
            clip_of=torch.repeat_interleave(counts).to(device),
            cut=sum(feature.lengths[key] > text.max_rows for key in keys) if text.clusters else 0,
        )

    def _ragged(self, own: Input, feature: Feature, keys: list[str], clips: Sequence[Clip] | None = None) -> Ragged:
        room = np.array([min(feature.lengths.get(key, 0), own.max_rows) for key in keys], np.int64)
        starts, lengths = room.cumsum() - room, np.zeros_like(room)
        values = self.memory.zeros((max(int(room.sum()), 1), own.width), torch.half if own.clusters else torch.float)
        array = values.numpy()
        for position, rows in feature.read(keys):
            kept = keep_rows(own, part_of(rows, clips[position], own.spec.modality) if clips else rows.values)
            if len(kept):
                array[starts[position] : starts[position] + len(kept)] = kept
                lengths[position] = len(kept)
        return Ragged(
            self.memory.place(values), torch.from_numpy(starts), torch.from_numpy(lengths), self.memory.device
        )

    def _missing(self, own: Input, kind: str, names: list[str]) -> MissingFeaturesError:
        remedy = f"Run: teachtext extract {self.dataset}" + (f" --run {self.run}" if self.run else "")
        if own.spec.is_imported:
            remedy = "They were imported: import a file that has them all, and train on that."
        return MissingFeaturesError(
            f"{len(names)} {kind} of {self.dataset!r} lack the {own.name} features that this model reads, such as "
            f"{some(names, 2)}. {remedy}"
        )


def report_left_out(gallery: Gallery, purpose: str) -> list[str]:
    if names := gallery.left_out():
        log.warning(
            "Left out of %s (%d), since the video failed, lacks the model's experts or ends before the caption: %s",
            *(purpose, len(names), some(names, 20)),
        )
    return names


def part_of(rows: Rows, clip: Clip, modality: str) -> np.ndarray:
    """The rows from a clip's start to its end. A clip that falls between two frames gets the nearer one."""
    if not clip.start and clip.end is None:
        return rows.values
    if rows.times is None:
        if clip.start == clip.end:  # Search asks about single moments, and this expert holds at all of them.
            return rows.values
        raise InputError(
            f"A caption of {clip.video.name} has a start or an end, but an imported expert has no times to select by. "
            "Import it again with --rate, or leave it out with --experts."
        )
    start, end = clip.start or 0.0, np.inf if clip.end is None else clip.end
    distance = np.maximum(start - rows.times, rows.times - end)
    if (distance <= 0).any() or modality in SPARSE_MODALITIES:
        return rows.values[distance <= 0]
    nearest = int(distance.argmin())
    spacing = np.median(np.diff(rows.times)) if len(rows.times) > 1 else rows.times[0]
    return rows.values[nearest : nearest + int(distance[nearest] <= spacing)]


def keep_rows(own: Input, values: np.ndarray) -> np.ndarray:
    """What a model takes of an item's (T, D) rows."""
    if own.keep == "first" or not len(values):
        return values[: own.max_rows]
    if own.keep == "spread":
        count = min(len(values), own.max_rows)
        return values[((np.arange(count) + 0.5) * len(values) / count).astype(int)]
    values = values.astype(np.float32)
    if own.keep == "unit-mean":
        values /= np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-12)
    return values.mean(axis=0, keepdims=True)
