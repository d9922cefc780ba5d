"""The clips that train a run and the clips that choose its epoch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

from teachtext.base.files import digest
from teachtext.datasets.dataset import Clip, Dataset
from teachtext.store.cache import Cache
from teachtext.train.runs import Run, Seen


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
        inputs = (*run.architecture.texts, *run.architecture.experts)
        seen = Seen(
            *(
                frozenset(key for source in inputs for key in cache.videos_seen_by(source.spec, role)) - {""}
                for role in ("trained_on", "selected_on")
            )
        )
        if not run.config.reads_captions:
            return seen
        splits = (self.training, self.validation)
        return seen | Seen(*(frozenset(clip.video.key for clip in split) - {""} for split in splits))


def _by_content(clips: list[Clip]) -> list[Clip]:
    clips = [clip._replace(captions=tuple(sorted(clip.captions))) for clip in clips]
    return sorted(clips, key=lambda clip: (clip.video.key, clip.start or 0, clip.end or 0, clip.captions))
