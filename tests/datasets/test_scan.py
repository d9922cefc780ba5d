import shutil

import pytest

from teachtext.base.errors import InputError
from teachtext.datasets.dataset import Caption, Dataset, Video
from teachtext.datasets.scan import scan
from tests.datasets.files import write

CAPTIONS = "video,caption,split\na/clip,one,train\nb/clip.mp4,two,test\ngone,3,test\ngone,4,test\naway,5,train\n"


@pytest.fixture
def first(tmp_path):
    write(tmp_path, ["videos/a/clip.mp4", "videos/b/clip.mp4", "videos/gallery.mp4"])
    write(tmp_path, {"captions.csv": CAPTIONS})
    return scan("d", tmp_path / "videos", tmp_path / "captions.csv", None, tmp_path / "hashes")


def again(before, tmp_path, videos=None, captions=None, **options):
    return scan("d", videos, captions, before, tmp_path / "hashes", **options).dataset


def test_captions_find_their_files_and_the_rest_are_named(first):
    videos = first.dataset.videos
    assert [(v.name, v.split) for v in videos] == [("a/clip.mp4", "train"), ("b/clip.mp4", "test"), ("gallery.mp4", "")]
    assert len({video.key for video in videos}) == 3
    assert first.dataset.captions == [Caption("a/clip.mp4", "one"), Caption("b/clip.mp4", "two")]
    assert first.unmatched == ["gone", "away"]


def test_missing_counts_test_videos_until_they_arrive(first, tmp_path):
    assert first.dataset.source["missing"] == "1"
    write(tmp_path, ["videos/gone.mp4"])
    assert "missing" not in again(first.dataset, tmp_path).source


def test_a_test_video_that_its_hash_chose_stays_counted_once_it_is_deleted(tmp_path):
    videos = write(tmp_path / "videos", [f"{index}.mp4" for index in range(60)])
    write(tmp_path, {"c.csv": "video,caption\n" + "".join(f"{index},text\n" for index in range(60))})
    dataset = again(None, tmp_path, videos, tmp_path / "c.csv")
    for split in ("test", "train"):
        (videos / dataset.clips(split)[0].video.name).unlink()
    dataset = again(dataset, tmp_path)
    assert dataset.source["missing"] == "1"
    assert again(dataset, tmp_path) == dataset


@pytest.mark.parametrize("remove", [[], ["videos"], ["captions.csv"], ["videos", "captions.csv"]])
def test_a_dataset_stays_the_same_when_its_sources_do_or_are_gone(first, tmp_path, remove):
    for name in remove:
        shutil.move(tmp_path / name, tmp_path / f"moved-{name}")
    assert again(first.dataset, tmp_path).snapshot == first.dataset.snapshot


def test_a_broken_link_is_a_video_that_could_not_be_read(first, tmp_path):
    (tmp_path / "videos/gone.mp4").symlink_to(tmp_path / "nowhere")
    found = scan("d", None, None, first.dataset, tmp_path / "hashes")
    assert list(found.inventory.unread) == ["gone.mp4"]
    assert Video("gone.mp4", "", "test") in found.dataset.videos


def test_a_dataset_without_a_folder_keeps_its_videos_and_takes_new_captions(tmp_path):
    imported = Dataset(name="d", videos=[Video("v1", "k", "val")], captions=[Caption("v1", "old", 1.0, 2.0)])
    assert again(imported, tmp_path) == imported
    write(tmp_path, {"c.csv": "video,caption\nv1.mp4,new\n"})
    later = again(imported, tmp_path, captions=tmp_path / "c.csv")
    assert (later.videos, later.captions) == (imported.videos, [Caption("v1", "new")])
    with pytest.raises(InputError, match="imported without videos"):
        again(imported, tmp_path, videos=tmp_path)


def test_wrong_sources_are_refused(first, tmp_path):
    write(tmp_path, {"other.csv": "video,caption\nx,text\n"})
    for options, message in [
        ({"captions": tmp_path / "other.csv"}, "No caption names a video"),
        ({"captions": tmp_path / "absent.csv"}, "There is no file"),
        ({"captions": tmp_path / "other.csv", "benchmark": "msvd"}, "only one"),
        ({"benchmark": "msvd"}, "go together"),
        ({"benchmark": "kinetics", "annotations": tmp_path}, "Use one of: msrvtt"),
    ]:
        with pytest.raises(InputError, match=message):
            again(first.dataset, tmp_path, **options)
    with pytest.raises(InputError, match="no dataset 'd' yet"):
        again(None, tmp_path)
