"""A bundle: a folder with a model, its text encoders and its index, which searches without a workspace or a cache."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from teachtext.base.checkpoints import pin_files
from teachtext.base.checksums import verify_checksum
from teachtext.base.errors import StorageError
from teachtext.base.files import read_record, staged, write_record
from teachtext.base.fingerprints import Stamp, file_key, has_stamp
from teachtext.datasets.dataset import Dataset, Video
from teachtext.search.index import Index, index_paths
from teachtext.search.model import Model
from teachtext.search.searcher import Searcher
from teachtext.search.segment import IndexSegment
from teachtext.search.vectors import write_vectors
from teachtext.search.video_files import VideoFiles
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec
from teachtext.train.architecture import Architecture
from teachtext.train.config import TrainConfig
from teachtext.train.runs import NO_HISTORY, Run
from teachtext.train.tensors import Memory
from teachtext.train.weights import load_bank, load_model, save_bank, save_tensors


@dataclass(frozen=True, kw_only=True)
class Record:
    """What bundle.json holds. `checksums` covers the files of the model, by their paths; format 1 has none."""

    run: str | None
    dataset: str
    architecture: Architecture
    weights: str
    segments: int
    left_out: list[str]
    source: dict[str, str]
    videos: list[tuple[str, str]]
    checksums: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Bundle:
    """An open bundle, with the stamps that its record and its model's files had when they were checked."""

    searcher: Searcher
    stamps: dict[Path, Stamp]

    def is_current(self) -> bool:
        return self.searcher.index.is_current() and all(has_stamp(*file) for file in self.stamps.items())


def write_bundle(to: Path, searcher: Searcher, queries: Sequence[str] | None, offline: bool) -> dict[str, Any]:
    """The searcher's index must hold the dataset's videos and no others. `offline` copies the Hub's encoders too."""
    model, dataset = searcher.model, searcher.dataset
    with staged(to) as folder:
        texts = [
            replace(text, spec=_pack(text.spec, model.cache, folder, offline)) for text in model.architecture.texts
        ]
        run = _as_run(folder, replace(model.architecture, texts=tuple(texts)))
        save_tensors(run.weights_path, model.scorer.state_dict())
        run.save_history({**NO_HISTORY, "qb_norm": model.bank and model.bank.beta}, finished=True)
        if model.bank:
            save_bank(run, model.bank)
        checksums = {str(path.relative_to(folder)): file_key(path) for path in folder.rglob("*") if path.is_file()}
        for segment in searcher.index.segments:
            segment.save(folder / "index", model)
        vectors = write_vectors(folder / "vectors", searcher, queries)
        VideoFiles(dataset, model.cache.fingerprints).copy_hashes(Cache(folder).fingerprints)
        record = Record(
            run=model.run,
            dataset=dataset.name,
            architecture=run.architecture,
            weights=model.weights,
            segments=len(searcher.index.segments),
            left_out=searcher.index.left_out,
            source={key: value for key, value in dataset.source.items() if key.startswith("videos")},
            videos=[(video.name, video.key) for video in dataset.videos],
            checksums=checksums,
        )
        write_record(folder / "bundle.json", "bundle", {**vars(record), "architecture": asdict(run.architecture)})
    fetched = [text.spec.checkpoint for text in texts if text.spec.checkpoint.files and not text.spec.is_imported]
    return {
        "run": model.run,
        "dataset": dataset.name,
        "to": str(to),
        "exported": len(dataset.videos) - len(searcher.index.left_out),
        "left_out": searcher.index.left_out,
        "downloads": [checkpoint.location for checkpoint in fetched if not checkpoint.is_local],
        "searchable": not any(text.spec.is_imported for text in texts),
        "vectors": vectors,
    }


def open_bundle(folder: Path, device: torch.device) -> Bundle:
    cache, record_path = Cache(folder), folder / "bundle.json"
    remedy = f"The bundle {folder} is incomplete or damaged. Copy or export it again."
    stamps = {record_path: verify_checksum(record_path, None, cache.fingerprints, remedy)}
    record = read_record(record_path, "bundle", Record, remedy)
    for name, checksum in record.checksums.items():
        stamps[folder / name] = verify_checksum(folder / name, checksum, cache.fingerprints, remedy)
    packed = record.architecture
    texts = tuple(replace(text, spec=_unpack(text.spec, cache)) for text in packed.texts)
    run = _as_run(folder, replace(packed, texts=texts))
    try:
        scorer, bank = load_model(run, device), load_bank(run, device)
    except torch.OutOfMemoryError:
        raise
    except (
        FileNotFoundError,
        StorageError,
        LookupError,
        RuntimeError,
        ValueError,
    ) as error:  # They do not fit together.
        raise StorageError(remedy) from error
    model = Model(
        run=record.run,
        architecture=run.architecture,
        scorer=scorer,
        bank=bank,
        weights=record.weights,
        cache=cache,
        memory=Memory(device, folder),
    )
    segments = [segment for path in index_paths(folder / "index") if (segment := IndexSegment.open(path, model))]
    if not segments or len(segments) != record.segments or (not bank and "whole.offsets" in segments[0].tensors):
        raise StorageError(remedy)
    videos = [Video(*fields) for fields in record.videos]
    dataset = Dataset(name=record.dataset, videos=videos, source=record.source)
    return Bundle(Searcher(model, Index(segments, record.left_out), dataset), stamps)


def _as_run(folder: Path, architecture: Architecture) -> Run:
    """A bundle keeps its weights and its bank as a run does."""
    return Run(folder=folder, dataset="", snapshot="", config=TrainConfig(), architecture=architecture)


def _pack(spec: Spec, cache: Cache, folder: Path, offline: bool) -> Spec:
    """Copy an encoder that another machine cannot download, and return the spec of the copy."""
    checkpoint, bundled = spec.checkpoint, Cache(folder)
    target = bundled.encoder_folder(checkpoint.revision)
    if (made := cache.encoder_folder(checkpoint.revision)).is_dir():  # Word vectors, or a tuned model.
        shutil.copytree(made, target, dirs_exist_ok=True)
        return replace(spec, checkpoint=replace(checkpoint, files=()))
    if spec.is_imported or not (checkpoint.is_local or offline):
        return spec
    source = checkpoint.folder(cache.fingerprints)
    for name in checkpoint.files:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, target / name)
    copy = pin_files(target, checkpoint.files, bundled.fingerprints)
    shutil.rmtree(bundled.fingerprints, ignore_errors=True)
    return replace(spec, checkpoint=replace(copy, location=f"/{checkpoint.revision}"))


def _unpack(spec: Spec, cache: Cache) -> Spec:
    """A packed checkpoint's location counts from the bundle's folder of encoders."""
    checkpoint = spec.checkpoint
    if not (checkpoint.is_local and checkpoint.files):
        return spec
    return replace(spec, checkpoint=replace(checkpoint, location=str(cache.encoder_folder(checkpoint.location[1:]))))
