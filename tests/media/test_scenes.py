from itertools import pairwise

import numpy as np
import pytest

from teachtext.media import scenes
from teachtext.media.decode import decode
from teachtext.media.requests import FrameRequest
from tests.media.files import FPS, number_of, write

BY_CONTENT = FrameRequest(frames=8, resize=(48, 64), by_content=True)
STEP = 5  # Files have 5 frames a second.
ENCODINGS = {
    "no key frame at a cut.mp4": {"options": {"g": "1000", "sc_threshold": "0", "preset": "veryfast"}},
    "a key frame at each cut.mkv": {"options": {"g": "100", "keyint_min": "1", "preset": "veryfast"}},
    "a key frame every 2 s.ts": {"options": {"g": "10", "sc_threshold": "0", "preset": "veryfast"}},
    "only key frames.mov": {"options": {"g": "1", "preset": "veryfast"}},
    "intra refresh.mp4": {"options": {"g": "20", "intra-refresh": "1", "sc_threshold": "0", "preset": "veryfast"}},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"g": "100", "sc_threshold": "1000000000", "qmax": "4"}},
}


def blotches(seed):
    return np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8).repeat(8, 0).repeat(8, 1)


def film(path, seconds, draw, **encoding):
    return write(path, frames=range(0, seconds * FPS, STEP), draw=lambda number: draw(number / FPS), **encoding)


def samples_of(path, request=BY_CONTENT):
    return [sample for _, sample in decode(path, [request])]


@pytest.mark.parametrize("name", ENCODINGS)
def test_each_event_gets_one_frame_with_its_span(tmp_path, name):
    """The second event is plain grey, which costs almost no bytes."""
    edges = [0, 11.4, 13.4, 30.6, 32.6, 41.2, 50]
    shown = [blotches(0), blotches(1), blotches(0), np.full((48, 64, 3), 128, np.uint8), blotches(0), blotches(2)]
    path = film(tmp_path / name, 50, lambda time: shown[np.searchsorted(edges, time + 0.01) - 1], **ENCODINGS[name])
    samples = samples_of(path)
    np.testing.assert_allclose([sample.span for sample in samples], list(pairwise(edges)), atol=0.21)
    for sample, pixels in zip(samples, shown, strict=True):
        assert sample.span[0] <= sample.time < sample.span[1]
        assert np.abs(sample.data[0] - pixels.astype(int)).mean() < 20


@pytest.mark.parametrize("codec", ["libx264", "libx265", "libvpx-vp9"])
def test_plain_colours_are_told_apart_though_they_cost_almost_no_bytes(tmp_path, codec):
    def draw(time):
        return np.full((96, 128, 3), (0, 250, 0) if 21 <= time < 23 else (200, 0, 0), np.uint8)

    options = {"g": "1000", "sc_threshold": "0", "x265-params": "scenecut=0:log-level=0:pools=none"}
    samples = samples_of(film(tmp_path / "a.mkv", 45, draw, codec=codec, options=options))
    assert [sample.span[0] for sample in samples] == pytest.approx([0, 21, 23], abs=0.21)


def test_a_still_picture_is_one_frame_and_is_hardly_decoded(tmp_path, monkeypatch):
    grain = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
    path = film(tmp_path / "a.mp4", 200, lambda time: grain, options={"g": "50", "qp": "20"})
    decoded, pictures = [], scenes.Pictures
    monkeypatch.setattr(scenes, "Pictures", lambda *args: decoded.extend(set(args[1])) or pictures(*args))
    (sample,) = samples_of(path)
    assert sample.span == (0, pytest.approx(200, abs=0.2))
    assert len(decoded) <= 50
    assert sum(position % 50 == 0 for position in decoded) <= 6  # Of 20 key frames, most have the same bytes.


@pytest.mark.parametrize("seed", range(3))
def test_busy_footage_is_tiled_by_a_bounded_number_of_frames(tmp_path, seed):
    cuts = np.random.default_rng(seed).uniform(0.2, 3, 200).cumsum()

    def draw(time):
        shot = np.searchsorted(cuts, time)
        return np.roll(blotches(shot), round(time * 5 * (shot % 3)), axis=1)

    samples = samples_of(film(tmp_path / "a.mp4", 120, draw))
    spans, times = np.array([sample.span for sample in samples]), np.array([sample.time for sample in samples])
    assert (spans[0, 0], spans[-1, 1]) == (0, pytest.approx(120, abs=0.2))
    assert (spans[1:, 0] == spans[:-1, 1]).all()
    assert ((spans[:, 0] <= times) & (times < spans[:, 1])).all()
    assert 24 <= len(samples) <= 2 * scenes.MAX_SCENES_A_MINUTE


def test_a_slow_change_with_no_cut_gets_more_frames(tmp_path):
    path = film(
        tmp_path / "a.mp4", 60, lambda time: (blotches(0) * (1 - time / 60) + blotches(1) * time / 60).astype(np.uint8)
    )
    assert 3 <= len(samples_of(path)) <= 10


def test_a_short_video_keeps_its_evenly_spaced_frames(tmp_path):
    path = write(tmp_path / "a.mp4")
    samples, evenly = samples_of(path), samples_of(path, FrameRequest(frames=8, resize=(48, 64)))
    assert [number_of(sample.data[0]) for sample in samples] == [6, 18, 31, 43, 56, 68, 81, 93]
    assert all((one.data == other.data).all() for one, other in zip(samples, evenly, strict=True))
    np.testing.assert_allclose([sample.span for sample in samples], list(pairwise(np.arange(9) / 2)), atol=0.04)
