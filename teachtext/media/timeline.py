"""A first pass over a file's packets, with no decoding: when each frame is shown, and which packets it needs."""

import zlib
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from teachtext.base.kinds import kind_of

# Playlists and other formats that open further files or addresses are left out: a video is its own bytes.
CONTAINERS = "mov,matroska,avi,asf,flv,mpeg,mpegts,mpegvideo,m4v,h264,hevc,mxf,ogg,dv,gif"
SOUND_CONTAINERS = ("mp3", "aac", "wav", "flac", "aiff")
CUT_SHORT_SECONDS = 0.5
# In a broadcast stream, a step of the clock outside this range, in seconds, is a join between recordings.
CLOCK_STEPS = (-1.0, 10.0)
NO_STAMP = -(2**63)
MAX_HOURS = 24
MAX_SIDE = 8192
MAX_ASPECT = 50


class BadVideoError(Exception):
    """A fault of the file itself, which trying again cannot mend."""


def open_video(path: Path, headers_only: bool = False) -> InputContainer:
    formats = ",".join([CONTAINERS, *SOUND_CONTAINERS]) if kind_of(path.name) == "audio" else CONTAINERS
    # An absolute path, because FFmpeg takes "clip-12:30.mp4" for a URL. Tags need not be UTF-8.
    options = {"format_whitelist": formats, "protocol_whitelist": "file"}
    if headers_only:  # FFmpeg otherwise decodes a frame of each stream, to learn its form.
        options["codec_whitelist"] = "none"
    return av.open(str(path.absolute()), container_options=options)


def packets(container: InputContainer, tick: Callable[[], None]) -> Iterator[av.Packet]:
    """Every packet that holds data, on a clock that runs on across joins. `tick` is called for each."""
    may_jump = _is_broadcast(container)
    clocks: dict[int, tuple[int, int]] = {}  # For each stream: its shift, and its next packet's expected stamp.
    for packet in container.demux():
        tick()
        if not packet.size:
            continue
        if may_jump and packet.dts is not None:
            shift, expected = clocks.get(packet.stream_index, (0, packet.dts))
            if not CLOCK_STEPS[0] <= (packet.dts + shift - expected) * float(packet.time_base) <= CLOCK_STEPS[1]:
                shift = expected - packet.dts
            clocks[packet.stream_index] = shift, packet.dts + shift + (packet.duration or 1)
            packet.dts += shift
            if packet.pts is not None:
                packet.pts += shift
        yield packet


def picture_stream(container: InputContainer) -> VideoStream | None:
    """The moving picture, if there is one. Cover art is not one."""
    stream = container.streams.best("video")
    if not isinstance(stream, VideoStream) or stream.disposition & av.stream.Disposition.attached_pic:
        return None
    if stream.codec_context is None:
        raise BadVideoError("its video codec is not supported; convert it to H.264")
    check_size(stream.codec_context.width, stream.codec_context.height)
    return stream


def check_size(width: int, height: int) -> None:
    if max(width, height) > min(MAX_SIDE, MAX_ASPECT * min(width, height)):
        raise BadVideoError(
            f"its picture is {width}x{height}, and the limits are {MAX_SIDE} pixels a side and "
            f"a shape of {MAX_ASPECT}:1; scale or crop it"
        )


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """The shown frames in order of time, counted from the first. Packets are numbered in the file's order."""

    times: np.ndarray  # (frames,) seconds
    duration: float
    origin: float  # The first frame's own timestamp, in seconds.
    packets: np.ndarray  # (frames,) each frame's packet
    stamps: np.ndarray  # (packets,) timestamps, in the stream's units
    key_packets: np.ndarray
    stamps_are_true: bool
    pixels: int  # In a frame, as the stream starts.
    sizes: np.ndarray  # (frames,) bytes
    checksums: np.ndarray  # (frames,) of the key frames' bytes, and 0 for other frames

    @cached_property
    def is_key(self) -> np.ndarray:
        """(frames,)"""
        return np.isin(self.packets, self.key_packets)

    @cached_property
    def is_early_key(self) -> np.ndarray:
        """(frames,) Whether a key frame comes well before one is due, as encoders put one at a cut."""
        if not len(gaps := np.diff(self.key_packets)):
            return np.zeros(len(self.packets), bool)
        return np.isin(self.packets, self.key_packets[1:][gaps < 0.8 * np.quantile(gaps, 0.9)])

    @cached_property
    def _shown_stamps(self) -> np.ndarray:
        return self.stamps[self.packets]

    def position_of(self, stamp: int | None, previous: int) -> int:
        """Which frame a decoder has given, after the one at `previous`. It gives them in the order of display."""
        if self.stamps_are_true and stamp is not None:
            return int(np.searchsorted(self._shown_stamps, stamp, side="right")) - 1
        return min(previous + 1, len(self.times) - 1)

    def needed_packets(self, picked: np.ndarray) -> np.ndarray:
        """Which packets the picked frames depend on: those from a key frame up to each."""
        needed = np.zeros(len(self.stamps), bool)
        for packet in self.packets[picked]:
            group = np.searchsorted(self.key_packets, packet, side="right") - 1
            # In an open group, a frame shown before its key frame refers to the previous group too.
            if group > 0 and self.stamps[packet] < self.stamps[self.key_packets[group]]:
                group -= 1
            needed[self.key_packets[group] : packet + 1] = True
        return needed


