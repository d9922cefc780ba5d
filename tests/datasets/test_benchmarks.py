import json
import pickle

import pytest

from teachtext.base.errors import InputError
from teachtext.datasets.scan import scan
from tests.datasets.files import write

LISTS = {"train_list.txt": "a\n", "val_list.txt": "\ufeffb\r\n\r\n", "test_list.txt": "c"}
TWO_EACH = {video: [f"{video} one", f" {video} two"] for video in "abc"}
ALL = {
    split: {video: (f"{video} one", f"{video} two")} for split, video in (("train", "a"), ("val", "b"), ("test", "c"))
}
PARAGRAPHS = {split: {video: ("\n".join(texts),) for video, texts in own.items()} for split, own in ALL.items()}


def msrvtt(**splits):
    videos = [{"video_id": video, "split": split, "start time": 9} for split, own in splits.items() for video in own]
    sentences = [
        {"video_id": own["video_id"], "caption": f"{own['video_id']} {n}"} for n in ("one", "two") for own in videos
    ]
    return json.dumps({"videos": videos, "sentences": sentences})


def didemo(video):
    return json.dumps([{"video": f"{video}.m4v", "description": text, "times": [[0, 1]]} for text in TWO_EACH[video]])


def activitynet(videos):
    return json.dumps({v: {"timestamps": [[0, 1], [1, 2]], "sentences": [f"{v} one", f" {v} two"]} for v in videos})


MSRVTT = {"train_val_videodatainfo.json": msrvtt(train="a", validate="b"), "test_videodatainfo.json": msrvtt(test="c")}
MSVD = {"captions_msvd.json": json.dumps(TWO_EACH), **LISTS}
DIDEMO = {"train_data.json": didemo("a"), "val_data.json": didemo("b"), "test_data.json": didemo("c")}
VATEX = {
    "vatex_training_v1.0.json": json.dumps([{"videoID": "a", "enCap": TWO_EACH["a"], "chCap": ["一"]}]),
    "vatex_validation_v1.0.json": json.dumps([{"videoID": video, "enCap": TWO_EACH[video]} for video in "bc"]),
    "vatex_public_test_without_annotations.json": json.dumps([{"videoID": "d"}]),
    "val_list_split1.txt": "b",
    "val_list_split2.txt": "c",
}
VATEX_RECORDS = {video: {"videoID": video, "enCap": texts, "chCap": ["一"]} for video, texts in TWO_EACH.items()}
QUERYD = {"raw-captions.pkl": pickle.dumps({v: [text.split() for text in own] for v, own in TWO_EACH.items()}), **LISTS}
ONE_K = {"train_list_jsfusion.txt": "a", "val_list_jsfusion.txt": "c"}


@pytest.fixture
def load(tmp_path):
    def load(benchmark, files, videos="abc"):
        folder = write(tmp_path / "videos", [f"part/{video}.mp4" for video in videos])
        annotations = write(tmp_path / "annotations", files)
        return scan("d", folder, None, None, tmp_path / "hashes", benchmark=benchmark, annotations=annotations).dataset

    return load


def queries(dataset):
    splits = {split: dataset.clips(split) for split in ("train", "val", "test")}
    assert all(clip.start is None for clips in splits.values() for clip in clips)
    return {split: {clip.video.name[5:-4]: clip.captions for clip in clips} for split, clips in splits.items() if clips}


