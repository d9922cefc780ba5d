import pytest

from teachtext.base.errors import InputError
from teachtext.datasets.folder import find_videos
from tests.datasets.files import write


def test_litter_and_other_files_are_skipped(tmp_path):
    write(tmp_path, ["b.MP4", "a/c.mkv", "._b.mp4", ".trash/d.mp4", "__MACOSX/b.mp4", "Thumbs.db", "notes.txt"])
    assert find_videos(tmp_path) == ["a/c.mkv", "b.MP4"]


def test_links_are_followed_but_not_in_circles_and_a_broken_one_is_kept(tmp_path):
    videos = write(tmp_path / "videos", ["a.mp4"])
    (videos / "more").symlink_to(write(tmp_path / "elsewhere", ["b.mp4"]))
    (videos / "loop").symlink_to(videos)
    (videos / "broken.mp4").symlink_to(tmp_path / "gone.mp4")
    assert find_videos(videos) == ["a.mp4", "broken.mp4", "more/b.mp4"]


def test_a_folder_without_videos_is_refused(tmp_path):
    with pytest.raises(InputError, match="no videos under"):
        find_videos(tmp_path)
    with pytest.raises(InputError, match="not a folder"):
        find_videos(tmp_path / "absent")
