"""Decode a video once for all experts, touching only the packets that they need."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from teachtext.base.kinds import kind_of
from teachtext.media.key_frames import prefer_key_frames
from teachtext.media.pictures import Picture, Pictures
from teachtext.media.requests import FrameRequest, Request, Sample, SoundRequest
from teachtext.media.scenes import find_scenes
from teachtext.media.soundtrack import Soundtrack
from teachtext.media.thumbnails import change, thumbnail
from teachtext.media.timeline import (
    BadVideoError,
    Timeline,
    open_video,
    packets,
    read_timeline,
)
from teachtext.media.tracks import sound_stream


def decode(
    path: Path, requests: Sequence[Request], threads: int = 1, tick: Callable[[], None] = lambda: None
) -> Iterator[tuple[int, Sample]]:
    """Yield (position in `requests`, sample), each request's in order of time.

    A request for a picture or a sound that the file does not have gets nothing.

    Raises BadVideoError for a fault of the file, and OSError or MemoryError for one of the machine.
    BadSoundError comes last, when the frames are complete.
    `tick` is called for each packet, as a sign of life.
    """
    frames = {index: request for index, request in enumerate(requests) if isinstance(request, FrameRequest)}
    sounds = {index: request for index, request in enumerate(requests) if isinstance(request, SoundRequest)}
    if kind_of(path.name) == "photo":
        yield from _photo_samples(path, frames)
        return
    try:
        timeline = read_timeline(path, tick)
        picture = _Frames(path, timeline, frames, threads, tick) if frames and timeline else None
        soundtrack = None
        with open_video(path) as container:
            tracks: dict[int, _Frames | Soundtrack] = {}
            if picture:
                tracks[picture.pictures.start(container, planned=True)] = picture
            if sounds and (sound := sound_stream(container, path, tick)):
                tracks[sound.index] = soundtrack = Soundtrack(sound, timeline.origin if timeline else None, sounds)
            for packet in packets(container, tick):
                if track := tracks.get(packet.stream_index):
                    yield from track.feed(packet)
                if not (soundtrack or (picture and picture.pictures.waiting)):
                    break
            for track in tracks.values():
                yield from track.finish()
        # The plan trusts the file's marks of key frames. Some are false, as in H.264 with intra refresh.
        if picture:
            yield from picture.samples(picture.pictures.read(path, False, tick))
        if soundtrack:
            soundtrack.check()
    except MemoryError:
        raise
    except av.FFmpegError as error:
        # FFmpeg reports some damage as an error of the system. It is one only if the file's bytes cannot be read.
        if isinstance(error, OSError):
            with path.open("rb") as file:
                while file.read(1 << 20):
                    tick()
        raise BadVideoError(f"it is damaged, or not a video ({error.strerror}); fetch or export it again") from error


def _photo_samples(path: Path, requests: dict[int, FrameRequest]) -> Iterator[tuple[int, Sample]]:
    """A photo is one frame. It shows no motion, so a request for clips gets nothing, unless it takes still ones."""
    if stills := {index: own for index, own in requests.items() if own.clip_length == 1 or own.still_clips}:
        from teachtext.media.photos import read_photo

        image = read_photo(path)
        for index, request in stills.items():
            yield index, Sample(0.0, np.stack([request.fit(image)] * request.clip_length), (0.0, 0.0))


class _Frames:
    """Turns a stream's packets into the samples of every request for frames."""

    def __init__(
        self, path: Path, timeline: Timeline, requests: dict[int, FrameRequest], threads: int, tick: Callable[[], None]
    ) -> None:
        self.requests = requests
        self.takers = defaultdict(list)
        self.spans = {}
        scenes = cache(lambda: find_scenes(path, timeline, threads, tick))
        for index, request in requests.items():
            if request.takes_scenes(timeline.duration):
                picked, spans = scenes()
            else:
                picked = request.pick(timeline.times, timeline.duration)
                spans = _spans_around(timeline.times[picked].reshape(-1, request.clip_length), timeline.duration)
                if request.is_free_to_choose:
                    picked = prefer_key_frames(timeline, picked, spans)
            self.spans[index] = iter(spans.tolist())
            for frame in picked.tolist():
                self.takers[frame].append(index)
        self.pictures = Pictures(timeline, self.takers, threads)
        self.clips: dict[int, list[tuple[float, np.ndarray]]] = defaultdict(list)
        # Of the last picture that each request got.
        self.fitted: dict[int, np.ndarray] = {}
        self.thumbnails: dict[int, np.ndarray] = {}
        self.scaler = VideoReformatter()

    def feed(self, packet: av.Packet) -> Iterator[tuple[int, Sample]]:
        return self.samples(self.pictures.feed(packet))

    def finish(self) -> Iterator[tuple[int, Sample]]:
        return self.samples(self.pictures.finish())

    def samples(self, pictures: Iterator[Picture]) -> Iterator[tuple[int, Sample]]:
        for wanted, time, frame in pictures:
            unchanged = self._unchanged_for(self.takers[wanted], frame)
            if changed := set(self.takers[wanted]) - unchanged:
                image = self.pictures.upright(frame)
                self.fitted |= {index: self.requests[index].fit(image) for index in changed}
            for index in self.takers[wanted]:
                clip = self.clips[index]
                clip.append((time, self.fitted[index]))
                if len(clip) == self.requests[index].clip_length:
                    moments, pixels = zip(*clip, strict=True)
                    span = tuple(next(self.spans[index]))
                    yield index, Sample(float(np.mean(moments)), np.stack(pixels), span, index in unchanged)
                    clip.clear()

    def _unchanged_for(self, takers: list[int], frame: av.VideoFrame) -> set[int]:
        """The requests whose last picture may stand for this frame too. For the others, it is now the last."""
        free = {index for index in takers if self.requests[index].is_free_to_choose}
        if not free:
            return set()
        small = thumbnail(frame, self.scaler)
        unchanged = {index for index in free & self.thumbnails.keys() if change(self.thumbnails[index], small) == 0}
        self.thumbnails |= dict.fromkeys(free - unchanged, small)
        return unchanged


def _spans_around(times: np.ndarray, duration: float) -> np.ndarray:
    """For the (T, clip_length) times of evenly spaced frames, (T, 2) spans that meet halfway between samples."""
    edges = np.array([0.0, *(times[:-1, -1] + times[1:, 0]) / 2, duration])
    return np.column_stack([edges[:-1], edges[1:]])
