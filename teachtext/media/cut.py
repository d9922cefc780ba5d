"""Save a moment of a video or an audio file as a file of its own."""

import shutil
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import OutputContainer
from av.video.reformatter import ColorRange
from av.video.stream import VideoStream

from teachtext.base.errors import InputError
from teachtext.base.files import staged
from teachtext.base.kinds import kind_of
from teachtext.media.soundtrack import JITTER_SECONDS
from teachtext.media.timeline import BadVideoError, Timeline, open_video, packets, picture_stream, read_timeline
from teachtext.media.tracks import sound_stream

CLOCK = Fraction(1, 90000)
SOUND_RATE = 48000
X264 = {"preset": "veryfast", "crf": "18"}
# Stored times are rounded, and one that lies this little before a frame means that frame.
SLACK_SECONDS = 0.005


def cut_suffix(path: Path) -> str:
    """The extension of what `cut` makes of a file."""
    return {"video": ".mp4", "audio": ".m4a", "photo": path.suffix}[kind_of(path.name)]


def cut(path: Path, start: float, end: float, target: Path) -> None:
    """Save the part from the frame on screen at `start` up to `end`, as H.264 and AAC. A photo is copied.

    Raises InputError if `target` exists, and BadVideoError for a fault of the file.
    """
    if target.exists():
        raise InputError(f"{target} exists already. Delete it, or give another path.")
    if not 0 <= start <= end:
        raise InputError(f"A moment cannot last from {start} to {end} s. Give a start from 0, and an end after it.")
    with staged(target, if_exists="refuse") as temporary:
        if kind_of(path.name) == "photo":
            shutil.copyfile(path, temporary)
            return
        try:
            _convert(path, start, end, temporary)
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise
            raise BadVideoError(f"it cannot be decoded ({error.strerror}); fetch or export it again") from error


def _convert(path: Path, start: float, end: float, target: Path) -> None:
    timeline = read_timeline(path, lambda: None)
    with open_video(path) as source, av.open(str(target), "w", "mp4", {"movflags": "faststart"}) as output:
        tracks: dict[int, _Picture | _Sound] = {}
        if timeline and start < timeline.duration and (stream := picture_stream(source)):
            tracks[stream.index] = picture = _Picture(stream, timeline, start, end, output)
            start, end = picture.start, picture.end
        if (sound := sound_stream(source, path, lambda: None)) and sound.codec_context and (tracks or not timeline):
            tracks[sound.index] = _Sound(sound, timeline.origin if timeline else None, start, end, output)
        # The picture's size is known only from its first frame, and nothing can be written before that.
        waiting: list[av.Packet] = []
        for packet in packets(source, lambda: None):
            if (track := tracks.get(packet.stream_index)) and not track.done:
                waiting += track.feed(packet)
            if all(track.begun or isinstance(track, _Sound) for track in tracks.values()):
                output.mux(waiting)
                waiting = []
            if all(track.done for track in tracks.values()):
                break
        for track in tracks.values():
            waiting += track.feed(None)
        if not (tracks and next(iter(tracks.values())).begun):
            raise BadVideoError(f"it has nothing to show or play at {start:.1f} s")
        output.mux(waiting)
        for track in tracks.values():
            output.mux(track.encoder.encode(None))


