"""The search page."""

import logging
from collections.abc import Callable

from teachtext.base.devices import explain_gpu_memory
from teachtext.base.errors import InputError
from teachtext.base.files import user_path
from teachtext.workspace.arguments import Location, Names
from teachtext.workspace.base import split_names
from teachtext.workspace.searching import Searching

log = logging.getLogger(__name__)


class Serving(Searching):
    @explain_gpu_memory()
    def serve(
        self,
        dataset: Location,
        *,
        run: Names = None,
        videos: Location | None = None,
        host: str = "127.0.0.1",
        port: int = 8000,
        allow_host: Names = None,
        device: str = "auto",
        ready: Callable[[str], None] = lambda url: log.info("Search at %s (Ctrl-C stops the server).", url),
    ) -> None:
        """Serve the search page until interrupted. `ready` is called with its address."""
        if videos and not user_path(videos).is_dir():
            raise InputError(f"There is no folder {videos}. Give --videos the folder that holds the dataset's videos.")
        library = self._library(dataset, device, None)
        from teachtext.web.server import Site, serve

        site = Site(library, split_names(run), [host, *split_names(allow_host)], user_path(videos) if videos else None)
        serve(site, host, port, ready)
