"""Search, and what is made from it."""

import logging
import os
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack, overload

from teachtext.base.devices import announce_device, choose_device, explain_gpu_memory
from teachtext.base.errors import InputError, some
from teachtext.base.files import Location, user_path
from teachtext.base.hub import bundle_folder, is_hub_id
from teachtext.base.results import Answer, BundleExport, FeatureExport, SearchResult, TranscriptExport
from teachtext.datasets.dataset import Dataset
from teachtext.search.queries import Options, checked_query
from teachtext.workspace.arguments import Names
from teachtext.workspace.base import Base, split_names

if TYPE_CHECKING:
    import numpy as np

    from teachtext.search.dataset_library import DatasetLibrary
    from teachtext.search.library import Library

log = logging.getLogger(__name__)

Queries = str | Sequence[str]


class SearchOptions(TypedDict, total=False):
    run: str | None
    top: int
    only: Names
    in_: Location | Sequence[Location] | None
    after: str | date | None
    before: str | date | None
    like: Location | None
    cut: Location | None
    qb_norm: bool
    windows: bool
    device: str


class Searching(Base):
    """Wherever a method takes a `dataset` to search, a bundle's path or hf:ORG/NAME serves too."""

    _last_library: tuple[tuple, Library] | None = None

    @overload
    def search(  # type: ignore[overload-overlap]
        self, dataset: Location, query: str | None = None, **options: Unpack[SearchOptions]
    ) -> list[SearchResult]: ...

    @overload
    def search(self, dataset: Location, query: Sequence[str], **options: Unpack[SearchOptions]) -> list[Answer]: ...

    @explain_gpu_memory()
    def search(
        self,
        dataset: Location,
        query: Queries | None = None,
        *,
        run: str | None = None,
        top: int = 10,
        only: Names = None,
        in_: Location | Sequence[Location] | None = None,
        after: str | date | None = None,
        before: str | date | None = None,
        like: Location | None = None,
        cut: Location | None = None,
        qb_norm: bool = True,
        windows: bool = True,
        device: str = "auto",
    ) -> list[SearchResult] | list[Answer]:
        """The videos that match a sentence best, or that look most `like` a file. Models stay loaded between calls.

        For a list of sentences: an answer for each, with its "query" and "results".
        """
        places = [in_] if isinstance(in_, str | os.PathLike) else in_ or []
        options = Options(
            top=top,
            qb_norm=qb_norm,
            windows=windows,
            only=split_names(only),
            within=[os.fspath(place) for place in places],
            after=after,
            before=before,
        )
        if cut is not None and user_path(cut).is_file():
            raise InputError(f"{cut} is a file. Give --cut a folder, which is made if need be.")
        if query is not None and like is None:
            queries = _checked(query)
            library = self._library(dataset, device, run)
            answers = library.search(run or None, queries, options)
        else:
            example = _example(query, like, options)
            library = self._library(dataset, device, run)
            answers = [library.like_file(run or None, example, options)]
        results = [result for answer in answers for result in answer["results"]]
        if stale := sorted({result["video"] for result in results if result["stale"]}):
            _warn_of_stale(stale, library.dataset(), library.bundled)
        if cut is not None:
            from teachtext.search.cuts import save_moments

            save_moments(results, library.files(), user_path(cut))
        return results if query is None or isinstance(query, str) else answers

    @explain_gpu_memory()
    def text_vectors(
        self, dataset: Location, query: Queries, *, run: str | None = None, device: str = "auto"
    ) -> np.ndarray:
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
        """Write a run's bundle and vectors, or those of a dataset's untrained scorer, to a new folder.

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
        from teachtext.experiments.model_card import write_model_card
        from teachtext.search.bundle import write_bundle

        searcher = library.tidy_searcher(run.name if run else None)
        exported = write_bundle(target, library, searcher, sentences, offline)
        write_model_card(target, searcher.retriever.architecture, run, exported)
        return exported

    def _library(self, dataset: Location, device: str, run: str | None) -> Library:
        bundle = self._bundle(dataset)
        state = bundle or dataset, device
        if not self._last_library or self._last_library[0] != state:
            if not bundle:  # A wrong name is answered before torch is imported.
                self.datasets.current(str(dataset))
                if run:
                    self.runs.finished(run)
            from teachtext.search.bundle import BundleLibrary

            announce_device(choose_device(device))
            library = (
                BundleLibrary(bundle, choose_device(device)) if bundle else self._dataset_library(str(dataset), device)
            )
            self._last_library = state, library
        return self._last_library[1]

    def _dataset_library(self, name: str, device: str) -> DatasetLibrary:
        self.datasets.current(name)
        from teachtext.search.dataset_library import DatasetLibrary

        return DatasetLibrary(name, self._load, self.datasets, self.runs, self.cache, self._memory(device))

    def _bundle(self, dataset: Location) -> Path | None:
        """The bundle that is meant, if one is. A dataset's name wins over a folder of the same name."""
        if is_hub_id(dataset):
            return bundle_folder(dataset)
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


def _example(query: Queries | None, like: Location | None, options: Options) -> Path:
    if like is None or query is not None:
        raise InputError("Give either a sentence to search for, or --like and a picture or a clip.")
    options.require_pictures()
    if not user_path(like).is_file():
        raise InputError(f"There is no file {like}. Give --like the path of a picture or a clip.")
    return user_path(like)


def _checked(query: Queries) -> list[str]:
    queries = [checked_query(text) for text in ([query] if isinstance(query, str) else query)]
    if not queries:
        raise InputError("The list of queries is empty. Give at least one sentence.")
    return queries
