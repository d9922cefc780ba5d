"""Captions as workbooks, Parquet and UTF-16, and files that are not read at all."""

import os
from datetime import time, timedelta

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from teachtext.base.errors import InputError
from teachtext.datasets import parquet_records, sheet_records
from teachtext.datasets.annotations import Annotations, read_list
from teachtext.datasets.captions import CaptionRow, read_captions

HEADER = ["video", "caption"]


def workbook(tmp_path, sheets, edit=lambda sheet: None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        edit(sheet)
    book.save(tmp_path / "captions.xlsx")
    return tmp_path / "captions.xlsx"


def parquet(tmp_path, records):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), tmp_path / "captions.parquet")
    return tmp_path / "captions.parquet"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_excels_unicode_text_is_read(read, encoding):
    content = '\ufeffvideo\tcaption\r\nv\t"un café, 犬"\r\n'.encode(encoding)
    assert read(content, "captions.txt") == [CaptionRow("v", "un café, 犬")]


def test_a_workbook_is_read_as_it_was_typed(tmp_path):
    def edit(sheet):
        sheet["A4"].number_format = "000"
        sheet["D4"].number_format = "h:mm"
        sheet.merge_cells("C4:C5")

    rows = [
        ["My captions"],
        [],
        [*HEADER, "phase", "start", "end"],
        [7, "un café,\n犬", "test", time(1, 2), time(0, 2, 3)],
        [12, 42, None, 1.5, timedelta(seconds=4)],
    ]
    assert read_captions(workbook(tmp_path, {"Notes": [["hello"]], "Sheet": rows}, edit)) == [
        CaptionRow("007", "un café, 犬", "test", "", 62, 123),
        CaptionRow("12", "42", "test", "", 1.5, 4),
    ]


def test_sheets_that_are_named_after_splits_state_them(tmp_path):
    path = workbook(tmp_path, {"Train": [HEADER, ["a", "x"]], "test set": [HEADER, ["b", "y"]]})
    assert read_captions(path) == [CaptionRow("a", "x", "train"), CaptionRow("b", "y", "test")]


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"old": [HEADER, ["a", "x"]], "new": [HEADER, ["a", "y"]]}, "unclear which split the sheet 'old'"),
        ({"all": [HEADER, ["a", "x"]], "test": [["a"]]}, "no header .* in the sheet test"),
        ({"Sheet": [["a", "x"]]}, "no header"),
        ({"Sheet": [HEADER, [None, "x"]]}, "sheet 'Sheet', row 2: .* has no video"),
    ],
)
def test_a_workbook_that_could_be_misread_is_refused(tmp_path, sheets, message):
    with pytest.raises(InputError, match=message):
        read_captions(workbook(tmp_path, sheets))


def test_parquet_may_hold_numbers_lists_and_gaps(tmp_path):
    records = [
        {"video_id": 7, "sentences": ["a", "b"], "timestamps": [[0.0, 1.0], [1.0, 2.5]], "fold": "test", "x": b"\xff"},
        {"video_id": 8, "sentences": ["c"], "timestamps": None, "fold": None, "x": None},
    ]
    assert read_captions(parquet(tmp_path, records)) == [
        CaptionRow("7", "a", "test", "", 0, 1),
        CaptionRow("7", "b", "test", "", 1, 2.5),
        CaptionRow("8", "c"),
    ]


@pytest.mark.parametrize(
    ("name", "message"), [("a.xlsx", "as a workbook"), ("a.parquet", "as Parquet"), ("a.xls", "xlsx")]
)
def test_a_file_that_is_not_what_its_name_says_is_refused(read, name, message):
    with pytest.raises(InputError, match=message):
        read("video,caption\nv,a\n", name)


def test_small_files_that_unpack_past_a_limit_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="limit is 20,000,000 cells"):
        read_captions(workbook(tmp_path, {"Sheet": [HEADER]}, lambda sheet: sheet.cell(1_000_000, 100, "x")))
    monkeypatch.setattr(sheet_records, "MAX_BYTES", 20_000)
    with pytest.raises(InputError, match="unpacks to"):
        read_captions(workbook(tmp_path, {"Sheet": [HEADER, ["v", "a" * 19_000]]}))
    monkeypatch.setattr(parquet_records, "MAX_ROWS", 1)
    with pytest.raises(InputError, match="has 2 rows"):
        read_captions(parquet(tmp_path, [{"video": "v", "caption": "a"}] * 2))


@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.xlsx", "a.parquet"])
@pytest.mark.parametrize("reader", [read_captions, read_list])
def test_a_huge_file_or_a_pipe_is_refused_unread(tmp_path, reader, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(20 << 30)
    with pytest.raises(InputError, match="20,480 MiB, and the limit"):
        reader(tmp_path / name)
    os.mkfifo(tmp_path / f"pipe-{name}")
    with pytest.raises(InputError, match="not a plain file"):
        reader(tmp_path / f"pipe-{name}")


@pytest.mark.parametrize("name", ["train.json", "raw-captions.pkl"])
def test_a_huge_annotation_file_is_refused_unread(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(20 << 30)
    with pytest.raises(InputError, match="limit for an annotation file is 1,024 MiB"):
        Annotations(tmp_path).find(name)
