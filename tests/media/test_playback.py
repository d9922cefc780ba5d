import io

import av
import numpy as np
import pytest
from PIL import Image

from teachtext.media.playback import PIECE_SECONDS, SOUND_RATE, footage
from tests.media.files import FPS, number_of, picture, pitch_of, tones, write
from tests.media.test_decode import ORDINARY


def decoded(piece):
    with av.open(io.BytesIO(piece)) as container:
        frames = list(container.decode())
    pictures = [own.to_ndarray(format="rgb24") for own in frames if isinstance(own, av.VideoFrame)]
    return pictures, np.concatenate([own.to_ndarray()[0] for own in frames if isinstance(own, av.AudioFrame)])


@pytest.mark.parametrize("name", ORDINARY)
def test_thumbnails_and_pieces_show_the_right_frames_upright_with_their_sound(tmp_path, name):
    options = {**ORDINARY[name], **({"sound": tones(6, 48000)} if "sound" in ORDINARY[name] else {})}
    found = footage(write(tmp_path / name, **{"frames": range(6 * FPS), **options}))
    # AVI stores no order of display, so a reordered frame's time is a guess.
    slack = 3 if name.endswith(".avi") else 0
    assert found.duration == pytest.approx(6, abs=0.15)
    for number in (0, 61, 149):
        still = np.asarray(Image.open(io.BytesIO(found.thumbnail(number / FPS, 480))))
        assert number_of(still) == pytest.approx(number, abs=slack)
        assert still[5, 5, 0] > 200 > still[5, 5, 1]
        assert still.shape[1] / still.shape[0] == pytest.approx(4 / 3, abs=0.05)
    pictures, sound = decoded(found.piece(1))
    assert [number_of(own) for own in pictures[:50]] == pytest.approx(range(PIECE_SECONDS * FPS, 150), abs=slack)
    assert np.abs(pictures[0][10, 80].astype(int) - still[10, 80]).max() < 12
    if "sound" in options:
        assert [pitch_of(own[4000:-4000], SOUND_RATE) for own in np.split(sound[: 2 * SOUND_RATE], 2)] == [1200, 1400]
    else:
        assert np.abs(sound).max() < 1e-3


def test_a_joined_recording_keeps_the_clock_that_extraction_used(tmp_path):
    draws = picture, lambda number: picture(number + 100)
    parts = [write(tmp_path / f"{own}.ts", frames=range(100), draw=draw) for own, draw in enumerate(draws)]
    (tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    found = footage(tmp_path / "joined.ts")
    assert found.duration == pytest.approx(8, abs=0.1)
    assert number_of(np.asarray(Image.open(io.BytesIO(found.thumbnail(6, 480))))) == 150


def test_sound_alone_plays_over_a_black_picture(tmp_path):
    pictures, sound = decoded(footage(write(tmp_path / "sound.mp4", frames=(), sound=tones(2, 48000))).piece(0))
    assert (pictures[0].max() < 5, pitch_of(sound[4000:40000], SOUND_RATE)) == (True, 400)
