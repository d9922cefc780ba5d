"""Folders are added, moved and removed, and go out of reach, and no video leaves unannounced."""

import os
import shutil

import pytest

from teachtext.base.errors import InputError
from teachtext.datasets.scan import scan
from tests.datasets.files import write


class Scans:
    def __init__(self, root):
        self.root, self.found = root, None
        write(root, ["a/1.mp4", "a/sub/2.mp4", "b/1.mp4", "b/3.mp4"])

    def __call__(self, *videos, remove=(), captions=None, **options):
        """Scan again, and return the videos' names."""
        folders, removed = ([self.root / name for name in names] for names in (videos, remove))
        before = self.found and self.found.dataset
        self.found = scan("d", folders, captions, before, self.root / ".hashes", remove_videos=removed, **options)
        return [video.name for video in self.found.dataset.videos]

    def path(self, name):
        return os.path.relpath(os.path.join(*self.found.dataset.locate(name)), self.root)


A, BOTH = ["1.mp4", "sub/2.mp4"], ["1.mp4", "b/1.mp4", "b/3.mp4", "sub/2.mp4"]


@pytest.fixture
def scans(tmp_path):
    return Scans(tmp_path)


def test_a_second_folder_is_added_and_the_first_one_s_names_stay(scans):
    assert scans("a") == A
    assert scans("b") == scans() == scans("b", "a") == BOTH
    assert [scans.path(name) for name in BOTH] == ["a/1.mp4", "b/1.mp4", "b/3.mp4", "a/sub/2.mp4"]
    one_by_one, scans.found = scans.found.dataset, None
    scans("a", "b")
    assert scans.found.dataset == one_by_one


def test_a_folder_s_name_is_numbered_if_it_is_taken(scans, tmp_path):
    write(tmp_path, ["x/sub/4.mp4", "y/sub/5.mp4"])
    assert scans("a", "x/sub", "y/sub") == ["1.mp4", "sub-2/4.mp4", "sub-3/5.mp4", "sub/2.mp4"]


def test_captions_name_the_videos_of_an_added_folder_as_they_do_the_first_one_s(scans, tmp_path):
    write(tmp_path, ["x/a/1.mp4", "x/a/4.mp4", "x/a/deep/5.mp4"])
    references = ["a/1.mp4", "4", "deep/5", f"{tmp_path}/x/a/1.mp4"]
    write(tmp_path, {"c.csv": "video,caption\n" + "".join(f"{reference},text\n" for reference in references)})
    scans("a", "x/a", captions=tmp_path / "c.csv")
    videos = [caption.video for caption in scans.found.dataset.captions]
    assert videos == ["1.mp4", "a-2/4.mp4", "a-2/deep/5.mp4", "a-2/1.mp4"]


def test_a_folder_inside_or_around_a_known_one_adds_no_video_twice(scans, tmp_path):
    scans("a")
    assert scans("a/sub") == A
    assert scans(".") == ["1.mp4", "sub/2.mp4", f"{tmp_path.name}/b/1.mp4", f"{tmp_path.name}/b/3.mp4"]


def test_a_new_subfolder_with_an_added_folder_s_name_is_refused(scans, tmp_path):
    scans("a", "b")
    shutil.move(tmp_path / "b", tmp_path / "a")
    with pytest.raises(InputError, match="--remove-videos"):
        scans()
    assert (scans(remove=["b"]), scans.found.removed, scans.path("b/3.mp4")) == (BOTH, [], "a/b/3.mp4")


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
@pytest.mark.parametrize("folder", ["a", "b"])
def test_a_folder_that_moved_or_was_copied_keeps_its_names(scans, tmp_path, move, folder):
    scans("a", "b")
    videos = scans.found.dataset.videos
    move(tmp_path / folder, tmp_path / "new")
    scans("new")
    assert (scans.found.dataset.videos, scans.found.removed, scans.found.inventory.away) == (videos, [], {})
    assert scans.path("1.mp4" if folder == "a" else "b/1.mp4") == "new/1.mp4"


def test_another_folder_does_not_take_the_place_of_an_unplugged_one(scans, tmp_path):
    scans("a")
    shutil.move(tmp_path / "a", tmp_path / "unplugged")
    assert scans("b") == BOTH
    assert scans.found.inventory.unreachable() == [{"path": str(tmp_path / "a"), "videos": 2}]


def test_a_removed_folder_s_videos_are_named_and_another_can_take_its_place(scans, caplog):
    scans("a", "b")
    assert (scans(remove=["a"]), scans.found.removed) == (["b/1.mp4", "b/3.mp4"], A)
    assert scans(remove=["a"]) == ["b/1.mp4", "b/3.mp4"]
    assert "nothing is removed" in caplog.text
    with pytest.raises(InputError, match="without videos"):
        scans(remove=["b"])
    assert scans("a", remove=["b"]) == A
    assert (scans("b", remove=["a"]), scans.found.removed) == (["1.mp4", "3.mp4"], A)


def deny_listing(monkeypatch, folder):
    scandir = os.scandir

    def guarded(path):
        if str(path) == str(folder):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)


