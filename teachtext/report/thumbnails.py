"""Pictures of a report's examples, from wherever their files are now."""

import base64
from pathlib import Path

from teachtext.datasets.catalog import Catalog
from teachtext.datasets.dataset import Clip, Dataset
from teachtext.experiments.runs import Run
from teachtext.media.playback import footage
from teachtext.media.timeline import BadVideoError
from teachtext.search.video_files import NoVideoFileError, VideoFiles

THUMBNAIL_SIDE = 288


class Thumbnails:
    """`fingerprints` remembers hashes. `folder` is where the videos are, if the dataset does not know."""

    def __init__(self, datasets: Catalog, fingerprints: Path, folder: Path | None) -> None:
        self._datasets, self._fingerprints, self._folder = datasets, fingerprints, folder
        self._places: dict[tuple[str, str], list[VideoFiles]] = {}
        self._training: dict[tuple[str, str], tuple[Dataset, dict[tuple[str, str], Clip]]] = {}
        self._missing: set[str] = set()

    def of_clip(self, dataset: Dataset, clip: Clip) -> str | None:
        """The middle of a clip as a data URL, if some file still has the bytes that were encoded."""
        start, end = clip.start, clip.end
        time = None if start is None and end is None else ((start or 0) + (end or start or 0)) / 2
        for files in self._places_of(dataset):
            try:
                with files.find(clip.video.key).reading() as path:
                    picture = footage(path).thumbnail(time, THUMBNAIL_SIDE)
            except NoVideoFileError, BadVideoError, OSError:
                continue
            return f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}"
        if dataset.locate(clip.video.name):
            self._missing.add(clip.video.name)
        return None

    def of_caption(self, run: Run, video: str, caption: str) -> str | None:
        """That of the clip which one of a run's training captions describes."""
        if not self._datasets.has(run.dataset):  # A run outlives its dataset.
            return None
        if (key := (run.dataset, run.snapshot)) not in self._training:
            dataset = self._datasets.load(*key)
            clips = {(clip.video.name, text): clip for clip in dataset.clips("train") for text in clip.captions}
            self._training[key] = dataset, clips
        dataset, clips = self._training[key]
        return self.of_clip(dataset, clips[video, caption]) if (video, caption) in clips else None

    def note(self) -> str:
        """Why some of the pictures that were asked for are lacking, if any is."""
        if not self._missing:
            return ""
        return (
            f"There is no picture of {len(self._missing)} of the examples' videos, such as {min(self._missing)}: "
            "their files are gone or have changed. If the folder moved, give report --videos DIR."
        )

    def _places_of(self, dataset: Dataset) -> list[VideoFiles]:
        """The dataset as the last extract left it comes first, since it has followed moves and new names."""
        if (key := (dataset.name, dataset.snapshot)) not in self._places:
            states = [self._datasets.load(dataset.name), dataset]
            folders = dict.fromkeys([self._folder, None])
            self._places[key] = [VideoFiles(own, self._fingerprints, folder) for folder in folders for own in states]
        return self._places[key]
