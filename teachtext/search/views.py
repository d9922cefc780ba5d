"""Embed videos from the cache in the three ways that search looks at them: whole, by window, and moment by moment."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from teachtext.base.files import KEY_BYTES
from teachtext.datasets.dataset import Clip, Video
from teachtext.search.model import Model
from teachtext.store.cache import Feature
from teachtext.store.segment import ABSENT, Rows
from teachtext.train.rows import SPARSE_MODALITIES, keep_rows, kept_shape, part_of

# An index holds the outcome of these, so raise its format with any change.
LONG_SECONDS = 60.0
WINDOW_SECONDS = 15.0
STEP_SECONDS = 5.0
DENSE_MOMENTS = 32  # A video with more rows than this gets one moment a second at most.

VALUES_READ = 1 << 26
VALUES_EMBEDDED = 1 << 22
ROWS_IN_PART = 2048


class Source(NamedTuple):
    """A video, with each expert's rows."""

    video: Video
    rows: list[Rows]


def embedded_parts(model: Model, features: Sequence[Feature], videos: Sequence[Video]) -> Iterator[dict[str, Tensor]]:
    """The tensors of an `IndexSegment`, for a few videos at a time. Parts join along their first axes."""
    # In the cache's order, each of its segments is read about once.
    wanted = {video.key: video for video in videos}
    videos = [wanted[key] for key in features[0].lengths if key in wanted]
    sizes = (sum(feature.lengths[video.key] * feature.width for feature in features) for video in videos)
    for chunk in _batches(sizes, VALUES_READ):
        sources = [Source(video, [ABSENT] * len(features)) for video in videos[chunk]]
        for expert, feature in enumerate(features):
            for position, rows in feature.read([video.key for video in videos[chunk]]):
                # Copied, so that the rest of the cache's segment can be freed.
                times = None if rows.times is None else rows.times.copy()
                sources[position].rows[expert] = Rows(rows.values.copy(), times)
        for part in _batches((max(len(rows.values) for rows in source.rows) for source in sources), ROWS_IN_PART):
            yield _part(model, sources[part])


def window_starts(source: Source) -> list[float]:
    """The starts of the windows that hold a row; none for a short video."""
    times = [rows.times for rows in source.rows if rows.times is not None and len(rows.times)]
    if (last := max((expert_times.max() for expert_times in times), default=0)) <= LONG_SECONDS:
        return []
    starts, every = np.arange(0, last - WINDOW_SECONDS + STEP_SECONDS, STEP_SECONDS), np.sort(np.concatenate(times))
    return starts[every.searchsorted(starts + WINDOW_SECONDS, "right") > every.searchsorted(starts)].tolist()


def moment_times(model: Model, source: Source) -> list[float]:
    """Frames mark the moments where there are any; words and faces only where there is nothing else."""
    modalities = [expert.spec.modality for expert in model.architecture.experts]
    times: list[float] = []
    for modality, rows in sorted(zip(modalities, source.rows, strict=True), key=lambda pair: pair[0] != "picture"):
        if rows.times is not None and len(rows.times) and len(times) < (1 if modality in SPARSE_MODALITIES else 2):
            times = sorted(set(rows.times.tolist()))
    return times if len(times) <= DENSE_MOMENTS else list({int(time): time for time in times}.values())


def _part(model: Model, sources: Sequence[Source]) -> dict[str, Tensor]:
    keys = bytearray.fromhex("".join(source.video.key for source in sources))
    tensors = {"keys": torch.frombuffer(keys, dtype=torch.uint8).view(-1, KEY_BYTES)}
    tensors |= _embed(model, "whole", [(source, Clip(source.video)) for source in sources])
    for kind, length, starts in (
        ("window", WINDOW_SECONDS, [window_starts(source) for source in sources]),
        ("moment", 0.0, [moment_times(model, source) for source in sources]),
    ):
        tensors[f"{kind}.counts"] = torch.tensor([len(times) for times in starts])
        tensors[f"{kind}.times"] = torch.tensor([start for times in starts for start in times], dtype=torch.float32)
        pairs = zip(sources, starts, strict=True)
        tensors |= _embed(
            model, kind, [(source, Clip(source.video, at, at + length)) for source, ats in pairs for at in ats]
        )
    return tensors


@torch.no_grad()
def _embed(model: Model, kind: str, clips: Sequence[tuple[Source, Clip]]) -> dict[str, Tensor]:
    """The clips' embedding, as tensors named KIND.0, KIND.1 and so on; none if there is no clip."""
    experts = model.architecture.experts
    shapes = [kept_shape(expert, expert.max_rows) for expert in experts]
    size = max(1, VALUES_EMBEDDED // sum(rows * width for rows, width in shapes))
    parts = []
    for batch in (clips[start : start + size] for start in range(0, len(clips), size)):
        inputs = []
        for index, (expert, (_, width)) in enumerate(zip(experts, shapes, strict=True)):
            kept = [
                keep_rows(expert, _during(source.rows[index], clip, expert.spec.modality)) for source, clip in batch
            ]
            inputs.append(model.padded(kept, width))
        embedding = model.scorer.encode_video(inputs)
        if kind == "moment":  # Moments only choose a time, and each has one frame, so they are kept small.
            embedding = tuple((tensor[:, :1] if tensor.ndim == 3 else tensor).half() for tensor in embedding)
        parts.append([tensor.cpu() for tensor in embedding])
    return {f"{kind}.{index}": torch.cat(pieces) for index, pieces in enumerate(zip(*parts, strict=True))}


def _during(rows: Rows, clip: Clip, modality: str) -> Rows:
    """An expert without times holds throughout the video."""
    return rows if rows.times is None or not len(rows.times) else part_of(rows, clip, modality)


def _batches(sizes: Iterable[int], limit: int) -> Iterator[slice]:
    """Runs of items, each ending once its sizes reach the limit."""
    start = stop = total = 0
    for stop, size in enumerate(sizes, 1):
        if (total := total + size) >= limit:
            yield slice(start, stop)
            start, total = stop, 0
    if stop > start:
        yield slice(start, stop)
