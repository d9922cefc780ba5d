"""Bring a dataset's subtitles up to date in the cache. Nothing that goes wrong with them stops an extraction."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from teachtext.base.errors import EncoderError, InputError, StorageError
from teachtext.base.files import text_key
from teachtext.base.fingerprints import CHANGED, Stamp, fingerprint, has_stamp
from teachtext.base.keys import KeyIndex
from teachtext.base.progress import progress_bar
from teachtext.base.results import ExtractedSubtitles
from teachtext.cluster.compute import Compute
from teachtext.cluster.worker import Job
from teachtext.datasets.catalog import Catalog
from teachtext.datasets.dataset import Dataset
from teachtext.datasets.subtitles import Subtitles
from teachtext.embeddings.family import Context
from teachtext.embeddings.registry import load_text_encoder
from teachtext.experts.lines import EMBEDDING, Line, embed_lines
from teachtext.pipeline.download import new_spec
from teachtext.pipeline.plan import Plan
from teachtext.store.cache import Cache
from teachtext.store.feature import ABSENT
from teachtext.store.spec import Spec
from teachtext.store.writer import SegmentWriter

log = logging.getLogger(__name__)

VERSION = 1
TRACKS_PER_TASK = 256
MAY_HOLD_TEXT = (".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".3gpp", ".f4v", ".mkv", ".webm", ".mka")


class _Track(NamedTuple):
    """A subtitle file, or a video and the index of its `stream`."""

    name: str
    path: Path
    stamp: Stamp
    stream: int | None = None


class SubtitleUpdate:
    """Finds and reads the subtitles of a plan's videos. It loads no model and writes nothing until it is applied.

    A file is an item by its bytes, and a track inside a video by the video's.
    """

    def __init__(self, plan: Plan, catalog: Catalog, *, refresh: bool, retry: bool) -> None:
        self._plan, self._catalog, self._refresh = plan, catalog, refresh
        self._before = catalog.subtitles(plan.scan.dataset.name)
        self._found = Subtitles(self._before.spec)
        self._tracks: dict[str, _Track] = {}
        self._failures: dict[str, str] = {}
        self._look_beside()
        self._look_inside(Subtitles() if retry else self._before)
        for name in self._before.tracks.keys() & plan.scan.inventory.away.keys():
            self._found.tracks[name] = self._before.tracks[name]
        if not retry:
            self._found.unusable = {key: why for key, why in self._before.unusable.items() if key in self._tracks}
        wanted = [key for key in self._tracks if key not in self._found.unusable]
        if wanted and self._before.spec and not refresh:
            wanted = plan.cache.open(self._before.spec).missing(wanted)
        self._todo = self._read(wanted)

    def forecast(self) -> ExtractedSubtitles | None:
        return self._report(computed=0)

    def apply(self, compute: Compute, workspace: Path) -> ExtractedSubtitles | None:
        """Embed what is new, and record what each video has. Returns None for a dataset without subtitles."""
        computed = 0
        try:
            if self._todo and (self._refresh or not self._found.spec):
                self._found.spec = self._new_spec()
            self._save()  # First, so that prune spares the feature and search sees as much as is done.
            computed = self._embed(compute, workspace)
        except (EncoderError, InputError, StorageError) as error:
            log.warning("New subtitles were left out, and the next extract tries them again. %s", error)
            self._save()
        return self._report(computed)

    def _look_beside(self) -> None:
        dataset, sidecars = self._plan.scan.dataset, self._plan.scan.inventory.sidecars
        for prefix, folder in dataset.folders.items():
            own = {
                video: paths
                for video, paths in sidecars.items()
                if dataset.prefix_of(video) == prefix and self._plan.shard.owns(video)
            }
            if not own:
                continue
            paths = sorted({path for paths in own.values() for path in paths})
            files, unread = fingerprint(folder, paths, self._plan.cache.fingerprints)
            self._failures.update({prefix + path: reason for path, reason in unread.items()})
            for video, paths in own.items():
                for path in filter(files.__contains__, paths):
                    self._add(video, files[path].key, _Track(prefix + path, folder / path, files[path].stamp))

    def _look_inside(self, known: Subtitles) -> None:
        """Only videos that a decoder has survived, since this opens them in the main process."""
        plan, inventory = self._plan, self._plan.scan.inventory
        videos, table = plan.videos, plan.videos.table
        opened = videos.owned & KeyIndex(known.opened_keys()).has(videos.keys)
        names = {}
        for video in table.take(np.flatnonzero(videos.owned & ~opened & self._decoded())):
            if video.name.lower().endswith(MAY_HOLD_TEXT) and inventory.file_of(video.name):
                names[video.key] = video.name
        new = _text_tracks(plan.scan.dataset, names)
        opened |= videos.owned & table.among("key", new)
        self._found.opened = videos.keys[opened].tobytes().hex()

        inside = {key: streams for key, streams in (known.inside | new).items() if streams}
        for video in table.take(np.flatnonzero(opened & table.among("key", inside))):
            self._found.inside[video.key] = inside[video.key]
            file, place = inventory.file_of(video.name), plan.scan.dataset.locate(video.name)
            if file and place and video.name.lower().endswith(MAY_HOLD_TEXT):
                for stream in inside[video.key]:
                    track = _Track(video.name, Path(*place), file.stamp, stream)
                    self._add(video.name, text_key(f"{video.key}/{stream}"), track)

    def _decoded(self) -> np.ndarray:
        """For each of the dataset's videos, whether some expert has stored it."""
        plan = self._plan
        stored = np.zeros(len(plan.videos.index) + 1, bool)  # The last is at -1, for a key without a slot.
        for spec in plan.pins.experts.values():
            stored[:-1] |= plan.census[spec.key].states >= ABSENT
        return stored[plan.videos.index.find(plan.videos.keys)]

    def _add(self, video: str, key: str, track: _Track) -> None:
        self._tracks[key] = track
        if key not in self._found.tracks.setdefault(video, []):
            self._found.tracks[video].append(key)

    def _read(self, keys: Sequence[str]) -> dict[str, list[Line]]:
        if not keys:
            return {}
        from teachtext.media.subtitles import BadSubtitlesError, read_file, read_track

        found = {}
        for key in keys:
            name, path, stamp, stream = self._tracks[key]
            try:
                cues, fault = read_file(path) if stream is None else read_track(path, stream), ""
            except BadSubtitlesError as error:
                cues, fault = [], str(error)
            except OSError as error:
                self._failures[name] = f"cannot be read ({error.strerror}); fix that and run extract again"
                continue
            if not has_stamp(path, stamp):
                self._failures[name] = CHANGED
            elif cues:
                found[key] = [Line(cue.start, cue.start, cue.end, cue.text) for cue in cues]
            else:
                self._found.unusable[key] = fault
        return found

    def _new_spec(self) -> Spec:
        """With the embedding of the dataset's speech or OCR if it has them, so that a search loads only one."""
        pinned = [spec for spec in self._plan.pins.experts.values() if spec.family in ("speech", "ocr")]
        shared = next((spec.base for spec in pinned if spec.version > 1), None)
        base = shared or new_spec("text", EMBEDDING, Context(self._plan.cache, refresh=self._refresh))
        return Spec(family="subtitles", version=VERSION, modality="subtitles", checkpoint=base.checkpoint, base=base)

    def _save(self) -> None:
        found, shard = self._found, self._plan.shard

        def merged(latest: Subtitles) -> Subtitles:
            if shard.count == 1:
                return found if found.tracks else replace(found, spec=None)
            others = {name: keys for name, keys in latest.tracks.items() if not shard.owns(name)}
            inside, unusable = latest.inside | found.inside, latest.unusable | found.unusable
            ours = found.opened_keys()
            opened = latest.opened + ours[~KeyIndex(latest.opened_keys()).has(ours)].tobytes().hex()
            return Subtitles(found.spec or latest.spec, others | found.tracks, inside, unusable, opened)

        try:
            if merged(self._before) != self._before:
                self._catalog.update_subtitles(self._plan.scan.dataset.name, merged)
        except OSError as error:
            if found.tracks != self._before.tracks:
                log.warning("The dataset keeps the subtitles that it had, since it cannot be written (%s).", error)

    def _embed(self, compute: Compute, workspace: Path) -> int:
        cache, spec = self._plan.cache, self._found.spec
        if not (spec and self._todo):
            return 0
        self._todo = {key: self._todo[key] for key in cache.open(spec).missing(self._todo)}
        if todo := list(self._todo.items()):
            from teachtext.cluster.connect import connect

            cache.prepare(spec)
            with connect(compute, workspace) as cluster:
                cluster.run("subtitles", "track", partial(embed_tracks, cache, spec), todo, TRACKS_PER_TASK, [spec])
        self._todo = {}
        return len(todo)

    def _report(self, computed: int) -> ExtractedSubtitles | None:
        unusable = self._found.unusable
        failures = self._failures | {self._tracks[key].name: why for key, why in unusable.items() if why}
        videos = sum(bool(self._found.usable(video)) for video in self._found.tracks)
        if not (videos or failures):
            return None
        return {
            "videos": videos,
            "computed": computed,
            "to_compute": len(self._todo),
            "failures": [{"file": name, "reason": reason} for name, reason in sorted(failures.items())],
        }


def _text_tracks(dataset: Dataset, names: dict[str, str]) -> dict[str, list[int]]:
    """By key, for the videos that open. The experts report those that do not."""
    if not names:
        return {}
    import av

    from teachtext.media.subtitles import text_tracks

    found = {}
    with progress_bar("finding subtitles", len(names), "video") as bar:
        for key, name in names.items():
            if place := dataset.locate(name):
                with suppress(av.FFmpegError):
                    found[key] = text_tracks(Path(*place))
            bar.update()
    return found


def embed_tracks(cache: Cache, spec: Spec, job: Job, tracks: Sequence[tuple[str, list[Line]]]) -> None:
    """The task that puts the lines of subtitles in the cache, by key."""
    assert spec.base
    embedding = job.encoder(spec.base, cache, load_text_encoder)
    with SegmentWriter(cache, spec) as writer:
        for key, lines in tracks:
            if job.stopping:
                break
            writer.add(key, *embed_lines([lines], embedding.encode))
            writer.save_if_due()
            job.advance(1)
