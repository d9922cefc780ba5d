"""Turn a sound stream's packets into windows on the picture's clock, holding one window for each request."""

from collections.abc import Iterator

import av
import numpy as np
from av.audio.stream import AudioStream

from teachtext.media.requests import Sample, SoundRequest

# Containers round timestamps. Sound that lies this close to the end of the previous frame simply follows it.
JITTER_SECONDS = 0.05
# Damaged packets become gaps, as in a player. A larger share of them than this fails the sound.
DAMAGED_SHARE = 0.1
REMEDY = "convert its sound to AAC"


class BadSoundError(Exception):
    """The sound cannot be decoded, though the picture may be fine."""


class Soundtrack:
    """`origin` is the timestamp, in seconds, of time zero; without one, time starts with the sound."""

    def __init__(self, stream: AudioStream, origin: float | None, requests: dict[int, SoundRequest]) -> None:
        self.codec, self.origin, self.unit = stream.codec_context, origin, float(stream.time_base or 0)
        if self.codec:
            self.codec.thread_count = 1
        self.windows = [_Windows(index, request) for index, request in requests.items()]
        self.form: tuple[str, str, int] | None = None
        self.clock = 0.0
        self.packets = self.damaged = 0

    def feed(self, packet: av.Packet | None) -> Iterator[tuple[int, Sample]]:
        if not self.codec:
            return
        self.packets += 1
        try:
            frames = self.codec.decode(packet)
        except MemoryError:
            raise
        except av.FFmpegError:
            self.damaged += 1
            return
        for frame in frames:
            time = self.clock
            if frame.pts is not None:
                if self.origin is None:
                    self.origin = frame.pts * self.unit
                time = frame.pts * self.unit - self.origin
            # Broadcasts change their channels and rate between programmes, and a resampler takes one form only.
            form = frame.format.name, frame.layout.name, frame.sample_rate
            if form != self.form or abs(time - self.clock) > JITTER_SECONDS:
                self.form, self.clock = form, time
                for windows in self.windows:
                    yield from windows.restart(time)
            self.clock += frame.samples / frame.sample_rate
            for windows in self.windows:
                yield from windows.add(frame)

    def finish(self) -> Iterator[tuple[int, Sample]]:
        yield from self.feed(None)
        for windows in self.windows:
            yield from windows.add(None)
            yield from windows.close()

    def check(self) -> None:
        """Raise BadSoundError if what was fed does not amount to the sound."""
        if not self.codec:
            raise BadSoundError(f"its sound codec is not supported; {REMEDY}")
        if self.damaged > DAMAGED_SHARE * self.packets:
            raise BadSoundError(f"{self.damaged / self.packets:.0%} of its sound cannot be decoded; {REMEDY}")


class _Windows:
    """One request's window in the making. `start` and `position` count samples from time zero."""

    def __init__(self, index: int, request: SoundRequest) -> None:
        self.index, self.request = index, request
        self.resampler: av.AudioResampler | None = None
        self.window = np.zeros(request.rate * request.seconds, np.int16)
        self.start = self.filled = self.position = 0

    def restart(self, time: float) -> Iterator[tuple[int, Sample]]:
        """Place the frames that follow at `time`."""
        yield from self.add(None)
        # Integer output makes FFmpeg scale its downmix so that it cannot clip, as the models' own loaders do.
        self.resampler = av.AudioResampler("s16", "mono", self.request.rate)
        self.position = round(time * self.request.rate)

    def add(self, frame: av.AudioFrame | None) -> Iterator[tuple[int, Sample]]:
        """Take a frame; None empties the resampler."""
        for resampled in self.resampler.resample(frame) if self.resampler else ():
            # Sound before time zero, or for a stretch that is already filled, is dropped.
            late = max(0, self.start + self.filled - self.position)
            sound, position = resampled.to_ndarray()[0, late:], self.position + late
            self.position += resampled.samples
            while len(sound):
                offset = position % len(self.window)
                if position - offset != self.start:
                    yield from self.close()
                    self.start = position - offset
                part = sound[: len(self.window) - offset]
                self.filled = offset + len(part)
                self.window[offset : self.filled] = part
                sound, position = sound[len(part) :], position + len(part)

    def close(self) -> Iterator[tuple[int, Sample]]:
        sound = self.window[: self.filled].copy()
        self.window[:], self.filled = 0, 0
        if self.request.audible(sound):
            yield self.index, Sample(self.start / self.request.rate, sound)
