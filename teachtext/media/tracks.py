"""Choose which of a file's sound tracks is encoded and played."""

from collections.abc import Callable
from pathlib import Path

from av.audio.stream import AudioStream
from av.container import InputContainer

from teachtext.media.requests import SoundRequest
from teachtext.media.soundtrack import Soundtrack
from teachtext.media.timeline import open_video, packets

LISTENING = SoundRequest(rate=16000, seconds=1)


def sound_stream(container: InputContainer, path: Path, tick: Callable[[], None]) -> AudioStream | None:
    """The main track or, if that is silent or cannot be decoded, the first other one that can be heard.

    Phones put spatial sound that FFmpeg cannot decode before plain sound, and screen recorders put a silent desktop
    before the microphone. `container` is the open file at `path`; none of its packets is read.
    """
    main = container.streams.best("audio")
    if not isinstance(main, AudioStream):
        return None
    streams = [main, *(stream for stream in container.streams.audio if stream.index != main.index)]
    if len(streams) == 1:
        return main
    heard = _heard(path, [stream.index for stream in streams if stream.codec_context], tick)
    return next((stream for stream in streams if stream.index in heard), main)


def _heard(path: Path, indices: list[int], tick: Callable[[], None]) -> set[int]:
    """Those of the tracks that have sound. It stops listening once the first has some."""
    heard = set()
    with open_video(path) as container:
        streams = [stream for stream in container.streams.audio if stream.index in indices]
        tracks = {stream.index: Soundtrack(stream, None, {0: LISTENING}) for stream in streams}
        for packet in packets(container, tick):
            index = packet.stream_index
            if index not in tracks or index in heard:
                continue
            if list(tracks[index].feed(packet)) and not tracks[index].is_damaged:
                heard.add(index)
                if index == indices[0]:
                    return heard
        for index, track in tracks.items():
            if list(track.finish()) and not track.is_damaged:
                heard.add(index)
    return heard
