"""A bundle: a folder with a model, its text encoders and its index, which searches without a workspace or a cache."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch

from teachtext.base.errors import StorageError
from teachtext.base.files import staged, write_record
from teachtext.base.fingerprints import Stamp, file_key, has_stamp
from teachtext.base.results import BundleExport
from teachtext.datasets.dataset import Dataset, Video
from teachtext.models.packing import EXPORT_AGAIN, BundleRecord, pack_encoders, read_bundle
from teachtext.retriever import Retriever
from teachtext.search.index import Index, index_paths
from teachtext.search.searcher import Searcher
from teachtext.search.segment import IndexSegment
from teachtext.search.vectors import write_vectors
from teachtext.search.video_files import VideoFiles
from teachtext.store.cache import Cache


@dataclass(frozen=True)
class Bundle:
    """An open bundle, with the stamps that its record and its model's files had when they were checked."""

    searcher: Searcher
    stamps: dict[Path, Stamp]

    def is_current(self) -> bool:
        return self.searcher.index.is_current() and all(has_stamp(*file) for file in self.stamps.items())


def write_bundle(to: Path, searcher: Searcher, queries: Sequence[str] | None, offline: bool) -> BundleExport:
    """The searcher's index must hold the dataset's videos and no others. `offline` copies the Hub's encoders too."""
    retriever, dataset = searcher.retriever, searcher.dataset
    with staged(to) as folder:
        architecture = pack_encoders(retriever.architecture, retriever.cache, folder, offline)
        retriever.save(folder, retriever.weights)
        checksums = {str(path.relative_to(folder)): file_key(path) for path in folder.rglob("*") if path.is_file()}
        for segment in searcher.index.segments:
            segment.save(folder / "index", retriever)
        vectors = write_vectors(folder / "vectors", searcher, queries)
        VideoFiles(dataset, retriever.cache.fingerprints).copy_hashes(Cache(folder).fingerprints)
        record = BundleRecord(
            run=retriever.run,
            dataset=dataset.name,
            architecture=architecture,
            weights=retriever.weights,
            segments=len(searcher.index.segments),
            left_out=searcher.index.left_out,
            source={key: value for key, value in dataset.source.items() if key.startswith("videos")},
            videos=[(video.name, video.key) for video in dataset.videos],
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
    dataset = Dataset(name=record.dataset, videos=[Video(*fields) for fields in record.videos], source=record.source)
    return Bundle(Searcher(retriever, Index(segments, record.left_out), dataset), stamps)
