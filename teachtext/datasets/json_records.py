"""Cut a JSON or JSON Lines file into records, in the shapes that people give them."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from teachtext.base.errors import InputError, some
from teachtext.datasets.columns import Record, columns_of
from teachtext.datasets.record_cells import record_cells
from teachtext.datasets.split_words import looks_like_split, plain, split_named

MAX_COLUMNS = 200
METADATA = re.compile("(dataset)?(info|meta|metadata)|version|licen[cs]es?|categories|authors?|externaldata|stats")

# The fields of a record, and the split that it is listed under, or "".
Listed = tuple[dict[str, Any], str]


def json_records(path: Path, text: str) -> Iterator[Record]:
    """The records of one JSON document, or of one after another. Numbers stay as typed."""
    decoder = json.JSONDecoder(object_pairs_hook=_object, parse_int=str, parse_float=str, parse_constant=lambda _: "")
    visible, position, number = re.compile(r"[^\s\ufeff]"), 0, 0
    try:
        while start := visible.search(text, position):
            document, position = decoder.raw_decode(text, start.start())
            for fields, split in _flattened(document, ""):
                number += 1
                for columns, cells in record_cells(fields, split):
                    yield number, columns, cells
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}. Make it valid JSON or JSON Lines.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'{path}, near record {max(number, 1)}: {error}. Give a list of {{"video": ..., "caption": ...}}, each '
            'with its "split" if it has one, or an object that maps each video to its captions. '
            "For a benchmark's own files, use --benchmark."
        ) from error


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = sorted(key for key, _ in pairs)
        raise ValueError(f"the key {next(a for a, b in pairwise(keys) if a == b)!r} is given twice")
    return record


def _flattened(value: Any, split: str) -> Iterator[Listed]:
    """Records from a list of them, or from an object keyed by split, by a name for the list, or by video."""
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        for item in value:
            yield from _flattened(item, split)
    elif not isinstance(value, dict):
        raise ValueError(f"{str(value)[:60]!r} is no record")
    elif len(value) <= MAX_COLUMNS and _is_record(value):
        yield value, split
    elif sections := _sections(value):
        yield from _by_section(value, sections, split)
    else:
        yield from _by_video(value, split)


def _is_record(value: dict[str, Any]) -> bool:
    """Whether the keys name columns. Lists of records under "videos", "captions" or a split are no columns."""
    if not (columns_of(tuple(value)).complete or "video" in value or "caption" in value):
        return False
    for key, part in value.items():
        if isinstance(part, str):
            continue
        if key in ("videos", "sentences", "captions") and _objects(part):
            return False
        if _is_split(key, part):
            return False
    return True


def _sections(value: dict[str, Any]) -> list[str]:
    """The keys that hold the captions of many videos. There are none if the keys are videos."""
    if all(split_named(key) and not isinstance(part, str) for key, part in value.items()):
        return list(value)
    return [key for key, part in value.items() if _is_list_of_records(key, part) or _is_split(key, part)]


def _has_only_captions(part: Any) -> bool:
    """Whether an object is one video's record, which leaves naming the video to its key."""
    if not isinstance(part, dict) or len(part) > MAX_COLUMNS:
        return False
    columns = columns_of(tuple(part))
    return bool(columns.captions) and not columns.complete and not any(map(_objects, part.values()))


def _is_list_of_records(key: str, part: Any) -> bool:
    return _objects(part) and columns_of(tuple(part[0])).complete and not METADATA.fullmatch(plain(key))


def _is_split(key: str, part: Any) -> bool:
    """Whether a key is a split's, and not that of a video which happens to be called "train" or "test1"."""
    if not (isinstance(part, dict | list) and part and looks_like_split(key)):
        return False
    if isinstance(part, dict):
        return not _has_only_captions(part)
    return _objects(part) and not _has_only_captions(part[0])


def _by_section(value: dict[str, Any], sections: list[str], split: str) -> Iterator[Listed]:
    rest = {key: part for key, part in value.items() if key not in sections}
    _check_beside(rest)
    split = _inside(split, _split_beside(rest))
    for key in sections:
        part = value[key]
        if _is_own_key(key, part):
            yield from _flattened(part, split)
        elif named := split_named(key):
            yield from _flattened(part, _inside(split, named))
        elif (len(sections) == 1 and not looks_like_split(key)) or _states_splits(part):
            yield from _flattened(part, split)
        else:
            raise ValueError(f"it is unclear which split {key!r} is. Name it train, val or test")


def _is_own_key(key: str, part: Any) -> bool:
    """Whether the key of a list of records only repeats their video."""
    if not _is_list_of_records(key, part):
        return False
    video = list(part[0].values())[columns_of(tuple(part[0])).place("video")]
    return isinstance(video, str) and Path(video).stem == Path(key).stem


def _states_splits(part: Any) -> bool:
    return _objects(part) and all(columns_of(tuple(record)).places["split"] for record in part)


def _check_beside(rest: dict[str, Any]) -> None:
    """Raise ValueError if the keys beside the captions hold splits or captions that would be lost."""
    for key, part in rest.items():
        if not (isinstance(part, dict | list) and part):
            continue
        if _is_split_column(key) or looks_like_split(key) or _lists_splits(part):
            raise ValueError(f"{key!r} states splits apart from the captions")
        if (isinstance(part, dict) or _objects(part)) and not METADATA.fullmatch(plain(key)):
            raise ValueError(f"the captions come with {key!r}, which would be lost")


def _split_beside(rest: dict[str, Any]) -> str:
    """The split that the keys beside the captions state, as "split": "test" does even inside "info"; or ""."""
    split = ""
    for key, part in rest.items():
        if isinstance(part, dict):
            split = _inside(split, _split_beside({name: item for name, item in part.items() if _is_split_column(name)}))
        elif not isinstance(part, str) or not part.strip() or plain(key) in ("version", "description"):
            continue
        elif named := split_named(part):
            split = _inside(split, named)
        elif _is_split_column(key) or looks_like_split(part):
            raise ValueError(f"it is unclear which split {part[:60]!r} is. Use train, val or test")
    return split


def _is_split_column(key: str) -> bool:
    return bool(columns_of((key,)).places["split"])


def _lists_splits(part: Any) -> bool:
    """Whether an object lists videos under the names of splits, at any depth."""
    if not isinstance(part, dict):
        return False
    return any((looks_like_split(key) and isinstance(item, list)) or _lists_splits(item) for key, item in part.items())


def _inside(outer: str, inner: str) -> str:
    if outer and inner and outer != inner:
        raise ValueError(f"captions are stated to be in both {outer} and {inner}")
    return inner or outer


def _by_video(value: dict[str, Any], split: str) -> Iterator[Listed]:
    lists_of_ids = [key for key, part in value.items() if _lists_keys(part, value) and looks_like_split(key)]
    if lists_of_ids:
        raise ValueError(f"{some(lists_of_ids)} state splits apart from the captions")
    if isinstance(value.get("split"), str) and looks_like_split(value["split"]):
        value = dict(value)
        split = _inside(split, _split_beside({"split": value.pop("split")}))
    for video, part in value.items():
        if _objects(part):
            records = part
        elif isinstance(part, dict):
            records = [part]
        else:
            records = [{"caption": part}]
        for record in records:
            yield {"video": video, **record}, split


def _lists_keys(part: Any, value: dict[str, Any]) -> bool:
    return isinstance(part, list) and any(isinstance(item, str) and item in value for item in part)


def _objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)
