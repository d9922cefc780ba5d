from itertools import pairwise

import numpy as np
import pytest

from teachtext.media import scenes, thumbnails
from teachtext.media.decode import decode
from teachtext.media.requests import FrameRequest
from tests.media.files import FPS, X264, number_of, picture, write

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


def samples_of(path, request=BY_CONTENT, threads=1):
    return [sample for _, sample in decode(path, [request], threads)]


@pytest.fixture
def decoded(monkeypatch):
    """The positions that are decoded for thumbnails."""
    positions, pictures = [], thumbnails.Pictures

    def noting(timeline, wanted, threads):
        positions.extend(wanted)
        return pictures(timeline, wanted, threads)

    monkeypatch.setattr(thumbnails, "Pictures", noting)
    return positions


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


def test_a_still_picture_is_one_frame_and_is_hardly_decoded(tmp_path, decoded):
    grain = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
    path = film(tmp_path / "a.mp4", 200, lambda time: grain, options={"g": "50", "qp": "20"})
    (sample,) = samples_of(path)
    assert sample.span == (0, pytest.approx(200, abs=0.2))
    assert len(decoded) <= 50
    assert sum(position % 50 == 0 for position in decoded) <= 6  # Of 20 key frames, most have the same bytes.


def test_a_screen_whose_key_frames_all_differ_is_hardly_decoded_and_keeps_its_events(tmp_path, decoded):
    """The first event fades in too gently to show in any packet. The second lasts 2 s."""
    slide, other = (np.random.default_rng(seed).integers(60, 160, (96, 128, 3), np.uint8) for seed in (0, 1))

    def draw(time):
        pixels = other.copy() if 131 <= time < 133 else slide + np.uint8(np.clip(time - 61, 0, 6) * 5)
        pixels[:2, :2] = round(time) % 256  # A clock.
        return pixels

    options = {"g": "10", "sc_threshold": "0", "qp": "20", "preset": "veryfast"}
    starts = [sample.span[0] for sample in samples_of(film(tmp_path / "a.mp4", 200, draw, options=options))]
    assert starts[-2:] == pytest.approx([131, 133], abs=0.21)
    assert len(starts) > 3 and all(60 < start < 68 for start in starts[1:-2])
    assert sum(position % 10 == 0 for position in set(decoded)) <= 35  # Of 100 key frames.


def test_with_little_to_spend_the_cuts_of_the_shortest_scene_are_placed_exactly(tmp_path, monkeypatch, decoded):
    edges = [0, 11.4, 21.4, 23.4, 35.4, 50]
    options = {"g": "10", "sc_threshold": "0", "preset": "veryfast"}
    path = film(tmp_path / "a.mp4", 50, lambda time: blotches(np.searchsorted(edges, time + 0.01)), options=options)
    monkeypatch.setattr(scenes, "_cut_in_packets", lambda *gap: (None, False))
    monkeypatch.setattr(scenes, "CUT_PIXELS_A_MINUTE", 30 * 48 * 64)
    assert [sample.span[0] for sample in samples_of(path)] == pytest.approx([0, 11, 21.4, 23.4, 35])
    assert all(position % 10 == 0 or 100 < position < 120 for position in decoded)


def test_threads_change_no_scene(tmp_path, monkeypatch):
    monkeypatch.setattr(thumbnails, "PIXELS_PER_THREAD", 1)
    path = film(tmp_path / "a.mp4", 60, lambda time: np.roll(blotches(int(time / 4.3)), round(time), axis=1))
    np.testing.assert_equal(samples_of(path, threads=3), samples_of(path))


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


def test_a_short_video_gives_key_frames_where_they_save_most_of_the_decoding(tmp_path):
    def draw(number):
        """The first frame is black, as where a video fades in."""
        pixels = picture(number)
        pixels[64:] = np.random.default_rng(0).integers(0, 256, (32, 128, 3))
        return pixels if number else pixels * 0

    path = write(tmp_path / "a.mp4", frames=range(240), draw=draw, options={**X264, "g": "30", "qp": "10"})
    samples, evenly = samples_of(path), samples_of(path, FrameRequest(frames=8, resize=(48, 64)))
    assert [number_of(sample.data[0]) for sample in evenly] == list(range(15, 240, 30))
    assert [number_of(sample.data[0]) for sample in samples] == [15, *range(30, 240, 30)]
    assert [sample.span for sample in samples] == [sample.span for sample in evenly]


def test_a_picture_that_has_not_changed_repeats_the_one_before(tmp_path):
    path = write(tmp_path / "a.mp4", draw=lambda number: blotches(int(number >= 40)), options={"qp": "10"})
    samples, evenly = samples_of(path), samples_of(path, FrameRequest(frames=8, resize=(48, 64)))
    assert [sample.repeats for sample in samples] == [False, True, True, False, True, True, True, True]
    assert [sample.time for sample in samples] == [sample.time for sample in evenly]
    assert all((samples[3].data == sample.data).all() for sample in samples[4:])
    assert not any(sample.repeats for sample in evenly)


def test_a_short_video_with_few_key_frames_keeps_its_evenly_spaced_frames(tmp_path):
    path = write(tmp_path / "a.mp4", options={**X264, "g": "60"})
    samples, evenly = samples_of(path), samples_of(path, FrameRequest(frames=8, resize=(48, 64)))
    assert [number_of(sample.data[0]) for sample in samples] == [6, 18, 31, 43, 56, 68, 81, 93]
    assert all((one.data == other.data).all() for one, other in zip(samples, evenly, strict=True))
    np.testing.assert_allclose([sample.span for sample in samples], list(pairwise(np.arange(9) / 2)), atol=0.04)
