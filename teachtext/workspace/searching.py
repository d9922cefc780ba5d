"""Search, and what is made from it."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from teachtext.base.devices import announce_device, choose_device, explain_gpu_memory
from teachtext.base.errors import InputError, some
from teachtext.base.files import user_path
from teachtext.base.results import BundleExport, FeatureExport, TranscriptExport
from teachtext.datasets.dataset import Dataset
from teachtext.search.queries import checked_query
from teachtext.search.video_files import VideoFiles
from teachtext.workspace.arguments import Location
from teachtext.workspace.base import Base

if TYPE_CHECKING:
    import numpy as np

    from teachtext.search.library import DatasetLibrary, Library

log = logging.getLogger(__name__)

Queries = str | Sequence[str]


class Searching(Base):
    """Wherever a method takes a `dataset` to search, the path of a bundle serves too."""

    _last_library: "tuple[tuple, Library] | None" = None

    @explain_gpu_memory()
    def search(
        self,
        dataset: Location,
        query: Queries,
        *,
        run: str | None = None,
        top: int = 10,
        qb_norm: bool = True,
        windows: bool = True,
        device: str = "auto",
    ) -> list[dict[str, Any]]:
        """The videos that match a sentence best; zero-shot without `run`. A second call reuses the loaded model.

        For a list of sentences: each one's "query", "results" and the weights of the "experts".
        """
        queries = _checked(query)
        if not isinstance(top, int) or top < 1:
            raise InputError(f"--top is {top!r}. Ask for at least 1 result.")
        library = self._library(dataset, device, run)
        searcher = library.searcher(run or None)
        answers = list(searcher.search(queries, top, qb_norm, windows))
        results = [result for answer in answers for result in answer["results"]]
        VideoFiles(searcher.dataset, library.fingerprints).mark_stale(results)
        if stale := sorted({result["video"] for result in results if result["stale"]}):
            _warn_of_stale(stale, searcher.dataset, bundled=bool(self._bundle(dataset)))
        return answers[0]["results"] if isinstance(query, str) else answers

    @explain_gpu_memory()
    def text_vectors(
        self, dataset: Location, query: Queries, *, run: str | None = None, device: str = "auto"
    ) -> "np.ndarray":
        """A float32 row for each sentence, to look up among the video vectors that `export` wrote."""
        queries = _checked(query)
        retriever = self._library(dataset, device, run).retriever(run or None)
        return retriever.model.text_vectors(retriever.encode_text(queries)).cpu().numpy()

    @explain_gpu_memory()
    def export(
        self,
        name: str,
        *,
        to: Location | None = None,
        transcripts: Location | None = None,
        feature: str | None = None,
        dataset: str | None = None,
        queries: Queries | None = None,
        offline: bool = False,
        device: str = "auto",
    ) -> BundleExport | FeatureExport | TranscriptExport:
        """Write a run's bundle and vectors, or those of a dataset's zero-shot scorer, to a new folder.

        With `feature`, such as "experts/siglip", write that feature of a dataset as HDF5 or .npy files instead.
        `transcripts`, in place of `to`, is a new folder for a dataset's subtitles or speech as WebVTT.
        """
        if transcripts:
            if to or feature or dataset or queries or offline:
                raise InputError("--transcripts names its own folder. Leave out --to and the other options.")
            from teachtext.pipeline.transcripts import export_transcripts

            folder = user_path(transcripts).resolve()
            return export_transcripts(self._load(name), self.datasets.pins(name), self.cache, folder)
        if not to:
            raise InputError("Say where to write: --to PATH, or --transcripts FOLDER for a dataset's transcripts.")
        target = user_path(to).resolve()
        if feature:
            if dataset or queries or offline:
                raise InputError("--dataset, --queries and --offline are for a run's bundle. Leave out --feature.")
            from teachtext.exchange import export_features

            return export_features(self.datasets, self.cache, name, feature, target)
        if not self.runs.has(name) and not self.datasets.has(name):
            raise InputError(
                f"There is no run or dataset {name!r} (runs: {some(self.runs.names(), 10)}; "
                f"datasets: {some(self.datasets.names(), 10)}). Give one of those."
            )
        if target.suffix.lower() in (".h5", ".hdf5", ".npy", ".npz", ".zip", ".gz", ".tar"):
            raise InputError(f"A bundle is a folder, and {to} names a file. Give a folder, or name a --feature.")
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise InputError(f"{target} exists already. Delete it, or give another path.")
        run = self.runs.finished(name) if self.runs.has(name) else None
        if dataset and not run:
            raise InputError(f"--dataset goes with a run, and {name!r} is a dataset. Leave --dataset out.")
        sentences = None if queries is None else _checked(queries)
        library = self._dataset_library(dataset or (run.dataset if run else name), device)
        from teachtext.search.bundle import write_bundle

        return write_bundle(target, library.tidy_searcher(run.name if run else None), sentences, offline)

    def _library(self, dataset: Location, device: str, run: str | None) -> "Library":
        bundle = self._bundle(dataset)
        state = bundle or dataset, device
        if not self._last_library or self._last_library[0] != state:
            if not bundle:  # A wrong name is answered before torch is imported.
                self.datasets.current(str(dataset))
                if run:
                    self.runs.finished(run)
            from teachtext.search.library import BundleLibrary

            announce_device(choose_device(device))
            library = (
                BundleLibrary(bundle, choose_device(device)) if bundle else self._dataset_library(str(dataset), device)
            )
            self._last_library = state, library
        return self._last_library[1]

    def _dataset_library(self, name: str, device: str) -> "DatasetLibrary":
        self.datasets.current(name)
        from teachtext.search.library import DatasetLibrary

        return DatasetLibrary(name, self._load, self.datasets, self.runs, self.cache, self._memory(device))

    def _bundle(self, dataset: Location) -> Path | None:
        """The bundle that is meant, if one is. A dataset's name wins over a folder of the same name."""
        is_path = not isinstance(dataset, str) or "/" in dataset
        if not is_path and dataset in self.datasets.names():
            return None
        if (user_path(dataset) / "bundle.json").is_file():
            return user_path(dataset)
        if is_path:
            raise InputError(
                f"{dataset} is not a bundle: it has no bundle.json. For a folder of videos, first run "
                f"teachtext extract NAME --videos {dataset}, and then give that NAME."
            )
        return None


def _warn_of_stale(names: list[str], dataset: Dataset, bundled: bool) -> None:
    """A bundle is made to be searched away from its videos, so their folder's absence is no news there."""
    folders = {name: located[0] for name in names if (located := dataset.locate(name))}
    away = {folder for folder in set(folders.values()) if not os.path.isdir(folder)}
    if away and not bundled:
        log.warning(
            "The videos' folder cannot be reached: %s. If it moved, run: teachtext extract %s --videos DIR",
            *(some(sorted(map(str, away))), dataset.name),
        )
    if changed := [name for name, folder in folders.items() if folder not in away]:
        remedy = "extract and export again." if bundled else f"run: teachtext extract {dataset.name}"
        log.warning(
            "Deleted or changed since they were encoded: %s. To search them as they are, %s", some(changed), remedy
        )


def _checked(query: Queries) -> list[str]:
    queries = [checked_query(text) for text in ([query] if isinstance(query, str) else query)]
    if not queries:
        raise InputError("The list of queries is empty. Give at least one sentence.")
    return queries
