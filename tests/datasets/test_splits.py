from collections import Counter

import pytest

from teachtext.base.errors import InputError
from teachtext.datasets.captions import CaptionRow
from teachtext.datasets.splits import assign_splits as assign_with_origins

KEYS = {f"v{index}": f"key{index}" for index in range(2000)}
ROWS = [CaptionRow(name, "text") for name in KEYS]


def assign_splits(rows, keys, earlier=None):
    return assign_with_origins(rows, keys, earlier or {})[0]


def test_the_hash_gives_about_eight_to_one_to_one():
    counts = Counter(assign_splits(ROWS, KEYS).values())
    assert [counts[split] / 2000 for split in ("train", "val", "test")] == pytest.approx([0.8, 0.1, 0.1], abs=0.03)


def test_adding_videos_moves_none():
    assert assign_splits(ROWS[:500], KEYS).items() <= assign_splits(ROWS, KEYS).items()


def test_a_handful_of_videos_all_train_and_stay_there_as_more_come():
    few, origins = assign_with_origins(ROWS[:49], KEYS, {})
    assert (set(few.values()), set(origins.values())) == ({"train"}, {"few"})
    assert set(assign_splits(ROWS[:98], KEYS, few).values()) == {"train"}
    grown = assign_splits(ROWS[:200], KEYS, few)
    assert few.items() <= grown.items() and len(set(grown.values())) == 3


def test_a_small_dataset_keeps_the_splits_that_it_has():
    assert assign_splits(ROWS[:3], KEYS, {"v0": "test", "v1": "val"}) == {"v0": "test", "v1": "val", "v2": "train"}


def test_a_stated_test_split_does_not_make_a_handful_of_others_many():
    rows = [*ROWS[:30], *(row._replace(split="test") for row in ROWS[30:])]
    assert Counter(assign_splits(rows, KEYS).values()) == {"train": 30, "test": 1970}


def test_copies_and_groups_stay_together_through_each_other():
    keys = {f"{letter}{index}": f"{key}{index}" for index in range(100) for letter, key in ("ax", "bx", "cy")}
    splits = assign_splits([CaptionRow(name, "t", group="" if name[0] == "a" else name[1:]) for name in keys], keys)
    assert all(splits[f"a{index}"] == splits[f"b{index}"] == splits[f"c{index}"] for index in range(100))
    assert len(set(splits.values())) == 3


def test_a_stated_split_holds_and_draws_its_group_along():
    rows = [CaptionRow("v0", "t", "test", "g"), *(CaptionRow(f"v{index}", "t", "", "g") for index in range(1, 30))]
    assert set(assign_splits(rows, KEYS).values()) == {"test"}


def test_videos_that_were_apart_and_are_now_linked_meet_in_training():
    before = {"v0": "test", "v1": "train"}
    rows = [CaptionRow(name, "t", group="g") for name in ("v0", "v1")]
    assert assign_splits(rows, KEYS, before) == {"v0": "train", "v1": "train"}


@pytest.mark.parametrize(("second", "message"), [("v0", "video 'v0'"), ("v1", "group 'g'")])
def test_one_video_or_group_in_two_splits_is_refused(second, message):
    with pytest.raises(InputError, match=message):
        assign_splits([CaptionRow("v0", "t", "train", "g"), CaptionRow(second, "t", "test", "g")], KEYS)
