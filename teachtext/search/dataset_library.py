"""A workspace's dataset, with its runs and their indexes."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from teachtext.base.errors import MissingFeaturesError, StorageError
from teachtext.base.files import digest, visible
from teachtext.base.fingerprints import fingerprint, stamp_of
from teachtext.batches.inputs import Input
from teachtext.batches.tensors import Memory
from teachtext.datasets.catalog import Catalog, Pins
from teachtext.datasets.dataset import Dataset
from teachtext.experiments.evaluation import retriever_of
from teachtext.experiments.runs import Runs
from teachtext.models.features import Features
from teachtext.pipeline.words import wordless_hint
from teachtext.retriever import BANK, WEIGHTS, Retriever
from teachtext.search.filters import Dates
from teachtext.search.index import SLACK, retire_all, updated
from teachtext.search.library import Library
from teachtext.search.searcher import Searcher
from teachtext.search.words import WordIndex
from teachtext.store.cache import Cache
from teachtext.store.feature import segment_paths

log = logging.getLogger(__name__)

# No run can have these names.
UNTRAINED_FOLDER, WORDS_FOLDER, DATES_FOLDER = "@zero-shot", "@words", "@dates"
MOST_LOADED = 4


@dataclass
class _Loaded:
    """A model with the state of its files, and its searcher with the cache's segments that it has seen."""

    state: Any
    retriever: Retriever
    searcher: Searcher | None = None
    segments: list[list[Path]] | None = None


