"""Cut a JSON or JSON Lines file into records, in the shapes that people give them."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from teachtext.base.errors import InputError
from teachtext.datasets.columns import SPLIT_NAMES, Columns, Record, columns_of

MAX_COLUMNS = 200


def json_records(path: Path, text: str) -> Iterator[Record]:
    """The records of one JSON document, or of one after another. Numbers stay as typed."""
    decoder = json.JSONDecoder(object_pairs_hook=_object, parse_int=str, parse_float=str, parse_constant=lambda _: "")
    visible, position, number = re.compile(r"[^\s\ufeff]"), 0, 0
    try:
        while start := visible.search(text, position):
            document, position = decoder.raw_decode(text, start.start())
            for record in _flattened(document):
                number += 1
                columns, cells = columns_of(tuple(record)), list(record.values())
                for row in _one_caption_each(columns, cells):
                    yield number, columns, row
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}. Make it valid JSON or JSON Lines.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'{path}, near record {max(number, 1)}: {error}. Give a list of {{"video": ..., "caption": ...}}, or an '
            "object that maps each video to its captions. For a benchmark's own files, use --benchmark."
        ) from error


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = sorted(key for key, _ in pairs)
        raise ValueError(f"the key {next(a for a, b in pairwise(keys) if a == b)!r} is given twice")
    return record


def _flattened(value: Any) -> Iterator[dict[str, Any]]:
    """Records from a list of them, or from an object keyed by split, by video, or by a name for the list."""
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        for item in value:
            yield from _flattened(item)
    elif not isinstance(value, dict):
        raise ValueError(f"{str(value)[:60]!r} is no record")
    elif len(value) <= MAX_COLUMNS and _is_record(value):
        yield value
    elif all(key.casefold() in SPLIT_NAMES and not isinstance(part, str) for key, part in value.items()):
        yield from ({"split": key, **record} for key, part in value.items() for record in _flattened(part))
    elif lists := [part for part in value.values() if _objects(part) and columns_of(tuple(part[0])).complete]:
        if len(lists) < sum(map(_objects, value.values())):
            raise ValueError("the captions come with other lists, which would be lost")
        yield from (record for part in lists for record in _flattened(part))
    else:
        for video, part in value.items():
            parts = part if _objects(part) else [part if isinstance(part, dict) else {"caption": part}]
            yield from ({"video": video, **record} for record in parts)


def _is_record(value: dict[str, Any]) -> bool:
    """Whether the keys name columns. Lists of records under "videos" or "captions" are no columns."""
    columns = columns_of(tuple(value))
    named = (value[name] for name in ("videos", "sentences", "captions") if name in value)
    return bool(columns.complete or "video" in value or "caption" in value) and not any(map(_objects, named))


def _objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _one_caption_each(columns: Columns, cells: list[Any]) -> Iterator[list[str]]:
    """A record's cells as text, once for each caption of a list."""
    if all(type(cell) is str for cell in cells):
        yield cells
        return
    known = {at for places in columns.places.values() for at in places}
    rest = [_text(cell) if at in known and at not in columns.captions else "" for at, cell in enumerate(cells)]
    captions = [
        (at, text) for at in columns.captions for text in (cells[at] if type(cells[at]) is list else [cells[at]])
    ]
    for at, text in captions:
        yield [*rest[:at], _text(text), *rest[at + 1 :]]
    if not captions:
        yield rest


def _text(cell: Any) -> str:
    if not isinstance(cell, str | None):
        raise ValueError(f"{str(cell)[:60]} is not text")
    return cell or ""