@pytest.mark.parametrize("how", ["link", "file link", "empty mount point", "vanished mount point", "unreadable"])
def test_what_is_out_of_reach_stays_until_it_is_removed(scans, tmp_path, monkeypatch, how):
    place = tmp_path / "a" / "drive"
    if how == "link":
        place.symlink_to(tmp_path / "b")
    elif how == "file link":
        place = place.with_suffix(".mp4")
        place.symlink_to(tmp_path / "b/3.mp4")
    else:
        shutil.copytree(tmp_path / "b", place)
    if how == "vanished mount point":
        monkeypatch.setattr(os.path, "ismount", lambda path: path == str(place))
    scans("a")
    before = scans.found.dataset
    with pytest.raises(InputError, match="would find it again"):
        scans(remove=[place])

    if "link" in how:
        shutil.move(tmp_path / "b", tmp_path / "unplugged")
    elif how == "unreadable":
        deny_listing(monkeypatch, place)
    else:
        shutil.rmtree(place)
        if how == "empty mount point":
            place.mkdir()
    for _ in range(2):
        scans()
        assert (scans.found.dataset, scans.found.removed) == (before, [])
        assert set(scans.found.inventory.away.values()) == {place}
    assert scans(remove=[place]) == A
    assert scans.found.removed == [video.name for video in before.videos if video.name not in A]


def test_a_deleted_subfolder_is_announced_and_moved_files_are_not(scans, tmp_path, caplog):
    scans("a")
    (tmp_path / "a/sub/2.mp4").rename(tmp_path / "a/2.mp4")
    assert (scans(), scans.found.removed, scans.found.inventory.away) == (["1.mp4", "2.mp4"], [], {})
    (tmp_path / "a/2.mp4").rename(tmp_path / "a/sub/2.mp4")
    scans()
    shutil.rmtree(tmp_path / "a/sub")
    assert scans() == ["1.mp4"]
    scans.found.announce()
    assert "1 videos leave the dataset: sub/2.mp4" in caplog.text


def test_an_unreadable_subfolder_is_named_and_stops_nothing(scans, tmp_path, monkeypatch, caplog):
    deny_listing(monkeypatch, tmp_path / "a/sub")
    assert scans("a") == ["1.mp4"]
    scans.found.announce()
    assert "sub cannot be listed (Permission denied)" in caplog.text


def test_other_files_are_counted_by_kind(scans, tmp_path):
    transport, program = b"\x47\x40\x00\x10\x00" * 100, b"\x00\x00\x01\xba\x44"
    videos = {"a.m2t": transport, "b.MOD": program, "c.qt": "c", "d.ts": transport + b"d", "e.MTS": transport + b"e"}
    code = {"app.ts": "Go();", "wide.ts": "let a;".encode("utf-16"), "empty.ts": "", "m.mts": "x", "go.mod": "module m"}
    folder = write(tmp_path / "mixed", {**videos, **code, "IMG.JPG": "", "b.heic": "", "memo.m4a": "", ".hidden": ""})
    (folder / "loop.txt").symlink_to("loop.txt")
    (folder / "loop.mp4").symlink_to("loop.mp4")
    assert scans("mixed") == sorted([*videos, "loop.mp4", "IMG.JPG", "b.heic", "memo.m4a"])
    assert scans.found.inventory.skipped == {"others": 6}
    assert list(scans.found.inventory.unread) == ["loop.mp4"]


def test_photos_and_audio_change_no_caption_and_no_split(scans, tmp_path):
    (captions := tmp_path / "c.csv").write_text("video,caption\n1,one\n2,two\ngone,three\n1.jpg,four\n")
    scans("a", captions=captions)
    before = scans.found.dataset
    write(tmp_path / "a", ["1.jpg", "1.mp3", "sub/2.PNG", "gone.jpg"])
    assert scans() == ["1.jpg", "1.mp3", "1.mp4", "gone.jpg", "sub/2.PNG", "sub/2.mp4"]
    assert scans.found.dataset.clips("all") == before.clips("all")
    assert scans.found.dataset.source == before.source


def test_the_last_video_can_be_deleted_from_among_photos(scans, tmp_path):
    write(tmp_path / "c", ["1.jpg", "2.mp4"])
    scans("c")
    (tmp_path / "c/2.mp4").unlink()
    assert scans() == ["1.jpg"]


@pytest.mark.parametrize(
    ("pattern", "left_out"),
    [
        ("*.jpg", ["sub/IMG.JPG"]),
        ("sub", ["sub/2.mp4", "sub/IMG.JPG"]),
        ("1.mp4", ["1.mp4", "b/1.mp4"]),
        ("./1.mp4", ["1.mp4"]),
        ("b/", ["b/1.mp4", "b/3.mp4"]),
        ("#x [y].mp4", ["#x [y].mp4"]),
        ("a/sub/", ["sub/2.mp4", "sub/IMG.JPG"]),
        ("{root}/b/*3*", ["b/3.mp4"]),
        ("su", []),
    ],
)
def test_an_exclude_is_counted_remembered_and_undone(scans, tmp_path, monkeypatch, pattern, left_out):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "a", ["sub/IMG.JPG", "#x [y].mp4"])
    everything, pattern, before = scans("a", "b"), pattern.format(root=tmp_path), scans.found.dataset
    kept = [name for name in everything if name not in left_out]
    assert scans(exclude=[pattern]) == kept
    assert scans.found.removed == left_out
    assert scans() == scans(exclude=[pattern]) == kept
    assert list(scans.found.inventory.excluded.values()) == [len(left_out)]
    scans(remove_exclude=[pattern])
    assert scans.found.dataset == before


def test_an_exclude_of_everything_or_of_no_pattern_is_refused(scans):
    for pattern, message in (("*", "without files"), ("", "no pattern"), ("a\nb", "no pattern")):
        with pytest.raises(InputError, match=message):
            scans("a", exclude=[pattern])
