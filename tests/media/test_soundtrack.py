import tracemalloc

import numpy as np
import pytest

from teachtext.media.decode import decode
from teachtext.media.requests import SoundRequest
from teachtext.media.soundtrack import BadSoundError
from tests.media.files import pitch_of, remux, tones, write
from tests.tiny import tiny_whisper

RATE = 16000
SOUND = tones(4, 48000)
RISING = [400, 600, 800, 1000]


def windows_of(path, seconds=30):
    return [sample for _, sample in decode(path, [SoundRequest(rate=RATE, seconds=seconds)])]


def pitches_of(path):
    """The pitch near the start and the end of each second, which agree if the sound is in place; 0 for silence."""
    (window,) = windows_of(path)
    assert window.time == 0
    seconds = window.data[: round(len(window.data) / RATE) * RATE]
    seconds = np.pad(seconds, (0, -len(seconds) % RATE)).reshape(-1, RATE)
    early, late = ([pitch_of(second[at : at + 1000], RATE) for second in seconds] for at in (1200, 13800))
    assert early == late
    return early


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plain.mp4", {}),
        ("matroska.mkv", {}),
        ("transport.ts", {}),
        ("start_10s.mp4", {"start": 10}),
        ("mpeg4.avi", {"codec": "mpeg4", "options": {"bf": "2"}, "sound_codec": "mp2"}),
        ("mpeg2.mpg", {"codec": "mpeg2video", "options": {"bf": "2"}, "sound_codec": "mp2"}),
        ("opus.mkv", {"sound_codec": "libopus"}),
        ("pcm.mov", {"sound_codec": "pcm_s16le"}),
        ("8khz.mp4", {"sound": tones(4, 8000), "rate": 8000}),
        ("44khz_stereo.mp4", {"sound": np.outer(tones(4, 44100), np.int16([1, 0])), "rate": 44100, "layout": "stereo"}),
        ("centre_of_5.1.mp4", {"sound": np.outer(SOUND, np.int16([0, 0, 1, 0, 0, 0])), "layout": "5.1"}),
        ("no_picture.mp4", {"frames": []}),
        ("no_picture_starts_late.ts", {"frames": [], "start": 10}),
        ("one_frame.mp4", {"frames": [0]}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sound_has_its_true_pitch_at_its_true_time(name, options, tmp_path):
    assert pitches_of(write(tmp_path / name, **{"sound": SOUND, **options})) == RISING


def test_windows_join_up_to_exactly_the_track(tmp_path):
    sound = np.random.default_rng(0).integers(-9000, 9000, 5 * RATE + 4000, np.int16)
    windows = windows_of(write(tmp_path / "clip.mkv", sound=sound, rate=RATE, sound_codec="flac"), seconds=2)
    assert [window.time for window in windows] == [0, 2, 4]
    np.testing.assert_array_equal(np.concatenate([window.data for window in windows]), sound)


def test_sound_that_starts_late_or_early_keeps_its_place(tmp_path):
    assert pitches_of(write(tmp_path / "late.mkv", sound=SOUND[96000:], sound_start=2)) == [0, 0, 800, 1000]
    assert pitches_of(write(tmp_path / "early.mkv", sound=SOUND, frames=range(25, 100))) == RISING[1:]
    assert pitches_of(write(tmp_path / "edit_list.mp4", sound=SOUND, start=-1)) == RISING[1:]


def in_second(packet, second):
    return packet.stream.type == "audio" and second <= packet.pts * packet.time_base < second + 1


def test_a_gap_in_the_track_is_silence(tmp_path):
    whole = write(tmp_path / "whole.mkv", sound=SOUND)
    path = remux(whole, tmp_path / "clip.mkv", lambda packet: None if in_second(packet, 1) else packet)
    assert pitches_of(path) == [400, 0, 800, 1000]


def test_joined_broadcasts_play_on_even_at_another_rate_and_layout(tmp_path):
    first = write(tmp_path / "a.ts", frames=range(50), sound=SOUND[:96000], start=100, sound_codec="mp2")
    stereo = np.repeat(tones(4, 32000)[64000:], 2)
    second = write(tmp_path / "b.ts", frames=range(50), sound=stereo, rate=32000, layout="stereo", sound_codec="mp2")
    (path := tmp_path / "joined.ts").write_bytes(first.read_bytes() + second.read_bytes())
    assert pitches_of(path) == RISING


def test_a_short_track_gives_a_short_window(tmp_path):
    (window,) = windows_of(write(tmp_path / "clip.mp4", sound=SOUND[:24000]))
    assert len(window.data) / RATE == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("sound", [None, SOUND * 0, SOUND // 1000], ids=["no track", "zeros", "faint hum"])
def test_silence_gives_nothing(sound, tmp_path):
    assert windows_of(write(tmp_path / "clip.mp4", sound=sound)) == []


def test_a_little_damage_is_a_gap_and_much_fails_the_sound_alone(tmp_path, workspace, encoders):
    def wiped(name, share):
        def wipe(packet):
            if packet.stream.type == "audio" and 1.4 <= packet.pts * packet.time_base < 1.4 + 4 * share:
                packet.update(b"\x01" * packet.size)
            return packet

        return remux(write(tmp_path / "whole.mp4", sound=SOUND), tmp_path / name, wipe)

    assert pitches_of(wiped("little.mp4", 0.03)) == RISING
    with pytest.raises(BadSoundError, match="of its sound cannot be decoded"):
        windows_of(wiped("much.mp4", 0.5))
    experts = [encoders.dinov2, f"hf:{tiny_whisper(tmp_path / 'whisper')}"]
    result = workspace.extract("d", videos=tmp_path, experts=experts)
    assert [(own["computed"], own["failed"]) for own in result["features"].values()] == [(3, 0), (2, 1)]
    assert [(own["video"], own["new"]) for own in workspace.extract("d")["failures"]] == [("much.mp4", False)]


def test_memory_does_not_grow_with_the_length_of_the_sound(tmp_path):
    peaks = []
    for minutes in (1, 10):
        sound = np.tile(tones(4, 8000), 15 * minutes)
        path = write(tmp_path / f"{minutes}.mov", frames=[0], sound=sound, rate=8000, sound_codec="pcm_s16le")
        tracemalloc.start()
        assert sum(1 for _ in decode(path, [SoundRequest(rate=RATE, seconds=10)])) == 6 * minutes
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
