"""Subtitles as people have them, beside a video and inside it."""

import av
import pytest

from teachtext.datasets.subtitles import sidecars
from teachtext.media.subtitles import BadSubtitlesError, read_file, read_track, text_tracks
from teachtext.pipeline.words import Line, as_webvtt
from tests import tiny

SRT = "1\n00:00:01,000 --> 00:00:02,500\nGrüße, <i>Tom</i>\n& Jerry.\n\n2\n00:00:04,000 --> 00:00:05,000\n你好。\n"
VTT = (
    "WEBVTT\n\nNOTE by hand\n\nfirst\n00:01.000 --> 00:02.500 align:start\n<v Ann>Grüße, <b>Tom</b>\n&amp; Jerry.\n\n"
    "00:04.000 --> 00:05.000\n你好。\n"
)
ASS = r"""[Script Info]
ScriptType: v4.00+

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Dialogue: 0,0:00:04.00,0:00:05.00,Default,,0,0,0,,你好。
Dialogue: 0,0:00:01.00,0:00:02.50,Default,Ann,0,0,0,,{\an8}Grüße, {\i1}Tom{\i0}\N& Jerry.
Dialogue: 0,0:00:03.00,0:00:04.00,Default,,0,0,0,,{\p1}m 0 0 l 100 0 100 100{\p0}
Comment: 0,0:00:06.00,0:00:07.00,Default,,0,0,0,,Check this line
"""
PHRASES = [(1.0, 2.5, "Grüße, Tom & Jerry."), (4.0, 5.0, "你好。")]


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "talk.srt").write_bytes(text.encode(encoding))
    return read_file(tmp_path / "talk.srt")


def with_tracks(video, target, *texts):
    """A Matroska copy of a video, with these subtitle files inside."""
    paths = [video]
    for number, text in enumerate(texts):
        paths.append(target.with_name(f".{number}.txt"))
        paths[-1].write_text(text, encoding="utf-8")
    sources = [av.open(str(path)) for path in paths]
    with av.open(str(target), "w") as output:
        streams = [output.add_stream_from_template(source.streams[0], opaque=True) for source in sources]
        for source, stream in zip(sources, streams, strict=True):
            with source:
                for packet in source.demux(source.streams[0]):
                    if packet.size:
                        packet.stream = stream
                        output.mux(packet)
    return target


@pytest.mark.parametrize("text", [SRT, VTT, ASS], ids=["srt", "vtt", "ass"])
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_every_format_and_encoding_gives_the_same_phrases(tmp_path, text, encoding, newline):
    assert read(tmp_path, text.replace("\n", newline), encoding) == PHRASES


def test_tracks_inside_a_video_give_the_same_phrases(tmp_path):
    tiny.write_video(tmp_path / "plain.mp4")
    video = with_tracks(tmp_path / "plain.mp4", tmp_path / "talk.mkv", SRT, ASS)
    assert text_tracks(tmp_path / "plain.mp4") == []
    assert [read_track(video, index) for index in text_tracks(video)] == [PHRASES, PHRASES]


def test_scrolling_captions_give_each_word_once_in_whole_sentences(tmp_path):
    text = (
        "WEBVTT\n\n00:00.000 --> 00:02.000\n \nwe<00:00:00.500><c> interview</c><00:00:01.000><c> every</c>\n\n"
        "00:02.000 --> 00:02.010\nwe interview every\n \n\n"
        "00:02.010 --> 00:04.000\nwe interview every\ncandidate twice\n\n"
        "00:09.000 --> 00:10.000\ncandidate twice\n"
    )
    assert read(tmp_path, text) == [(0, 4, "we interview every candidate twice"), (9, 10, "candidate twice")]


def test_exported_text_is_read_back_as_it_was(tmp_path):
    texts = ["a <b> & c --> d.", r"{x} in C:\New\hope.", "NOTE 1, 2, 3."]
    lines = [Line(3600 * hour, 3600 * hour + 1.5, text, "speech") for hour, text in enumerate(texts)]
    assert read(tmp_path, as_webvtt(lines)) == [line[:3] for line in lines]


@pytest.mark.parametrize("text", ["", "WEBVTT\n", "1\n00:00:00,000 --> 00:00:01,000\n[iso : 100] [shutter : 1/240]\n"])
def test_empty_files_and_the_logs_of_drones_have_no_phrases(tmp_path, text):
    assert read(tmp_path, text) == []


@pytest.mark.parametrize(("text", "cause"), [("<html>Not found</html>", "damaged"), (SRT[:50], "save it as UTF-8")])
def test_a_file_that_cannot_be_read_says_why(tmp_path, text, cause):
    with pytest.raises(BadSubtitlesError, match=cause):
        read(tmp_path, text, "cp1252")


def test_subtitle_files_go_to_the_video_that_they_name():
    videos = ["a/Talk.MP4", "a/talk.old.mp4", "a/talk.jpg", "b.mp4", "B.mp4", "c.mkv"]
    own = ["a/talk.SRT", "a/Talk.MP4.vtt", "a/talk.pt-BR.ass", "a/talk.en.forced.srt"]
    files = [*own, "a/talk.old.de.srt", "a/talk.2.srt", "talk.srt", "b.srt", "c.txt"]
    assert sidecars(videos, sorted(files)) == {
        "a/Talk.MP4": own,
        "a/talk.old.mp4": ["a/talk.old.de.srt"],
        "b.mp4": ["b.srt"],
    }
