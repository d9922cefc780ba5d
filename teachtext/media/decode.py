"""Decode a video once for all experts, touching only the packets that they need."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from PIL import Image

from teachtext.media.requests import FrameRequest, Request, Sample, SoundRequest
from teachtext.media.soundtrack import Soundtrack
from teachtext.media.timeline import (
    BadVideoError,
    Timeline,
    check_size,
    open_video,
    packets,
    picture_stream,
    read_timeline,
)
from teachtext.media.tracks import sound_stream

# How far a frame may lie from the one that was asked for, where that one cannot be decoded.
STAND_IN_SECONDS = 1.0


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
    try:
        timeline = read_timeline(path, tick)
        pictures = _Pictures(timeline, frames, threads) if frames and timeline else None
        soundtrack = None
        with open_video(path) as container:
            tracks: dict[int, _Pictures | Soundtrack] = {}
            if pictures:
                tracks[pictures.start(container, planned=True)] = pictures
            if sounds and (sound := sound_stream(container, path, tick)):
                tracks[sound.index] = soundtrack = Soundtrack(sound, timeline.origin if timeline else None, sounds)
            yield from _play(container, tracks, tick)
        # The plan trusts the file's marks of key frames. Some are false, as in H.264 with intra refresh.
        if pictures and pictures.waiting:
            with open_video(path) as container:
                yield from _play(container, {pictures.start(container, planned=False): pictures}, tick)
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


def _play(
    container: InputContainer, tracks: "dict[int, _Pictures | Soundtrack]", tick: Callable[[], None]
) -> Iterator[tuple[int, Sample]]:
    for packet in packets(container, tick):
        if track := tracks.get(packet.stream_index):
            yield from track.feed(packet)
    for track in tracks.values():
        yield from track.finish()


class _Pictures:
    """Turns a stream's packets into the samples of every request.

    A planned pass skips what it can, and gives up at the first frame that it misses. A full pass serves the rest.
    """

    def __init__(self, timeline: Timeline, requests: dict[int, FrameRequest], threads: int) -> None:
        self.timeline, self.requests, self.threads = timeline, requests, threads
        self.takers = defaultdict(list)
        for index, request in requests.items():
            for frame in request.pick(timeline.times, timeline.duration).tolist():
                self.takers[frame].append(index)
        self.waiting = sorted(self.takers, reverse=True)
        self.picked_packets = set(timeline.packets[self.waiting].tolist())
        self.needed = timeline.needed_packets(np.array(self.waiting, int))
        self.clips: dict[int, list[Sample]] = defaultdict(list)

    def start(self, container: InputContainer, planned: bool) -> int:
        """Begin a pass over a newly opened file, and return the index of the stream to feed."""
        stream = picture_stream(container)
        assert stream
        stream.codec_context.thread_count = self.threads
        stream.codec_context.open()  # Now, because the AV1 decoder keeps the skip_frame that it is opened with.
        self.stream, self.packet = stream, -1
        self.planned, self.missed = planned and self.timeline.stamps_are_true, False
        self.last: tuple[int, av.VideoFrame] | None = None
        return stream.index

    def feed(self, packet: av.Packet) -> Iterator[tuple[int, Sample]]:
        if self.missed or not self.waiting:
            return
        self.packet += 1
        codec = self.stream.codec_context
        if not self.planned:
            if self.packet >= self.timeline.key_packets[0]:
                yield from self._take(codec.decode(packet))
        elif self.packet < len(self.needed) and self.needed[self.packet]:
            codec.skip_frame = "DEFAULT" if self.packet in self.picked_packets else "NONREF"
            yield from self._take(codec.decode(packet))
            if not self.needed[self.packet + 1 : self.packet + 2].any():
                yield from self._drain()

    def finish(self) -> Iterator[tuple[int, Sample]]:
        yield from self._drain()
        while self.waiting and not self.planned:
            if self.last is None:
                raise BadVideoError("none of its frames can be decoded; fetch or export it again")
            yield from self._serve(*self.last)

    def _drain(self) -> Iterator[tuple[int, Sample]]:
        """Empty the decoder, so that it can start afresh at a later key frame."""
        frames = self.stream.codec_context.decode(None)
        self.stream.codec_context.flush_buffers()
        yield from self._take(frames)

    def _take(self, frames: list[av.VideoFrame]) -> Iterator[tuple[int, Sample]]:
        for frame in frames:
            position = self.timeline.position_of(frame.pts, self.last[0] if self.last else -1)
            self.last = position, frame
            while self.waiting and self.waiting[-1] <= position:
                self.missed |= self.planned and self.waiting[-1] != position
                if self.missed:
                    return
                yield from self._serve(position, frame)

    def _serve(self, position: int, frame: av.VideoFrame) -> Iterator[tuple[int, Sample]]:
        wanted, times = self.waiting.pop(), self.timeline.times
        if abs(times[position] - times[wanted]) > STAND_IN_SECONDS:
            raise BadVideoError(f"it is damaged at {times[wanted]:.1f} s; fetch or export it again")
        image = self._upright(frame)
        fitted = {index: self.requests[index].fit(image) for index in set(self.takers[wanted])}
        for index in self.takers[wanted]:
            clip = self.clips[index]
            clip.append(Sample(times[position], fitted[index]))
            if len(clip) == self.requests[index].clip_length:
                moments, pixels = zip(*clip, strict=True)
                yield index, Sample(float(np.mean(moments)), np.stack(pixels))
                clip.clear()

    def _upright(self, frame: av.VideoFrame) -> Image.Image:
        """The frame as a player shows it: with square pixels, and turned as its tag says."""
        width = max(1, round(frame.width * (self.stream.sample_aspect_ratio or 1)))
        check_size(width, frame.height)
        pixels = frame.reformat(width=width, format="rgb24", threads=self.threads).to_ndarray()
        return Image.fromarray(np.rot90(pixels, round(frame.rotation / 90)))
