import av
import numpy as np
import pytest
from PIL import Image

from teachtext.base.errors import InputError
from teachtext.media.cut import cut, cut_suffix
from teachtext.media.timeline import BadVideoError
from tests.media.files import number_of, pitch_of, tones, write


def frames_of(path):
    with av.open(str(path)) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def sound_of(path):
    with av.open(str(path)) as container:
        return np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])


@pytest.mark.parametrize(("name", "start"), [("a.mp4", 0), ("a.mkv", 0), ("a.ts", 7), ("a.avi", 0)])
def test_a_moment_has_exactly_its_frames_and_its_sound(tmp_path, name, start):
    codec = "pcm_s16le" if name == "a.avi" else "aac"
    source = write(tmp_path / name, sound=tones(4, 44100), rate=44100, start=start, sound_codec=codec)
    cut(source, 1.2, 3.0, tmp_path / "cut.mp4")
    frames, sound = frames_of(tmp_path / "cut.mp4"), sound_of(tmp_path / "cut.mp4")
    assert [number_of(pixels) for _, pixels in frames] == list(range(30, 75))
    assert (frames[0][0], frames[-1][0], frames[0][1].shape) == (0, pytest.approx(1.76), (96, 128, 3))
    assert len(sound) / 48000 == pytest.approx(1.8, abs=0.06)
    assert [pitch_of(sound[at : at + 9600], 48000) for at in (0, 24000, 43200)] == [600, 600, 800]


def test_a_turned_video_comes_out_upright(tmp_path):
    source = write(tmp_path / "a.mp4", prepare=lambda stream: stream.set_display_rotation(90))
    cut(source, 2, 2, tmp_path / "cut.mp4")
    ((_, pixels),) = frames_of(tmp_path / "cut.mp4")
    assert pixels.shape == (128, 96, 3)
    assert number_of(np.rot90(pixels, -1)) == 50


def test_audio_gives_sound_alone_and_a_photo_a_copy(tmp_path):
    source = write(tmp_path / "a.mp3", frames=[], sound=tones(4, 48000), sound_codec="mp3")
    cut(source, 2, np.inf, target := tmp_path / f"cut{cut_suffix(source)}")
    assert target.suffix == ".m4a"
    assert pitch_of(sound_of(target)[:24000], 48000) == 800
    assert len(sound_of(target)) / 48000 == pytest.approx(2, abs=0.06)
    Image.new("RGB", (4, 4)).save(photo := tmp_path / "a.JPG")
    cut(photo, 0, 0, target := tmp_path / f"cut{cut_suffix(photo)}")
    assert target.read_bytes() == photo.read_bytes()


def test_nothing_is_replaced_and_a_failure_leaves_nothing(tmp_path):
    source = write(tmp_path / "a.mp4")
    with pytest.raises(InputError, match="exists already"):
        cut(source, 0, 1, source)
    with pytest.raises(BadVideoError, match="nothing to show"):
        cut(source, 9, 10, tmp_path / "cut.mp4")
    assert list(tmp_path.iterdir()) == [source]