class DatasetLibrary(Library):
    """Each call looks at a few small files, and so notices what other processes have changed."""

    def __init__(
        self, name: str, load: Callable[[str], Dataset], catalog: Catalog, runs: Runs, cache: Cache, memory: Memory
    ) -> None:
        self.name, self._load, self._catalog, self._runs = name, load, catalog, runs
        self._cache, self._memory, self._indexes = cache, memory, runs.root.parent / "indexes"
        self.fingerprints = cache.fingerprints
        self.dates = Dates(self._indexes / name / DATES_FOLDER)
        self._words: WordIndex | None = None
        self._dataset: tuple[str, Dataset] | None = None
        self._reading = threading.Lock()
        self._loaded: dict[str | None, _Loaded] = {}

    def dataset(self) -> Dataset:
        with self._reading:
            snapshot = self._catalog.current(self.name)
            if not self._dataset or self._dataset[0] != snapshot:
                self._dataset = snapshot, self._load(self.name)
            return self._dataset[1]

    def runs(self) -> Iterator[str | None]:
        if self.offers(None):
            yield None
        yield from self._trained_runs()

    def offers(self, run: str | None) -> bool:
        if run is None:
            return bool(self._catalog.pins(self.name).towers()) or not any(self._trained_runs())
        if run.startswith(".") or not self._runs.has(run):
            return False
        try:
            found = self._runs.read(run)
        except StorageError:
            return False
        reads_sentences = not any(text.spec.is_imported for text in found.architecture.inputs.texts)
        return found.dataset == self.name and found.finished and reads_sentences

    def retriever(self, run: str | None) -> Retriever:
        state, loaded = self._model_state(run), self._loaded.pop(run, None)
        if not loaded or loaded.state != state:
            retriever = self._untrained(state[0]) if run is None else self._trained(run)
            if run is None and loaded and _same_model(loaded.retriever, retriever):
                loaded.state = state
            else:
                loaded = _Loaded(state, retriever)
        self._loaded[run] = loaded
        if len(self._loaded) > MOST_LOADED:
            del self._loaded[next(iter(self._loaded))]  # The one that was used longest ago.
        return self._loaded[run].retriever

    def searcher(self, run: str | None) -> Searcher:
        dataset, retriever = self.dataset(), self.retriever(run)
        loaded = self._loaded[run]
        # A video may have been repaired, or have gained sound, which shows only in the cache.
        segments = [
            segment_paths(self._cache.feature_folder(expert.spec)) for expert in retriever.architecture.inputs.experts
        ]
        before = loaded.searcher
        if before and before.dataset is dataset and before.index.is_current() and loaded.segments == segments:
            return before
        retriever.text_encoders()  # A model that cannot read a sentence says so before any video is embedded.
        loaded.searcher, loaded.segments = self._searcher(retriever, dataset, SLACK), segments
        return loaded.searcher

    def words(self) -> WordIndex:
        dataset, pins = self.dataset(), self._catalog.pins(self.name)
        if not self._words or not self._words.is_current(dataset, pins):
            if not self._words and (hint := wordless_hint(self.name, pins)):
                log.info("%s", hint)
            folder = self._indexes / self.name / WORDS_FOLDER
            self._words = WordIndex.updated(folder, dataset, pins, self._cache, str(self._memory.device), self._words)
        return self._words

    def remedy(self, sources: Sequence[str]) -> str:
        if experts := [source for source in sources if source in ("speech", "ocr")]:
            return f"Run: teachtext extract {self.name} --experts {','.join(experts)}"
        return f"Add them and run: teachtext extract {self.name}"

    def tidy_searcher(self, run: str | None) -> Searcher:
        """With an index that holds nothing of deleted videos."""
        return self._searcher(self.retriever(run), self.dataset(), slack=0)

    def _trained_runs(self) -> Iterator[str]:
        return filter(self.offers, (path.name for path in visible(self._runs.root)))

    def _model_state(self, run: str | None) -> Any:
        if run is None:
            # Its bank holds those of the dataset's captions that the cache has.
            pins = self._catalog.pins(self.name)
            texts = [segment_paths(self._cache.feature_folder(pins.text[name])) for name in pins.aligned()]
            return pins, self._catalog.current(self.name), texts
        try:
            return stamp_of(self._runs.folder(run) / WEIGHTS)
        except FileNotFoundError:
            return None

    def _trained(self, name: str) -> Retriever:
        run = self._runs.finished(name)
        # The bank counts too: it is all that tells two runs of a model without weights apart.
        files, _ = fingerprint(run.folder, [WEIGHTS, BANK], self._cache.fingerprints)
        retriever = retriever_of(run, self._cache, self._memory)
        if WEIGHTS not in files or files[WEIGHTS].stamp != stamp_of(run.weights_path):
            raise StorageError(f"The run {name!r} changed while it was loaded. Run this again.")
        keys = {file: found.key for file, found in files.items()}
        return replace(retriever, weights=digest([keys, retriever.bank and retriever.bank.beta]))

    def _untrained(self, pins: Pins) -> Retriever:
        """It takes its width from the cache, so there is none until some video has rows."""
        retriever = Retriever.untrained(Features(self.name, pins, self._cache), self._memory)
        for expert in retriever.architecture.inputs.experts:
            if not expert.width:
                raise MissingFeaturesError(self._why_no_rows(expert))
        return retriever.with_bank(self.dataset())

    def _why_no_rows(self, expert: Input) -> str:
        counts = self._cache.open(expert.spec).coverage(video.key for video in self.dataset().videos if video.key)
        if counts["missing"] or not any(counts.values()):
            return (
                f"No video of {self.name!r} has {expert.name} features yet. If extract is running, search again "
                f"in a moment. Otherwise run: teachtext extract {self.name}"
            )
        if not counts["absent"]:
            return f"No video of {self.name!r} could be read. See: teachtext status {self.name}"
        return (
            f"{self.name!r} has no pictures, which a bundle and --like need. It is searched by what is said in it, "
            f"once this has run: teachtext extract {self.name} --experts speech"
        )

    def _searcher(self, retriever: Retriever, dataset: Dataset, slack: float) -> Searcher:
        self._remove_orphans()
        folder = self._indexes / self.name / (retriever.run or UNTRAINED_FOLDER)
        return Searcher(retriever, updated(folder, retriever, dataset, slack), dataset)

    def _remove_orphans(self) -> None:
        """Retire this dataset's indexes of runs that have been deleted, and no other file."""
        owners = {UNTRAINED_FOLDER, WORDS_FOLDER, DATES_FOLDER, *self._runs.names()}
        for folder in visible(self._indexes / self.name):
            if folder.name not in owners:
                retire_all(folder)


def _same_model(one: Retriever, other: Retriever) -> bool:
    return (one.architecture, one.weights) == (other.architecture, other.weights)
