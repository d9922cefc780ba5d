import csv
import json
import random

import pytest

from teachtext.base.errors import InputError
from teachtext.datasets.captions import MAX_CAPTION, CaptionRow, read_captions

CLEAN = [CaptionRow("007", "NA", "train"), CaptionRow("a/b.mp4", "un café, 犬", "val")]
RECORDS = [{"video": row.video, "caption": row.text, "split": row.split} for row in CLEAN]


@pytest.mark.parametrize(
    "content",
    [
        'video,caption,split\n007,NA,train\na/b.mp4,"un café, 犬",val',
        '\ufeffVideo ID,Sentence,SPLIT\r\n007,NA,Training\r\n\r\n,,\r\na/b.mp4,"un café, 犬",validation\r\n',
        "My captions\r\rvideo;Caption;subset;;\r007;NA;train;;\ra/b.mp4;un café, 犬;dev;;\r",
        "sep=|\nsplit|text|file_name\ntrain|NA|007\nvalid|un café, 犬|a/b.mp4\n",
        "video_id\tcaption\tsplit\n007\tNA\ttrain\na/b.mp4\t un  café,\xa0犬 \tval\n",
        'video, caption, split\n007, NA, train\na/b.mp4, "un café, 犬", val\n',
        ',id,video,description,caption,split\n0,1,007,x,NA,train\n1,2,a/b.mp4,y,"un café, 犬",val\n',
        'video,caption,split\n007,NA,train\n\ufeffvideo,caption,split\na/b.mp4,"un café,\n犬",val\n',
    ],
)
def test_tables_as_people_save_them_give_the_same_rows(read, content):
    assert read(content, is_video={"007", "a/b.mp4"}.__contains__) == CLEAN


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RECORDS, indent=2),
        "\r\n\r\n".join(map(json.dumps, RECORDS)),
        json.dumps({"version": 1, "annotations": RECORDS}),
        json.dumps({"train": {"007": "NA"}, "validation": {"a/b.mp4": ["un café, 犬"]}}),
        json.dumps({row.video: {"sentences": [row.text], "split": row.split, "size": [1, 2]} for row in CLEAN}),
        json.dumps([{"videoID": row.video, "Captions": [row.text], "split": row.split} for row in CLEAN]),
    ],
)
@pytest.mark.parametrize("name", ["captions.json", "captions.txt"])
def test_json_in_its_usual_shapes_gives_the_same_rows(read, content, name):
    assert read("\ufeff" + content, name) == CLEAN


def test_json_numbers_stay_as_typed(read):
    rows = read('{"video": 1.10, "caption": 42, "start": 1e-05, "end": 3, "split": null}', "a.jsonl")
    assert rows == [CaptionRow("1.10", "42", start=1e-5, end=3.0)]


def test_numbered_columns_are_each_a_caption(read):
    assert [row.text for row in read("video,caption 1,caption 2\nv,a,b\nw,c,\n")] == ["a", "b", "c"]


def test_whatever_the_csv_module_writes_is_read_back(tmp_path):
    chance = random.Random(0)
    for separator in ",;\t":
        texts = ["x" + "".join(chance.choices("ab ,;\t\"'\né", k=12)) for _ in range(300)]
        with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
            rows = [(f"v{index}", text, "g") for index, text in enumerate(texts)]
            csv.writer(file, delimiter=separator).writerows([("video", "caption", "group"), *rows])
        found = read_captions(tmp_path / "a.csv", lambda value: value.startswith("v"))
        assert [row.text for row in found] == [" ".join(text.split()) for text in texts]


def test_quotes_are_plain_characters_in_a_tsv_file_that_does_not_pair_them(read):
    rows = read('video\tcaption\nv\t"Stop" he says\nw\t"a cat\n', "a.tsv")
    assert [row.text for row in rows] == ['"Stop" he says', '"a cat']


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [("7", 7), ("1,5", 1.5), ("2.5 s", 2.5), ("1:02", 62), ("01:02:03.25", 3723.25), ("00:00:01,500", 1.5), ("", None)],
)
def test_times_are_seconds_or_clock_times(read, cell, seconds):
    assert read(f"video;caption;Start (s);end_time\nv;a;{cell};2:00:00\n")[0][-2:] == (seconds, 7200)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("video,caption\nv,a dog, running\n", "line 2: there are more cells"),
        ("video,caption,,\nv,a dog, running,\n", "line 2: there are more cells"),
        ("video,caption,split\nv,a dog, running\n", "line 2: 'running' is no split"),
        ("video,caption,notes\nv,a dog, running\n", "line 2: the caption seems to run on"),
        ("video,caption,notes\nv,a cat,x\nw,1,000 dogs,\n", "line 3: the caption seems to run on"),
        ('video,caption\nu,fine\nv,"a dog\nw,a cat\n', "line 3: unexpected end"),
        ('video,caption\nv,"a dog\nw,a cat\nx,a screen of 15"\n', "line 2: a quote is closed only on line 4"),
        ('caption,video\n"a dog,v\na cat",w\n', "line 2: a quote is closed only on line 3"),
        ('video,caption\nv,"Stop" he says\n', "line 2: .* double each quote"),
        ("video,caption\n,a dog\n", "line 2: .* has no video"),
        ("v,a dog\n", "no header"),
        ("video,caption\n", "no captions"),
        ("video_id,filename,caption\nv,v.mp4,a\n", "could be video_id or filename"),
        ("video,text,description\nv,a,b\n", "could be text or description"),
        ("video;caption;start\nv;a;1,234\n", "'1,234' is not a clear time"),
        ("video,caption,start\nv,a,-1\n", "not a clear time"),
        ("video,caption,start,end\nv,a,5,5\n", "not after the start"),
        (f"video,caption\nv,{'a' * (MAX_CAPTION + 1)}\n", "20,001 characters"),
        ("video,caption\nv,café\n".encode("cp1252"), "Save it as UTF-8"),
    ],
    ids=lambda value: value[:30],
)
def test_a_table_that_could_be_misread_is_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"v": "a dog", "v": "a cat"}', "'v' is given twice"),
        ('{"video": "v", "caption": "a"}\n{"video": "w", "caption": "b"', "line 2"),
        ('[{"video": "v", "caption": "a"}, {"video": "w"}]', "record 2: there is no video or no caption"),
        ('[{"video": "v", "caption": {"en": "a"}}]', "is not text"),
        ('[{"video": "v", "caption": "a \\ud83d"}]', "half of a character"),
        ('{"videos": [{"video_id": "v"}], "sentences": [{"video_id": "v", "caption": "a"}]}', "--benchmark"),
        ('["a dog"]', "is no record"),
    ],
)
def test_json_that_could_be_misread_is_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, "captions.json")


def test_a_caption_of_several_lines_is_told_from_rows_by_the_videos_that_exist(read):
    rows = read('video,caption\nv,"a dog\nthen, a cat"\n', is_video=lambda value: value == "v")
    assert rows == [CaptionRow("v", "a dog then, a cat")]


def test_a_row_without_a_caption_is_named(read, caplog):
    assert read("video,caption\nv,a dog\nw,\n") == [CaptionRow("v", "a dog")]
    assert "'w' (line 3)" in caplog.text
