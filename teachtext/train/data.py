"""Read clips and captions from the cache into tensors, in the shape that a model takes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from teachtext.base.errors import MissingFeaturesError, some
from teachtext.base.files import text_key
from teachtext.datasets.catalog import PICTURE_TOKENS, TEXT_TOKENS
from teachtext.datasets.dataset import Clip
from teachtext.store.cache import Cache, Feature
from teachtext.train.architecture import Architecture, Input
from teachtext.train.rows import keep_rows, kept_shape, part_of
from teachtext.train.streamed import Streamed
from teachtext.train.tensors import Memory, Padded, Ragged

log = logging.getLogger(__name__)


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
        experts = [expert.select(kept) for expert in self.experts]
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

    texts: list[Ragged]  # One for each text embedding.
    text_of: Tensor  # (Q,) position among the distinct texts
    clip_of: Tensor  # (Q,) position in the gallery
    cut: int = 0  # How many texts lost tokens.

    def take(self, index: Tensor) -> list[Padded]:
        """The distinct texts at these positions."""
        return [text.take(index) for text in self.texts]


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

    @cached_property
    def text_features(self) -> list[Feature]:
        return [self.cache.open(text.spec) for text in self.architecture.texts]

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
        return Gallery(clips, experts, whole & (torch.stack([ragged.lengths for ragged in experts]) > 0).any(dim=0))

    def queries(self, clips: Sequence[Clip]) -> Queries:
        positions: dict[str, int] = {}
        text_of = [positions.setdefault(caption, len(positions)) for clip in clips for caption in clip.captions]
        keys, texts, cut = [text_key(caption) for caption in positions], [], set[str]()
        for text, feature in zip(self.architecture.texts, self.text_features, strict=True):
            if missing := [
                repr(caption) for caption, key in zip(positions, keys, strict=True) if not feature.lengths.get(key)
            ]:
                raise self._missing(text, "captions", missing)
            texts.append(self._ragged(text, feature, keys))
            cut.update(key for key in keys if text.keep in ("first", "ends") and feature.lengths[key] > text.max_rows)
        counts, device = torch.tensor([len(clip.captions) for clip in clips]), self.memory.device
        return Queries(
            texts, torch.tensor(text_of, device=device), torch.repeat_interleave(counts).to(device), len(cut)
        )

    def _ragged(self, source: Input, feature: Feature, keys: list[str], clips: Sequence[Clip] | None = None) -> Ragged:
        if source.spec.modality in (PICTURE_TOKENS, TEXT_TOKENS):
            return Streamed(source, feature, keys, clips, self.memory.device)
        room = np.array([kept_shape(source, feature.lengths.get(key, 0))[0] for key in keys], np.int64)
        starts, lengths = room.cumsum() - room, np.zeros_like(room)
        shape = max(int(room.sum()), 1), kept_shape(source, 1)[1]
        # Rows that are taken as they are lose nothing in the cache's own float16.
        single = source.keep == "mean" and max(feature.lengths.values(), default=0) <= 1
        unchanged = single or source.keep in ("first", "spread", "timed")
        values = self.memory.zeros(shape, torch.half if unchanged else torch.float)
        array = values.numpy()
        for position, rows in feature.read(keys):
            kept = keep_rows(source, part_of(rows, clips[position], source.spec.modality) if clips else rows)
            if len(kept):
                array[starts[position] : starts[position] + len(kept)] = kept
                lengths[position] = len(kept)
        return Ragged(
            self.memory.place(values), torch.from_numpy(starts), torch.from_numpy(lengths), self.memory.device
        )

    def _missing(self, source: Input, kind: str, names: list[str]) -> MissingFeaturesError:
        remedy = f"Run: teachtext extract {self.dataset}" + (f" --run {self.run}" if self.run else "")
        if source.spec.is_imported:
            remedy = "They were imported: import a file that has them all, and train on that."
        return MissingFeaturesError(
            f"{len(names)} {kind} of {self.dataset!r} lack the {source.name} features that this model reads, such as "
            f"{some(names, 2)}. {remedy}"
        )


def report_left_out(gallery: Gallery, purpose: str) -> list[str]:
    if names := gallery.left_out():
        log.warning(
            "Left out of %s (%d), since the video failed, lacks the model's experts or ends before the caption: %s",
            *(purpose, len(names), some(names, 20)),
        )
    return names
