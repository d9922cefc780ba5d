"""Weights fetched ahead of time. The cache remembers their specs, so that using them needs no look-up."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from teachtext.base.files import read_record, text_key, write_record
from teachtext.datasets.dataset import Dataset
from teachtext.embeddings import registry as embeddings
from teachtext.experts import registry as video
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec


def download(
    cache: Cache, pinned: Mapping[str, Spec], experts: Sequence[str], text: Sequence[str], refresh: bool
) -> list[dict[str, str]]:
    """Fetch the named encoders and a dataset's `pinned` ones, and list what was fetched."""
    experts = experts if experts or text or pinned else [video.DEFAULT_EXPERT]
    nothing = Dataset(name="", videos=[])
    named = {f"experts/{name}": expert_spec(name, video.DEFAULT_FRAMES, cache, refresh) for name in experts}
    named |= {f"text/{name}": text_spec(name, nothing, cache, refresh) for name in text if name != embeddings.OWN_WORDS}
    fetched = []
    for label, spec in [*named.items(), *pinned.items()]:
        for checkpoint in [part.checkpoint for part in (spec, spec.base) if part and _is_on_hub(part)]:
            checkpoint.folder(cache.fingerprints)
            fetched.append((label, checkpoint.location, checkpoint.revision))
    for label, spec in named.items():
        if not spec.checkpoint.is_local and _downloaded(cache, label) != spec:
            write_record(_record(cache, label), "download", {"label": label, "spec": asdict(spec)}, indent=2)
    return [dict(zip(("encoder", "weights", "revision"), row, strict=True)) for row in dict.fromkeys(fetched)]


def expert_spec(request: str, frames: int, cache: Cache, refresh: bool) -> Spec:
    """The spec that was downloaded under this name, or else today's."""
    return (not refresh and _downloaded(cache, f"experts/{request}")) or video.resolve_expert(request, frames, cache)


def text_spec(request: str, dataset: Dataset, cache: Cache, refresh: bool) -> Spec:
    """The spec that was downloaded under this name, or else today's."""
    return (not refresh and _downloaded(cache, f"text/{request}")) or embeddings.resolve_text(request, dataset, cache)


def _downloaded(cache: Cache, label: str) -> Spec | None:
    if not (path := _record(cache, label)).exists():
        return None
    spec = Spec.from_json(read_record(path, "download")["spec"])
    current = {(family.name, family.version) for family in (*video.FAMILIES, *embeddings.FAMILIES)}
    return spec if all((part.family, part.version) in current for part in (spec, spec.base) if part) else None


def _record(cache: Cache, label: str) -> Path:
    return cache.root / "downloads" / f"{text_key(label)}.json"


def _is_on_hub(spec: Spec) -> bool:
    """Word tables, imported features and models that come inside a package have no config.json."""
    return not spec.checkpoint.is_local and "config.json" in spec.checkpoint.files
