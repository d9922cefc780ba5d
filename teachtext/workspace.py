"""The Python API. Each method is the command of the same name, and returns what that prints with --json.

Stage two's modules are imported where they are used, because importing torch takes seconds.
"""

import logging
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from teachtext.base.errors import InputError
from teachtext.datasets.catalog import Catalog, Pins
from teachtext.datasets.dataset import Dataset
from teachtext.datasets.scan import scan
from teachtext.embeddings.registry import OWN_WORDS, feature_name
from teachtext.experts.registry import DEFAULT_EXPERT
from teachtext.pipeline.compute import Compute
from teachtext.pipeline.download import download
from teachtext.pipeline.extract import carry_out, pinned
from teachtext.pipeline.pins import choose_pins
from teachtext.pipeline.plan import Plan
from teachtext.pipeline.shards import Shard, record, waits_for_shards, without_mark
from teachtext.pipeline.spread import spreader
from teachtext.pipeline.status import dataset_status
from teachtext.store import upkeep
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec
from teachtext.train.architecture import choose_architecture
from teachtext.train.config import ZERO_SHOT, TrainConfig
from teachtext.train.runs import Runs

if TYPE_CHECKING:
    from teachtext.search.searcher import Searcher
    from teachtext.train.tensors import Memory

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
        drop: Names = None,
        run: str | None = None,
        refresh: bool = False,
        retry_failed: bool = False,
        dry_run: bool = False,
        shard: str | None = None,
        **compute: Any,
    ) -> dict[str, Any]:
        """Encode what the cache lacks. A bad video raises nothing: it is listed under "failures".

        `compute` takes the fields of `Compute`: device, precision, workers, scheduler and slurm.
        """
        where, part = Compute.take(compute), Shard.parse(shard)
        if compute:
            raise InputError(f"extract has no option {min(compute)!r}. See: teachtext extract --help")
        wanted = self.runs.finished(run).architecture.pins if run else Pins({}, {})
        before = without_mark(self.datasets.load(dataset)) if self.datasets.has(dataset) else None
        old_pins = self.datasets.pins(dataset)
        pins = old_pins.without(_names(drop))
        look = partial(
            scan,
            dataset,
            _path(videos) if videos else None,
            _path(captions) if captions else None,
            before,
            self.cache.fingerprints,
            benchmark=benchmark,
            annotations=_path(annotations) if annotations else None,
            # Word vectors are trained on the whole train split, which is known only once every file is hashed.
            only=(Shard() if OWN_WORDS in (*_names(text), *pins.text) else part).owns,
        )
        found = look()
        if not (experts or run or drop or pins.labelled()) and "videos" in found.dataset.source:
            experts = DEFAULT_EXPERT
        pins = choose_pins(
            pins, found.dataset, self.cache, experts=_names(experts), text=_names(text), frames=frames, refresh=refresh
        )
        make_plan = partial(Plan, found, pins.including(wanted, run or ""), self.cache, part, retry_failed)
        if dry_run:
            return make_plan().report(None)
        self._last_search = None
        record(look, found, self.datasets)
        self.cache.register(self.path)
        with pinned(self.datasets, dataset, old_pins, pins, self.cache, alone=part.count == 1):
            plan = make_plan()
            return plan.report(carry_out(plan, where, self.datasets))

    def download(
        self, dataset: str | None = None, *, experts: Names = None, text: Names = None, refresh: bool = False
    ) -> list[dict[str, str]]:
        """Fetch the weights of the named encoders and of a dataset's, so that nothing later needs the network."""
        specs = self.datasets.pins(dataset).labelled() if dataset else {}
        if dataset and not (experts or text):
            self.datasets.current(dataset)
        return download(self.cache, specs, _names(experts), _names(text), refresh)

    def train(self, dataset: str, *, name: str, **options: Any) -> Any:
        """Train a run, or resume it, and return its summary; with `seeds`, a list of them.

        The options are `text`, `experts`, `seeds`, and the fields of `TrainConfig` and of `Compute`.
        """
        return self._train(dataset, name, None, **options)

    def distill(self, dataset: str, *, name: str, teachers: Names = None, **options: Any) -> Any:
        """Train a student, after the teachers that do not exist yet. `options` are those of `train`."""
        return self._train(dataset, name, _features(teachers, "text"), **options)

    def evaluate(
        self, *runs: Names, dataset: str | None = None, split: str = "test", device: str = "auto"
    ) -> list[dict[str, Any]]:
        """Score runs: each on its dataset as it was when training began, or on the named one as it is now."""
        chosen = [self.runs.finished(name) for names in runs for name in _names(names)]
        from teachtext.train.evaluate import evaluate

        results = []
        for run in chosen:
            name = dataset or (None if run.config.learns else run.dataset)
            if not name and self.datasets.current(run.dataset) != run.snapshot:
                log.warning(
                    "%s is scored on %s as it was when the run began. For the dataset as it is now, pass --dataset %s.",
                    *(run.name, run.dataset, run.dataset),
                )
            data = self._whole(name) if name else self.datasets.load(run.dataset, run.snapshot)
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

    def cache_verify(self) -> dict[str, Any]:
        """Check every segment. Damaged ones are listed and set aside, for the next extract to replace."""
        return upkeep.verify(self.cache)

    def cache_compact(self) -> dict[str, int]:
        """Merge small segments into fewer files."""
        return upkeep.compact(self.cache)

    def cache_prune(self, *, delete: bool = False, forget: Sequence[Location] = ()) -> dict[str, Any]:
        """List, or delete, the features that no dataset or run uses in any workspace that shares the cache."""
        gone = {_path(path) for path in forget}

        def users() -> list[Path]:
            return [path for path in self.cache.workspaces() if path not in gone or (path / "datasets").exists()]

        def in_use() -> list[Spec]:
            if unseen := [path for path in users() if not (path / "datasets").is_dir()]:
                raise InputError(
                    f"The workspace {unseen[0]} shares this cache and cannot be seen from here, so what it needs is "
                    f"unknown. If it was moved, run extract in it. If it is gone, add: --forget {unseen[0]}"
                )
            return [spec for path in {self.path, *users()} for spec in Workspace(path, self.cache.root)._specs()]

        items = upkeep.prune(self.cache, in_use, delete)
        for path in gone.difference(users()) if delete else ():
            self.cache.forget(path)
        return {"deleted": delete, "workspaces": [str(path) for path in users()], "items": items}

    def _specs(self) -> list[Spec]:
        pins = [*map(self.datasets.pins, self.datasets.names()), *(run.architecture.pins for run in self.runs.all())]
        return [spec for own in pins for spec in own.labelled().values()]

    def _whole(self, name: str) -> Dataset:
        dataset = self.datasets.load(name)
        if waits_for_shards(dataset):
            raise InputError(
                f"Some shards of {name!r} have not run yet. Wait for them, or run: teachtext extract {name}"
            )
        return dataset

    def _memory(self, device: str) -> "Memory":
        from teachtext.base.devices import choose_device
        from teachtext.train.tensors import Memory

        self.cache.register(self.path)
        return Memory(choose_device(device), self.path)

    def _train(
        self,
        dataset: str,
        name: str,
        teachers: list[str] | None,
        *,
        text: Names = None,
        experts: Names = None,
        seeds: int | None = None,
        **options: Any,
    ) -> Any:
        where, texts = Compute.take(options), _features(text, "text")
        if len(texts) > 1:
            raise InputError(
                f"A model reads one text embedding, not {len(texts)}. Give the others to distill --teachers."
            )
        config, data = TrainConfig.from_options(options), self._whole(dataset)
        configs = {name: config} if seeds is None else config.over_seeds(name, seeds)
        from teachtext.train.trainer import Trainer

        self.cache.register(self.path)
        with spreader(where, self.path) as spread:
            trainer = Trainer(dataset=data, datasets=self.datasets, cache=self.cache, runs=self.runs, spread=spread)
            runs = trainer.train(configs, min(texts, default=None), _features(experts, "experts"), teachers)
        return runs[0].summary() if seeds is None else [run.summary() for run in runs]

    def _searcher(self, dataset: str, run: str | None, device: str) -> "Searcher":
        snapshot, pins = self.datasets.current(dataset), self.datasets.pins(dataset)
        trained = self.runs.finished(run) if run else None
        state = (dataset, snapshot, trained or pins, device)
        if self._last_search is None or self._last_search[0] != state:
            if trained:
                architecture = trained.architecture
            else:
                architecture = choose_architecture(dataset, pins, self.cache, TrainConfig(model=ZERO_SHOT))
            from teachtext.search.searcher import Searcher
            from teachtext.train.data import Loader
            from teachtext.train.models import build_model
            from teachtext.train.weights import load_model

            memory = self._memory(device)
            model = load_model(trained, memory.device) if trained else build_model(architecture)
            loader = Loader(self.cache, architecture, memory, dataset, run)
            self._last_search = state, Searcher(model, loader, self._whole(dataset))
        return self._last_search[1]


def _path(location: Location) -> Path:
    return Path(location).expanduser().absolute()


def _names(names: Names) -> list[str]:
    parts = names.split(",") if isinstance(names, str) else names or ()
    return [name for part in parts if (name := part.strip())]


def _features(names: Names, kind: str) -> list[str]:
    """Names of a dataset's features, however they were typed: as for extract, or as status prints them."""
    return [feature_name(name.removeprefix(f"{kind}/")) for name in _names(names)]