@pytest.mark.parametrize(
    ("benchmark", "files", "expected"),
    [
        ("MSR-VTT", MSRVTT, {**ALL, "val": {"b": ("b one",)}}),
        (
            "msrvtt-full",
            {**MSRVTT, "train_list_full.txt": "b", "val_list_full.txt": "a"},
            {"train": ALL["val"], "val": {"a": ("a one",)}, "test": ALL["test"]},
        ),
        (
            "MSR-VTT 1k-A",
            {
                **MSRVTT,
                "MSRVTT_train.9k.csv": "video_id\na\n",
                "MSRVTT_JSFUSION_test.csv": "key,vid_key,video_id,sentence\nret0,msr2,c,in no other file\n",
            },
            {"train": ALL["train"], "test": {"c": ("in no other file",)}},
        ),
        (
            "msrvtt-1ka",
            {**QUERYD, **ONE_K, "jsfusion_val_caption_idx.pkl": pickle.dumps({"c": 1})},
            {"train": ALL["train"], "test": {"c": ("c two",)}},
        ),
        (
            "msrvtt-1kb",
            {**MSRVTT, "train_list_miech.txt": "a", "test_list_miech.txt": "b"},
            {"train": ALL["train"], "test": {"b": ("b one",)}},
        ),
        ("msvd", MSVD, ALL),
        ("didemo", {**DIDEMO, "test_list.txt": "c.m4v\n"}, PARAGRAPHS),
        (
            "lsmdc",
            {
                "LSMDC16_annos_training.csv": "a\t0\t1\t0\t1\ta one\na\t0\t1\t0\t1\ta two\n",
                "LSMDC16_annos_val.csv": 'b\t0\t1\t0\t1\t"Stop, SOMEONE\r\n',
                "LSMDC16_challenge_1000_publictect.csv": "c\t0\t1\t0\t1\tc one\n",
            },
            {"train": ALL["train"], "val": {"b": ('"Stop, SOMEONE',)}, "test": {"c": ("c one",)}},
        ),
        (
            "activity-net",
            {"captions/train.json": activitynet("a"), "val_1.json": activitynet("c"), "val_2.json": activitynet("b")},
            {"train": PARAGRAPHS["train"], "test": PARAGRAPHS["test"]},
        ),
        ("vatex", VATEX, ALL),
        ("vatex", {"vatex_data.json": json.dumps(VATEX_RECORDS), **LISTS}, ALL),
        ("vatex", {"ref_captions.json": json.dumps(TWO_EACH), **LISTS}, ALL),
        ("vatex", {**VATEX, "ref_captions.json": json.dumps(TWO_EACH), "val_list.txt": "b\nc"}, ALL),
        ("queryd", QUERYD, PARAGRAPHS),
    ],
)
def test_each_protocol_gives_its_splits_and_queries(load, benchmark, files, expected):
    assert queries(load(benchmark, files)) == expected


def test_validation_is_held_out_of_training_where_the_protocol_has_none(load):
    train = [f"t{index}" for index in range(60)]
    found = queries(
        load("activitynet", {"train.json": activitynet(train), "val_1.json": activitynet("c")}, [*train, "c"])
    )
    assert (len(found["val"]), list(found["test"])) == (3, ["c"])
    assert sorted([*found["train"], *found["val"]]) == sorted(train)


@pytest.mark.parametrize(
    ("benchmark", "files", "name"),
    [
        ("msvd", MSVD, "test_list.txt"),
        ("msvd", MSVD, "val_list.txt"),
        ("msvd", MSVD, "captions_msvd.json"),
        ("vatex", VATEX, "val_list_split2.txt"),
        ("queryd", QUERYD, "raw-captions.pkl"),
        ("msrvtt", MSRVTT, "test_videodatainfo.json"),
        ("msrvtt-1kb", MSRVTT, "test_list_miech.txt"),
        ("msrvtt-1ka", MSRVTT | ONE_K, "MSRVTT_JSFUSION_test.csv"),
    ],
)
def test_a_missing_file_is_named(load, benchmark, files, name):
    with pytest.raises(InputError, match=name):
        load(benchmark, {own: content for own, content in files.items() if own != name})


@pytest.mark.parametrize("prefix", ["", "12345678@N00_1234567890_"])
def test_didemo_finds_its_downloads_and_takes_two_extensions_for_one_video(load, prefix):
    listed = [prefix + name for name in ("a.mov", "a.mp4", "b.qt", "c.3gpp", "d.null", "e.")]
    records = [{"video": name, "description": name[len(prefix) :], "times": [[0, 1]]} for name in listed]
    dataset = load("didemo", {"test_data.json": json.dumps(records)}, listed)
    found = [clip.captions for clip in dataset.clips("test")]
    assert found == [("a.mov\na.mp4",), ("b.qt",), ("c.3gpp",), ("d.null",), ("e.",)]
    assert "missing" not in dataset.source


def test_the_test_split_serves_without_a_training_split(load, caplog):
    assert queries(load("didemo", {"test_data.json": didemo("c")})) == {"test": PARAGRAPHS["test"]}
    assert "train_data.json" in caplog.text


def test_listed_test_videos_without_a_file_or_a_caption_are_counted(load, tmp_path):
    dataset = load("msvd", {**MSVD, "test_list.txt": "c\nbare"}, ["a", "b", "bare"])
    assert dataset.source["missing"] == "2"
    assert scan("d", None, None, dataset, tmp_path / "hashes").dataset == dataset


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"captions_msvd.json": "[1]"}, "not in the published form"),
        ({"test_list.txt": "a\nc"}, "several splits"),
        ({"old/test_list.txt": "b"}, "differ"),
    ],
)
def test_annotations_that_do_not_add_up_are_refused(load, change, message):
    with pytest.raises(InputError, match=message):
        load("msvd", MSVD | change)
