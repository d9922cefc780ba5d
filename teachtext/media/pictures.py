"""Decode chosen frames of a video, touching only the packets that they need."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from PIL import Image

from teachtext.media.timeline import BadVideoError, Timeline, check_size, open_video, packets, picture_stream

# How far a frame may lie from the one that was asked for, where that one cannot be decoded.
STAND_IN_SECONDS = 1.0


class Picture(NamedTuple):
    """The frame for the position `wanted` in the timeline, with its own time."""

    wanted: int
    time: float
    frame: av.VideoFrame


class Pictures:
    """Turns a stream's packets into the frames at the wanted positions, in order of time.

    A planned pass skips what it can, and gives up at the first frame that it misses. A full pass serves the rest.
    """

    def __init__(self, timeline: Timeline, wanted: Iterable[int], threads: int) -> None:
        self.timeline, self.threads = timeline, threads
        self.waiting = sorted(set(wanted), reverse=True)
        self.picked_packets = set(timeline.packets[self.waiting].tolist())
        self.needed = timeline.needed_packets(np.array(self.waiting, int))

    def start(self, container: InputContainer, planned: bool) -> int:
        """Begin a pass over a newly opened file, and return the index of the stream to feed."""
        stream = picture_stream(container)
        assert stream
        stream.codec_context.thread_count = self.threads
        stream.codec_context.thread_type = "AUTO"  # By default they share only slices, of which most frames have one.
        stream.codec_context.open()  # Now, because the AV1 decoder keeps the skip_frame that it is opened with.
        self.stream, self.packet = stream, -1
        self.pixel_shape = stream.sample_aspect_ratio or 1
        self.planned, self.missed = planned and self.timeline.stamps_are_true, False
        self.last: tuple[int, av.VideoFrame] | None = None
        return stream.index

    def read(self, path: Path, planned: bool, tick: Callable[[], None]) -> Iterator[Picture]:
        """A pass of its own over the file, if any frame is still wanted."""
        if not self.waiting:
            return
        with open_video(path) as container:
            index = self.start(container, planned)
            for packet in packets(container, tick):
                if packet.stream_index == index:
                    yield from self.feed(packet)
                if self.missed or not self.waiting:
                    break
            yield from self.finish()

    def feed(self, packet: av.Packet) -> Iterator[Picture]:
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

    def finish(self) -> Iterator[Picture]:
        yield from self._drain()
        while self.waiting and not self.planned:
            if self.last is None:
                raise BadVideoError("none of its frames can be decoded; fetch or export it again")
            yield self._serve(*self.last)

    def upright(self, frame: av.VideoFrame) -> Image.Image:
        """The frame as a player shows it: with square pixels, and turned as its tag says."""
        width = max(1, round(frame.width * self.pixel_shape))
        check_size(width, frame.height)
        pixels = frame.reformat(width=width, format="rgb24", threads=self.threads).to_ndarray()
        return Image.fromarray(np.rot90(pixels, round(frame.rotation / 90)))

    def _drain(self) -> Iterator[Picture]:
        """Empty the decoder, so that it can start afresh at a later key frame."""
        frames = self.stream.codec_context.decode(None)
        self.stream.codec_context.flush_buffers()
        yield from self._take(frames)

    def _take(self, frames: list[av.VideoFrame]) -> Iterator[Picture]:
        for frame in frames:
            position = self.timeline.position_of(frame.pts, self.last[0] if self.last else -1)
            self.last = position, frame
            while self.waiting and self.waiting[-1] <= position:
                self.missed |= self.planned and self.waiting[-1] != position
                if self.missed:
                    return
                yield self._serve(position, frame)

    def _serve(self, position: int, frame: av.VideoFrame) -> Picture:
        wanted, times = self.waiting.pop(), self.timeline.times
        if abs(times[position] - times[wanted]) > STAND_IN_SECONDS:
            raise BadVideoError(f"it is damaged at {times[wanted]:.1f} s; fetch or export it again")
        return Picture(wanted, float(times[position]), frame)
