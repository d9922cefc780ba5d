"""Sound that a first guess at the track, or at the mix, would miss."""

import hashlib

import av
import numpy as np
import pytest

from teachtext.media.playback import SOUND_RATE, footage
from teachtext.media.soundtrack import BadSoundError
from teachtext.store.segment import ABSENT
from teachtext.store.upkeep import compact
from tests.media.files import pitch_of, tones, write
from tests.media.test_playback import decoded
from tests.media.test_soundtrack import RATE, RISING, SOUND, pitches_of, windows_of
from tests.tiny import tiny_whisper

STEADY = np.tile(tones(1, 48000), 4)


def with_tracks(path, *sounds, codec="aac"):
    """A video with several sound tracks, of which the first is the default."""
    parts = [write(path.with_name(f".{at}.mov"), sound=sound, sound_codec=codec) for at, sound in enumerate(sounds)]
    readers = [av.open(str(part)) for part in parts]
    sources = [readers[0].streams.video[0], *(reader.streams.audio[0] for reader in readers)]
    with av.open(str(path), "w") as writer:
        streams = {source: writer.add_stream_from_template(source) for source in sources}
        for source in sources[2:]:
            streams[source].disposition = av.stream.Disposition(0)
        packets = [packet for reader in readers for packet in reader.demux() if packet.size]
        for packet in sorted(packets, key=lambda packet: packet.dts * packet.time_base):
            if packet.stream in streams:
                packet.stream = streams[packet.stream]
                writer.mux(packet)
    for reader in readers:
        reader.close()
    return path


def undecodable_first(path, second=SOUND):
    """As recent phones write it."""
    data = with_tracks(path, STEADY, second, codec="alac").read_bytes()
    path.write_bytes(data.replace(b"alac", b"apac", data.count(b"alac") // 2))
    return path


def silent_first(path):
    return with_tracks(path, SOUND * 0, SOUND * 0, SOUND, STEADY)


def out_of_phase(path, gain=1.0):
    return write(path, sound=np.outer(SOUND, [1, -gain]).astype(np.int16), layout="stereo")


@pytest.mark.parametrize("make", [undecodable_first, silent_first, out_of_phase, lambda path: out_of_phase(path, 0.9)])
def test_a_voice_is_found_and_played(make, tmp_path):
    path = make(tmp_path / "clip.mov")
    assert pitches_of(path) == RISING
    assert windows_of(path)[0].data.max() > 10000
    _, sound = decoded(footage(path).piece(0))
    assert pitch_of(sound[SOUND_RATE + 4000 : 2 * SOUND_RATE - 4000], SOUND_RATE) == 600


def test_a_browser_gets_the_file_only_if_it_would_play_the_encoded_track(tmp_path):
    assert footage(silent_first(tmp_path / "second.mp4")).direct_type is None
    assert footage(with_tracks(tmp_path / "first.mp4", SOUND, STEADY)).direct_type == "video/mp4"


def test_a_main_track_is_kept_however_late_its_sound_starts(tmp_path):
    late = np.where(np.arange(len(SOUND)) < 3 * 48000, 0, SOUND)
    assert pitches_of(with_tracks(tmp_path / "clip.mov", late, STEADY, codec="alac")) == [0, 0, 0, 1000]


def test_a_silent_track_does_not_hide_one_that_cannot_be_decoded(tmp_path):
    with pytest.raises(BadSoundError, match="not supported"):
        windows_of(undecodable_first(tmp_path / "clip.mov", SOUND * 0))


def test_channels_give_their_mean_except_in_the_seconds_in_which_they_cancel(tmp_path):
    left, right = 2 * np.random.default_rng(0).integers(-9000, 9000, (2, 4 * RATE), np.int16)
    right[:RATE], right[RATE : 2 * RATE] = 0, -left[RATE : 2 * RATE]
    expected = left // 2 + right // 2
    expected[RATE : 2 * RATE] = left[RATE : 2 * RATE]
    sound = np.stack([left, right], axis=1)
    (window,) = windows_of(write(tmp_path / "clip.mkv", sound=sound, rate=RATE, layout="stereo", sound_codec="flac"))
    np.testing.assert_array_equal(window.data, expected)


def test_retrying_computes_what_is_on_record_as_silent_or_failed_and_nothing_else(tmp_path, workspace):
    videos = tmp_path / "videos"
    videos.mkdir()
    write(videos / "good.mp4", sound=SOUND)
    workspace.extract("d", videos=videos, experts=f"hf:{tiny_whisper(tmp_path / 'whisper')}")
    (spec,) = workspace.datasets.pins("d").experts.values()
    silent, failed = (
        key_of(make(videos / name)) for make, name in [(silent_first, "a.mov"), (undecodable_first, "b.mov")]
    )
    workspace.cache.write(spec, {silent: ABSENT}, {failed: "its sound codec is not supported"})

    def counts(**options):
        (feature,) = workspace.extract("d", **options)["features"].values()
        return [feature[state] for state in ("computed", "cached", "absent", "failed")]

    assert counts() == [0, 1, 1, 1]
    assert counts(retry_failed=True) == [2, 1, 0, 0]
    ((_, rows),) = workspace.cache.open(spec).read([silent])
    assert len(rows.values) == 4
    compact(workspace.cache)
    assert counts() == [0, 3, 0, 0]
    np.testing.assert_array_equal(next(workspace.cache.open(spec).read([silent]))[1].values, rows.values)


def key_of(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()[:32]
