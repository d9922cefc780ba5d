"""The search page."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from teachtext.base.devices import explain_gpu_memory
from teachtext.base.errors import InputError
from teachtext.base.files import Location, digest, user_path
from teachtext.base.hub import is_hub_id
from teachtext.base.plugins import allowed
from teachtext.datasets.video_folders import real_path
from teachtext.store.feature import segment_paths
from teachtext.workspace.arguments import Names
from teachtext.workspace.base import split_names
from teachtext.workspace.indexing import Indexer, Order, dataset_for, default_experts
from teachtext.workspace.searching import Searching

if TYPE_CHECKING:
    from teachtext.web.shelf import Shelf

log = logging.getLogger(__name__)

SERVED = ".served"  # In the folder of a dataset that serve has indexed.


def announce(url: str) -> None:
    log.info("Search at %s (Ctrl-C stops the server).", url)


class Serving(Searching):
    @explain_gpu_memory()
    def serve(
        self,
        dataset: Location,
        *,
        run: Names = None,
        videos: Location | None = None,
        experts: Names = None,
        host: str = "127.0.0.1",
        port: int = 8000,
        allow_host: Names = None,
        device: str = "auto",
        ready: Callable[[str], None] = announce,
    ) -> None:
        """Serve the search page until interrupted. `ready` is called with its address.

        `dataset` may be a folder of videos, which is then indexed behind the page with `experts`, in their order.
        """
        folder = self.folder_to_index(dataset)
        if videos and folder:
            raise InputError(f"{dataset} is a folder of videos already. Leave out --videos.")
        if experts and not folder:
            raise InputError(f"--experts goes with a folder of videos. To add some to {dataset}, use extract.")
        if videos and not user_path(videos).is_dir():
            raise InputError(f"There is no folder {videos}. Give --videos the folder that holds the dataset's videos.")
        from teachtext.web.server import Site, listening

        indexer = Indexer(self._order(folder, split_names(experts), device)) if folder else None
        name = indexer.order.dataset if indexer else dataset
        shelf = self._shelf(name, device, split_names(run), user_path(videos) if videos else None, indexer)
        with listening(Site(shelf, [host, *split_names(allow_host)]), host, port) as (url, answer):
            if not indexer:
                shelf.load()
                ready(url)
                answer()
                return
            marker = self.datasets.root / indexer.order.dataset / SERVED
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
            with indexer.running(), shelf.loading(), _without_notes_on_left_out_videos():
                ready(url)
                log.info("Indexing %s as the dataset %s of the workspace %s", folder, name, self.path)
                answer()

    def folder_to_index(self, dataset: Location) -> Path | None:
        """The folder of videos that `serve` takes this for, or None for a dataset or a bundle."""
        path = user_path(dataset)
        if isinstance(dataset, str) and dataset in self.datasets.names():
            # A dataset's name wins, unless the same command made that dataset of this folder.
            made_by_serve = (self.datasets.root / dataset / SERVED).exists()
            if not (made_by_serve and dataset_for(real_path(path), self.datasets) == dataset):
                return None
        if is_hub_id(dataset) or (path / "bundle.json").is_file():
            return None
        if path.is_dir():
            return real_path(path)
        if not isinstance(dataset, str) or "/" in dataset:
            raise InputError(f"{dataset} is not a folder. Give a folder of videos, a dataset's name or a bundle.")
        return None

    def _order(self, folder: Path, experts: list[str], device: str) -> Order:
        dataset = dataset_for(folder, self.datasets)
        return Order(
            workspace=self.path,
            cache=self.cache.root,
            plugins=allowed(),
            dataset=dataset,
            folder=folder,
            experts=experts or default_experts(self.datasets.pins(dataset)),
            device=device,
        )

    def _shelf(
        self, dataset: Location, device: str, runs: list[str], videos: Path | None, indexer: Indexer | None = None
    ) -> Shelf:
        from teachtext.web.shelf import Shelf

        bundled = bool(not indexer and self._bundle(dataset))
        return Shelf(
            name=str(dataset),
            open_library=partial(self._library, dataset, device, None),
            chosen=runs,
            videos=videos,
            bundled=bundled,
            revision=(lambda: "") if bundled else partial(self._revision, str(dataset)),
            stages=lambda: [vars(stage) for stage in indexer.stages] if indexer else [],
        )

    def _revision(self, dataset: str) -> str:
        """Changes whenever the dataset or its features do."""
        if not self.datasets.has(dataset):
            return ""
        segments = [segment_paths(self.cache.feature_folder(spec)) for spec in self.datasets.needed(dataset)]
        pinned = list(self.datasets.pins(dataset).experts)
        subtitles = self.datasets.subtitles(dataset).tracks
        return digest([self.datasets.current(dataset), pinned, subtitles, [len(paths) for paths in segments]])


@contextmanager
def _without_notes_on_left_out_videos() -> Iterator[None]:
    """Every search would name the videos that are still to come. The page shows them."""
    logger = logging.getLogger("teachtext.search")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
