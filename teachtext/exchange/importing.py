"""Import features into a dataset, and make the dataset if there is none."""

import logging
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from teachtext.base.errors import InputError, some
from teachtext.base.files import text_key, unique_name
from teachtext.base.progress import progress_bar
from teachtext.base.results import ImportResult
from teachtext.datasets.annotations import Annotations
from teachtext.datasets.assemble import assemble, video_names
from teachtext.datasets.benchmarks import Sentences, benchmark_named
from teachtext.datasets.caption_files import Captions
from teachtext.datasets.captions import CaptionRow
from teachtext.datasets.catalog import Catalog, Pins
from teachtext.datasets.dataset import Dataset
from teachtext.datasets.pickles import as_text, read_pickle
from teachtext.datasets.scan import read_source, with_captions
from teachtext.datasets.splits import split_sizes
from teachtext.exchange import archives
from teachtext.exchange.matching import ids_by_video, own_sentences, text_items, video_items
from teachtext.exchange.sources import Entry, open_source
from teachtext.exchange.staging import FAMILY, MODALITIES, TEXT, Item, Items, Staged, stage
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `teachtext import`. docs/import-export.md describes them."""

    captions: Captions = None
    benchmark: str | None = None
    annotations: Path | None = None
    only: Sequence[str] = ()
    name: str | None = None
    modality: str | None = None
    key: str | None = None
    ids: Path | None = None
    rate: float | None = None
    pair: str | None = None

    def __post_init__(self) -> None:
        if self.rate is not None and self.rate <= 0:
            raise InputError(f"--rate is {self.rate}. Give the number of rows for each second of video.")
        if self.pair and (self.name not in (None, self.pair) or self.modality not in (None, "sentence")):
            raise InputError(
                "--pair imports one vector for each caption, under the expert's name. Leave out --name and --modality."
            )

    def refuse(self, names: Iterable[str], what: str) -> None:
        if given := [f"--{name}" for name in names if getattr(self, name)]:
            raise InputError(f"{what} takes no {', '.join(given)}. Leave that out.")


def import_features(catalog: Catalog, cache: Cache, name: str, source: Path, options: Options) -> ImportResult:
    """Store a source's features and pin them to the dataset. Bad input leaves the cache and the dataset as before."""
    if not source.exists():
        raise InputError(f"There is no file or folder {source}. Give the path of the features to import.")
    for path in (source, options.ids):
        if path and path.exists() and not (path.is_file() or path.is_dir()):  # A pipe would wait for a writer.
            raise InputError(f"{path} is not a plain file. Save it to disk, and give that path.")
    source, scratch = source.resolve(), cache.root / f".tmp-{unique_name()}"
    unpacked = scratch / "unpacked"
    try:
        if source.is_file() and source.name.lower().endswith(archives.TARS):
            archives.unpack(source, unpacked, list(options.only))
        while True:
            job = Import(catalog, cache, name, options, scratch / unique_name())
            if unpacked.exists():
                dataset = job.archive(unpacked)
            else:
                dataset = job.archive(source) if archives.is_archive(source) else job.single(source)
            if not job.staged:
                raise InputError(f"{source} has no rows for any video of {name!r}: every array is empty or NaN.")
            if job.commit(dataset):
                break
            log.warning("Another job has changed %r meanwhile. Reading the features again, for it as it is now.", name)
    except InputError as error:
        raise InputError(str(error).replace(str(unpacked), str(source))) from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    counts = {"videos": len(dataset.videos), "captions": len(dataset.captions), "splits": split_sizes(dataset)}
    return cast(ImportResult, {"dataset": name, **counts, "features": job.report})


