"""The clips that train a run and the clips that choose its epoch."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

from teachtext.base.files import digest
from teachtext.datasets.catalog import Catalog
from teachtext.datasets.dataset import Clip, Dataset
from teachtext.experiments.leaks import Seen
from teachtext.experiments.runs import Run
from teachtext.store.cache import Cache


@dataclass(frozen=True)
class Splits:
    """Both lists are in an order that renaming videos or reordering captions does not change.

    `also` has further datasets to train on. With `on_val`, the validation splits train too.
    """

    dataset: Dataset
    also: tuple[Dataset, ...] = ()
    on_val: bool = False

    @classmethod
    def of(cls, run: Run, datasets: Catalog) -> Self:
        also = tuple(datasets.load(name, snapshot) for name, snapshot in sorted(run.also.items()))
        return cls(datasets.load(run.dataset, run.snapshot), also, run.trains_on_val)

    @cached_property
    def training(self) -> list[Clip]:
        """Identical files are one clip, so that a batch never holds a video as its own negative."""
        splits = ("train", "val") if self.on_val else ("train",)
        held_out = self._held_out(("test",) if self.on_val else ("val", "test"))
        merged: dict[tuple, Clip] = {}
        for dataset in self._datasets:
            known = {identity: clip.captions for identity, clip in merged.items()}
            for clip in (clip for split in splits for clip in dataset.clips(split)):
                if held_out.isdisjoint(dataset.keys_of(clip.video)):
                    identity = (clip.video.key or clip.video.name, clip.start, clip.end)
                    new = tuple(caption for caption in clip.captions if caption not in known.get(identity, ()))
                    first = merged.get(identity)
                    merged[identity] = first._replace(captions=first.captions + new) if first else clip
        return _by_content(list(merged.values()))

    @cached_property
    def validation(self) -> list[Clip]:
        if self.on_val:
            return []
        tested, clips = self._held_out(("test",)), self.dataset.clips("val")
        return _by_content([clip for clip in clips if tested.isdisjoint(self.dataset.keys_of(clip.video))])

    @cached_property
    def withheld(self) -> int:
        """How many videos of the train splits do not train, since some dataset holds them out."""
        trained = {clip.video.key for clip in self.training}
        videos = (video for dataset in self._datasets for video in dataset.videos_in("train"))
        return sum(video.key not in trained for video in videos)

    @cached_property
    def sentences(self) -> list[str]:
        """The training captions, and those of the dataset's sentences without videos that are no held-out caption."""
        captions = {text for clip in self.training for text in clip.captions}
        if not self.dataset.sentences:
            return sorted(captions)
        clips = (clip for dataset in self._datasets for split in ("val", "test") for clip in dataset.clips(split))
        held_out = {_bare_words(text) for clip in clips for text in clip.captions}
        return sorted(captions.union(text for text in self.dataset.sentences if _bare_words(text) not in held_out))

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
        """The videos that shape a run on these splits, itself or through its encoders; other runs aside."""
        trained = self._keys(self.training if run.reads_captions else [])
        selected = self._keys(self.validation if run.reads_captions else [])
        for spec in run.architecture.inputs.pins.labelled().values():
            trained |= cache.videos_seen_by(spec, "trained_on")
            selected |= cache.videos_seen_by(spec, "selected_on")
        return Seen(frozenset(trained - {""}), frozenset(selected - {""}), run.origins)

    @property
    def _datasets(self) -> tuple[Dataset, ...]:
        return self.dataset, *self.also

    def _held_out(self, splits: tuple[str, ...]) -> set[str]:
        """The keys of the videos in these splits of any dataset, and of their copies in the others."""
        keys: set[str] = set()
        for dataset in self._datasets:
            own = frozenset(
                key for split in splits for video in dataset.videos_in(split) for key in dataset.keys_of(video)
            )
            keys |= own
            for other in self._datasets:
                if other is not dataset:
                    keys |= Seen(own, frozenset()).with_copies(dataset, other).trained
        return keys

    def _keys(self, clips: list[Clip]) -> set[str]:
        return {key for dataset in self._datasets for clip in clips for key in dataset.keys_of(clip.video)}


def _bare_words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def _by_content(clips: list[Clip]) -> list[Clip]:
    clips = [clip._replace(captions=tuple(sorted(clip.captions))) for clip in clips]
    return sorted(clips, key=lambda clip: (clip.video.key, clip.start or 0, clip.end or 0, clip.captions))
