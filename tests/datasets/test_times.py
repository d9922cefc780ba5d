"""Times that a captions file states are read, or else named."""

import pytest

from teachtext.base.errors import InputError
from teachtext.datasets.captions import CaptionRow

TIMED = [CaptionRow("v", "one", start=0, end=2), CaptionRow("v", "two", start=1.5, end=8)]
SENTENCES = {"sentences": ["one", " two"]}


@pytest.mark.parametrize(
    "content",
    [
        {"v": SENTENCES | {"duration": 8, "timestamps": [[0, 2], [1.5, 8]]}},
        {"v": SENTENCES | {"timestamps": [[0, 60], [45, 240]], "fps": 30.0, "num_frames": 240}},
        {"v": SENTENCES | {"timestamps": [[0, 60], [45, 240]], "fps": 30, "duration": 8}},
        {"v": SENTENCES | {"timestamps": [[0.0, 2.0], [1.5, 8.0]], "fps": 30, "duration": 8}},
        {"v": SENTENCES | {"timestamps": [["0:00", "0:02"], ["0:01.5", "0:08"]], "fps": 30}},
        {"v": [{"sentence": "one", "segment": [0, 2]}, {"sentence": "two", "span": {"start": 1.5, "end": 8}}]},
        'video,caption,timestamp\nv,one,"[0, 2]"\nv,two,0:01.5 - 0:08\n',
        "video,caption,t_start,t_end\nv,one,0,2\nv,two,1.5,8\n",
        "video,caption,start,end,start_frame\nv,one,0,2,0\nv,two,1.5,8,45\n",
    ],
    ids=str,
)
def test_times_in_their_usual_forms_give_the_same_captions(read, content, caplog):
    assert read(content) == TIMED
    assert not caplog.text


def test_a_query_describes_each_of_its_relevant_windows(read):
    record = {"qid": 1, "query": "a", "duration": 150, "vid": "v", "relevant_windows": [[2, 4], [10, 30]]}
    rows = read([record | {"relevant_clip_ids": [1, 5], "saliency_scores": [[1, 2, 3], [2, 2, 2]]}])
    assert rows == [CaptionRow("v", "a", start=2, end=4), CaptionRow("v", "a", start=10, end=30)]


def test_one_span_holds_for_a_list_of_captions(read):
    rows = read([{"video": "v", "captions": ["a", "b"], "segment": [1, 2]}])
    assert [(row.text, row.start, row.end) for row in rows] == [("a", 1, 2), ("b", 1, 2)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"v": SENTENCES | {"timestamps": [[0, 2]]}}, "1 timestamps for 2 captions"),
        ({"v": SENTENCES | {"timestamps": [0, 2]}}, "starts or one span"),
        ({"v": SENTENCES | {"timestamps": [[0, 2], [3]]}}, "is no span"),
        ({"v": SENTENCES | {"timestamps": [[0, 2], [5, 3]]}}, "not after the start"),
        ({"v": SENTENCES | {"timestamps": [[0, 2], [3, 5]], "fps": 30, "duration": 8}}, "frames or seconds"),
        ({"v": SENTENCES | {"timestamps": [[0, 2], [1.5, 8]], "fps": 30}}, "frames or seconds"),
        ([{"video": "v", "description": "a", "times": [[0, 1], [0, 1]]}], "'times' seems to hold times"),
        ("video,caption,start_frame,end_frame\nv,a,10,50\n", "'start_frame' seems to hold times"),
        ("video,caption,startMs\nv,a,1000\n", "'startMs' seems to hold times"),
        ("video,caption,timestamp\nv,a,0:12\n", "'timestamp' seems to hold times"),
    ],
    ids=str,
)
def test_times_that_cannot_be_read_are_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_columns_that_may_hold_times_are_named(read, caplog):
    assert read("video,caption,from,to\nv,a,1,2\n") == [CaptionRow("v", "a")]
    assert "'from' seems to hold times" in caplog.text


@pytest.mark.parametrize("value", ["2024-01-31 10:00:00", "2024-01-31", "1700000000", ""])
def test_dates_and_lengths_are_no_times(read, value, caplog):
    assert read(f"video,caption,timestamp,duration,num_frames\nv,a,{value},8,240\n") == [CaptionRow("v", "a")]
    assert not caplog.text
