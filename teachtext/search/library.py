"""What can be searched: a dataset with its runs, or a bundle. A library keeps its searchers loaded and current."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path

from teachtext.base.errors import InputError, MissingFeaturesError
from teachtext.base.results import Answer
from teachtext.datasets.dataset import Dataset
from teachtext.pipeline.words import TRANSCRIPT_SOURCES
from teachtext.retriever import Retriever
from teachtext.search.answers import Answering
from teachtext.search.filters import Dates, chosen_videos
from teachtext.search.queries import PICTURES, Options
from teachtext.search.ranking import Ranking
from teachtext.search.searcher import Searcher
from teachtext.search.video_files import VideoFiles
from teachtext.search.words import Hit, WordIndex
from teachtext.search.words.hits import TIMED_SOURCES

log = logging.getLogger(__name__)

MIN_WORD_MATCHES = 100  # Videos whose words count, so that a longer list starts as a shorter one does.


class Library(ABC):
    """A run is given by its name. None is the untrained scorer, or a bundle's one model.

    Any thread may ask for the dataset, its files and the runs. The rest is for one thread at a time.
    """

    fingerprints: Path  # Where the hashes of the videos' files are remembered.
    dates: Dates
    bundled = False
    videos: Path | None = None  # Where the files are, if not where they were.
    _files: VideoFiles | None = None
    _captions: tuple[Dataset, dict[str, str]] | None = None

    @abstractmethod
    def dataset(self) -> Dataset:
        """As it is now. It is the same object for as long as it does not change."""

    @abstractmethod
    def runs(self) -> Iterator[str | None]:
        """The models to offer. Each is looked at only when its turn comes."""

    @abstractmethod
    def offers(self, run: str | None) -> bool:
        """Whether it is among `runs`."""

    @abstractmethod
    def retriever(self, run: str | None) -> Retriever:
        """As it is now. It is the same object for as long as it does not change."""

    @abstractmethod
    def searcher(self, run: str | None) -> Searcher:
        """With an index that is up to date."""

    @abstractmethod
    def words(self) -> WordIndex:
        """Up to date."""

    @abstractmethod
    def remedy(self, sources: Sequence[str]) -> str:
        """How to get these sources of words."""

    def files(self) -> VideoFiles:
        dataset, files = self.dataset(), self._files
        if files is None or files.dataset is not dataset or files.folder != self.videos:
            files = self._files = VideoFiles(dataset, self.fingerprints, self.videos, self.bundled)
        return files

    def sources(self) -> list[str]:
        return [PICTURES, *self.words().sources]

    def caption(self, name: str) -> str | None:
        """A video's first caption."""
        dataset = self.dataset()
        if not self._captions or self._captions[0] is not dataset:
            self._captions = dataset, {caption.video: caption.text for caption in reversed(dataset.captions)}
        return self._captions[1].get(name)

    def transcript(self, name: str) -> list[Hit]:
        """A video's subtitles or else its speech, in order of time. Subtitles may lie beside a copy of it."""
        words, files = self.words(), self.files()
        copies = files.names[key] if (key := files.keys.get(name)) else []
        for source, own in product(TRANSCRIPT_SOURCES, [name, *copies]):
            if lines := words.lines(own, source):
                return lines
        return []

    def search(self, run: str | None, queries: Sequence[str], options: Options) -> list[Answer]:
        if not options.reads_pictures and not set(options.only) & set(self.sources()):
            raise InputError(
                f"{self.dataset().name!r} has no {' or '.join(options.only)} to search. {self.remedy(options.only)}"
            )
        answering = self._answering(options)
        rankings: Iterable[Ranking | None] = [None] * len(queries)
        if options.reads_pictures and (searcher := self._searcher_if_any(run, options)):
            rankings = searcher.rankings(queries, options.qb_norm, options.windows)
        hits: Sequence[Sequence[Hit]] = [[]] * len(queries)
        if options.reads_words:
            words = self.words()
            names = None if answering.chosen is None else [video.name for video in answering.chosen]
            hits = words.match(queries, options.only or words.sources, names, max(options.top, MIN_WORD_MATCHES))
        return [answering.answer(*found) for found in zip(queries, rankings, hits, strict=True)]

    def like(self, run: str | None, name: str, time: float | None, options: Options) -> Answer:
        """The other videos that look most like one of the dataset's, at `time` if it is a long one."""
        options.require_pictures()
        searcher, key = self.searcher(run), self.files().keys.get(name, "")
        if key not in searcher.columns.live:
            raise InputError(f"There are no pictures of {name} to compare with. Choose another video.")
        chosen = self._answering(options).chosen
        others = [video for video in (self.dataset().videos if chosen is None else chosen) if video.key != key]
        ranking = searcher.like(searcher.stored(key, time), options.windows)
        return Answering(self.files(), others, options).answer(name, ranking, [])

    def like_file(self, run: str | None, path: Path, options: Options) -> Answer:
        """The videos that look most like a picture or a clip."""
        answering, searcher = self._answering(options), self.searcher(run)
        ranking = searcher.like(searcher.retriever.encode_video(path), options.windows)
        return answering.answer(str(path), ranking, [])

    def _answering(self, options: Options) -> Answering:
        files = self.files()
        return Answering(files, chosen_videos(files.dataset, options, self.dates), options)

    def _searcher_if_any(self, run: str | None, options: Options) -> Searcher | None:
        """Recordings can be searched by their words though nothing has pictures."""
        try:
            return self.searcher(run)
        except MissingFeaturesError:
            wanted = set(options.only or TIMED_SOURCES).intersection(TIMED_SOURCES)
            if run or not wanted.intersection(self.words().sources):
                raise
            log.info("There are no pictures to search, so only words are matched.")
            return None
