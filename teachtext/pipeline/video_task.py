"""The task that encodes videos: one decode for all experts, and batches that span videos."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from teachtext.base.errors import EncoderError
from teachtext.base.fingerprints import CHANGED, Fingerprint, stamp_of
from teachtext.cluster.worker import Encoder, Job
from teachtext.experts.registry import load_expert
from teachtext.media.decoder_pool import Decoded, DecodeJob, Finished, decode_all
from teachtext.media.requests import Sample, SoundRequest
from teachtext.store.cache import Cache
from teachtext.store.segment import UNSTORABLE, Rows, storable
from teachtext.store.spec import Spec
from teachtext.store.writer import SegmentWriter


class VideoWork(NamedTuple):
    """A file, and the specs that the cache lacks for it."""

    path: Path
    file: Fingerprint
    specs: list[Spec]


class _Batcher:
    """Feeds one expert full batches, and hands each video to the writer once all its rows are in."""

    def __init__(self, expert: Encoder, writer: SegmentWriter) -> None:
        self.expert, self.writer = expert, writer
        self.batch: list[tuple[str, Sample]] = []
        self.new_samples = 0  # Those in the batch that repeat none.
        self.rows: dict[str, list[Rows]] = defaultdict(list)
        self.decoded: list[str] = []
        self.failures: dict[str, str] = {}

    def add(self, key: str, sample: Sample) -> None:
        self.batch.append((key, sample))
        self.new_samples += not sample.repeats
        if self.new_samples >= self.expert.model.batch_size:
            self.encode()

    def finish(self, key: str) -> None:
        self.decoded.append(key)
        if not self.new_samples:
            self.encode()

    def drop(self, key: str) -> None:
        self.batch = [item for item in self.batch if item[0] != key]
        self.new_samples = sum(not sample.repeats for _, sample in self.batch)
        self.rows.pop(key, None)

    def encode(self) -> None:
        encoded = self.expert.encode([sample for _, sample in self.batch if not sample.repeats])
        if len(encoded) != self.new_samples or not all(map(_is_timed, encoded)):
            raise EncoderError(
                f"{self.expert.name} must give Rows(values, times), of shapes (T, D) and (T,), for each sample."
            )
        new_rows = iter(encoded)
        for key, sample in self.batch:
            self.rows[key].append(_moved_to(sample, self.rows[key][-1]) if sample.repeats else next(new_rows))
        self.batch, self.new_samples = [], 0
        for key in self.decoded:
            rows = self.expert.model.join(self.rows.pop(key, ()))
            if storable(rows):
                self.writer.add(key, rows)
            else:
                self.failures[key] = f"{self.expert.name} {UNSTORABLE}"
        self.decoded = []


def _moved_to(sample: Sample, rows: Rows) -> Rows:
    """The rows of an earlier picture, at the time of a sample that repeats it."""
    count = len(rows.values)
    spans = None if rows.spans is None else np.tile(np.array(sample.span), (count, 1))
    return rows._replace(times=np.full(count, sample.time), spans=spans)


def _is_timed(rows: object) -> bool:
    return isinstance(rows, Rows) and np.ndim(rows.values) == 2 and np.asarray(rows.times).shape == (len(rows.values),)


def encode_videos(cache: Cache, job: Job, videos: Sequence[VideoWork]) -> dict[str, str]:
    """Encode distinct videos into the cache. Returns the reason for each key that failed."""
    specs = {spec.key: spec for video in videos for spec in video.specs}
    if job.again:
        stored = {key: cache.open(spec).lengths for key, spec in specs.items()}
        left = [[spec for spec in video.specs if not stored[spec.key].get(video.file.key)] for video in videos]
        videos = [video._replace(specs=todo) for video, todo in zip(videos, left, strict=True) if todo]
    failures = {}
    with ExitStack() as stack:
        batchers = {
            key: _Batcher(job.encoder(spec, cache, load_expert), stack.enter_context(SegmentWriter(cache, spec)))
            for key, spec in specs.items()
        }
        takers = [[batchers[spec.key] for spec in video.specs] for video in videos]
        decodes = [
            DecodeJob(video.path, [batcher.expert.model.request for batcher in video_batchers])
            for video, video_batchers in zip(videos, takers, strict=True)
        ]

        def wait() -> bool:
            """While the decoders are slow, finish and save what is here. Returns whether to go on."""
            for batcher in batchers.values():
                batcher.encode()
                batcher.writer.save_if_due()
            return not job.stopping

        for position, message in stack.enter_context(closing(decode_all(decodes, job.cores, wait))):
            video = videos[position]
            if isinstance(message, Decoded):
                takers[position][message.request].add(video.file.key, message.sample)
            else:
                if error := _finish(video, takers[position], message):
                    failures[video.file.key] = error
                job.advance(1)
            for batcher in batchers.values():
                batcher.writer.save_if_due()
            if job.stopping:
                break
        for batcher in batchers.values():
            batcher.encode()
            failures.update(batcher.failures)
    return failures


def _finish(video: VideoWork, batchers: list[_Batcher], outcome: Finished) -> str | None:
    """Keep or drop a decoded video, and return its error if it has one."""
    try:
        changed = stamp_of(video.path) != video.file.stamp
    except OSError:
        changed = True
    error, lasting, sound_only = Finished(CHANGED) if changed else outcome
    for batcher in batchers:
        if error is None or (sound_only and not isinstance(batcher.expert.model.request, SoundRequest)):
            batcher.finish(video.file.key)
        else:
            batcher.drop(video.file.key)
            if lasting:
                batcher.writer.failed[video.file.key] = error
    return error
