"""A split that a captions file states holds, or the file is refused."""

import random

import pytest

from teachtext.base.errors import InputError

A, B = {"video": "a", "caption": "a dog"}, {"video": "b", "caption": "a cat"}
HELD = [("a", "train"), ("b", "test")]


def splits(rows):
    return [(row.video, row.split) for row in rows]


@pytest.mark.parametrize(
    "content",
    [
        {"version": "1.0", "train": [A], "test": [B]},
        {"info": {"year": 2020}, "licenses": [{"id": 1, "text": "free"}], "train": [A], "val": [], "test": [B]},
        {"name": "pets", "description": "my clips", "train": [A], "test": [B]},
        {"version": "1.0", "train": {"a": "a dog"}, "test": {"b": ["a cat"]}},
        {"version": "dev", "Train": {"annotations": [A]}, "Testing": {"captions": [B]}},
        {"train_data": [A], "test set": [B]},
        {"train": [A | {"split": None}], "test": [B | {"subset": ""}]},
        [{"split": "train", "videos": [A]}, {"name": "test", "items": [B]}],
        [{"info": {"split": "train"}, "annotations": [A]}, {"split": "test", "b": "a cat"}],
        [A | {"meta": {"split": "train"}}, B | {"meta": {"split": "test"}}],
        [A | {"split": "train"}, B | {"phase": "test"}],
        {"a": {"caption": "a dog", "usage": "train"}, "b": {"caption": "a cat", "usage": "test"}},
        {"part1": [A | {"split": "train"}], "part2": [B | {"split": "test"}]},
        "video,caption,split,phase\na,a dog,,train\nb,a cat,,test\n",
        "video,caption,split\na,a dog,train\nb,,test\nb,a cat,\n",
        ",,video,caption\n0,train,a,a dog\n1,test,b,a cat\n",
        "video,caption,split,old\na,a dog,train,test\nb,a cat,test,train\n",
        "video,caption,phase\na,a dog,train\nvideo,caption,phase\nb,a cat,test\n",
    ],
    ids=str,
)
def test_a_stated_split_holds(read, content):
    assert splits(read(content)) == HELD


@pytest.mark.parametrize("header", ["split_name", "phase", "fold", "train/test", "Teilmenge", ""])
def test_a_column_of_splits_holds_under_any_header(read, header):
    assert splits(read(f"{header},video,caption\nTrain,a,a dog\n test set,b,a cat\n")) == HELD


def test_a_column_of_splits_is_found_however_late_it_shows(read):
    chance = random.Random(0)
    stated = [""] * 2000 + chance.choices(["train", "val", "test", ""], k=50)
    lines = "".join(f"v{at},{chance.random()},{split},text\n" for at, split in enumerate(stated))
    assert [row.split for row in read("video,score,x,caption\n" + lines)] == stated


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"train": [A], "test": [B], "eval": [B]}, "unclear which split 'eval'"),
        ({"trainval": {"a": "a dog"}, "test": {"b": "a cat"}}, "unclear which split 'trainval'"),
        ({"apprendre": [A], "essayer": [B]}, "unclear which split 'apprendre'"),
        ({"train": [A], "test": {"b": "a cat"}, "more": {"c": "a cow"}}, "'more', which would be lost"),
        ({"annotations": [A, B], "test": ["b"]}, "'test' states splits apart"),
        ({"annotations": [A, B], "info": {"lists": {"test": ["b"]}}}, "'info' states splits apart"),
        ({"a": "a dog", "b": "a cat", "test": ["b"]}, "splits apart"),
        ({"split": "A", "annotations": [A]}, "unclear which split 'A'"),
        ({"test": [A | {"split": "train"}]}, "listed under test"),
        ([A | {"is_test": False}, B | {"is_test": True}], "'is_test' seems to state a split"),
        ("video,caption,train\na,x,1\nb,y,0\n", "'train' seems to state a split"),
        ("video,caption,kind\na,x,train\nb,y,eval\n", "'kind' seems to state a split"),
        ("video,caption,kind\na,x,train\nb,y,test\nc,z,spare\n", "'kind' seems to state a split"),
        ("video,caption,phase\na,x,train\nb,y,tset\n", "'phase' seems to state a split"),
        ("video,caption,split_name\na,x,A\n", "'A' is no split"),
        ("video,caption,split1,split2\na,x,train,test\n", "could be split1 or split2"),
        ("video,caption\na,x\nTest,\nb,y\n", "line 3: 'Test' seems to head"),
    ],
    ids=str,
)
def test_a_split_that_cannot_hold_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, is_video={"a", "b"}.__contains__)


@pytest.mark.parametrize(
    "content",
    [
        "video,caption,category\ntrain,x,train\ntest1,y,dog\n",
        {"train": ["a train"], "test1": {"caption": "an exam"}},
        {"train": [{"caption": "a train"}], "test1": "an exam"},
        {"train": [{"video": "train", "caption": "x"}], "test1": [{"video": "test1", "caption": "y"}]},
    ],
    ids=str,
)
def test_a_video_or_a_category_called_train_is_no_split(read, content):
    assert splits(read(content)) == [("train", ""), ("test1", "")]


def test_numbered_folds_are_named_as_unused(read, caplog):
    assert splits(read("video,caption,fold\na,x,0\nb,y,1\n")) == [("a", ""), ("b", "")]
    assert "'fold' (0, 1) does not say which videos are for testing" in caplog.text
