import random

import numpy as np
import pytest

from teachtext.base.errors import InputError
from teachtext.datasets.dataset import Caption, Dataset, Video
from teachtext.datasets.names import VideoNames
from teachtext.datasets.scan import scan
from teachtext.exchange.matching import ids_by_video
from tests.datasets.files import write


def resolved(references, names, folder="/nowhere/videos", **options):
    return list(VideoNames(folder, names, **options).resolve_all(references).values())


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
    ],
)
def test_a_reference_is_a_path_in_any_spelling(reference, video):
    names = ["a/clip.mp4", "b/clip.mp4", "cafe\u0301.mov", "007.mp4"]
    assert resolved([reference], names, "/videos") == [video]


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
    assert VideoNames("", [video, "other.mp4"], ids=True).resolve_all([reference]) == {reference: video}


@pytest.mark.parametrize("names", [["clip.mp4", "clip.avi"], ["a/clip.mp4", "b/clip.mp4"]])
@pytest.mark.parametrize("ids", [False, True])
def test_a_reference_that_could_mean_two_videos_is_refused(names, ids):
    with pytest.raises(InputError, match="could be"):
        VideoNames("", names, ids=ids).resolve_all(["clip"])


@pytest.mark.parametrize("ids", [False, True])
@pytest.mark.parametrize("video", ["aB3.mp4", "sub/aB3.mp4"])
def test_names_that_differ_in_case_are_different_videos(video, ids, caplog):
    assert resolved(["Ab3", "aB3", "aB3.MP4"], [video], ids=ids) == [None, video, video]
    assert "'Ab3' (not 'aB3')" in caplog.text
    assert resolved(["Ab3", "Ab3.mp4"], [video], ids=ids) == [video, video]
    assert resolved(["Ab3"], [video, "other/Ab3.mp4"], ids=ids) == ["other/Ab3.mp4"]
    with pytest.raises(InputError, match="differ only in letter case"):
        resolved(["Ab3", "AB3"], [video], ids=ids)


def test_captions_and_imported_ids_in_another_case_stay_off_a_video(tmp_path):
    write(tmp_path, {"videos/aB3.mp4": "x", "c.csv": "video,caption\nAb3,a cat\naB3,a dog\n"})
    found = scan("d", tmp_path / "videos", tmp_path / "c.csv", None, tmp_path / "hashes")
    assert (found.dataset.captions, found.unmatched) == ([Caption("aB3.mp4", "a dog")], ["Ab3"])
    dataset = Dataset(name="d", videos=[Video("aB3.mp4", "key")])
    assert ids_by_video(dataset, dict.fromkeys(["Ab3", "aB3"])) == {"aB3.mp4": "aB3"}


def test_a_name_in_another_case_does_not_make_a_present_test_video_count_as_lost(tmp_path):
    write(tmp_path, {"videos/aB3.mp4": "x", "c.csv": "video,caption,split\nAb3,a cat,\naB3,a dog,test\n"})
    first = scan("d", tmp_path / "videos", tmp_path / "c.csv", None, tmp_path / "hashes").dataset
    assert "missing" not in scan("d", None, None, first, tmp_path / "hashes").dataset.source


def test_an_imported_dataset_keeps_ids_in_another_case_apart(tmp_path, workspace):
    np.savez(tmp_path / "features.npz", aB3=np.ones((2, 4)), other=np.ones((2, 4)))
    write(tmp_path, {"c.csv": "video,caption\nAb3,a cat\naB3,a dog\n"})
    workspace.import_("d", tmp_path / "features.npz", name="own", captions=tmp_path / "c.csv")
    assert workspace.datasets.load("d").captions == [Caption("Ab3", "a cat"), Caption("aB3", "a dog")]


@pytest.mark.parametrize("root", ["videos/", "./videos/", "../videos/", "C:\\data\\videos\\", "/old/disk/videos/"])
@pytest.mark.parametrize("folder", ["/nowhere/videos", "/nowhere/renamed", ""])
def test_paths_may_start_with_what_the_folder_was_called(root, folder):
    references = [root + path for path in ("v3.mp4", "a/v4", "gone/v3.mp4", "v4.mp4")]
    assert resolved(references, ["v3.mp4", "a/v4.mp4"], folder) == ["v3.mp4", "a/v4.mp4", None, None]


def test_one_file_may_mix_the_ways_to_write_a_path(tmp_path):
    folder = write(tmp_path / "videos", ["v3.mp4", "sub/v4.mp4"])
    (tmp_path / "link").symlink_to(folder)
    references = ["v3", "videos/v3.mp4", "C:\\data\\videos\\v3.mp4", f"{tmp_path}/link/v3.mp4", "v4.mp4"]
    assert resolved(references, ["v3.mp4", "sub/v4.mp4"], folder) == ["v3.mp4"] * 4 + ["sub/v4.mp4"]


def test_a_path_into_another_folder_names_no_video(tmp_path):
    write(tmp_path, ["train/1.mp4", "train/2.mp4", "test/1.mp4", "old/train/2.mp4"])
    names, folder = ["1.mp4", "2.mp4"], tmp_path / "train"
    assert resolved(["train/1.mp4", "val/2.mp4"], names, folder) == ["1.mp4", None]
    assert resolved(["test/1.mp4", "test/2.mp4"], names, folder) == [None, None]
    assert resolved([f"{folder}/1.mp4", f"{tmp_path}/old/train/2.mp4"], names, folder) == ["1.mp4", None]
    with pytest.raises(InputError, match="both 2023/train and 2024/train"):
        resolved(["2023/train/1.mp4", "2024/train/2.mp4"], names, folder)


def test_a_bare_name_does_not_take_a_video_that_has_its_own_path():
    assert resolved(["clip.mp4", "a/clip.mp4"], ["a/clip.mp4"]) == [None, "a/clip.mp4"]


def test_captions_of_missing_videos_never_land_on_captioned_ones():
    chance = random.Random(0)
    everything = [f"{folder}{name}.mp4" for folder in ("", "a/", "b/", "a/b/") for name in ("xy", "xY", "XY")]
    for _ in range(300):
        present = chance.sample(everything, 6)
        root = chance.choice(["", "videos/", "D:/videos/"])
        try:
            found = resolved([root + name for name in everything], present)
        except InputError:
            continue
        assert found == [name if name in present else None for name in everything]
