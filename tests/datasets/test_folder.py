import pytest

from teachtext.base.errors import InputError
from teachtext.datasets.folder import find_videos
from teachtext.datasets.names import VideoNames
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


@pytest.mark.parametrize(
    ("reference", "video"),
    [
        ("a/clip", "a/clip.mp4"),
        ("b\\clip.mp4", "b/clip.mp4"),
        ("./A/Clip.MP4", "a/clip.mp4"),
        ("/videos/a/clip.mp4", "a/clip.mp4"),
        ("café", "cafe\u0301.mov"),
        ("007", "007.mp4"),
        ("7", None),
        ("clip", None),
    ],
)
def test_a_reference_is_a_path_in_any_spelling(reference, video):
    assert VideoNames("/videos", ["a/clip.mp4", "b/clip.mp4", "cafe\u0301.mov", "007.mp4"]).resolve(reference) == video


@pytest.mark.parametrize(
    ("reference", "video"),
    [
        ("film_00.01.02.300", "film/film_00.01.02.300.avi"),
        ("v_abcdefghijk", "abcdefghijk.mkv"),
        ("video-ABC-EFGHIJ_", "ABC-EFGHIJ_.mp4"),
        ("1@N04_42", "1@N04_42.m4v.mp4"),
        ("video1.mp4", "video1"),
    ],
)
def test_an_id_finds_its_video_as_downloaders_name_it(reference, video):
    assert VideoNames("", [video, "other.mp4"], ids=True).resolve(reference) == video


@pytest.mark.parametrize("names", [["clip.mp4", "clip.avi"], ["a/clip.mp4", "b/clip.mp4"]])
def test_a_reference_that_could_mean_two_videos_is_refused(names):
    with pytest.raises(InputError, match="could be"):
        VideoNames("", names, ids=True).resolve("clip")
