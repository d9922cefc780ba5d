"""Read clips and captions from the cache into tensors, in the shape that a model takes."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from teachtext.base.errors import MissingFeaturesError, some
from teachtext.base.files import text_key
from teachtext.batches.inputs import Input, Inputs
from teachtext.batches.joined import JoinedImports, rescaled
from teachtext.batches.rows import keep_rows, kept_shape, part_of
from teachtext.batches.streamed import Streamed
from teachtext.batches.tensors import Memory, Padded, Ragged
from teachtext.datasets.catalog import PICTURE_TOKENS, TEXT_TOKENS
from teachtext.datasets.dataset import Clip, Video
from teachtext.store.cache import Cache
from teachtext.store.feature import Feature
from teachtext.store.segment import Rows
from teachtext.store.spec import Spec

log = logging.getLogger(__name__)


def pack(source: Input, lengths: Sequence[int], items: Iterable[tuple[int, Rows]], memory: Memory) -> Ragged:
    """Reduce items as `source` says, and lay them end to end. Each comes with its position in `lengths`.

    `lengths` bounds each item's rows beforehand, so that only one item at a time is held whole.
    """
    room = np.array([kept_shape(source, length)[0] for length in lengths], np.int64)
    starts, kept_lengths = room.cumsum() - room, np.zeros_like(room)
    # Rows that are taken as they are lose nothing in the cache's own float16.
    unchanged = source.keep in ("first", "ends", "spread", "timed") or (source.keep == "mean" and max(lengths) <= 1)
    shape = max(int(room.sum()), 1), kept_shape(source, 1)[1]
    values = memory.zeros(shape, torch.half if unchanged else torch.float)
    array = values.numpy()
    for position, rows in items:
        if len(rows.values):
            kept = keep_rows(source, rows)
            array[starts[position] : starts[position] + len(kept)] = kept
            kept_lengths[position] = len(kept)
    return Ragged(memory.place(values), torch.from_numpy(starts), torch.from_numpy(kept_lengths), memory.device)


@dataclass(frozen=True)
class Gallery:
    """Clips, with each expert's rows for them. `present` says which clips a model can score."""

    clips: Sequence[Clip]
    experts: list[Ragged]
    present: Tensor

    def take(self, index: Tensor) -> list[Padded]:
        return [expert.take(index) for expert in self.experts]

    def select(self, index: Tensor) -> Gallery:
        clips = [self.clips[position] for position in index.tolist()]
        return Gallery(clips, [expert.select(index) for expert in self.experts], self.present[index])


@dataclass(frozen=True)
class Queries:
    """The Q captions of a gallery's clips, clip by clip. Each distinct text is held once."""

    texts: list[Ragged]  # One for each text embedding.
    text_of: Tensor  # (Q,) position among the distinct texts
    clip_of: Tensor  # (Q,) position in the gallery

    def take(self, index: Tensor) -> list[Padded]:
        """The distinct texts at these positions."""
        return [text.take(index) for text in self.texts]


@dataclass(frozen=True)
class Examples:
    gallery: Gallery
    queries: Queries


