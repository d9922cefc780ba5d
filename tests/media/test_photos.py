import av
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import Base

from teachtext.media.decode import decode
from teachtext.media.photos import read_photo
from teachtext.media.requests import FrameRequest, SoundRequest
from teachtext.media.timeline import BadVideoError
from tests.media.files import number_of, picture, pitch_of, tones, write

REQUESTS = [
    FrameRequest(frames=8, resize=96, by_content=True),
    FrameRequest(frames=8, resize=96, clip_length=4),
    SoundRequest(rate=16000, seconds=1),
]


@pytest.mark.parametrize("name", ["a.JPG", "a.png", "a.webp", "a.heic", "a.tif"])
def test_a_photo_is_one_upright_frame_with_no_motion_or_sound(tmp_path, name):
    exif = Image.Exif()
    exif[Base.Orientation] = 6
    Image.fromarray(np.rot90(picture(77))).save(tmp_path / name, exif=exif.tobytes())
    ((request, sample),) = decode(tmp_path / name, REQUESTS)
    assert (request, sample.time, sample.span, sample.data.shape) == (0, 0, (0, 0), (1, 96, 128, 3))
    assert number_of(sample.data[0]) == 77


def test_transparent_and_deep_photos_look_as_in_a_viewer(tmp_path):
    logo = np.zeros((4, 4, 4), np.uint8)
    logo[0, 0, 3] = 255
    Image.fromarray(logo).save(tmp_path / "logo.png")
    assert np.asarray(read_photo(tmp_path / "logo.png"))[0, :2, 0].tolist() == [0, 255]
    Image.fromarray(np.full((4, 4), 128 << 8, np.uint16)).save(tmp_path / "deep.png")
    assert (np.asarray(read_photo(tmp_path / "deep.png")) == 128).all()


def test_a_photo_that_is_cut_short_is_a_fault_of_the_file(tmp_path):
    Image.fromarray(picture(1)).save(path := tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes()[:-400])
    with pytest.raises(BadVideoError, match="damaged"):
        list(decode(path, REQUESTS))


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp3", "mp3"), ("a.wav", "pcm_s16le"), ("a.flac", "flac"), ("a.m4a", "aac")]
)
def test_an_audio_file_has_sound_alone(tmp_path, name, codec):
    samples = list(decode(write(tmp_path / name, frames=[], sound=tones(2, 48000), sound_codec=codec), REQUESTS))
    assert [(request, pitch_of(sample.data, 16000)) for request, sample in samples] == [(2, 400), (2, 600)]


def test_cover_art_is_no_picture(tmp_path):
    def as_cover(stream):
        stream.disposition = av.stream.Disposition.attached_pic

    cover = {"frames": [0], "codec": "mjpeg", "pixels": "yuvj420p", "options": {}, "prepare": as_cover}
    path = write(tmp_path / "a.mp3", sound=tones(2, 48000), sound_codec="mp3", **cover)
    with av.open(str(path)) as container:
        assert container.streams.video
    assert {request for request, _ in decode(path, REQUESTS)} == {2}
