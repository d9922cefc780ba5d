"""A model outside its workspace: the record of a bundle, and the text encoders that travel in it."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from teachtext.base.checkpoints import pin_files
from teachtext.base.checksums import verify_checksum
from teachtext.base.errors import EXPORT_AGAIN, InputError
from teachtext.base.files import read_record
from teachtext.base.fingerprints import Stamp
from teachtext.models.architecture import Architecture, from_format_1
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec


@dataclass(frozen=True, kw_only=True)
class BundleRecord:
    """What bundle.json holds. `checksums` covers the files of the model, by their paths; format 1 has none."""

    run: str | None
    dataset: str
    architecture: Architecture
    weights: str
    segments: int
    left_out: list[str]
    source: dict[str, str]
    videos: list[tuple[str, str]]
    captions: dict[str, str] = field(default_factory=dict)  # Each video's first.
    checksums: dict[str, str] = field(default_factory=dict)


def read_bundle(folder: Path) -> tuple[BundleRecord, dict[Path, Stamp]]:
    """The record, and the stamps that it and the model's files had when they were checked."""
    cache, path = Cache(folder), folder / "bundle.json"
    if not path.is_file():
        raise InputError(f"{folder} is not a bundle: it has no bundle.json. Give a folder that export wrote.")
    stamps = {path: verify_checksum(path, None, cache.fingerprints, EXPORT_AGAIN)}
    record = read_record(path, "bundle", BundleRecord, EXPORT_AGAIN, _from_format_1)
    for name, checksum in record.checksums.items():
        stamps[folder / name] = verify_checksum(folder / name, checksum, cache.fingerprints, EXPORT_AGAIN)
    return replace(
        record, architecture=_map_texts(record.architecture, lambda spec: unpack_encoder(spec, cache))
    ), stamps


def pack_encoders(architecture: Architecture, cache: Cache, folder: Path, offline: bool) -> Architecture:
    """Copy the text encoders that another machine cannot download or, if `offline`, all of them."""
    return _map_texts(architecture, lambda spec: pack_encoder(spec, cache, folder, offline))


def _from_format_1(record: dict[str, Any]) -> dict[str, Any]:
    return {**record, "architecture": from_format_1(record["architecture"])}


def _map_texts(architecture: Architecture, change: Callable[[Spec], Spec]) -> Architecture:
    texts = tuple(replace(text, spec=change(text.spec)) for text in architecture.inputs.texts)
    return replace(architecture, inputs=replace(architecture.inputs, texts=texts))


def pack_encoder(spec: Spec, cache: Cache, folder: Path, offline: bool) -> Spec:
    """Copy an encoder that another machine cannot download, and return the spec of the copy."""
    checkpoint, bundled = spec.checkpoint, Cache(folder)
    target = bundled.encoder_folder(checkpoint.revision)
    if (made := cache.encoder_folder(checkpoint.revision)).is_dir():  # Word vectors, or a tuned model.
        shutil.copytree(made, target, dirs_exist_ok=True)
        return replace(spec, checkpoint=replace(checkpoint, files=()))
    if spec.is_imported or not checkpoint.files or not (checkpoint.is_local or offline):
        return spec
    source = checkpoint.folder(cache.fingerprints)
    for name in checkpoint.files:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, target / name)
    copy = pin_files(target, checkpoint.files, bundled.fingerprints)
    shutil.rmtree(bundled.fingerprints, ignore_errors=True)
    return replace(spec, checkpoint=replace(copy, location=f"/{checkpoint.revision}"))


def unpack_encoder(spec: Spec, cache: Cache) -> Spec:
    """A packed checkpoint's location counts from the bundle's folder of encoders."""
    checkpoint = spec.checkpoint
    if not (checkpoint.is_local and checkpoint.files):
        return spec
    return replace(spec, checkpoint=replace(checkpoint, location=str(cache.encoder_folder(checkpoint.location[1:]))))
