"""Turn a record of JSON or Parquet, whose fields may be lists and objects, into rows of text."""

from collections.abc import Iterator
from typing import Any

from teachtext.datasets.columns import Columns, columns_of
from teachtext.datasets.other_columns import may_hold_times


def record_cells(fields: dict[str, Any], split: str = "") -> Iterator[tuple[Columns, list[str]]]:
    """A record's cells, once for each caption of a list. Raises ValueError for a field that cannot be read."""
    if all(type(value) is str for value in fields.values()):
        yield columns_of(tuple(fields), split), list(fields.values())
        return
    fields = _unnested(fields)
    columns, values = columns_of(tuple(fields), split), list(fields.values())
    shared = [_shared_cell(columns, at, value) for at, value in enumerate(values)]
    has_caption = False
    for at in columns.captions:
        is_list = isinstance(values[at], list)
        captions = values[at] if is_list else [values[at]]
        paired = _paired(columns, values, len(captions)) if is_list else []
        for index, caption in enumerate(captions):
            cells = shared.copy()
            cells[at] = _text(caption)
            for place in paired:
                cells[place] = _written(values[place][index])
            has_caption = True
            yield columns, cells
    if not has_caption:
        yield columns, shared


def _unnested(fields: dict[str, Any]) -> dict[str, Any]:
    """{"meta": {"split": "test"}} as {"meta.split": "test"}, since it too may state a split or a time."""
    known = columns_of(tuple(fields)).known
    flat = {}
    for at, (key, value) in enumerate(fields.items()):
        if isinstance(value, dict) and at not in known:
            flat.update(_unnested({f"{key}.{name}": item for name, item in value.items()}))
        else:
            flat[key] = value
    return flat


def _shared_cell(columns: Columns, at: int, value: Any) -> str:
    """The cell of a field that holds for all of the record's captions."""
    if at in columns.captions:
        return ""
    if at in columns.known:
        return _text(value)
    if isinstance(value, list) and not (at in columns.spans or may_hold_times(columns.plain[at])):
        return ""
    return _written(value)


def _paired(columns: Columns, values: list[Any], captions: int) -> list[int]:
    """The columns that list a span for each of a list of captions."""
    paired = []
    for at in columns.spans:
        spans = values[at]
        if not (isinstance(spans, list) and spans):
            continue
        if not any(isinstance(span, list) for span in spans):
            if len(spans) == captions and columns.plain[at].endswith("s"):
                raise ValueError(f"{columns.header[at]} could be the captions' starts or one span")
        elif len(spans) == captions:
            paired.append(at)
        elif captions > 1 or columns.plain[at] == "timestamps":
            raise ValueError(f"there are {len(spans)} {columns.header[at]} for {captions} captions")
    return paired


def _written(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    return "" if value is None else str(value)


def _text(value: Any) -> str:
    if not isinstance(value, str | None):
        raise ValueError(f"{str(value)[:60]} is not text")
    return value or ""
