"""The Python API. Each method is the command of the same name, and returns what that prints with --json.

Stage two's modules are imported where they are used, because importing torch takes seconds.
"""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from teachtext.base.errors import InputError
from teachtext.datasets.catalog import Catalog
from teachtext.datasets.scan import scan
from teachtext.embeddings.registry import feature_name
from teachtext.pipeline.extract import extract
from teachtext.pipeline.pins import choose_pins
from teachtext.pipeline.status import dataset_status
from teachtext.store.cache import Cache
from teachtext.train.architecture import choose_architecture
from teachtext.train.config import TrainConfig
from teachtext.train.runs import Runs

if TYPE_CHECKING:
    from teachtext.search.searcher import Searcher
    from teachtext.train.tensors import Memory
    from teachtext.train.trainer import Trainer

log = logging.getLogger(__name__)

MAX_QUERY_CHARACTERS = 20_000

Location = str | os.PathLike[str]
Names = str | Sequence[str] | None
"""A list of names, or one string with commas between them."""


class Workspace:
    """A folder of datasets and runs, and the cache that they read.

    `path` defaults to $TEACHTEXT_WORKSPACE or ./workspace, and `cache` to $TEACHTEXT_CACHE or `path`/cache.
    """

    def __init__(self, path: Location | None = None, cache: Location | None = None) -> None:
        self.path = _path(path or os.environ.get("TEACHTEXT_WORKSPACE") or "workspace")
        self.cache = Cache(_path(cache or os.environ.get("TEACHTEXT_CACHE") or self.path / "cache"))
        self.datasets = Catalog(self.path / "datasets")
        self.runs = Runs(self.path / "runs")
        self._last_search: tuple[tuple, Searcher] | None = None

    def extract(
        self,
        dataset: str,
        *,
        videos: Location | None = None,
        captions: Location | None = None,
        benchmark: str | None = None,
        annotations: Location | None = None,
        experts: Names = None,
        text: Names = None,
        frames: int | None = None,
        refresh: bool = False,
        device: str = "auto",
        precision: str = "auto",
    ) -> dict[str, Any]:
        """Encode what the cache lacks. A bad video raises nothing: it is listed under "failures"."""
        found = scan(
            dataset,
            _path(videos) if videos else None,
            _path(captions) if captions else None,
            self.datasets.load(dataset) if self.datasets.has(dataset) else None,
            self.cache.fingerprints,
            benchmark=benchmark,
            annotations=_path(annotations) if annotations else None,
        )
        pins = choose_pins(
            self.datasets.pins(dataset),
            found.dataset,
            self.cache,
            experts=_names(experts),
            text=_names(text),
            frames=frames,
            refresh=refresh,
        )
        self._last_search = None
        return extract(found, pins, self.datasets, self.cache, device, precision)

    def train(
        self,
        dataset: str,
        *,
        name: str,
        text: str | None = None,
        experts: Names = None,
        device: str = "auto",
        **options: Any,
    ) -> dict[str, Any]:
        """Train a run, or resume it. `options` are the fields of `TrainConfig`."""
        config = TrainConfig.from_options(options)
        return (
            self._trainer(dataset, device).train(name, config, text and feature_name(text), _names(experts)).summary()
        )

    def distill(
        self,
        dataset: str,
        *,
        name: str,
        teachers: Names = None,
        text: str | None = None,
        experts: Names = None,
        device: str = "auto",
        **options: Any,
    ) -> dict[str, Any]:
        """Train a student, after the teachers that do not exist yet. `options` are those of `train`."""
        config, names = TrainConfig.from_options(options), [feature_name(own) for own in _names(teachers)]
        trainer = self._trainer(dataset, device)
        return trainer.distill(name, config, text and feature_name(text), _names(experts), names).summary()

    def evaluate(
        self, *runs: Names, dataset: str | None = None, split: str = "test", device: str = "auto"
    ) -> list[dict[str, Any]]:
        """Score runs: each on its dataset as it was when the run began, or on the named one as it is now."""
        chosen = [self.runs.finished(name) for names in runs for name in _names(names)]
        from teachtext.train.evaluate import evaluate

        results = []
        for run in chosen:
            if not dataset and self.datasets.current(run.dataset) != run.snapshot:
                log.warning(
                    "%s is scored on %s as it was when the run began. For the dataset as it is now, pass --dataset %s.",
                    *(run.name, run.dataset, run.dataset),
                )
            data = self.datasets.load(dataset) if dataset else self.datasets.load(run.dataset, run.snapshot)
            results.append(evaluate(run, data, split, self.cache, self._memory(device)))
        return results

    def search(
        self, dataset: str, query: str, *, run: str | None = None, top: int = 10, device: str = "auto"
    ) -> list[dict[str, Any]]:
        """The videos that match a sentence best; zero-shot without `run`. A second call reuses the loaded model."""
        query = " ".join(query.split())
        if not 0 < len(query) <= MAX_QUERY_CHARACTERS:
            raise InputError(f"The query has {len(query)} characters. Give a sentence of up to {MAX_QUERY_CHARACTERS}.")
        if top < 1:
            raise InputError(f"--top is {top}. Ask for at least 1 result.")
        return self._searcher(dataset, run, device).search(query, top)

    def status(self, dataset: str | None = None) -> dict[str, Any]:
        """The state of one dataset and its runs, or of all."""
        names = [dataset] if dataset else self.datasets.names()
        return {
            "datasets": [
                dataset_status(self.datasets.load(name), self.datasets.pins(name), self.cache) for name in names
            ],
            "runs": [run.summary() for run in self.runs.all() if dataset in (None, run.dataset)],
        }

    def import_(self, dataset: str, source: Location, **options: Any) -> dict[str, Any]:
        """Bring features that were computed elsewhere into the cache. docs/import-export.md gives the options."""
        from teachtext.pipeline.exchange import import_features

        return import_features(self.datasets, self.cache, dataset, _path(source), **options)

    def export(self, dataset: str, *, feature: str, to: Location) -> dict[str, Any]:
        """Write one cached feature, such as "experts/siglip", to an HDF5 file or a folder of .npy files."""
        from teachtext.pipeline.exchange import export_features

        return export_features(self.datasets, self.cache, dataset, feature, _path(to))

    def _memory(self, device: str) -> "Memory":
        from teachtext.base.devices import choose_device
        from teachtext.train.tensors import Memory

        return Memory(choose_device(device), self.path)

    def _trainer(self, dataset: str, device: str) -> "Trainer":
        data, pins = self.datasets.load(dataset), self.datasets.pins(dataset)
        from teachtext.train.trainer import Trainer

        return Trainer(dataset=data, pins=pins, cache=self.cache, runs=self.runs, memory=self._memory(device))

    def _searcher(self, dataset: str, run: str | None, device: str) -> "Searcher":
        snapshot, pins = self.datasets.current(dataset), self.datasets.pins(dataset)
        trained = self.runs.finished(run) if run else None
        state = (dataset, snapshot, trained or pins, device)
        if self._last_search is None or self._last_search[0] != state:
            if trained:
                architecture = trained.architecture
            else:
                architecture = choose_architecture(dataset, pins, self.cache, TrainConfig(model="zero-shot"), None, ())
            from teachtext.search.searcher import Searcher
            from teachtext.train.models import build_model
            from teachtext.train.weights import load_model

            memory = self._memory(device)
            model = load_model(trained, memory.device) if trained else build_model(architecture)
            data = self.datasets.load(dataset, snapshot)
            self._last_search = state, Searcher(model, architecture, data, self.cache, memory)
        return self._last_search[1]


def _path(location: Location) -> Path:
    return Path(location).expanduser().absolute()


def _names(names: Names) -> list[str]:
    parts = names.split(",") if isinstance(names, str) else names or ()
    return [name for part in parts if (name := part.strip())]
