"""What the page searches. A folder's library opens only once some of it is indexed, and the page does not wait."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from teachtext.base.errors import TeachTextError
from teachtext.search.queries import Options
from teachtext.search.video_files import VideoFiles

if TYPE_CHECKING:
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
    open_library: "Callable[[], Library]"
    chosen: Sequence[str]
    videos: Path | None
    bundled: bool
    revision: Callable[[], str]
    stages: Callable[[], list[dict[str, Any]]]
    # Two threads must not load a model or use a tokenizer at once.
    searching: threading.Lock = field(default_factory=threading.Lock)
    _library: "Library | None" = None
    _obstacle: str = ""

    @property
    def ready(self) -> bool:
        return self._library is not None

    @property
    def indexing(self) -> bool:
        return any(stage["state"] not in ("done", "failed") for stage in self.stages())

    @property
    def library(self) -> "Library":
        if self._library is None:
            errors = [stage["error"] for stage in self.stages() if stage["error"]]
            if self._obstacle and not self.indexing:
                raise TeachTextError(f"Nothing can be searched. {errors[0] if errors else self._obstacle}")
            raise NotReadyError("The first videos are on their way. Results appear as soon as they are indexed.")
        return self._library

    def runs(self) -> list[str | None]:
        """The first is the default."""
        return [*self.chosen] or self.library.runs()

    def files(self) -> VideoFiles:
        return self.library.files()

    def load(self) -> None:
        """Open the library and load its models, so that the first search is quick."""
        library = self.open_library()
        library.videos = self.videos
        for run in reversed([*self.chosen] or library.runs()[:1]):
            library.search(run, ["ready"], Options(top=1))
        self._library = library

    @contextmanager
    def loading(self) -> Iterator[None]:
        """During the block, try to `load` whenever more is indexed, until that works."""
        stopped = threading.Event()
        thread = threading.Thread(target=self._load_when_possible, args=[stopped], daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopped.set()

    def _load_when_possible(self, stopped: threading.Event) -> None:
        tried = None
        while not self.ready and not stopped.wait(RETRY_SECONDS):
            if (revision := self.revision()) != tried:
                tried, self._obstacle = revision, ""
                try:
                    self.load()
                except (TeachTextError, OSError) as error:
                    self._obstacle = str(error)
