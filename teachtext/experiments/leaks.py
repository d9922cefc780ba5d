"""No score is reported on a video that shaped the model."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from teachtext.base.errors import LeakError, StorageError, some
from teachtext.datasets.catalog import Catalog
from teachtext.datasets.dataset import ALL, Dataset


@dataclass(frozen=True)
class Seen:
    """The keys of the videos that trained a run, and of those that chose its epoch.

    They include those of its teachers and of the run that it started from. `origins` has the name and the snapshot of
    each dataset that they came from.
    """

    trained: frozenset[str]
    selected: frozenset[str]
    origins: frozenset[tuple[str, str]] = frozenset()

    def __or__(self, other: Seen) -> Seen:
        return Seen(self.trained | other.trained, self.selected | other.selected, self.origins | other.origins)

    def in_dataset(self, dataset: Dataset, datasets: Catalog) -> Seen:
        """With the copies that a dataset has of the videos of any origin."""
        seen = self
        for name, snapshot in sorted(self.origins):
            if snapshot != dataset.snapshot and self.trained:
                with suppress(FileNotFoundError, StorageError):  # A run outlives its dataset.
                    seen = seen.with_copies(datasets.load(name, snapshot), dataset)
        return seen

    def with_copies(self, origin: Dataset, other: Dataset) -> Seen:
        """With the videos of `other` that have the name and the captions of a seen one of `origin`, in any format."""
        originals = {description: key for key, description in _descriptions(origin)}
        copies = {key: originals.get(description) for key, description in _descriptions(other)}
        return self | Seen(
            frozenset(key for key, original in copies.items() if original in self.trained),
            frozenset(key for key, original in copies.items() if original in self.selected),
        )


def _descriptions(dataset: Dataset) -> list[tuple[str, tuple]]:
    """Each captioned video's key, with its bare name and its captions."""
    captions: dict[str, set[str]] = {}
    for caption in dataset.captions:
        captions.setdefault(caption.video, set()).add(caption.text)
    videos = (video for video in dataset.videos if video.name in captions and video.key)
    return [(video.key, (PurePosixPath(video.name).stem, frozenset(captions[video.name]))) for video in videos]


def refuse_leak(subject: str, seen: Seen, dataset: Dataset, split: str) -> None:
    """Held-out videos must not have trained a model, and test videos must not have chosen its epoch either.

    A video that was edited or converted since is still the same video.
    """
    barred = {"train": frozenset(), "val": seen.trained}.get(split, seen.trained | seen.selected)
    if names := [video.name for video in dataset.videos_in(split) if not barred.isdisjoint(dataset.keys_of(video))]:
        videos, remedy = f"{split} videos", "Train it again on this dataset's splits, or move those videos to train."
        if split == ALL:
            videos, remedy = "videos", "Use --split test, or a --dataset of which it has seen nothing."
        raise LeakError(
            f"{subject} has seen {len(names)} {videos} of {dataset.name!r} in training or validation, itself "
            f"or through a teacher, --init or its text embedding: {some(names)}. A score on them would be too high. "
            f"{remedy}"
        )