class _Picture:
    """Encodes the frames of the moment again, each at its own time."""

    def __init__(
        self, stream: VideoStream, timeline: Timeline, start: float, end: float, output: OutputContainer
    ) -> None:
        self.stream, self.timeline = stream, timeline
        self.first = int(np.searchsorted(timeline.times, start + SLACK_SECONDS, side="right")) - 1
        self.last = max(self.first, int(np.searchsorted(timeline.times, end - SLACK_SECONDS)) - 1)
        self.start = float(timeline.times[self.first])
        self.end = float(np.append(timeline.times, timeline.duration)[self.last + 1])
        # An earlier start gives a stream with intra refresh the time to show whole pictures.
        run_up = np.searchsorted(timeline.times, self.start - 10) if timeline.stamps_are_true else 0
        self.first_packet = int(timeline.needed_packets(np.array([run_up])).argmax())
        self.packet = self.position = -1
        self.begun = self.done = False
        stream.codec_context.thread_type = "AUTO"
        self.encoder = output.add_stream("libx264", stream.guessed_rate or 25, X264, time_base=CLOCK)

    def feed(self, packet: av.Packet | None) -> list[av.Packet]:
        """None empties the decoder."""
        self.packet += 1
        encoded = []
        for frame in _decoded(self.stream, packet) if self.packet >= self.first_packet else []:
            earlier, self.position = self.position, self.timeline.position_of(frame.pts, self.position)
            self.done |= self.position >= self.last
            if self.first <= self.position <= self.last and self.position > earlier:
                picture = self._upright(frame)
                picture.pts, picture.time_base = round((self.timeline.times[self.position] - self.start) / CLOCK), CLOCK
                picture.pict_type = av.video.frame.PictureType.NONE
                encoded += self.encoder.encode(picture)
        return encoded

    def _upright(self, frame: av.VideoFrame) -> av.VideoFrame:
        """With square pixels and even sides, as H.264 needs, and turned as its tag says."""
        turns = round(frame.rotation / 90) % 4
        if not self.begun:
            width = round(frame.width * (self.stream.sample_aspect_ratio or 1))
            self.size = width + width % 2, frame.height + frame.height % 2
            codec = self.encoder.codec_context
            codec.width, codec.height = self.size[::-1] if turns % 2 else self.size
            codec.color_primaries, codec.color_trc = frame.color_primaries, frame.color_trc
            if not frame.format.is_rgb and not frame.format.has_palette:
                codec.colorspace = frame.colorspace
            self.turns, self.begun = turns, True
        picture = frame.reformat(*self.size, "yuv420p", dst_color_range=ColorRange.MPEG)
        pixels, (width, height) = picture.to_ndarray(), self.size
        planes = [pixels[:height], *pixels[height:].reshape(2, height // 2, width // 2)]
        turned = np.concatenate([np.rot90(plane, self.turns).ravel() for plane in planes])
        rows = turned.reshape(-1, self.encoder.codec_context.width)
        return av.VideoFrame.from_ndarray(rows.view(np.uint8), "yuv420p")


class _Sound:
    """Encodes the sound of the moment, with silence in its gaps. Without an `origin`, time starts with the sound."""

    def __init__(
        self, stream: AudioStream, origin: float | None, start: float, end: float, output: OutputContainer
    ) -> None:
        self.stream, self.origin, self.start, self.end = stream, origin, start, end
        self.layout = "mono" if stream.codec_context.channels == 1 else "stereo"
        self.encoder = output.add_stream("aac", SOUND_RATE, layout=self.layout)
        self.form: tuple[str, str, int] | None = None
        self.clock, self.written = 0.0, 0
        self.begun = self.done = False

    def feed(self, packet: av.Packet | None) -> list[av.Packet]:
        """None empties the decoder."""
        if packet and packet.pts is not None and self.origin is not None:
            self.clock = float(packet.pts * packet.time_base) - self.origin
            if self.clock < self.start - 1:
                return []
        encoded = []
        for frame in _decoded(self.stream, packet):
            if self.origin is None and frame.pts is not None:
                self.origin = frame.time
            time, self.clock = self.clock, self.clock + frame.samples / frame.sample_rate
            self.done |= self.clock >= self.end
            if self.clock > self.start and time < self.end:
                encoded += self._write(self._resampled(frame), time)
        return encoded

    def _resampled(self, frame: av.AudioFrame) -> np.ndarray:
        """(channels, T)"""
        if self.form != (form := (frame.format.name, frame.layout.name, frame.sample_rate)):
            self.form, self.resampler = form, av.AudioResampler("fltp", self.layout, SOUND_RATE)
        nothing = np.empty((self.encoder.codec_context.layout.nb_channels, 0), np.float32)
        return np.concatenate([nothing, *(part.to_ndarray() for part in self.resampler.resample(frame))], axis=1)

    def _write(self, samples: np.ndarray, time: float) -> list[av.Packet]:
        gap = round((time - self.start) * SOUND_RATE) - self.written
        if not self.written or abs(gap) > JITTER_SECONDS * SOUND_RATE:
            samples = np.pad(samples, ((0, 0), (gap, 0))) if gap > 0 else samples[:, -gap:]
        samples = samples[:, : int(min((self.end - self.start) * SOUND_RATE - self.written, samples.shape[1]))]
        if not samples.size:
            return []
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", self.layout)
        frame.sample_rate, frame.pts = SOUND_RATE, self.written
        self.written, self.begun = self.written + frame.samples, True
        return self.encoder.encode(frame)


def _decoded(stream: VideoStream | AudioStream, packet: av.Packet | None) -> list:
    """A damaged packet is passed over, as in a player."""
    try:
        return stream.codec_context.decode(packet)
    except av.InvalidDataError:
        return []
