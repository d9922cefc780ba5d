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
# Channels cancel where their mean has under this share of the energy of their half difference: 20 dB less.
CANCELLED_SHARE = 0.01
PAUSE_SECONDS = 0.2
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
                    yield from windows.restart(time, frame.layout.nb_channels)
            self.clock += frame.samples / frame.sample_rate
            for windows in self.windows:
                yield from windows.add(frame)

    def finish(self) -> Iterator[tuple[int, Sample]]:
        yield from self.feed(None)
        for windows in self.windows:
            yield from windows.add(None)
            yield from windows.close(next_start=None)

    @property
    def is_damaged(self) -> bool:
        return self.damaged > DAMAGED_SHARE * self.packets

    def check(self) -> None:
        """Raise BadSoundError if what was fed does not amount to the sound."""
        if not self.codec:
            raise BadSoundError(f"its sound codec is not supported; {REMEDY}")
        if self.is_damaged:
            raise BadSoundError(f"{self.damaged / self.packets:.0%} of its sound cannot be decoded; {REMEDY}")


class _Mixer:
    """Resamples frames of one form to (2, T): their mono mix, and half the difference between left and right."""

    def __init__(self, rate: int, channels: int) -> None:
        # Integer output makes FFmpeg scale its downmix so that it cannot clip, as the models' own loaders do.
        self.mono = av.AudioResampler("s16", "mono", rate)
        self.stereo = av.AudioResampler("s16p", "stereo", rate) if channels > 1 else None

    def mix(self, frame: av.AudioFrame | None) -> np.ndarray:
        """None empties the resamplers."""
        (mono,) = _resampled(self.mono, frame, channels=1)
        both = np.zeros((2, len(mono)), np.int16)
        both[0] = mono
        if self.stereo:
            left, right = _resampled(self.stereo, frame, channels=2)
            both[1] = (left >> 1) - (right >> 1)
        return both


def _resampled(resampler: av.AudioResampler, frame: av.AudioFrame | None, channels: int) -> np.ndarray:
    parts = [part.to_ndarray() for part in resampler.resample(frame)]
    return np.concatenate(parts, axis=1) if parts else np.empty((channels, 0), np.int16)


class _Windows:
    """One request's window in the making. `start` and `position` count samples from time zero."""

    def __init__(self, index: int, request: SoundRequest) -> None:
        self.index, self.request = index, request
        self.mixer: _Mixer | None = None
        self.length = request.rate * request.seconds
        self.window = np.zeros((2, self.length), np.int16)
        self.start = self.filled = self.position = 0
        self.carried = np.empty(0, np.int16)  # What followed the pause at which the last window was cut.

    def restart(self, time: float, channels: int) -> Iterator[tuple[int, Sample]]:
        """Place the frames that follow at `time`."""
        yield from self.add(None)
        self.mixer = _Mixer(self.request.rate, channels)
        self.position = round(time * self.request.rate)

    def add(self, frame: av.AudioFrame | None) -> Iterator[tuple[int, Sample]]:
        """Take a frame; None empties the mixer."""
        if not self.mixer:
            return
        mixed = self.mixer.mix(frame)
        # Sound before time zero, or for a stretch that is already filled, is dropped.
        late = max(0, self.start + self.filled - self.position)
        sound, position = mixed[:, late:], self.position + late
        self.position += mixed.shape[1]
        while sound.size:
            offset = position % self.length
            if position - offset != self.start:
                yield from self.close(next_start=position - offset)
                self.start = position - offset
            count = min(sound.shape[1], self.length - offset)
            self.filled = offset + count
            self.window[:, offset : self.filled] = sound[:, :count]
            sound, position = sound[:, count:], position + count

    def close(self, next_start: int | None) -> Iterator[tuple[int, Sample]]:
        sound, difference = self.window[0, : self.filled].copy(), self.window[1, : self.filled]
        # A miswired microphone puts the voice in the channels' difference, and leaves their mean nearly silent.
        for start in range(0, self.filled, self.request.rate):
            second = slice(start, start + self.request.rate)
            if self.request.audible(difference[second]) and _cancels(sound[second], difference[second]):
                sound[second] = difference[second]
        start, sound = self.start - len(self.carried), np.concatenate([self.carried, sound])
        goes_on = self.filled == self.length and next_start == self.start + self.length
        end = _last_pause(sound, self.request) if goes_on and self.request.pause_within else len(sound)
        sound, self.carried = sound[:end], sound[end:]
        self.window[:], self.filled = 0, 0
        if self.request.audible(sound):
            yield self.index, Sample(start / self.request.rate, sound)


def _last_pause(sound: np.ndarray, request: SoundRequest) -> int:
    """The middle of the quietest stretch in the sound's last `pause_within` seconds."""
    first, width = len(sound) - request.pause_within * request.rate, round(PAUSE_SECONDS * request.rate)
    energy = np.cumsum(sound[first:].astype(np.int64) ** 2)
    return first + int(np.argmin(energy[width:] - energy[:-width])) + width // 2


def _cancels(mean: np.ndarray, difference: np.ndarray) -> bool:
    """Variances, because a constant offset between the channels is no sound."""
    return bool(mean.var() < CANCELLED_SHARE * difference.var())
