"""Thumbnails, and short pieces of any video in a form that every browser plays."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Literal

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.video.stream import VideoStream
from PIL import Image

from teachtext.base.fingerprints import Stamp, stamp_of
from teachtext.base.kinds import kind_of
from teachtext.media.photos import read_photo
from teachtext.media.requests import Sample, SoundRequest
from teachtext.media.soundtrack import Soundtrack
from teachtext.media.timeline import BadVideoError, open_video, packets, picture_stream, read_timeline
from teachtext.media.tracks import sound_stream

PIECE_SECONDS = 4
PIECE_SIDE = 960
MOST_FRAMES_A_SECOND = 30
SOUND_RATE = 48000
PIECE_TYPE = 'video/mp4; codecs="avc1.42C01F, mp4a.40.2"'
# What a browser is given to try as it is. One that cannot show the picture asks for pieces.
DIRECT_TYPES = {"mov": "video/mp4", "matroska": "video/webm"}
DIRECT_SOUND_TYPES = {
    "mov": "audio/mp4",
    "mp3": "audio/mpeg",
    "flac": "audio/flac",
    "ogg": "audio/ogg",
    "wav": "audio/wav",
}
DIRECT_PICTURES = ("h264", "hevc", "vp8", "vp9", "av1")
DIRECT_SOUNDS = ("aac", "mp3", "opus", "vorbis", "flac")


@dataclass(frozen=True, kw_only=True)
class Footage:
    """A video file. Times count from its first frame, whose timestamp is `origin`, as they do in the cache."""

    path: Path
    origin: float
    duration: float
    seekable: bool
    direct_type: str | None
    has_picture: bool
    sound_index: int | None

    def thumbnail(self, time: float | None, side: int) -> bytes:
        """A JPEG of the frame on screen at a time, or else in the middle."""
        with _decoding(self.path) as container:
            if not (stream := picture_stream(container)):
                raise BadVideoError("it has no picture")
            (frame,) = self._on_screen(stream, [self.duration / 2 if time is None else time])
            return _jpeg(Image.fromarray(_upright(frame, stream, side)))

    @property
    def piece_lengths(self) -> list[float]:
        """The seconds of each piece."""
        starts = range(0, max(1, math.ceil(self.duration)), PIECE_SECONDS)
        return [min(PIECE_SECONDS, self.duration - start) for start in starts]

    def piece(self, number: int, form: Literal["mp4", "mpegts"] = "mp4") -> bytes:
        """PIECE_SECONDS of the video, always with a picture and sound.

        As fragmented MP4 it starts at zero. As MPEG-TS, for HLS, its clock goes on from the piece before.
        """
        start, file = number * PIECE_SECONDS, io.BytesIO()
        if form == "mp4":
            options = {"movflags": "empty_moov+default_base_moof+frag_keyframe"}
        else:
            # The encoder's sound starts before zero, and the first piece alone would be shifted for that.
            options = {"output_ts_offset": str(start + 1), "mpegts_flags": "initial_discontinuity"}
        with _decoding(self.path) as container, av.open(file, "w", format=form, options=options) as output:
            stream = picture_stream(container)
            rate = min(MOST_FRAMES_A_SECOND, max(10, round(float(stream.guessed_rate or 25)))) if stream else 10
            count = max(1, math.ceil(min(PIECE_SECONDS, self.duration - start) * rate))
            pictures = self._pictures(stream, start + np.arange(count) / rate)
            first = next(pictures)
            settings = {"preset": "ultrafast", "crf": "22", "profile": "baseline"}
            video = output.add_stream("libx264", rate, settings, width=first.width, height=first.height)
            video.codec_context.colorspace = av.video.reformatter.Colorspace.ITU601  # That of `_pictures`.
            audio = output.add_stream("aac", SOUND_RATE, layout="mono")
            for index, picture in enumerate(chain([first], pictures)):
                picture.pts = index
                output.mux(video.encode(picture))
            samples = self._sound(start)[None, : count * SOUND_RATE // rate]
            sound = av.AudioFrame.from_ndarray(samples, "s16", "mono")
            sound.sample_rate, sound.pts = SOUND_RATE, 0
            output.mux([*video.encode(None), *audio.encode(sound), *audio.encode(None)])
        return file.getvalue()

    def _pictures(self, stream: VideoStream | None, times: np.ndarray) -> Iterator[av.VideoFrame]:
        shown, picture = None, av.VideoFrame.from_ndarray(np.zeros((180, 320, 3), np.uint8))
        for frame in self._on_screen(stream, times.tolist()) if stream else [None] * len(times):
            if stream and frame and frame is not shown:
                shown, picture = frame, av.VideoFrame.from_ndarray(_upright(frame, stream, PIECE_SIDE))
            yield picture

    def _on_screen(self, stream: VideoStream, times: list[float]) -> Iterator[av.VideoFrame]:
        """The frame that is shown at each of the ascending times."""
        # A seek may land after the time, since some files have no table of key frames, or a false one.
        for seek in (*(point for point in (times[0], times[0] - 10) if self.seekable and point > 0), None):
            frames = self._frames(stream.index, seek)
            if (current := next(frames, None)) and (seek is None or current[0] <= times[0] + 1e-3):
                break
        if not current:
            raise BadVideoError("none of its frames can be decoded")
        following = next(frames, None)
        for time in times:
            while following and following[0] <= time + 1e-3:
                current, following = following, next(frames, None)
            yield current[1]

    def _frames(self, index: int, seek: float | None) -> Iterator[tuple[float, av.VideoFrame]]:
        """Frames with their times, from the key frame before `seek` or from the start."""
        with _decoding(self.path) as container:
            stream = container.streams[index]
            assert isinstance(stream, VideoStream)
            stream.codec_context.thread_type = "AUTO"
            unit, period = float(stream.time_base or 0), 1 / (stream.guessed_rate or 25)
            if seek is not None:
                try:
                    container.seek(round((self.origin + seek) / unit), stream=stream)
                except av.FFmpegError:
                    return
            time = -float(period)
            for packet in chain(
                (packet for packet in packets(container, lambda: None) if packet.stream is stream), [None]
            ):
                try:
                    frames = stream.codec_context.decode(packet)
                except av.InvalidDataError:
                    continue
                for frame in frames:
                    time = time + float(period) if frame.pts is None else frame.pts * unit - self.origin
                    yield time, frame

    def _sound(self, start: int) -> np.ndarray:
        """The piece's sound, with zeros where there is none."""
        samples = np.zeros(PIECE_SECONDS * SOUND_RATE, np.int16)
        if self.sound_index is None:
            return samples
        with _decoding(self.path) as container:
            stream = container.streams[self.sound_index]
            assert isinstance(stream, AudioStream)
            if self.seekable and start:
                container.seek(round((self.origin + start - 1) * av.time_base))
            track = Soundtrack(stream, self.origin, {0: SoundRequest(rate=SOUND_RATE, seconds=PIECE_SECONDS)})
            windows: list[tuple[int, Sample]] = []
            for packet in packets(container, lambda: None):
                time = float((packet.dts or 0) * packet.time_base) - self.origin
                if time > start + PIECE_SECONDS + (1 if packet.stream is stream else 10):
                    break
                if packet.stream is stream and (time >= start - 1 or packet.dts is None):
                    windows += track.feed(packet)
            for _, window in [*windows, *track.finish()]:
                if window.time == start:
                    samples[: len(window.data)] = window.data
        return samples


