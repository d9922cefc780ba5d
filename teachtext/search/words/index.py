"""The words of a dataset or a bundle, ready to be searched."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from teachtext.base.errors import EXPORT_AGAIN, StorageError
from teachtext.base.files import digest, read_record, visible, write_record
from teachtext.base.fingerprints import Stamp, stamp_of
from teachtext.datasets.catalog import Pins
from teachtext.datasets.dataset import Dataset
from teachtext.embeddings.registry import load_text_encoder
from teachtext.search.words.building import built, corpora_of, fill
from teachtext.search.words.corpus import Corpus
from teachtext.search.words.exact import ExactQuery, exact_hits
from teachtext.search.words.hits import SOURCES, Hit, best_hits
from teachtext.search.words.meaning import QueryEncoder, meaning_hits
from teachtext.search.words.segment import SEGMENT_NAME, WordSegment
from teachtext.search.words.tokens import words
from teachtext.store.cache import Cache
from teachtext.store.feature import segment_paths
from teachtext.store.spec import Spec

RECORD = "words.json"


@dataclass(frozen=True)
class _SavedCorpus:
    source: str
    items: dict[str, list[str]]
    encoder: dict[str, Any] | None
    files: list[str]


@dataclass(frozen=True)
class _Record:
    corpora: list[_SavedCorpus]
    checksum: str


class WordIndex:
    """It is all in memory, so other processes may replace its files. `match` is for one thread at a time."""

    def __init__(self, corpora: Sequence[Corpus], cache: Cache, device: str) -> None:
        self._corpora = [corpus for corpus in corpora if corpus.segments]
        self._cache, self._device = cache, device
        self._encoders: dict[str, QueryEncoder] = {}
        self._made_from: tuple[Dataset, Pins, Stamp | None, dict[Path, list[Path]]] | None = None
        self._languages = {name for corpus in self._corpora for own in corpus.segments for name in own.languages}
        self.sources = [source for source in SOURCES if any(corpus.source == source for corpus in self._corpora)]

    @classmethod
    def updated(
        cls, folder: Path, dataset: Dataset, pins: Pins, cache: Cache, device: str, before: Self | None = None
    ) -> Self:
        """The index in `folder`, after adding the words that it lacks. Where it cannot be written, it is in memory.

        It takes over the encoders that `before` has loaded.
        """
        # Files are looked at before they are read, so that what arrives meanwhile is noticed.
        subtitles = _subtitles_stamp(dataset)
        corpora = corpora_of(dataset, pins, cache)
        features = [cache.feature_folder(corpus.feature) for corpus in corpora if corpus.feature]
        seen = {feature: segment_paths(feature) for feature in features}
        fill(folder, corpora, cache)
        index = cls(corpora, cache, device)
        index._made_from = dataset, pins, subtitles, seen
        if before:
            index._encoders = before._encoders
        return index

    @classmethod
    def open(cls, folder: Path, cache: Cache, device: str, unpack: Callable[[Spec], Spec] = lambda spec: spec) -> Self:
        """What `save` wrote. A bundle from before there were words has none."""
        if not (folder / RECORD).exists():
            if visible(folder, SEGMENT_NAME):
                raise StorageError(f"{folder / RECORD} is missing. {EXPORT_AGAIN}")
            return cls([], cache, device)
        record = read_record(folder / RECORD, "words", _Record, EXPORT_AGAIN)
        if digest([vars(saved) for saved in record.corpora]) != record.checksum:
            raise StorageError(f"{folder / RECORD} does not match its checksum. {EXPORT_AGAIN}")
        corpora = []
        for saved in record.corpora:
            corpus = Corpus(source=saved.source, items=saved.items)
            corpus.encoder = unpack(Spec.from_json(saved.encoder)) if saved.encoder else None
            for name in saved.files:
                if not (segment := WordSegment.open(folder / name, cache.fingerprints)):
                    raise StorageError(f"{folder / name} is gone or has changed. {EXPORT_AGAIN}")
                corpus.segments.append(segment)
            corpora.append(corpus)
        return cls(corpora, cache, device)

    def save(self, folder: Path, pack: Callable[[Spec], Spec]) -> None:
        """Write all that `open` needs, and no word of a video that has left the dataset.

        The captions' vectors are left out, so that they add no encoder to a bundle.
        """
        corpora = [corpus for corpus in self._corpora if corpus.exact]
        encoders = {corpus.encoder.key: corpus.encoder for corpus in corpora if corpus.encoder}
        packed = {key: asdict(pack(spec)) for key, spec in encoders.items()}
        saved = []
        for corpus in corpora:
            places = corpus.places.items()
            live = ((key, segment.rows(item)) for key, (segment, item) in places if key in corpus.owners)
            files = [segment.save(folder).name for segment in built(corpus, live)]
            items = {video: list(keys) for video, keys in corpus.items.items()}
            encoder = packed[corpus.encoder.key] if corpus.encoder else None
            saved.append(vars(_SavedCorpus(corpus.source, items, encoder, files)))
        write_record(folder / RECORD, "words", {"corpora": saved, "checksum": digest(saved)})

    def is_current(self, dataset: Dataset, pins: Pins) -> bool:
        """False once the dataset, its pins, its subtitles or the cache's rows have changed. A bundle's never do."""
        if not self._made_from:
            return True
        known_dataset, known_pins, subtitles, seen = self._made_from
        if pins != known_pins or (dataset is not known_dataset and dataset.snapshot != known_dataset.snapshot):
            return False
        if _subtitles_stamp(dataset) != subtitles:
            return False
        return all(segment_paths(feature) == paths for feature, paths in seen.items())

    def match(
        self, queries: Sequence[str], sources: Collection[str], videos: Collection[str] | None, limit: int
    ) -> list[list[Hit]]:
        """For each query, the best hits in each of up to `limit` of these videos, strongest first."""
        corpora = [corpus for corpus in self._corpora if corpus.source in sources]
        wanted = None if videos is None else set(videos)
        return [self._match(query, corpora, wanted, limit) for query in queries]

    def lines(self, video: str, source: str) -> list[Hit]:
        """A video's words from one source, in order of time."""
        corpora = [corpus for corpus in self._corpora if corpus.source == source and corpus.exact]
        lines = [line for corpus in corpora for line in corpus.lines(video) if line.text]
        return sorted(lines, key=lambda line: line.start or 0.0)

    def _match(self, query: str, corpora: list[Corpus], videos: set[str] | None, limit: int) -> list[Hit]:
        if not (corpora and words(query)):
            return []
        exact = ExactQuery(query, self._languages)
        hits: list[Hit] = []
        vectors: dict[str, np.ndarray] = {}
        for corpus in corpora:
            if corpus.exact:
                hits += exact_hits(corpus, exact, videos, limit)
            if corpus.encoder and not exact.phrases:
                if corpus.encoder.key not in vectors:
                    (vectors[corpus.encoder.key],) = self._encoder(corpus.encoder).encode([query])
                hits += meaning_hits(corpus, vectors[corpus.encoder.key], len(exact.words), videos, limit)
        return best_hits(hits, limit)

    def _encoder(self, spec: Spec) -> QueryEncoder:
        if spec.key not in self._encoders:
            self._encoders[spec.key] = QueryEncoder(load_text_encoder(spec, self._cache, self._device))
        return self._encoders[spec.key]


def _subtitles_stamp(dataset: Dataset) -> Stamp | None:
    """Subtitles come and go with no change to a dataset's snapshot."""
    try:
        return stamp_of(dataset.subtitles_record) if dataset.subtitles_record else None
    except FileNotFoundError:
        return None