@dataclass(frozen=True)
class Loader:
    """Loads a model's inputs. `dataset`, and `run` if the model is a finished run's, are names for messages.

    `stand_ins` has imported features to read in place of some inputs, by the name and the key of each of those.
    `further` has other datasets' imports to read beside them.
    """

    cache: Cache
    inputs: Inputs
    memory: Memory
    dataset: str
    run: str | None = None
    stand_ins: Mapping[tuple[str, str], Spec] = field(default_factory=dict)
    further: Mapping[tuple[str, str], Sequence[Spec]] = field(default_factory=dict)

    @cached_property
    def features(self) -> list[Feature]:
        return list(map(self._open, self.inputs.experts))

    @cached_property
    def text_features(self) -> list[Feature]:
        return list(map(self._open, self.inputs.texts))

    def usable(self, key: str) -> bool:
        """Whether a model can score a video: every expert has been run on it without failing, and one has rows."""
        lengths = [feature.lengths.get(key) for feature in self.features]
        return None not in lengths and any(lengths)

    def require(self, videos: Sequence[Video]) -> None:
        """Raise MissingFeaturesError if some of the videos still wait for extract."""
        for expert, feature in zip(self.inputs.experts, self.features, strict=True):
            if missing := set(feature.missing(video.key for video in videos if video.key)):
                names = dict.fromkeys(video.name for video in videos if video.key in missing)
                raise self._missing(expert, "videos", list(names))

    def examples(self, clips: Sequence[Clip], purpose: str) -> tuple[Examples | None, list[str]]:
        """`usable_gallery`, with the clips' captions."""
        gallery, left_out = self.usable_gallery(clips, purpose)
        return Examples(gallery, self.queries(gallery.clips)) if gallery else None, left_out

    def usable_gallery(self, clips: Sequence[Clip], purpose: str) -> tuple[Gallery | None, list[str]]:
        """The clips that the model can score, if any; and the names of the others."""
        if not clips:
            return None, []
        gallery = self.gallery(clips)
        left_out = [_clip_name(clip) for clip, kept in zip(clips, gallery.present.tolist(), strict=True) if not kept]
        if left_out:
            log.warning(
                f"Left out of {purpose} ({len(left_out)}), since the video failed, lacks the model's experts or ends "
                f"before the caption: {some(left_out, 20)}"
            )
        if len(left_out) == len(clips):
            return None, left_out
        return gallery.select(gallery.present.nonzero()[:, 0]), left_out

    def gallery(self, clips: Sequence[Clip]) -> Gallery:
        self.require([clip.video for clip in clips])
        experts = self.experts(clips)
        usable = torch.tensor([self.usable(clip.video.key) for clip in clips], device=self.memory.device)
        has_rows = torch.stack([expert.lengths > 0 for expert in experts]).any(dim=0)
        return Gallery(clips, experts, usable & has_rows)

    def experts(self, clips: Sequence[Clip]) -> list[Ragged]:
        """Each expert's rows for the clips."""
        keys, pairs = [clip.video.key for clip in clips], zip(self.inputs.experts, self.features, strict=True)
        return [self._load(expert, feature, keys, clips) for expert, feature in pairs]

    def queries(self, clips: Sequence[Clip]) -> Queries:
        positions: dict[str, int] = {}
        text_of = [positions.setdefault(caption, len(positions)) for clip in clips for caption in clip.captions]
        clip_of = torch.repeat_interleave(torch.tensor([len(clip.captions) for clip in clips]))
        device = self.memory.device
        return Queries(self.texts(list(positions)), torch.tensor(text_of, device=device), clip_of.to(device))

    def texts(self, captions: Sequence[str]) -> list[Ragged]:
        """Each text embedding's rows for the captions."""
        keys, texts = [text_key(caption) for caption in captions], []
        for text, feature in zip(self.inputs.texts, self.text_features, strict=True):
            missing = [repr(captions[position]) for position in (feature.lengths_of(keys) <= 0).nonzero()[0]]
            if missing:
                raise self._missing(text, "captions", missing)
            texts.append(self._load(text, feature, keys))
        return texts

    def _open(self, source: Input) -> Feature:
        if further := self.further.get((source.name, source.spec.key)):
            return JoinedImports(self.cache, [self._stored(source), *further])
        return self.cache.open(self._stored(source))

    def _stored(self, source: Input) -> Spec:
        return self.stand_ins.get((source.name, source.spec.key), source.spec)

    def _load(self, source: Input, feature: Feature, keys: list[str], clips: Sequence[Clip] | None = None) -> Ragged:
        lengths = feature.lengths_of(keys).clip(min=0).tolist()
        if source.spec.modality in (PICTURE_TOKENS, TEXT_TOKENS):
            rows = sum(kept_shape(source, length)[0] for length in lengths)
            # Twice their size leaves the backbone's activations as much again.
            if not self.memory.holds(2 * rows * source.width * torch.half.itemsize):
                return Streamed(source, feature, keys, clips, self.memory.device)
        items = feature.read(keys, mapped=True)
        if (stored := self._stored(source)) is not source.spec:
            items = ((at, rescaled(rows, stored, source.spec)) for at, rows in items)
        if clips:
            items = ((at, part_of(rows, clips[at], source.spec.modality)) for at, rows in items)
        return pack(source, lengths, items, self.memory)

    def _missing(self, source: Input, kind: str, names: list[str]) -> MissingFeaturesError:
        remedy = f"Run: teachtext extract {self.dataset}" + (f" --run {self.run}" if self.run else "")
        if source.spec.is_imported:
            remedy = (
                f"They were imported. Import a file that has them all, with --name {source.name}. The model can then "
                "be evaluated on it, and must be trained on it to search or teach."
            )
        return MissingFeaturesError(
            f"{len(names)} {kind} of {self.dataset!r} lack the {source.name} features that this model reads, such as "
            f"{some(names, 2)}. {remedy}"
        )


def _clip_name(clip: Clip) -> str:
    return clip.video.name if clip.start is None else f"{clip.video.name} from {clip.start:g} s"