def still(path: Path, time: float | None, side: int) -> bytes:
    """A JPEG of a photo, or of a video at a time, with sides of at most `side`."""
    if kind_of(path.name) != "photo":
        return footage(path).thumbnail(time, side)
    photo = read_photo(path)
    photo.thumbnail((side, side))
    return _jpeg(photo)


def _jpeg(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=80)
    return file.getvalue()


def footage(path: Path) -> Footage:
    """Raises BadVideoError for a fault of the file, and OSError if it cannot be read."""
    return _probe(path, stamp_of(path))


@lru_cache(1024)
def _probe(path: Path, stamp: Stamp) -> Footage:
    with _decoding(path) as container:
        picture, sound = picture_stream(container), sound_stream(container, path, lambda: None)
        if not (stream := picture or sound):
            raise BadVideoError("it has no picture and no sound")
        origin = float((stream.start_time or 0) * (stream.time_base or 0))
        duration = float((stream.duration or 0) * (stream.time_base or 0))
        kind, seekable = container.format.name.split(",")[0], True
        # A broadcast's clock may jump, and some headers give no length, or one that counts from zero.
        if picture and (kind in ("mpegts", "mpeg") or not (duration or (container.duration and not origin))):
            timeline = read_timeline(path, lambda: None)
            assert timeline
            seekable = stream.start_time is not None and (not duration or abs(duration - timeline.duration) < 1)
            origin, duration = timeline.origin, timeline.duration
        codecs = [
            track.codec_context.codec.canonical_name if track and track.codec_context else ""
            for track in (picture, sound)
        ]
        plain_sound = not sound or codecs[1] in DIRECT_SOUNDS or (kind, codecs[1]) == ("wav", "pcm_s16le")
        direct = (not picture or codecs[0] in DIRECT_PICTURES) and plain_sound and abs(origin) < 0.2
        types = DIRECT_TYPES if picture else DIRECT_SOUND_TYPES
        # Browsers play the first track or the main one, whichever was encoded.
        if sound and not (sound is container.streams.audio[0] is container.streams.best("audio")):
            direct = False
        return Footage(
            path=path,
            origin=origin,
            duration=duration or (container.duration or 0) / av.time_base,
            seekable=seekable,
            direct_type=types.get(kind) if direct and container.duration else None,
            has_picture=bool(picture),
            sound_index=sound.index if sound else None,
        )


@contextmanager
def _decoding(path: Path) -> Iterator[InputContainer]:
    try:
        with open_video(path) as container:
            yield container
    except av.FFmpegError as error:
        raise BadVideoError(f"it cannot be decoded ({error.strerror})") from error


def _upright(frame: av.VideoFrame, stream: VideoStream, side: int) -> np.ndarray:
    """RGB with square pixels, turned as its tag says, and with even sides of at most `side`."""
    size = frame.width * float(stream.sample_aspect_ratio or 1), frame.height
    width, height = (max(2, 2 * round(length * min(1, side / max(size)) / 2)) for length in size)
    pixels = frame.reformat(width, height, "rgb24", interpolation="AREA", threads=1).to_ndarray()
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))
