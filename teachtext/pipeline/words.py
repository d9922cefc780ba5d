"""Where the cache keeps a dataset's timed words, and a video's transcript."""

import html
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from teachtext.datasets.catalog import Pins
from teachtext.datasets.dataset import Dataset
from teachtext.datasets.subtitles import Subtitles
from teachtext.store.cache import Cache
from teachtext.store.segment import Rows
from teachtext.store.spec import Spec

TRANSCRIPT_SOURCES = ("subtitles", "speech")


class WordSource(NamedTuple):
    """A feature whose rows embed words. Rows of version 1 of speech and ocr have neither `words` nor `spans`.

    `name` is "speech", "subtitles" or "ocr". `encoder` is the text embedding that made the vectors. `items` maps a
    video's name to the keys of its items in the feature, which may be absent, failed or not yet extracted.
    """

    name: str
    spec: Spec
    encoder: Spec
    items: dict[str, list[str]]


class Line(NamedTuple):
    start: float
    end: float
    text: str
    source: str


def word_sources(dataset: Dataset, pins: Pins, cache: Cache) -> list[WordSource]:
    """The dataset's sources of words, each name at most once. It opens no feature and loads no model."""
    own_keys = {video.name: [video.key] for video in dataset.videos if video.key}
    sources: dict[str, WordSource] = {}
    for spec in pins.experts.values():
        if spec.modality in ("speech", "ocr") and spec.base:
            sources.setdefault(spec.modality, WordSource(spec.modality, spec, spec.base, own_keys))
    subtitles = Subtitles.load(dataset.subtitles_record)
    if subtitles.spec and subtitles.spec.base:
        items = {video.name: keys for video in dataset.videos if (keys := subtitles.usable(video.name))}
        sources["subtitles"] = WordSource("subtitles", subtitles.spec, subtitles.spec.base, items)
    return list(sources.values())


def wordless_hint(dataset: str, pins: Pins) -> str | None:
    """How to get the words, for a dataset whose speech or OCR has vectors alone."""
    names = [name for name, spec in pins.experts.items() if spec.family in ("speech", "ocr") and spec.version == 1]
    if not names:
        return None
    return (
        f"{dataset!r} has {' and '.join(names)} without the words, which search needs to match and show them. "
        f"To get them, run: teachtext extract {dataset} --experts {','.join(names)}"
    )


def transcripts(
    dataset: Dataset, pins: Pins, cache: Cache, names: Iterable[str], sources: Sequence[str] = TRANSCRIPT_SOURCES
) -> Iterator[tuple[str, list[Line]]]:
    """Each video that has a transcript, with its lines in order of time from the first of `sources` that has any.

    Of several items, the first with rows counts.
    """
    available = {source.name: source for source in word_sources(dataset, pins, cache)}
    waiting = list(names)
    for source in (available[name] for name in sources if name in available):
        feature, chosen, done = cache.open(source.spec), [], set()
        for name in waiting:
            if keys := [key for key in source.items.get(name, ()) if feature.lengths.get(key)]:
                chosen.append((name, keys[0]))
        for position, rows in feature.read([key for _, key in chosen]):
            if lines := _lines(rows, source.name):
                done.add(chosen[position][0])
                yield chosen[position][0], lines
        waiting = [name for name in waiting if name not in done]


def _lines(rows: Rows, source: str) -> list[Line]:
    if rows.spans is None or rows.words is None:
        return []
    spans = rows.spans.astype(float).round(3).tolist()
    lines = [Line(start, end, text, source) for (start, end), text in zip(spans, rows.words, strict=True)]
    return sorted(lines, key=lambda line: line.start)


def as_webvtt(lines: Iterable[Line]) -> str:
    """A WebVTT file. No text can pass for a tag, a time or the end of its cue."""
    cues = []
    for line in lines:
        start = max(round(line.start * 1000), 0)
        end = max(round(line.end * 1000), start + 1)  # The format asks for a cue that lasts.
        cues.append(f"{_clock(start)} --> {_clock(end)}\n{html.escape(' '.join(line.text.split()), quote=False)}\n")
    return "\n".join(["WEBVTT\n", *cues])


def _clock(milliseconds: int) -> str:
    minutes, rest = divmod(milliseconds, 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{rest / 1000:06.3f}"
