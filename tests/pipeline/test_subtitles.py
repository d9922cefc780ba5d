"""Subtitles from the folder to the cache, and transcripts back out."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from teachtext.base.errors import InputError, MissingFeaturesError
from teachtext.cli import main
from teachtext.embeddings.registry import load_text_encoder
from teachtext.pipeline import subtitles
from teachtext.pipeline.words import transcripts, word_sources
from teachtext.search.words import WordIndex
from teachtext.store.segment import Rows
from tests import tiny
from tests.media.test_subtitles import with_tracks


def srt(text):
    return f"1\n00:00:00,100 --> 00:00:00,300\n{text}\n"


@pytest.fixture(scope="module")
def embedding(tmp_path_factory):
    return f"hf:{tiny.tiny_sentences(tmp_path_factory.mktemp('embedding') / 'text')}"


@pytest.fixture
def folder(workspace, encoders, embedding, monkeypatch, tmp_path):
    """The folder of the dataset "d", which has been extracted with two videos and no subtitles."""
    monkeypatch.setattr(subtitles, "EMBEDDING", embedding)
    (tmp_path / "videos").mkdir()
    tiny.write_video(tmp_path / "videos/a.mp4", colour=(200, 0, 0))
    tiny.write_video(tmp_path / "videos/b.mp4", colour=(0, 200, 0))
    workspace.extract("d", videos=tmp_path / "videos", experts=encoders.dinov2)
    return tmp_path / "videos"


def state(workspace):
    return workspace.datasets.load("d"), workspace.datasets.pins("d"), workspace.cache


def words(workspace):
    """The lines of each track, by video."""
    found = {}
    for source in word_sources(*state(workspace)):
        for name, keys in source.items.items():
            found[name] = [rows.words for _, rows in sorted(workspace.cache.open(source.spec).read(keys))]
    return found


def test_extract_follows_subtitles_and_changes_nothing_that_a_run_reads(workspace, folder):
    before = workspace.datasets.current("d"), workspace.datasets.pins("d")
    (folder / "a.srt").write_text(srt("a red screen"))
    (folder / "A.de.srt").write_text(srt("alles rot"))
    assert workspace.extract("d", dry_run=True)["subtitles"]["to_compute"] == 2
    assert words(workspace) == {}
    result = workspace.extract("d")
    assert result["subtitles"] == {"videos": 1, "computed": 2, "to_compute": 0, "failures": []}
    assert not result["skipped"]["others"]
    assert words(workspace) == {"a.mp4": [["a red screen"], ["alles rot"]]}
    assert (workspace.datasets.current("d"), workspace.datasets.pins("d")) == before

    (source,) = word_sources(*state(workspace))
    ((_, rows),) = workspace.cache.open(source.spec).read(source.items["a.mp4"][:1])
    assert np.allclose(rows.values, load_text_encoder(source.encoder, workspace.cache).encode(rows.words), atol=0.01)
    assert not workspace.cache_prune()["items"]
    assert workspace.extract("d")["subtitles"]["computed"] == 0

    (folder / "a.srt").write_text(srt("a tan screen"))
    (folder / "A.de.srt").rename(folder / "b.de.srt")
    assert workspace.extract("d")["subtitles"]["computed"] == 1
    assert words(workspace) == {"a.mp4": [["a tan screen"]], "b.mp4": [["alles rot"]]}

    folder.rename(folder.with_name("away"))
    workspace.extract("d")
    assert len(words(workspace)) == 2
    folder.with_name("away").rename(folder)
    for path in folder.glob("*.srt"):
        path.unlink()
    assert "subtitles" not in workspace.extract("d")
    assert word_sources(*state(workspace)) == []


def test_an_open_index_of_words_learns_that_subtitles_came_and_went(workspace, folder, tmp_path):
    def opened():
        return WordIndex.updated(tmp_path / "index", *state(workspace), "cpu")

    without = opened()
    (folder / "a.srt").write_text(srt("a red screen"))
    workspace.extract("d")
    assert not without.is_current(*state(workspace)[:2])
    index = opened()
    assert [line.text for line in index.lines("a.mp4", "subtitles")] == ["a red screen"]
    workspace.extract("d")
    assert index.is_current(*state(workspace)[:2])
    (folder / "a.srt").unlink()
    workspace.extract("d")
    assert not index.is_current(*state(workspace)[:2])


def test_shards_read_tracks_inside_and_beside_and_a_lost_feature_is_made_again(workspace, folder):
    with_tracks(folder / "a.mp4", folder / "c.mkv", srt("inside"))
    for name in "abc":
        (folder / f"{name}.srt").write_text(srt(f"beside {name}"))
    expected = {"a.mp4": [["beside a"]], "b.mp4": [["beside b"]], "c.mkv": [["beside c"], ["inside"]]}
    for shard in range(3):
        workspace.extract("d", shard=f"{shard}/3")
    assert words(workspace) == expected
    shutil.rmtree(workspace.cache.feature_folder(workspace.datasets.subtitles("d").spec))
    workspace.extract("d")
    assert words(workspace) == expected


def test_without_usable_subtitles_no_model_is_fetched_and_no_video_is_opened_twice(workspace, folder, monkeypatch):
    monkeypatch.delattr(subtitles, "new_spec")
    monkeypatch.delattr("teachtext.media.subtitles.text_tracks")
    assert "subtitles" not in workspace.extract("d")
    (folder / "a.srt").write_bytes(bytes(range(128)))
    for _ in range(2):
        result = CliRunner().invoke(main, ["extract", "d", "--workspace", str(workspace.path)])
        assert result.exit_code == 0
        assert "Left out a.srt: it is damaged" in result.output


def test_a_missing_model_and_a_damaged_record_stop_nothing(workspace, folder, embedding, monkeypatch, caplog):
    (folder / "a.srt").write_text(srt("hello"))
    monkeypatch.setattr(subtitles, "EMBEDDING", f"hf:{folder}")
    assert workspace.extract("d")["subtitles"]["to_compute"] == 1
    assert "next extract tries them again" in caplog.text
    monkeypatch.setattr(subtitles, "EMBEDDING", embedding)
    workspace.datasets.load("d").subtitles_record.write_text("{")
    workspace.extract("d")
    assert words(workspace) == {"a.mp4": [["hello"]]}


def pin_speech(workspace, version, rows):
    dataset, pins, cache = state(workspace)
    (other,) = pins.experts.values()
    spec = replace(other, family="speech", modality="speech", version=version, base=other, settings={})
    cache.write(spec, {video.key: rows for video in dataset.videos})
    workspace.datasets.pin("d", "experts/speech", spec)


def test_transcripts_come_from_subtitles_or_else_from_speech(workspace, folder, tmp_path):
    shutil.copy(folder / "b.mp4", folder / "b.mov")
    (folder / "a.srt").write_text(srt("written"))
    workspace.extract("d")
    pin_speech(workspace, 2, Rows(np.ones((1, 2)), np.array([62.0]), np.array([[61.0, 63.25]]), ["1 < 2"]))
    assert dict(transcripts(*state(workspace), ["a.mp4"])) == {"a.mp4": [(0.1, 0.3, "written", "subtitles")]}
    command = ["export", "d", "--transcripts", str(tmp_path / "out"), "--workspace", str(workspace.path)]
    assert "Wrote 3 transcripts" in CliRunner().invoke(main, command).output
    spoken = "WEBVTT\n\n00:01:01.000 --> 00:01:03.250\n1 &lt; 2\n"
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == {
        "a.vtt": "WEBVTT\n\n00:00:00.100 --> 00:00:00.300\nwritten\n",
        "b.mp4.vtt": spoken,
        "b.mov.vtt": spoken,
    }
    with pytest.raises(InputError, match="exists already"):
        workspace.export("d", transcripts=folder)


def test_speech_without_words_stays_pinned_and_says_how_to_get_them(workspace, folder, tmp_path, caplog):
    pin_speech(workspace, 1, Rows(np.ones((1, 2)), np.array([0.2])))
    assert workspace.extract("d")["features"]["experts/speech"]["cached"] == 2
    assert "teachtext extract d --experts speech" in caplog.text
    with pytest.raises(MissingFeaturesError, match="without the words"):
        workspace.export("d", transcripts=tmp_path / "out")
    assert not (tmp_path / "out").exists()