class Import:
    """One import into a dataset as it was at the start: its features are checked and staged, then committed."""

    def __init__(self, catalog: Catalog, cache: Cache, name: str, options: Options, scratch: Path) -> None:
        self.catalog, self.cache, self.name, self.options, self.scratch = catalog, cache, name, options, scratch
        self.snapshot = self._current_snapshot()
        self.before = catalog.load(name) if self.snapshot else None
        self.pins = self._current_pins()
        self.staged: dict[str, Staged] = {}
        self.report: dict[str, dict[str, Any]] = {}

    def commit(self, dataset: Dataset) -> bool:
        """Store the features, then pin them, so that a kill leaves each pin on a whole feature.

        Returns False, and leaves the dataset alone, if another job has changed it.
        """
        if self._outdated():
            return False
        for staged in self.staged.values():
            staged.commit(self.cache)
        if self._outdated():
            return False
        if dataset is not self.before and not self.catalog.save_if_unchanged(dataset, self.snapshot):
            return False
        self.cache.register(self.catalog.root.parent)
        for label, staged in self.staged.items():
            if self.pins.get(label, staged.spec) != staged.spec:
                log.warning("This replaces the dataset's %s. To keep both, import one under another --name.", label)
            self.catalog.pin(self.name, label, staged.spec)
        paired = self.catalog.pins(self.name).aligned()
        for name in (name for name in Pins.from_labels(self.pins).declared() if name not in paired):
            log.warning("%s is no longer a pair. If it is still one space, import its text with --pair %s.", name, name)
        return True

    def _outdated(self) -> bool:
        pins = self._current_pins()
        repinned = any(pins.get(label) != self.pins.get(label) for label in self.staged)
        return repinned or self._current_snapshot() != self.snapshot

    def _current_pins(self) -> dict[str, Spec]:
        """With those that an extract is still filling."""
        return self.catalog.specs(self.name, "pending") | self.catalog.specs(self.name, "pins")

    def _current_snapshot(self) -> str | None:
        return self.catalog.current(self.name) if self.catalog.has(self.name) else None

    def single(self, path: Path) -> Dataset:
        """Stage the one feature of a file or folder."""
        options, dataset = self.options, self.before
        options.refuse(["only"], f"{path}, which is no archive,")
        if options.pair and f"experts/{options.pair}" not in self.pins:
            raise InputError(
                f"{self.name!r} has no expert {options.pair!r} to pair these vectors of captions with. Import the "
                f"videos' vectors first, with --name {options.pair}."
            )
        with open_source(path, options.key, options.ids) as source:
            name = options.name or source.about.name or options.key or (path.name if path.is_dir() else path.stem)
            modality = options.modality or source.about.modality
            if options.pair:
                name, modality = options.pair, "sentence"
            if modality not in MODALITIES:
                raise InputError(f"There is no modality {modality!r}. Use one of: {', '.join(MODALITIES)}.")
            if not dataset or options.captions or options.benchmark or options.annotations:
                origin = with_captions(
                    dataset.source if dataset else {}, options.captions, options.benchmark, options.annotations
                )
                names = [video.name for video in dataset.videos] if dataset else list(source.entries)
                reading = read_source(origin, names, dataset, required=True)
                dataset = self._dataset(names, reading.rows if reading else None, origin)
            if modality not in TEXT:
                self._videos(name, modality, dataset, source.entries, source.files)
            elif self.before and dataset.captions:
                sentences = own_sentences(dataset, source.entries)
                self._text(name, modality, dataset, source.entries, source.files, sentences, paragraphs=False)
            else:
                raise InputError(f"{name} embeds captions, and {self.name!r} has none. Add videos with captions first.")
        if options.pair:
            self._pair(options.pair)
        return dataset

    def _pair(self, name: str) -> None:
        """Tie the staged text to the expert as it is, so that other vectors under its name are no pair."""
        expert, text = self.pins[f"experts/{name}"], self.staged[f"text/{name}"]
        if (width := self.cache.open(expert).width) != text.width:
            raise InputError(
                f"The captions' vectors have width {text.width} and those of {name} have {width}, so they are not of "
                "one space. Leave out --pair, or give both after their projection."
            )
        spec = replace(text.spec, settings={**text.spec.settings, "pair": expert.key})
        self.staged[f"text/{name}"] = text._replace(spec=spec)

    def archive(self, folder: Path) -> Dataset:
        """Stage the features of an unpacked archive. Its captions serve if the dataset has none, or if asked."""
        options, dataset = self.options, self.before
        options.refuse(["captions", "name", "modality", "key", "ids", "rate", "pair"], "An archive")
        known = options.benchmark or (dataset.source.get("benchmark") if dataset else None)
        benchmark = benchmark_named(known) if known else archives.own_benchmark(folder)
        if not benchmark:
            raise InputError(f"The folders of {folder} do not say which benchmark it is. Give --benchmark NAME.")
        parts = archives.find_parts(folder, benchmark, list(options.only))
        files = Annotations(folder, *filter(None, [options.annotations]))
        sentences = benchmark.sentences(files, archive=True)
        if not (dataset and dataset.captions) or options.benchmark:
            source = dataset.source if dataset else {}
            origin = {key: value for key, value in source.items() if key.startswith("videos")}
            rows = benchmark.rows(files, archive=True)
            dataset = self._dataset(sentences, rows, {**origin, "benchmark": benchmark.name})
        other_keys = {
            as_text(key): video for path in files.find(archives.OTHER_KEYS) for video, key in read_pickle(path).items()
        }
        for name, part in parts.items():
            with ExitStack() as stack:
                sources = [stack.enter_context(open_source(path)) for path in part.paths]
                entries = {
                    other_keys.get(item, item): entry for source in sources for item, entry in source.entries.items()
                }
                if part.modality in TEXT:
                    self._text(name, part.modality, dataset, entries, part.paths, sentences, benchmark.paragraphs)
                else:
                    self._videos(name, part.modality, dataset, entries, part.paths)
                entries.clear()
        return dataset

    def _dataset(self, ids: Collection[str], rows: Sequence[CaptionRow] | None, origin: dict[str, str]) -> Dataset:
        """The dataset with these captions. A new one has a video for each id, and for each that only captions name."""
        if self.before:
            keys = {video.name: video.key for video in self.before.videos}
        else:
            known, named = video_names(origin, ids), dict.fromkeys(row.video for row in rows or () if row.text)
            others = [name for name, video in known.resolve_all(named).items() if not video]
            # The key depends on the id alone, so a run knows its training videos under another protocol too.
            names = sorted([*ids, *(others if len(others) < len(named) else ())])
            keys = {video: text_key(f"{FAMILY}/{video}") for video in names}
        return assemble(self.name, keys, rows, origin, self.before).dataset

    def _videos(self, name: str, modality: str, dataset: Dataset, entries: dict[str, Entry], files: list[Path]) -> None:
        ids = ids_by_video(dataset, entries)
        if not ids:
            raise InputError(
                f"No id of {name} names a video of {self.name!r}. The ids are {some(entries, 3)}, and the videos are "
                f"{some([video.name for video in dataset.videos], 3)}. Rename them, or choose an array with --key."
            )
        missing = [video.name for video in dataset.videos if video.name not in ids]
        unknown = sorted(entries.keys() - ids.values())
        items = partial(video_items, dataset, entries, ids)
        self._stage(f"experts/{name}", modality, files, items, len(dataset.videos), missing=missing, unknown=unknown)
        if missing:
            log.warning("%s has no entry for %d videos, so they lack it: %s", name, len(missing), some(missing, 10))
        if unknown:
            log.warning("%s has %d ids that are no videos of %r: %s", name, len(unknown), self.name, some(unknown, 10))

    def _text(
        self,
        name: str,
        modality: str,
        dataset: Dataset,
        entries: dict[str, Entry],
        files: list[Path],
        sentences: Sentences,
        paragraphs: bool,
    ) -> None:
        items = partial(text_items, name, dataset, entries, sentences, modality, paragraphs)
        self._stage(f"text/{name}", modality, files, items, len(dataset.texts), missing=[], unknown=[])

    def _stage(
        self, label: str, modality: str, files: list[Path], items: Items, total: int, **named: list[str]
    ) -> None:
        if "," in label:
            raise InputError(f"{label!r} has a comma, so no option could name it. Give another --name.")
        if label in self.pins and self.pins[label].family != FAMILY:
            raise InputError(
                f"{self.name!r} already has {label}, from extract. Give another --name, or leave it out of an archive "
                "with --only."
            )
        folder = self.scratch / text_key(label)
        staged = stage(label, modality, files, partial(_counted, label, items, total), folder, self.options.rate)
        absent = sum(not length for length in staged.lengths.values())
        if not staged.width:
            log.warning("%s has no rows for any video, and is left out.", label)
            return
        self.staged[label] = staged
        counts = {"imported": len(staged.lengths) - absent, "absent": absent}
        self.report[label] = {"modality": modality, "width": staged.width, **counts, **named}


def _counted(label: str, items: Items, total: int) -> Iterator[Item]:
    with progress_bar(label, total, "item") as bar:
        for item in items():
            yield item
            bar.update()
