"""Embed videos from the cache in the ways that search looks at them: whole, by window, and scene by scene."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from teachtext.base.files import KEY_BYTES
from teachtext.batches.loader import Loader
from teachtext.batches.rows import SPARSE_MODALITIES
from teachtext.datasets.dataset import Clip, Video
from teachtext.models.base import Model
from teachtext.models.embedded import embed_videos
from teachtext.models.shared_frames import shared
from teachtext.search.moments import Scenes, spans_between

# An index holds the outcome of these, so raise its format with any change.
LONG_SECONDS = 60.0
SCENES_FROM_SECONDS = 40.0  # From here on, frames that are taken by content may each show something else.
WINDOW_SECONDS = 15.0
STEP_SECONDS = 5.0
DENSE_SCENES = 32  # A video with more evenly spaced rows than this gets one scene a second at most.

ROWS_IN_PART = 8192
NO_TIMES = np.empty(0)


class Timing(NamedTuple):
    """The times of one expert's rows for a video, and their spans if the expert gives any."""

    times: np.ndarray
    spans: np.ndarray | None


def embedded_parts(model: Model, loader: Loader, videos: Sequence[Video]) -> Iterator[dict[str, Tensor]]:
    """The tensors of an `IndexSegment`, for a few videos at a time. Parts join along their first axes."""
    # In the cache's order, each of its segments is read about once.
    wanted, features = {video.key: video for video in videos}, loader.features
    videos = [wanted[key] for key in features[0].lengths if key in wanted]
    sizes = (max(feature.lengths[video.key] for feature in features) for video in videos)
    for part in _batches(sizes, ROWS_IN_PART):
        yield _part(model, loader, videos[part])


def window_starts(times: Sequence[np.ndarray]) -> list[float]:
    """From each expert's times to the starts of the windows that hold a row; none for a short video."""
    every = np.sort(np.concatenate(times))
    if not len(every) or every[-1] <= LONG_SECONDS:
        return []
    starts = np.arange(0, every[-1] - WINDOW_SECONDS + STEP_SECONDS, STEP_SECONDS)
    return starts[every.searchsorted(starts + WINDOW_SECONDS, "right") > every.searchsorted(starts)].tolist()


def scenes_of(timings: Sequence[Timing], modalities: Sequence[str]) -> tuple[Scenes, bool]:
    """A video's scenes, and whether they are ranked one by one, as those of a long video are.

    Frames mark the scenes where there are any; words and faces only where there is nothing else.
    """
    times, spans = NO_TIMES, None
    experts = list(zip(modalities, timings, strict=True))
    pictures = [expert for expert in experts if expert[0] == "picture"]
    # Frames that were taken by content come first, and then those of the expert that took the most.
    pictures.sort(key=lambda expert: (expert[1].spans is None, -len(expert[1].times)))
    for modality, timing in [*pictures, *(expert for expert in experts if expert[0] != "picture")]:
        if len(timing.times) and spans is None and len(times) < (1 if modality in SPARSE_MODALITIES else 2):
            times, spans = timing
    if spans is not None:
        times, firsts = np.unique(times, return_index=True)
        return Scenes(times, spans[firsts]), bool(spans.max() > SCENES_FROM_SECONDS)
    times = np.unique(times)
    if len(times) > DENSE_SCENES:
        times = np.array(list({int(time): time for time in times}.values()))
    return Scenes(times, spans_between(times)), bool(len(times) and times[-1] > LONG_SECONDS)


def _part(model: Model, loader: Loader, videos: Sequence[Video]) -> dict[str, Tensor]:
    keys = [video.key for video in videos]
    timings = [[Timing(NO_TIMES, None)] * len(loader.features) for _ in videos]
    for expert, feature in enumerate(loader.features):
        for position, rows in feature.read(keys, mapped=True):
            if rows.times is not None:
                timings[position][expert] = Timing(rows.times, rows.spans)
    modalities = [expert.spec.modality for expert in loader.inputs.experts]
    scenes = [scenes_of(own, modalities) for own in timings]
    tensors = {"keys": torch.frombuffer(bytearray.fromhex("".join(keys)), dtype=torch.uint8).view(-1, KEY_BYTES)}
    for expert, feature in enumerate(loader.features):
        tensors[f"absent.{expert}"] = tensors["keys"][torch.tensor([not feature.lengths[key] for key in keys])]
    tensors |= _embed(model, loader, "whole", [Clip(video) for video in videos])
    for kind, wanted in (("scene", True), ("moment", False)):
        spans = [own.spans for own, ranked in scenes if ranked == wanted]
        tensors[f"{kind}.spans"] = torch.tensor(np.concatenate([np.empty((0, 2)), *spans]), dtype=torch.float32)
    for kind, length, starts in (
        ("window", WINDOW_SECONDS, [window_starts([timing.times for timing in own]) for own in timings]),
        ("scene", 0.0, [own.times.tolist() if ranked else [] for own, ranked in scenes]),
        ("moment", 0.0, [[] if ranked else own.times.tolist() for own, ranked in scenes]),
    ):
        clips = [Clip(video, at, at + length) for video, ats in zip(videos, starts, strict=True) for at in ats]
        tensors[f"{kind}.counts"] = torch.tensor([len(ats) for ats in starts])
        tensors[f"{kind}.times"] = torch.tensor([clip.start for clip in clips], dtype=torch.float32)
        tensors |= _embed(model, loader, kind, clips)
    return _with_shared_frames(tensors) if model.weighs_frames else tensors


def _with_shared_frames(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """A frame is in a scene and in several windows. Move it to "frames.N", and leave its place there in each."""
    parts = {name: tensor for name, tensor in tensors.items() if name.startswith(("window.", "scene."))}
    for index in {name.partition(".")[2] for name, tensor in parts.items() if tensor.ndim == 3}:
        names = [name for name in (f"scene.{index}", f"window.{index}") if name in parts]
        owners = [torch.repeat_interleave(tensors[f"{name.partition('.')[0]}.counts"]) for name in names]
        table, places = shared([parts[name] for name in names], owners)
        tensors |= {f"frames.{index}": table, **dict(zip(names, places, strict=True))}
    return tensors


def _embed(model: Model, loader: Loader, kind: str, clips: Sequence[Clip]) -> dict[str, Tensor]:
    """The clips' embedding, as tensors named KIND.0, KIND.1 and so on; none if there is no clip."""
    if not clips:
        return {}
    embedding = embed_videos(model, loader.experts(clips), replace(loader.memory, resident=False))
    if kind in ("scene", "moment") and model.per_frame:  # Each has one frame.
        embedding = tuple(part[:, :1].contiguous() if part.ndim == 3 else part for part in embedding)
    if kind == "moment":  # These only choose a time.
        embedding = tuple(part.half() for part in embedding)
    return {f"{kind}.{index}": tensor for index, tensor in enumerate(embedding)}


def _batches(sizes: Iterable[int], limit: int) -> Iterator[slice]:
    """Runs of items, each ending once its sizes reach the limit."""
    start = stop = total = 0
    for stop, size in enumerate(sizes, 1):
        if (total := total + size) >= limit:
            yield slice(start, stop)
            start, total = stop, 0
    if stop > start:
        yield slice(start, stop)
