"""Write a dataset's transcripts as WebVTT files."""

from collections import Counter
from pathlib import Path

from teachtext.base.errors import InputError, MissingFeaturesError
from teachtext.base.files import staged
from teachtext.base.results import TranscriptExport
from teachtext.datasets.catalog import Pins
from teachtext.datasets.dataset import Dataset
from teachtext.pipeline.words import as_webvtt, transcripts, wordless_hint
from teachtext.store.cache import Cache


def export_transcripts(dataset: Dataset, pins: Pins, cache: Cache, to: Path) -> TranscriptExport:
    """One file for each video that has subtitles or speech, under the video's own path in a new or empty folder."""
    if to.exists() and (not to.is_dir() or any(to.iterdir())):
        raise InputError(f"{to} exists already. Delete it, or give another path.")
    names, files = [video.name for video in dataset.videos], {}
    stems = Counter(_stem(name).casefold() for name in names)
    try:
        with staged(to, if_exists="refuse") as temporary:
            for name, lines in transcripts(dataset, pins, cache, names):
                files[name] = f"{_stem(name) if stems[_stem(name).casefold()] == 1 else name}.vtt"
                path = temporary / files[name]
                if not path.resolve().is_relative_to(temporary.resolve()):
                    raise InputError(f"{name!r} leads out of its folder. Run: teachtext extract {dataset.name}")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(as_webvtt(lines), encoding="utf-8")
            if not files:
                remedy = wordless_hint(dataset.name, pins) or f"Run: teachtext extract {dataset.name} --experts speech"
                raise MissingFeaturesError(f"No video of {dataset.name!r} has subtitles or a transcript. {remedy}")
    except OSError as error:
        raise InputError(f"{to} cannot be written ({error}). Make room on its disk, or give another path.") from error
    return {"dataset": dataset.name, "to": str(to), "transcripts": files, "absent": len(names) - len(files)}


def _stem(name: str) -> str:
    return name.rpartition(".")[0]
