"""The clips that train a run and the clips that choose its epoch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

from teachtext.base.files import digest
from teachtext.datasets.dataset import Clip, Dataset
from teachtext.experiments.leaks import Seen
from teachtext.experiments.runs import Run
from teachtext.store.cache import Cache


@dataclass(frozen=True)
class Splits:
    """Both lists are in an order that renaming videos or reordering captions does not change."""

    dataset: Dataset

    @cached_property
    def training(self) -> list[Clip]:
        """Identical files are one clip, so that a batch never holds a video as its own negative."""
        merged: dict[tuple, Clip] = {}
        for clip in self.dataset.training_clips():
            identity = (clip.video.key or clip.video.name, clip.start, clip.end)
            first = merged.get(identity)
            merged[identity] = first._replace(captions=first.captions + clip.captions) if first else clip
        return _by_content(list(merged.values()))

    @cached_property
    def validation(self) -> list[Clip]:
        return _by_content(self.dataset.validation_clips())

    @cached_property
    def digest(self) -> Callable[[frozenset[str]], str]:
        """From the keys of the failed videos to a hash of all other clips and their captions."""

        @cache
        def without(failed: frozenset[str]) -> str:
            splits = self.training, self.validation
            clips = [
                [(clip.video.key, *clip[1:]) for clip in split if clip.video.key not in failed] for split in splits
            ]
            return digest([self.dataset.name, clips])

        return without

    def seen(self, run: Run, cache: Cache) -> Seen:
        """The videos that shape a run on these splits, itself or through its encoders; teachers aside."""
        trained = self._keys(self.training if run.reads_captions else [])
        selected = self._keys(self.validation if run.reads_captions else [])
        for spec in run.architecture.inputs.pins.labelled().values():
            trained |= cache.videos_seen_by(spec, "trained_on")
            selected |= cache.videos_seen_by(spec, "selected_on")
        return Seen(frozenset(trained - {""}), frozenset(selected - {""}))

    def _keys(self, clips: list[Clip]) -> set[str]:
        return {key for clip in clips for key in self.dataset.keys_of(clip.video)}


def _by_content(clips: list[Clip]) -> list[Clip]:
    clips = [clip._replace(captions=tuple(sorted(clip.captions))) for clip in clips]
    return sorted(clips, key=lambda clip: (clip.video.key, clip.start or 0, clip.end or 0, clip.captions))
