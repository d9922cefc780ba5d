"""A bundle: a folder with a model, its text encoders and its indexes, which searches without a workspace or a cache."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import torch

from teachtext.base.errors import EXPORT_AGAIN, InputError, StorageError
from teachtext.base.files import staged, write_record
from teachtext.base.fingerprints import Stamp, file_key, has_stamp
from teachtext.base.results import BundleExport
from teachtext.datasets.dataset import Caption, Dataset, Video
from teachtext.evaluate.generic import generic_sentences, store_rows
from teachtext.models.architecture import Architecture
from teachtext.models.packing import (
    BundleRecord,
    pack_encoder,
    pack_encoders,
    read_bundle,
    unpack_encoder,
)
from teachtext.retriever import Retriever
from teachtext.search import chance
from teachtext.search.filters import Dates
from teachtext.search.index import Index, index_paths
from teachtext.search.library import Library
from teachtext.search.searcher import Searcher
from teachtext.search.segment import IndexSegment
from teachtext.search.vectors import write_vectors
from teachtext.search.words import WordIndex
from teachtext.store.cache import Cache


@dataclass(frozen=True)
class Bundle:
    """An open bundle, with the stamps that its record and its model's files had when they were checked."""

    searcher: Searcher
    words: WordIndex
    stamps: dict[Path, Stamp]

    def is_current(self) -> bool:
        return self.searcher.index.is_current() and all(has_stamp(*file) for file in self.stamps.items())


def write_bundle(
    to: Path, library: Library, searcher: Searcher, queries: Sequence[str] | None, offline: bool
) -> BundleExport:
    """The searcher's index must hold the dataset's videos and no others. `offline` copies the Hub's encoders too."""
    retriever, dataset = searcher.retriever, searcher.dataset
    with staged(to) as folder:
        architecture = pack_encoders(retriever.architecture, retriever.cache, folder, offline)
        retriever.save(folder, retriever.weights)
        checksums = {str(path.relative_to(folder)): file_key(path) for path in folder.rglob("*") if path.is_file()}
        names = {segment: segment.save(folder / "index", retriever).name for segment in searcher.index.segments}
        for shard in searcher.shards():
            shard.save(folder / "index", names)
        vectors = write_vectors(folder / "vectors", searcher, queries)
        library.words().save(
            folder / "words", partial(pack_encoder, cache=retriever.cache, folder=folder, offline=offline)
        )
        library.dates.of(dataset, dataset.videos)
        library.dates.save(folder, dataset)
        library.files().copy_hashes(Cache(folder).fingerprints)
        _copy_generic_rows(retriever, architecture, Cache(folder))
        record = BundleRecord(
            run=retriever.run,
            dataset=dataset.name,
            architecture=architecture,
            weights=retriever.weights,
            segments=len(searcher.index.segments),
            left_out=searcher.index.left_out,
            source={key: value for key, value in dataset.source.items() if key.startswith("videos")},
            videos=[(video.name, video.key) for video in dataset.videos],
            captions={caption.video: caption.text for caption in reversed(dataset.captions)},
            checksums=checksums,
        )
        write_record(folder / "bundle.json", "bundle", {**vars(record), "architecture": asdict(architecture)})
    texts = architecture.inputs.texts
    fetched = [text.spec.checkpoint for text in texts if text.spec.checkpoint.files and not text.spec.is_imported]
    return {
        "run": retriever.run,
        "dataset": dataset.name,
        "to": str(to),
        "exported": len(dataset.videos) - len(searcher.index.left_out),
        "left_out": searcher.index.left_out,
        "downloads": [checkpoint.location for checkpoint in fetched if not checkpoint.is_local],
        "searchable": not any(text.spec.is_imported for text in texts),
        "vectors": vectors,
    }


def open_bundle(folder: Path, device: torch.device) -> Bundle:
    record, stamps = read_bundle(folder)
    retriever = Retriever.bundled(folder, record, device)
    opened = (IndexSegment.open(path, retriever, bundled=True) for path in index_paths(folder / "index"))
    segments = [segment for segment in opened if segment]
    if (
        not segments
        or len(segments) != record.segments
        or bool(retriever.bank) != ("whole.offsets" in segments[0].tensors)
    ):
        raise StorageError(f"{folder / 'index'} does not fit the model. {EXPORT_AGAIN}")
    dataset = Dataset(
        name=record.dataset,
        videos=[Video(*fields) for fields in record.videos],
        captions=[Caption(*fields) for fields in record.captions.items()],
        source=record.source,
    )
    words = WordIndex.open(
        folder / "words", retriever.cache, str(device), partial(unpack_encoder, cache=retriever.cache)
    )
    index = Index(folder / "index", segments, record.left_out, bundled=True)
    return Bundle(Searcher(retriever, index, dataset), words, stamps)


def _copy_generic_rows(retriever: Retriever, packed: Architecture, cache: Cache) -> None:
    """So that a first search of the bundle need not encode them."""
    if not any(text.spec.is_imported for text in packed.inputs.texts):
        sentences = generic_sentences(chance.SENTENCES)
        for text, rows in zip(packed.inputs.texts, retriever.generic_rows(sentences), strict=True):
            store_rows(cache, text.spec, sentences, rows)


class BundleLibrary(Library):
    bundled = True

    def __init__(self, folder: Path, device: torch.device) -> None:
        self._folder, self._device = folder, device
        self.fingerprints = Cache(folder).fingerprints
        self.dates = Dates(folder)
        self._opening = threading.Lock()
        self._bundle: Bundle | None = None

    def dataset(self) -> Dataset:
        return self.searcher(None).dataset

    def runs(self) -> Iterator[str | None]:
        yield self.retriever(None).run

    def offers(self, run: str | None) -> bool:
        return run == self.retriever(None).run

    def retriever(self, run: str | None) -> Retriever:
        return self.searcher(run).retriever

    def searcher(self, run: str | None) -> Searcher:
        searcher = self._current().searcher
        if run not in (None, searcher.retriever.run):
            bundled = searcher.retriever.run or searcher.retriever.architecture.model
            raise InputError(f"The bundle {self._folder} holds only {bundled}. Leave out --run.")
        return searcher

    def words(self) -> WordIndex:
        return self._current().words

    def remedy(self, sources: Sequence[str]) -> str:
        return "Extract them in the workspace, and export the bundle again."

    def _current(self) -> Bundle:
        with self._opening:
            if not self._bundle or not self._bundle.is_current():
                self._bundle = open_bundle(self._folder, self._device)
            return self._bundle
