import errno
import pickle
import subprocess
import sys

import pytest

from teachtext.base.errors import StorageError
from teachtext.datasets.subtitles import Subtitles
from teachtext.search.words import WordIndex, building
from teachtext.search.words.segment import WordSegment
from tests.search.words.archive import EXPERTS, find, found

DAMAGES = {
    "emptied": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "one byte": lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
}


@pytest.fixture(autouse=True)
def talks(archive):
    archive.add("a.mp4", "the zeppelin landed", "the server crashed").add("b.mp4", "quartz kiln", captions=["parrot"])


def files(folder):
    return sorted(folder.glob("[!.]*.safetensors"))


def test_only_new_words_are_indexed(archive):
    index, before = archive.index(), files(archive.folder)
    assert archive.index().is_current(archive.dataset, archive.pins)
    assert files(archive.folder) == before
    archive.add("a.mp4", "ERR_4012", source="ocr")
    assert not index.is_current(archive.dataset, archive.pins)
    assert found(archive.index(), "ERR_4012") == ["a.mp4"]
    assert files(archive.folder)[:-1] == before


def test_a_renamed_video_is_found_under_its_new_name_and_a_removed_one_is_not(archive):
    index = archive.index()
    archive.videos = {"c.mp4": archive.videos["a.mp4"]._replace(name="c.mp4")}
    assert not index.is_current(archive.dataset, archive.pins)
    assert found(archive.index(), "zeppelin") == ["c.mp4"]
    assert found(archive.index(), "quartz kiln") == []


def test_subtitles_come_and_go_while_the_dataset_stays_the_same(archive):
    spec = EXPERTS["ocr"]
    archive.add("en", "a tall giraffe", source="ocr").add("de", "eine Giraffe", source="ocr")
    keys = [archive.videos.pop(track).key for track in ("en", "de")]
    for tracks in ({"b.mp4": keys}, {}):
        index = archive.index()
        Subtitles(spec=spec, tracks=tracks).save(archive.subtitles)
        assert not index.is_current(archive.dataset, archive.pins)
        index = archive.index()
        assert found(index, "eine Giraffe", sources=["subtitles"]) == list(tracks)
        assert [line.text for line in index.lines("b.mp4", "subtitles")] == ["a tall giraffe"] * len(tracks)


def test_small_segments_are_merged_and_large_corpora_are_split(archive, monkeypatch):
    monkeypatch.setattr(building, "MOST_SMALL", 2)
    for number in range(6):
        index = archive.add(f"{number}.mp4", f"zebra{number}").index()
    assert len(files(archive.folder)) <= 9
    monkeypatch.setattr(building, "SEGMENT_LINES", 2)
    archive.folder = archive.folder.with_name("split")
    for query in ("zebra", "zebra3", "machine failed"):
        assert find(archive.index(), query) == find(index, query) != []


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
def test_damaged_files_are_built_again(archive, damage):
    expected, before = find(archive.index(), "zeppelin"), files(archive.folder)
    for path in before:
        path.write_bytes(damage(path.read_bytes()))
    assert find(archive.index(), "zeppelin") == expected != []
    assert len(files(archive.folder)) == len(before)
    assert not set(files(archive.folder)) & set(before)


def test_a_read_only_workspace_is_searched_from_memory(archive, monkeypatch, caplog):
    def refuse(*arguments):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(WordSegment, "save", refuse)  # Permissions would not stop root.
    assert found(archive.index(), "zeppelin") == ["a.mp4"]
    assert caplog.text.count("cannot be saved") == 1


def test_processes_build_one_index_at_once(archive, tmp_path):
    (tmp_path / "archive").write_bytes(pickle.dumps(archive))
    script = (
        "import pickle, sys; from tests.search.words.archive import found;"
        "archive = pickle.load(open(sys.argv[1], 'rb')); print(flush=True); input();"
        "print(*(found(archive.index(), '\"zeppelin\"') for _ in range(3)))"
    )
    command = [sys.executable, "-c", script, tmp_path / "archive"]
    processes = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
    assert [process.communicate()[0] for process in processes] == [b"['a.mp4'] ['a.mp4'] ['a.mp4']\n"] * 2
    assert len(find(archive.index(), "zeppelin")) == 1
    assert len(files(archive.folder)) == 3


def test_a_saved_index_matches_alike_and_keeps_no_word_of_a_removed_video(archive, tmp_path):
    for number in range(4):
        archive.add(f"{number}.mp4", "filler")
    archive.add("private.mp4", "confidential").index()
    del archive.videos["private.mp4"]
    index = archive.index()
    index.save(tmp_path / "saved", lambda spec: spec)
    opened = WordIndex.open(tmp_path / "saved", archive.cache, "cpu")
    assert opened.sources == index.sources == ["speech", "captions", "paths"]
    for query in ("zeppelin", "machine failed", "parrot"):
        assert found(opened, query) == found(index, query) != []
    saved = b"".join(path.read_bytes() for path in (tmp_path / "saved").iterdir())
    assert b"zeppelin" in saved
    assert b"confidential" not in saved and b"private" not in saved


def test_a_saved_index_that_lost_or_changed_a_file_is_refused(archive, tmp_path):
    folder = tmp_path / "saved"
    assert WordIndex.open(folder, archive.cache, "cpu").sources == []
    archive.index().save(folder, lambda spec: spec)
    for path in list(folder.iterdir()):
        data = path.read_bytes()
        path.write_bytes(data.replace(b"paths", b"pathz").replace(b"speech", b"speeck").replace(b"parrot", b"carrot"))
        with pytest.raises(StorageError, match="export it again"):
            WordIndex.open(folder, archive.cache, "cpu")
        path.unlink()
        with pytest.raises(StorageError, match="export it again"):
            WordIndex.open(folder, archive.cache, "cpu")
        path.write_bytes(data)
