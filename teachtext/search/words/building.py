"""Keep a folder of segments up to date with a dataset's words. As for pictures, searches need no lock."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from teachtext.base.files import text_key, visible
from teachtext.base.progress import progress_bar
from teachtext.datasets.catalog import Pins
from teachtext.datasets.dataset import Dataset
from teachtext.pipeline.words import word_sources
from teachtext.search.words.corpus import Corpus
from teachtext.search.words.segment import SEGMENT_NAME, WordSegment
from teachtext.store.cache import Cache
from teachtext.store.segment import Rows

log = logging.getLogger(__name__)

SEGMENT_LINES = 100_000
# A segment is made again once this share of its items has gone. Small ones are merged once there are too many.
SLACK = 0.25
SMALL_LINES, MOST_SMALL = 5_000, 8
CAPTION_EMBEDDING = "multilingual"  # That of timed words, whose cosines have a known scale.
NO_VECTOR = np.empty((1, 0), np.float16)


def corpora_of(dataset: Dataset, pins: Pins, cache: Cache) -> list[Corpus]:
    """A dataset's corpora, still without segments."""
    corpora = [
        Corpus(source=source.name, items=source.items, feature=source.spec, encoder=source.encoder)
        for source in word_sources(dataset, pins, cache)
    ]
    captions: dict[str, list[str]] = defaultdict(list)
    for video, text in dict.fromkeys((caption.video, caption.text) for caption in dataset.captions):
        captions[video].append(text)
    corpora.append(Corpus(source="captions", items=captions))
    if (spec := pins.text.get(CAPTION_EMBEDDING)) and not spec.is_imported:
        corpora.append(Corpus(source="captions", items=captions, exact=False, feature=spec, encoder=spec))
    corpora.append(Corpus(source="paths", items={video.name: [video.name] for video in dataset.videos}))
    return corpora


def fill(folder: Path, corpora: Sequence[Corpus], cache: Cache) -> None:
    """Give each corpus its segments, after building those that the folder lacks."""
    from teachtext.search.index import retire

    opened = {path: WordSegment.open(path, cache.fingerprints) for path in visible(folder, SEGMENT_NAME)}
    writable = True
    for corpus in corpora:
        own = [segment for segment in opened.values() if segment and segment.address == corpus.address]
        corpus.segments, lacking = _kept(own, chain.from_iterable(corpus.items.values()))
        for segment in built(corpus, _read(corpus, lacking, cache)):
            corpus.segments.append(segment)
            writable = writable and _saved(segment, folder)
    used = {segment for corpus in corpora for segment in corpus.segments}
    retire([path for path, segment in opened.items() if segment not in used], folder)


def _kept(segments: Sequence[WordSegment], keys: Iterable[str]) -> tuple[list[WordSegment], list[str]]:
    """The segments that are still of use, and the keys that they lack."""
    lacking = dict.fromkeys(keys)
    kept = {}
    for segment in segments:
        live = [key for key in segment.keys if key in lacking]
        if len(live) >= (1 - SLACK) * len(segment.keys):
            kept[segment] = live
            for key in live:
                del lacking[key]
    small = [segment for segment in kept if len(segment.spans) < SMALL_LINES]
    if len(small) > MOST_SMALL:
        for segment in small:
            lacking.update(dict.fromkeys(kept.pop(segment)))
    return list(kept), list(lacking)


def built(corpus: Corpus, items: Iterable[tuple[str, Rows]]) -> Iterator[WordSegment]:
    """New segments for a corpus, which hold these items."""
    part: dict[str, Rows] = {}
    lines = 0
    for key, rows in items:
        part[key] = rows
        lines += len(rows.values)
        if lines >= SEGMENT_LINES:
            yield WordSegment.build(corpus.address, part, corpus.exact)
            part, lines = {}, 0
    if part:
        yield WordSegment.build(corpus.address, part, corpus.exact)


def _read(corpus: Corpus, keys: list[str], cache: Cache) -> Iterator[tuple[str, Rows]]:
    """The items that have rows by now."""
    spec = corpus.feature
    if spec is None:
        yield from ((text, Rows(NO_VECTOR, words=[text])) for text in keys)
    elif keys and corpus.source == "captions":
        for position, rows in cache.open(spec).read([text_key(text) for text in keys]):
            yield keys[position], Rows(rows.values, words=[keys[position]])
    elif keys:
        feature = cache.open(spec)
        if stored := [key for key in keys if feature.lengths.get(key)]:
            with progress_bar(f"indexing {corpus.source}", len(stored), "video") as bar:
                for position, rows in feature.read(stored):
                    yield stored[position], rows
                    bar.update()


def _saved(segment: WordSegment, folder: Path) -> bool:
    try:
        segment.save(folder)
    except OSError as error:
        log.warning("The index of words cannot be saved (%s), so the next search will build it again.", error)
        return False
    return True
