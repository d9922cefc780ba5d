"""Files that are stated to be one split, in the forms in which the field passes them around."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from teachtext.base.errors import InputError
from teachtext.cli import main
from teachtext.datasets.caption_files import CaptionFile, given_files
from teachtext.datasets.captions import CaptionRow
from teachtext.datasets.scan import scan
from tests.datasets.files import write

IDS = [f"video{index}" for index in range(40)]
RET_JSON = json.dumps([{"video": f"{video}.mp4", "caption": f"about {video}", "duration": 10.8} for video in IDS[:20]])
JSFUSION = "key,vid_key,video_id,sentence\n" + "".join(f"ret0,msr0,{video},about {video}\n" for video in IDS[20:])
FILES = {"msrvtt_ret_test1k.json": RET_JSON, "MSRVTT_JSFUSION_test.csv": JSFUSION}
FIRST, SECOND = FILES


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, FILES))
    videos = write(tmp_path / "videos", [f"{video}.mp4" for video in IDS])
    return lambda captions, before=None: scan("d", videos, captions, before, tmp_path / "hashes").dataset


def ids_in(dataset, split):
    return {Path(video.name).stem for video in dataset.videos_in(split)}


@pytest.mark.parametrize(
    "captions",
    [[f"train={FIRST}", f"test={SECOND}"], {"Training": Path(FIRST), "test": [SECOND, SECOND]}],
)
def test_each_file_is_its_split_whatever_the_videos_had_before(load, captions):
    dataset = load(captions, before=load([FIRST, SECOND]))
    assert (ids_in(dataset, "train"), ids_in(dataset, "test")) == (set(IDS[:20]), set(IDS[20:]))
    assert len(dataset.captions) == 40
    assert load(None, dataset) == dataset


def test_a_file_that_is_named_as_held_out_gets_a_hint(load, caplog):
    load(f"test={FIRST}")
    assert not caplog.text
    load(FIRST)
    assert "--captions test=FILE" in caplog.text


def test_captions_stay_while_one_file_is_gone_and_new_files_replace_all(load, caplog):
    dataset = load({"train": FIRST, "test": SECOND})
    Path(FIRST).unlink()
    assert load(None, dataset) == dataset
    assert ids_in(load(f"test={SECOND}", dataset), "all") == set(IDS[20:])
    assert "give train=FILE too" in caplog.text


def test_a_path_may_have_an_equals_sign(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, ["test=a.csv", "a.csv", "split=test/b.csv"]))
    assert given_files(["test=a.csv", "split=test/b.csv", "val=split=test/b.csv"]) == [
        CaptionFile(tmp_path / "test=a.csv"),
        CaptionFile(tmp_path / "split=test/b.csv"),
        CaptionFile(tmp_path / "split=test/b.csv", "val"),
    ]


@pytest.mark.parametrize(
    ("captions", "message"),
    [
        ([f"train={FIRST}", "test=one.csv"], "'video0.mp4' in several splits"),
        ([f"val={FIRST}", f"test={FIRST}"], "several splits"),
        ("test=stated.csv", "given as test, but itself puts 'video0' in train"),
        (f"tset={FIRST}", "'tset' is no split"),
        ({"all": FIRST}, "'all' is no split"),
        ({"test": []}, "names no file"),
        ("test=gone.csv", "There is no file .*/gone.csv"),
    ],
)
def test_splits_that_do_not_add_up_are_refused(load, tmp_path, captions, message):
    write(tmp_path, {"one.csv": "video,caption\nvideo0,a", "stated.csv": "video,caption,split\nvideo0,a,train"})
    with pytest.raises(InputError, match=message):
        load(captions)


def test_import_takes_split_files_from_the_command_line_and_from_python(workspace, load):
    np.savez("f.npz", **{video: np.ones(3) for video in IDS})
    arguments = ["import", "d", "f.npz", "--captions", f"val={FIRST}", "--captions", f"test={SECOND}"]
    result = CliRunner().invoke(main, arguments, env={"TEACHTEXT_WORKSPACE": str(workspace.path)})
    assert result.exit_code == 0, result.output
    splits = workspace.import_("e", "f.npz", captions={"val": Path(FIRST), "test": [Path(SECOND)]})["splits"]
    assert [splits[split]["stated"] for split in ("train", "val", "test")] == [0, 20, 20]
    assert workspace.datasets.load("d").snapshot == workspace.datasets.load("e").snapshot


def test_charades_sta_lines(read, caplog):
    lines = '\ufeffAB1CD 0.0 6.9##so, "Al" sits ## down.\r\n\r\nEF2GH 8.0 7.0##backwards\r\n00123 1 2.5##eats.\r\n'
    assert read(lines, "charades_sta_test.txt") == [
        CaptionRow("AB1CD", 'so, "Al" sits ## down.', start=0, end=6.9),
        CaptionRow("00123", "eats.", start=1, end=2.5),
    ]
    assert "EF2GH (line 3)" in caplog.text
    with pytest.raises(InputError, match="line 2: 'B 3##y' is not ID START END"):
        read("A 1 2##x\nB 3##y", "charades_sta_test.txt")


def test_qvhighlights_records(load, tmp_path):
    video = "-abcdefghij_60.0_210.0"
    record = {"qid": 7, "query": "A dog runs.", "duration": 150, "vid": video}
    windows = {"relevant_clip_ids": [0, 4], "saliency_scores": [[4, 1, 1]] * 2, "relevant_windows": [[0, 2], [8, 10]]}
    write(tmp_path, {"highlight_val_release.jsonl": json.dumps(record | windows), f"videos/{video}.mp4": "x"})
    clips = load("val=highlight_val_release.jsonl").clips("val")
    assert [(clip.video.name, *clip[1:]) for clip in clips] == [
        (f"{video}.mp4", 0, 2, ("A dog runs.",)),
        (f"{video}.mp4", 8, 10, ("A dog runs.",)),
    ]
