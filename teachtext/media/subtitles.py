"""Read subtitles with FFmpeg, from a file of their own or from a video's text tracks."""

import codecs
import html
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from teachtext.media.timeline import open_video

MAX_BYTES = 64 << 20
FORMATS = "srt,webvtt,ass"
# Cues that carry on a sentence are joined, within these limits.
MAX_GAP_SECONDS = 1.0
MAX_PHRASE_SECONDS = 10.0
SENTENCE_END = re.compile(r"[.!?…。！？؟।♪\])][\"'”’»」]*$")  # noqa: RUF001
# FFmpeg gives each cue as an event of the ASS format: eight fields, and then the text with its styles in braces.
STYLE = re.compile(r"(?<!\\)\{[^}]*\}")
DRAWING = re.compile(r"\{[^}]*\\p[1-9][^}]*\}[^{]*")
# Drones log their exposure and position as subtitles.
TELEMETRY = re.compile(r"\biso\W{0,3}\d{2,}", re.IGNORECASE)


class BadSubtitlesError(Exception):
    """A fault of the subtitles themselves, which trying again cannot mend."""


class Cue(NamedTuple):
    start: float
    end: float
    text: str


def read_file(path: Path) -> list[Cue]:
    """The phrases of a SubRip, WebVTT or ASS file, whatever its extension says."""
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise BadSubtitlesError(f"it is larger than the limit of {MAX_BYTES >> 20} MB; split it with its video")
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read().lstrip()
    except UnicodeDecodeError as error:
        raise BadSubtitlesError(f"it is not UTF-8 or UTF-16 text (byte {error.start}); save it as UTF-8") from error
    if not text:
        return []
    try:
        with av.open(io.BytesIO(text.encode()), "r", container_options={"format_whitelist": FORMATS}) as container:
            return _phrases(_cues(container, 0, origin=0.0))
    except av.FFmpegError as error:
        raise BadSubtitlesError("it is damaged, or not SubRip, WebVTT or ASS; export it again") from error


def text_tracks(path: Path) -> list[int]:
    """The indices of a video's subtitle streams that hold text and not pictures, the main one first."""
    with open_video(path, headers_only=True) as container:
        streams = [stream for stream in container.streams.subtitles if stream.codec_context]
        flags = av.stream.Disposition
        streams.sort(key=lambda stream: (flags.forced in stream.disposition, flags.default not in stream.disposition))
        return [stream.index for stream in streams if stream.codec_context.codec.text_sub]


def read_track(path: Path, index: int) -> list[Cue]:
    """The phrases of a video's text track, on the picture's clock."""
    try:
        with open_video(path) as container:
            picture = container.streams.best("video")
            origin = float((picture.start_time or 0) * (picture.time_base or 0)) if picture else 0.0
            return _phrases(_cues(container, index, origin))
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        raise BadSubtitlesError(f"its subtitle track {index} is damaged ({error.strerror}); export it again") from error


def _cues(container: InputContainer, index: int, origin: float) -> Iterator[Cue]:
    stream: Any = container.streams[index]
    for packet in container.demux(stream):
        if packet.size and packet.pts is not None:
            start = packet.pts * float(stream.time_base) - origin
            end = start + max(packet.duration or 0, 0) * float(stream.time_base)
            for event in stream.decode(packet):
                yield Cue(max(start, 0.0), max(end, 0.0), _plain(event.ass.decode(errors="replace")))


def _plain(event: str) -> str:
    """An event's text without styles, with its lines apart."""
    text = STYLE.sub("", DRAWING.sub("", event.split(",", 8)[-1]))
    for escape, meaning in ((r"\N", "\n"), (r"\n", "\n"), (r"\h", " "), (r"\{", "{"), ("\\\u2060", "\\")):
        text = text.replace(escape, meaning)
    return re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text)


def _phrases(cues: Iterable[Cue]) -> list[Cue]:
    """Whole sentences where the cues allow it, each on one line."""
    cues = sorted(cues, key=lambda cue: cue.start)
    if cues and all(TELEMETRY.search(cue.text) for cue in cues):
        return []
    phrases: list[Cue] = []
    for cue in _without_repeats(cues):
        if phrases and _carries_on(phrases[-1], cue):
            first = phrases.pop()
            cue = Cue(first.start, max(first.end, cue.end), f"{first.text} {cue.text}")
        phrases.append(cue)
    return phrases


def _without_repeats(cues: Iterable[Cue]) -> Iterator[Cue]:
    """Automatic captions scroll, so that each line is in several cues that touch. It is kept in the first."""
    shown: list[str] = []
    shown_until = 0.0
    for cue in cues:
        lines = [" ".join(line.split()) for line in cue.text.splitlines()]
        text = " ".join(line for line in lines if line and (cue.start > shown_until + 0.02 or line not in shown))
        shown, shown_until = lines, cue.end
        if any(map(str.isalnum, text)):
            yield cue._replace(text=text)


def _carries_on(phrase: Cue, cue: Cue) -> bool:
    close = cue.start - phrase.end <= MAX_GAP_SECONDS and cue.end - phrase.start <= MAX_PHRASE_SECONDS
    return close and not SENTENCE_END.search(phrase.text)
