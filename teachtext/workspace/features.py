"""Stage one: fill the cache."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Unpack, cast

from teachtext.base.devices import explain_gpu_memory
from teachtext.base.errors import InputError
from teachtext.base.files import Location, user_path
from teachtext.base.kinds import count_kinds
from teachtext.base.options import parse, pick
from teachtext.base.plugins import remember
from teachtext.base.results import ExtractedSubtitles, ExtractResult, ImportResult
from teachtext.base.tables import decoded
from teachtext.cluster.compute import Compute
from teachtext.datasets.caption_files import Captions
from teachtext.datasets.catalog import Pins
from teachtext.datasets.folder import SKIPPED_KINDS
from teachtext.datasets.scan import Scan, scan
from teachtext.datasets.text_files import read_sentences
from teachtext.embeddings.family import Context
from teachtext.embeddings.registry import EMBEDDINGS, feature_name, learns_from_captions
from teachtext.embeddings.tuned.options import Tuned, Tuning, TuningOptions
from teachtext.experts.registry import DEFAULT_EXPERT, EXPERTS
from teachtext.pipeline.disk import announce_disk
from teachtext.pipeline.download import Download, download, new_spec
from teachtext.pipeline.extract import announce_unimported, compute_missing, mark_unread, without_undecodable_past
from teachtext.pipeline.frames import Frames
from teachtext.pipeline.pending import PinChange
from teachtext.pipeline.pins import choose_pins
from teachtext.pipeline.plan import Plan
from teachtext.pipeline.shards import Shard, save_scan, without_mark
from teachtext.pipeline.subtitles import SubtitleUpdate
from teachtext.pipeline.words import wordless_hint
from teachtext.workspace.arguments import ExtractOptions, Names
from teachtext.workspace.base import Base, split_names

log = logging.getLogger(__name__)


class Extracting(Base):
    @explain_gpu_memory()
    def extract(
        self,
        dataset: str,
        *,
        videos: Location | Sequence[Location] | None = None,
        remove_videos: Location | Sequence[Location] | None = None,
        exclude: str | Sequence[str] | None = None,
        remove_exclude: str | Sequence[str] | None = None,
        captions: Captions = None,
        sentences: Location | None = None,
        benchmark: str | None = None,
        annotations: Location | None = None,
        experts: Names = None,
        text: Names = None,
        frames: Frames = None,
        frozen_blocks: int | None = None,
        drop: Names = None,
        postpone: Names = None,
        run: str | None = None,
        refresh: bool = False,
        retry_failed: bool = False,
        dry_run: bool = False,
        shard: str | None = None,
        **compute: Unpack[ExtractOptions],
    ) -> ExtractResult:
        """Encode what the cache lacks. A bad video raises nothing: it is listed under "failures".

        `videos` adds one folder or a list of them to the dataset, or says where a known one has moved.
        `exclude` adds one pattern or a list of them to those that it leaves out, and `remove_exclude` takes some away.
        `captions` is a file, a list of files, or the files by split, as in {"train": "a.json", "test": "b.json"}.
        `sentences` is a file of sentences without videos, which replace those that the dataset had.
        `frames` is a number or "auto" for every expert, or those by expert, as in {"so400m": 2}.
        `postpone` names experts of the dataset whose work is left for a later call.
        `compute` takes the fields of `Compute`: device, precision, workers, scheduler and slurm.
        """
        if unknown := compute.keys() - ExtractOptions.__annotations__.keys():
            raise InputError(f"extract has no option {min(unknown)!r}. See: teachtext extract --help")
        if not (self.datasets.has(dataset) or videos):
            self.datasets.current(dataset)  # This says where the dataset may be, or how to make it.
        where, part = pick(Compute, compute), Shard.parse(shard)
        run_pins = self.runs.finished(run).architecture.inputs.pins if run else Pins({}, {})
        experts, text, drop = split_names(experts), split_names(text), split_names(drop)
        remember(self.path, EXPERTS.references(experts) + EMBEDDINGS.references(text))
        # The train split is known only once every file is hashed.
        planned_text = PinChange(self.datasets, self.cache, dataset).planned(drop).text
        needs_all = any(map(learns_from_captions, [*text, *planned_text]))

        lines = read_sentences(user_path(sentences)) if sentences else None

        while True:  # Again from the start, if another job saves the dataset while this one hashes files.
            since = self.datasets.current(dataset) if self.datasets.has(dataset) else None
            before = without_mark(self.datasets.load(dataset)) if since else None
            found = scan(
                dataset,
                _paths(videos),
                captions,
                before,
                self.cache.fingerprints,
                remove_videos=_paths(remove_videos),
                exclude=_patterns(exclude),
                remove_exclude=_patterns(remove_exclude),
                benchmark=benchmark,
                annotations=user_path(annotations) if annotations else None,
                only=Shard().owns if needs_all else part.owns,
                memo=self.datasets.memo(dataset),
            )
            if lines is not None:
                found = replace(found, dataset=replace(found.dataset, sentences=lines))
            change = PinChange(self.datasets, self.cache, dataset)
            if before and found.dataset.earlier_keys != before.earlier_keys:
                found = replace(found, dataset=without_undecodable_past(found.dataset, change.planned(), self.cache))
            if not (experts or run or drop or change.planned().labelled()) and found.dataset.folders:
                experts = [DEFAULT_EXPERT]
            pins = choose_pins(
                change.planned(drop),
                found.dataset,
                self.cache,
                experts=experts,
                text=text,
                frames=frames,
                refresh=refresh,
                frozen_blocks=frozen_blocks,
            )
            if dry_run or save_scan(found, since, self.datasets):
                break
        del before  # A large dataset's videos take memory that the plan needs.
        found.announce()
        if hint := wordless_hint(dataset, pins):
            log.warning("%s", hint)

        postponed = [name for name in split_names(postpone) if name in pins.experts]
        to_compute = pins.without(postponed).including(run_pins, run or "")
        if dry_run:
            plan = Plan(found, to_compute, self.cache, part, retry_failed)
            report = plan.forecast() | self._dataset_report(found) | announce_disk(plan, refuse=False)
            update = SubtitleUpdate(plan, self.datasets, refresh=refresh, retry=retry_failed)
            return _with_subtitles(report, update.forecast())
        self.cache.register(self.path)
        alone = part.count == 1
        with change.applied(pins, named=[*experts, *map(feature_name, text)], alone=alone):
            plan = Plan(found, to_compute, self.cache, part, retry_failed)
            disk = announce_disk(plan, refuse=True)
            announce_unimported(plan)
            failed = compute_missing(plan, where, self.path)
            if failed and alone:
                unread = plan.unstored() - {found.inventory.key_of(name) for name in found.inventory.away}
                mark_unread(self.datasets, dataset, unread - change.still_served(unread, pins))
        report = plan.report(failed) | self._dataset_report(found) | disk
        update = SubtitleUpdate(plan, self.datasets, refresh=refresh, retry=retry_failed)
        return _with_subtitles(report, update.apply(where, self.path))

    def _dataset_report(self, found: Scan) -> dict[str, Any]:
        """A shard that has not seen every file does not know the splits."""
        inventory = found.inventory
        return {
            "dataset": found.dataset.name,
            "files": count_kinds(inventory.names or decoded(found.dataset.video_table.column("name"))),
            "excluded": inventory.excluded,
            "missing_videos": found.unmatched,
            "removed_videos": found.removed,
            "unreachable": inventory.unreachable(),
            "skipped": {kind: inventory.skipped[kind] for kind in SKIPPED_KINDS},
            "splits": found.splits,
            "pending": list(self.datasets.specs(found.dataset.name, "pending")),
        }

    def download(
        self, dataset: str | None = None, *, experts: Names = None, text: Names = None, refresh: bool = False
    ) -> list[Download]:
        """Fetch the weights of the named encoders and of a dataset's, so that nothing later needs the network."""
        specs = PinChange(self.datasets, self.cache, dataset).planned().labelled() if dataset else {}
        if dataset and not (experts or text):
            self.datasets.current(dataset)
        if dataset and (subtitles := self.datasets.subtitles(dataset).spec):
            specs["subtitles"] = subtitles
        return download(Context(self.cache, refresh=refresh), specs, split_names(experts), split_names(text))

    @explain_gpu_memory("Free some, or use a smaller --batch-size or --device cpu.")
    def tune_text(
        self,
        dataset: str,
        *,
        text: str = "gpt2",
        name: str | None = None,
        device: str = "auto",
        **options: Unpack[TuningOptions],
    ) -> Tuned:
        """Tune a GPT-2 on the training captions, pin it under `name`, and extract it."""
        from teachtext.embeddings.tuned.family import tuned_name, tuned_spec

        tuning = parse(Tuning, options)
        data, pins = self._load(dataset), self.datasets.pins(dataset)
        name = tuned_name(name, text, pins)
        self.cache.register(self.path)
        base = pins.text.get(text) or new_spec("text", text, Context(self.cache, data))
        spec, outcome = tuned_spec(base, data, tuning, self.cache, device)
        change = PinChange(self.datasets, self.cache, dataset)
        wanted = Pins.from_labels(change.planned().labelled() | {f"text/{name}": spec})
        with change.applied(wanted, named=[name], alone=True):
            plan = Plan(Scan(dataset=data), Pins({}, {name: spec}), self.cache)
            compute_missing(plan, Compute(device=device), self.path)
        return {"dataset": dataset, "text": name, **outcome}

    def import_(
        self,
        dataset: str,
        source: Location,
        *,
        captions: Captions = None,
        benchmark: str | None = None,
        annotations: Location | None = None,
        only: Names = None,
        name: str | None = None,
        modality: str | None = None,
        key: str | None = None,
        ids: Location | None = None,
        rate: float | None = None,
        pair: str | None = None,
    ) -> ImportResult:
        """Bring features that were computed elsewhere into the cache. docs/import-export.md gives the options."""
        from teachtext.exchange import Options, import_features

        options = Options(
            captions=captions,
            benchmark=benchmark,
            annotations=None if annotations is None else user_path(annotations),
            only=split_names(only),
            name=name,
            modality=modality,
            key=key,
            ids=None if ids is None else user_path(ids),
            rate=rate,
            pair=pair,
        )
        return import_features(self.datasets, self.cache, dataset, user_path(source), options)


def _with_subtitles(report: dict[str, Any], subtitles: ExtractedSubtitles | None) -> ExtractResult:
    return cast(ExtractResult, report | {"subtitles": subtitles} if subtitles else report)


def _patterns(given: str | Sequence[str] | None) -> list[str]:
    listed = [given] if isinstance(given, str | PathLike) else given or []
    return list(map(str, listed))


def _paths(locations: Location | Sequence[Location] | None) -> list[Path]:
    listed = [locations] if isinstance(locations, str | PathLike) else locations or []
    return [user_path(location) for location in listed if location]