def read_timeline(path: Path, tick: Callable[[], None]) -> Timeline | None:
    """List a file's frames; None if it has no picture. `tick` is called for each packet."""
    with open_video(path) as container:
        stream = picture_stream(container)
        if not _is_broadcast(container):
            _check_duration((container.duration or 0) / av.time_base)
        listed, start, end, cut = array("q"), np.inf, -np.inf, False
        for packet in packets(container, tick):
            cut = packet.is_corrupt
            stamp = packet.pts if packet.pts is not None else packet.dts
            if stamp is not None:
                unit = float(packet.time_base)
                start, end = min(start, stamp * unit), max(end, (stamp + (packet.duration or 0)) * unit)
            if stream and packet.stream_index == stream.index:
                flags = packet.is_keyframe, packet.is_discard, packet.pts is None
                content = packet.size, zlib.crc32(packet) if packet.is_keyframe else 0
                listed.extend((NO_STAMP if stamp is None else stamp, packet.duration or 0, *flags, *content))
        if stream and not listed:
            raise BadVideoError("its video track holds no frames; fetch or export it again")
        timeline = _timeline(container, stream, listed) if stream else None
        _check_whole(container, stream, timeline, start, end, cut)
        return timeline


def _timeline(container: InputContainer, stream: VideoStream, listed: array) -> Timeline:
    stamps, lengths, keys, hidden, unstamped, sizes, checksums = np.frombuffer(listed, np.int64).reshape(-1, 7).T
    unit = float(stream.time_base or 0)
    period = 1 / float(stream.guessed_rate or 25)
    if (stamps == NO_STAMP).any():  # Some packets have no time at all, as in a bare stream.
        start = round((stream.start_time or 0) * unit / period)
        stamps, lengths, unit = start + np.arange(len(stamps)), np.ones_like(stamps), period
    key_packets = np.flatnonzero(keys) if keys.any() else np.array([0])
    # AVI stores no order of display, so FFmpeg's timestamps for reordered frames are guesses.
    true = not unstamped.any() and not (container.format.name == "avi" and stream.codec_context.has_b_frames)
    first = key_packets[0]
    decodable = (np.arange(len(stamps)) >= first) & (stamps >= stamps[first])
    shown = np.flatnonzero(decodable & (hidden == 0))
    if not len(shown):
        raise BadVideoError("its video track shows no frames; fetch or export it again")
    shown = shown[np.argsort(stamps[shown], kind="stable")]
    times = (stamps[shown] - stamps[shown[0]]) * unit
    duration = float(times[-1] + (lengths[shown[-1]] * unit or period))
    _check_duration(duration)
    return Timeline(
        times=times,
        duration=duration,
        origin=float(stamps[shown[0]] * unit),
        packets=shown,
        stamps=stamps,
        key_packets=key_packets,
        stamps_are_true=bool(true),
        pixels=max(1, stream.codec_context.width * stream.codec_context.height),
        sizes=sizes[shown],
        checksums=checksums[shown],
    )


def _is_broadcast(container: InputContainer) -> bool:
    """Whether the format lets its clock jump. Its duration is then FFmpeg's guess, from the first and last stamps."""
    return bool(container.format.flags & av.format.Flags.ts_discont.value)


def _check_duration(seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise BadVideoError(f"it lasts {seconds / 3600:.0f} hours, and the limit is {MAX_HOURS}; split it into parts")


def _check_whole(
    container: InputContainer,
    stream: VideoStream | None,
    timeline: Timeline | None,
    start: float,
    end: float,
    cut: bool,
) -> None:
    """A file that was cut short often just ends, so compare what it holds with what its header promises."""
    if _is_broadcast(container):
        return  # Broadcast streams promise nothing, and may stop anywhere.
    if container.format.name in SOUND_CONTAINERS:
        return  # Their length is often a guess from the bit rate, or was never filled in by the recorder.
    # Some containers count their duration from zero and some from their first packet.
    held = max(end - min(start, 0), 0.0)
    promised = (container.duration or 0) / av.time_base
    if stream and stream.time_base and container.format.name == "avi":
        promised = float(stream.frames * stream.time_base)  # FFmpeg shortens the duration of a cut AVI.
    slack = CUT_SHORT_SECONDS + (np.diff(timeline.times).max(initial=0) if timeline else 0)
    if promised - held > slack or (cut and promised > held):
        raise BadVideoError(f"it is cut short: it holds {held:.1f} of {promised:.1f} s; fetch or export it again")
