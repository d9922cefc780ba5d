"""Weights fetched ahead of time. The cache remembers their specs, so that using them needs no look-up."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TypedDict

from teachtext.base.checkpoints import Checkpoint
from teachtext.base.files import read_record, text_key, write_record
from teachtext.embeddings.family import Context
from teachtext.embeddings.registry import EMBEDDINGS, learns_from_captions
from teachtext.experts.registry import DEFAULT_EXPERT, EXPERTS
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

FAMILIES = {"experts": EXPERTS, "text": EMBEDDINGS}  # By the first part of a label, such as "text/gpt2".


class Download(TypedDict):
    encoder: str
    weights: str
    revision: str


class _Record(TypedDict):
    spec: dict


def download(
    context: Context, pinned: Mapping[str, Spec], experts: Sequence[str], text: Sequence[str]
) -> list[Download]:
    """Fetch the named encoders and a dataset's `pinned` ones, and list what was fetched."""
    if not (experts or text or pinned):
        experts = [DEFAULT_EXPERT]
    named = {f"experts/{name}": new_spec("experts", name, context) for name in experts}
    named |= {f"text/{name}": new_spec("text", name, context) for name in text if not learns_from_captions(name)}
    cache, fetched = context.cache, []
    for label, spec in [*named.items(), *pinned.items()]:
        for checkpoint in _hub_checkpoints(spec):
            checkpoint.folder(cache.fingerprints)
            row = Download(encoder=label, weights=checkpoint.location, revision=checkpoint.revision)
            if row not in fetched:
                fetched.append(row)
    for label, spec in named.items():
        if _hub_checkpoints(spec) and not spec.checkpoint.is_local and _downloaded(cache, label) != spec:
            write_record(_record_path(cache, label), "download", {"label": label, "spec": asdict(spec)}, indent=2)
    return fetched


def new_spec(kind: str, request: str, context: Context) -> Spec:
    """The spec that was downloaded under what the user typed, or else today's. `kind` is "experts" or "text"."""
    family = FAMILIES[kind].find(request)
    downloaded = None if context.refresh else _downloaded(context.cache, f"{kind}/{request}")
    return downloaded or family.resolve(request, context)


def _downloaded(cache: Cache, label: str) -> Spec | None:
    """None too if a family's version has changed since."""
    if not (path := _record_path(cache, label)).exists():
        return None
    spec = Spec.from_json(read_record(path, "download", _Record, "Delete it, and download again.")["spec"])
    for families, part in ((FAMILIES[label.partition("/")[0]], spec), (EMBEDDINGS, spec.base)):
        if part and getattr(families.of(part), "version", None) != part.version:
            return None
    return spec


def _record_path(cache: Cache, label: str) -> Path:
    return cache.root / "downloads" / f"{text_key(label)}.json"


def _hub_checkpoints(spec: Spec) -> list[Checkpoint]:
    """Weights that teachtext made or imported, or that come inside a package, have no config.json."""
    checkpoints = [part.checkpoint for part in (spec, spec.base) if part]
    return [checkpoint for checkpoint in checkpoints if not checkpoint.is_local and "config.json" in checkpoint.files]
