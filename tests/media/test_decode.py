import io
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from teachtext.media.decode import decode
from teachtext.media.requests import FrameRequest, SoundRequest
from teachtext.media.timeline import BadVideoError, open_video
from tests.media.files import FPS, GREEN, RED, X264, cut, number_of, picture, remux, tones, write

SOUND = tones(4, 48000)
X265 = {"preset": "ultrafast", "x265-params": "log-level=none:pools=none:keyint=25:open-gop=1:bframes=3:b-adapt=0"}
OPEN_GOP = {**X264, "x264-params": "open-gop=1", "g": "22"}
VP9 = {"codec": "libvpx-vp9", "options": {"g": "25", "deadline": "realtime", "cpu-used": "8"}}
MPEG = {"g": "22", "bf": "2", "qmax": "4"}
FAST_START = {"movflags": "+faststart"}


def turned(degrees):
    """Stored on its side or upside down, with a tag that undoes it."""
    return {
        "draw": lambda number: np.ascontiguousarray(np.rot90(picture(number), -degrees // 90)),
        "prepare": lambda stream: stream.set_display_rotation(degrees),
    }


def tagged(**values):
    return lambda stream: [setattr(stream.codec_context, name, value) for name, value in values.items()]


ORDINARY = {
    "plain.mp4": {"sound": SOUND},
    "Été à 東京 (take 2).MP4": {},
    "matroska.mkv": {"sound": SOUND},
    "transport.ts": {"sound": SOUND},
    "flash.flv": {},
    "bare.h264": {},
    "start_10s.mp4": {"start": 10, "sound": SOUND},
    "fragmented.mp4": {"container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "open_gop.mp4": {"options": OPEN_GOP},
    "open_gop.ts": {"options": OPEN_GOP},
    "one_group.mp4": {"options": {**X264, "g": "250"}},
    "intra_refresh.mp4": {"options": {**X264, "intra-refresh": "1"}},
    "hevc_open_gop_10bit.mp4": {"codec": "libx265", "options": X265, "pixels": "yuv420p10le"},
    "h264.avi": {},
    "h264_no_reordering.avi": {"options": {**X264, "bf": "0"}},
    "mpeg4.avi": {"codec": "mpeg4", "options": MPEG, "sound": SOUND, "sound_codec": "mp2"},
    "mpeg2.mpg": {"codec": "mpeg2video", "options": MPEG, "sound": SOUND, "sound_codec": "mp2"},
    "windows.wmv": {"codec": "wmv2", "options": {"qmax": "4"}},
    "av1.mp4": {"codec": "libsvtav1", "options": {"preset": "12", "g": "25"}},
    "no_duration.webm": {**VP9, "container_options": {"live": "1"}},
    "animated.gif": {"codec": "gif", "options": {}, "pixels": "rgb8"},
    "rotate90.mp4": turned(90),
    "rotate180.mov": turned(180),
    "rotate270.mp4": turned(-90),
    "odd_size.mp4": {"draw": lambda number: np.pad(picture(number), ((0, 1), (0, 1), (0, 0))), "pixels": "yuv444p"},
    "anamorphic.mp4": {
        "draw": lambda number: picture(number)[:, ::2].copy(),
        "prepare": tagged(sample_aspect_ratio=Fraction(2)),
    },
    "bt709_full_range.mp4": {
        "colours": {"dst_colorspace": "ITU709", "dst_color_range": "JPEG"},
        "prepare": tagged(colorspace=1, color_range=2),
    },
}


def frames_of(path, count=8, threads=1, **options):
    return [sample for _, sample in decode(path, [FrameRequest(frames=count, resize=96, **options)], threads)]


def numbers_of(samples):
    return [number_of(sample.data[0]) for sample in samples]


def assert_on_time(samples, first=0):
    assert numbers_of(samples) == [first + round(sample.time * FPS) for sample in samples]


@pytest.mark.parametrize("name", ORDINARY)
def test_frames_are_the_right_ones_upright_in_true_colours_and_equal_to_a_full_decode(name, tmp_path):
    path = write(tmp_path / name, **ORDINARY[name])
    every = frames_of(path, 100)
    assert numbers_of(every) == list(range(100))
    assert_on_time(every)
    (pixels,) = every[0].data
    assert pixels.shape in [(96, 128, 3), (96, 127, 3)]
    channels = 2 if "gif" in name else 3  # This palette has only four blues.
    np.testing.assert_allclose(pixels[10, [10, 100], :channels], np.array([RED, GREEN])[:, :channels], atol=6)
    for count, threads in ((1, 1), (3, 1), (7, 4), (8, 1), (13, 2), (23, 1)):
        picked = frames_of(path, count, threads)
        assert numbers_of(picked) == [(2 * index + 1) * 50 // count for index in range(count)]
        np.testing.assert_array_equal([s.data for s in picked], [every[number].data for number in numbers_of(picked)])


def test_asking_for_every_frame_gives_those_of_a_plain_decode(tmp_path):
    path = write(tmp_path / "clip.mp4", options=OPEN_GOP)
    with av.open(str(path)) as container:
        plain = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    np.testing.assert_array_equal([sample.data[0] for sample in frames_of(path, 100)], plain)


@pytest.mark.parametrize("name", ["plain.mp4", "open_gop.ts", "hevc_open_gop_10bit.mp4", "av1.mp4", "mpeg4.avi"])
def test_an_ordinary_file_is_decoded_in_one_pass(name, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr("teachtext.media.decode.open_video", lambda path: opened.append(path) or open_video(path))
    requests = [FrameRequest(frames=23, resize=32), SoundRequest(rate=16000, seconds=30)]
    assert len(list(decode(write(tmp_path / name, **{"sound": SOUND, **ORDINARY[name]}), requests))) == 24
    assert len(opened) == 1


def test_a_relative_name_that_looks_like_an_address_is_a_file(tmp_path, monkeypatch):
    path = write(tmp_path / "clip-12:30.mp4")
    monkeypatch.chdir(tmp_path)
    assert numbers_of(frames_of(path.relative_to(tmp_path), 2)) == [25, 75]


def test_a_title_need_not_be_utf8(tmp_path):
    path = write(tmp_path / "clip.mkv", prepare=lambda stream: stream.metadata.update(title="cafXX"))
    path.write_bytes(path.read_bytes().replace(b"cafXX", b"caf\xe9 "))
    assert numbers_of(frames_of(path, 2)) == [25, 75]


def test_a_variable_frame_rate_is_sampled_by_time(tmp_path):
    samples = frames_of(write(tmp_path / "clip.mp4", frames=[*range(0, 50, 5), *range(50, 100)]), 4)
    assert numbers_of(samples) == [10, 35, 62, 87]
    assert_on_time(samples)


def test_frames_that_an_edit_list_hides_are_not_shown(tmp_path):
    samples = frames_of(write(tmp_path / "clip.mp4", start=-0.6), 85)
    assert numbers_of(samples) == list(range(15, 100))
    assert_on_time(samples, first=15)


def test_one_frame_is_given_once_and_repeated_to_fill_a_clip(tmp_path):
    path = write(tmp_path / "clip.mp4", frames=[0])
    assert numbers_of(frames_of(path)) == [0]
    assert [sample.data.shape for sample in frames_of(path, clip_length=8)] == [(8, 96, 128, 3)]


def test_a_long_video_gets_a_frame_every_five_seconds(tmp_path):
    samples = frames_of(write(tmp_path / "clip.mp4", frames=range(0, 600 * FPS, FPS), options={"bf": "0"}))
    assert np.diff([0, *(sample.time for sample in samples), 600]).max() <= 5


@pytest.mark.parametrize("options", [X264, OPEN_GOP], ids=["closed", "open"])
def test_a_broadcast_that_starts_inside_a_group_starts_at_its_first_whole_frame(options, tmp_path):
    path = cut(write(tmp_path / "clip.ts", options=options), start=0.3)
    samples = frames_of(path, 100)
    first = numbers_of(samples)[0]
    assert 25 < first <= 50
    assert numbers_of(samples) == list(range(first, 100))
    assert_on_time(samples, first)
    assert_on_time(frames_of(path, 5), first)


@pytest.mark.parametrize("second_start", [0, 5000], ids=["clock goes back", "clock leaps ahead"])
def test_joined_broadcasts_play_on_even_at_another_size(second_start, tmp_path):
    first = write(tmp_path / "a.ts", frames=range(50), start=100)
    second = write(tmp_path / "b.ts", frames=range(50, 100), start=second_start, draw=lambda n: picture(n)[::2, ::2])
    (path := tmp_path / "joined.ts").write_bytes(first.read_bytes() + second.read_bytes())
    samples = frames_of(path, 4)
    assert numbers_of(samples) == [12, 37, 62, 87]
    assert_on_time(samples)
    assert {sample.data.shape for sample in samples} == {(1, 96, 128, 3)}


def with_cover(source, target, disposition):
    """Put a blue still before the file's own streams."""
    Image.new("RGB", (96, 96), "blue").save(still := io.BytesIO(), "JPEG")
    with av.open(str(source)) as reader, av.open(str(target), "w") as writer:
        cover = writer.add_stream("mjpeg", FPS, width=96, height=96, pix_fmt="yuvj420p")
        own = writer.add_stream_from_template(reader.streams[0])
        cover.disposition, own.disposition = disposition, av.stream.Disposition.default.value
        packet = av.Packet(still.getvalue())
        packet.stream, packet.pts, packet.dts, packet.is_keyframe = cover, 0, 0, True
        writer.mux(packet)
        for packet in reader.demux():
            if packet.size:
                packet.stream = own
                writer.mux(packet)
    return target


def test_cover_art_is_never_the_picture(tmp_path):
    assert numbers_of(frames_of(with_cover(write(tmp_path / "a.mp4"), tmp_path / "a.mkv", 0), 2)) == [25, 75]
    song = write(tmp_path / "song.mp4", frames=[], sound=SOUND)
    covered = with_cover(song, tmp_path / "covered.mp4", av.stream.Disposition.attached_pic.value)
    requests = [FrameRequest(frames=8, resize=96), SoundRequest(rate=16000, seconds=30)]
    for path in (song, covered):
        assert [request for request, _ in decode(path, requests)] == [1]


def test_samples_do_not_depend_on_the_other_requests(tmp_path):
    path = write(tmp_path / "clip.mp4", options=OPEN_GOP, sound=SOUND)
    requests = [
        FrameRequest(frames=3, resize=(32, 32)),
        SoundRequest(rate=16000, seconds=1),
        FrameRequest(frames=8, resize=48, crop=(40, 40), clip_length=4),
        SoundRequest(rate=48000, seconds=3),
    ]
    together = list(decode(path, requests))
    for index, (request, count) in enumerate(zip(requests, (3, 4, 2, 2), strict=True)):
        alone = [sample for _, sample in decode(path, [request])]
        assert len(alone) >= count
        np.testing.assert_equal([sample for own, sample in together if own == index], alone)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("clip.mp4", {"container_options": FAST_START}),
        ("clip.mkv", {}),
        ("clip.webm", {**VP9, "sound_codec": "libopus"}),
        ("clip.avi", {"codec": "mpeg4", "options": MPEG, "sound_codec": "mp2"}),
        ("clip.flv", {}),
        ("sound.mp4", {"frames": [], "container_options": FAST_START}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_was_cut_short_is_named_so(name, options, tmp_path):
    with pytest.raises(BadVideoError, match=r"cut short: it holds [12]\.\d of 4\.\d s"):
        frames_of(cut(write(tmp_path / name, sound=SOUND, **options), end=0.6))


def test_files_that_are_not_videos_are_named_so(tmp_path):
    cut(write(tmp_path / "no_index.mp4"), end=0.6)
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "page.mp4").write_text("<!DOCTYPE html><title>Not found</title>")
    for path in tmp_path.iterdir():
        with pytest.raises(BadVideoError, match="damaged, or not a video"):
            frames_of(path)


def test_a_playlist_does_not_stand_for_the_file_that_it_names(tmp_path):
    write(tmp_path / "other.mp4")
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(BadVideoError, match="not a video"):
        frames_of(tmp_path / "list.mp4")


def test_a_missing_file_is_no_fault_of_its_contents(tmp_path):
    with pytest.raises(FileNotFoundError):
        frames_of(tmp_path / "gone.mp4")


@pytest.mark.parametrize("threads", [1, 4])
def test_a_damaged_stretch_fails_the_video(threads, tmp_path):
    def wipe(packet):
        if 1 <= packet.dts * packet.time_base < 3:
            packet.update(b"\xff" * packet.size)
        return packet

    with pytest.raises(BadVideoError, match="damaged"):
        frames_of(remux(write(tmp_path / "whole.mp4"), tmp_path / "clip.mp4", wipe), threads=threads)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frames": [0], "draw": lambda _: np.zeros((200, 8200, 3), np.uint8)}, "8200x200, and the limits are 8192"),
        ({"frames": [0], "draw": lambda _: np.zeros((16, 1600, 3), np.uint8)}, "a shape of 50:1"),
        ({"frames": [0, 25 * 3600 * FPS]}, "25 hours, and the limit is 24"),
    ],
)
def test_a_video_past_a_limit_is_refused(options, message, tmp_path):
    with pytest.raises(BadVideoError, match=message):
        frames_of(write(tmp_path / "clip.mkv", **options))
