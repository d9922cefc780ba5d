"""What the page searches. A folder's library opens only once some of it is indexed, and the page does not wait."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from teachtext.base import progress
from teachtext.base.errors import TeachTextError
from teachtext.search.queries import Options
from teachtext.search.video_files import NoVideoFileError, VideoFiles

if TYPE_CHECKING:
    from tqdm import tqdm

    from teachtext.search.library import Library

RETRY_SECONDS = 0.5


class NotReadyError(TeachTextError):
    """Nothing can be searched yet."""


@dataclass(kw_only=True)
class Shelf:
    """`chosen` are the runs to offer, or none for all of the dataset's. `videos` replaces the dataset's folder.

    `revision` changes with what can be found, and `stages` says how far indexing has come.
    """

    name: str
    open_library: Callable[[], Library]
    chosen: Sequence[str]
    videos: Path | None
    bundled: bool
    revision: Callable[[], str]
    stages: Callable[[], list[dict[str, Any]]]
    # Two threads must not load a model or use a tokenizer at once.
    searching: threading.Lock = field(default_factory=threading.Lock)
    _library: Library | None = None
    _sources: list[str] = field(default_factory=list)
    _obstacle: str = ""
    _bar: tqdm | None = None

    @property
    def ready(self) -> bool:
        return self._library is not None

    @property
    def indexing(self) -> bool:
        return any(stage["state"] not in ("done", "failed") for stage in self.stages())

    @property
    def library(self) -> Library:
        if self._library is None:
            errors = [stage["error"] for stage in self.stages() if stage["error"]]
            if self._obstacle and not self.indexing:
                raise TeachTextError(f"Nothing can be searched. {errors[0] if errors else self._obstacle}")
            raise NotReadyError(self.waiting)
        return self._library

    @property
    def waiting(self) -> str | None:
        """What a search has to wait for, if anything."""
        if self.ready:
            return None
        if (bar := self._bar) is not None and bar.n < bar.total:
            return f"{bar.desc.capitalize()}: {bar.n / bar.total:.0%}. Results appear when that is done."
        return "The first videos are on their way. Results appear as soon as they are indexed."

    def runs(self) -> list[str | None]:
        """The first is the default."""
        return [*(self.chosen or self.library.runs())]

    def default_run(self) -> str | None:
        return next(iter(self.chosen or self.library.runs()), None)

    def offers(self, run: str | None) -> bool:
        """Unlike `runs`, it takes no longer where there are many."""
        return run in self.chosen if self.chosen else self.library.offers(run)

    def sources(self) -> list[str]:
        """During a search, as they were before it: progress must not wait for one."""
        if self.searching.acquire(blocking=False):
            try:
                self._sources = self.library.sources()
            finally:
                self.searching.release()
        return self._sources

    def files(self) -> VideoFiles:
        return self.library.files()

    def names_of(self, key: str) -> list[str]:
        """The videos that have this key."""
        if not (names := self.files().names.get(key)):
            raise NoVideoFileError("There is no such video here any more. Search again.")
        return names

    def load(self) -> None:
        """Open the library and load its models, so that the first search is quick."""
        library = self.open_library()
        library.videos = self.videos
        runs: Sequence[str | None] = self.chosen or [next(library.runs(), None)]
        for run in reversed(runs):
            library.search(run, ["ready"], Options(top=1))
        self._sources, self._library = library.sources(), library

    @contextmanager
    def loading(self) -> Iterator[None]:
        """During the block, try to `load` whenever more is indexed, until that works."""
        stopped = threading.Event()
        thread = threading.Thread(target=self._load_when_possible, args=[stopped], daemon=True)
        progress.observers.append(self._follow)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            progress.observers.remove(self._follow)

    def _follow(self, bar: tqdm) -> None:
        self._bar = bar

    def _load_when_possible(self, stopped: threading.Event) -> None:
        tried = None
        while not self.ready and not stopped.wait(RETRY_SECONDS):
            if (revision := self.revision()) != tried:
                tried, self._obstacle = revision, ""
                try:
                    self.load()
                except (TeachTextError, OSError) as error:
                    self._obstacle = str(error)
