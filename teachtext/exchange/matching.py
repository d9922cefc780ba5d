"""Decide which of a source's entries belongs to which video or caption of a dataset."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from teachtext.base.errors import InputError, some
from teachtext.base.files import text_key
from teachtext.base.kinds import kind_of
from teachtext.datasets.benchmarks import Sentences
from teachtext.datasets.dataset import Dataset
from teachtext.datasets.names import VideoNames, are_one_download
from teachtext.exchange.sources import Entry
from teachtext.exchange.staging import Item


def ids_by_video(dataset: Dataset, entries: Mapping[str, Entry]) -> dict[str, str]:
    """The id that the source has for each video that it knows, by the video's name."""
    added = dict(dataset.folders)
    names = [video.name for video in dataset.videos if not added or kind_of(video.name) == "video"]
    known = VideoNames(added.pop("", ""), names, ids=True, added=added)
    found: dict[str, str] = {}
    for source_id, video in known.resolve_all(entries).items():
        if not video:
            continue
        first = found.setdefault(video, source_id)
        if first != source_id and not are_one_download([first, source_id]):
            raise InputError(f"The ids {first!r} and {source_id!r} both mean the video {video!r}. Remove one of them.")
    return found


def video_items(dataset: Dataset, entries: Mapping[str, Entry], ids: Mapping[str, str]) -> Iterator[Item]:
    """An item for each video. Those with no id come last, so that a copy of the same file that has one counts."""
    for video in sorted(dataset.videos, key=lambda video: video.name not in ids):
        if video.key:
            yield Item(video.key, video.name, *(entries[ids[video.name]]() if video.name in ids else ()))


def own_sentences(dataset: Dataset, entries: Mapping[str, Entry]) -> Sentences:
    """The dataset's captions, in order, under the ids that the source has for their videos."""
    ids = ids_by_video(dataset, entries)
    sentences: Sentences = {}
    for caption in dataset.captions:
        if caption.video in ids:
            sentences.setdefault(ids[caption.video], []).append(caption.text)
    return sentences


def text_items(
    name: str, dataset: Dataset, entries: Mapping[str, Entry], sentences: Sentences, modality: str, paragraphs: bool
) -> Iterator[Item]:
    """Items for captions, from entries keyed by a caption or its hash, or by a video whose `sentences` they follow."""
    lacking = {}
    for text in dataset.texts:
        if (key := text_key(text)) in entries or text in entries:
            yield Item(key, repr(text[:40]), entries[key if key in entries else text]()[0])
        else:
            lacking[text] = key
    # An archive's captions are tokenised, so a dataset may have the same ones with other case and punctuation.
    exact = {text for captions in sentences.values() for text in ([_joined(captions)] if paragraphs else captions)}
    alike: dict[str, list[str]] = {}
    for text in (text for text in lacking if text not in exact):
        alike.setdefault(_letters(text), []).append(text)
    for video, captions in sentences.items():
        if video not in entries:
            continue
        arrays = _one_each(name, video, entries[video]()[0], len(captions), modality)
        pairs = [(text, array) for text, array in zip(captions, arrays, strict=True) if text]
        if paragraphs and pairs:
            pairs = [(_joined(captions), [row for _, array in pairs if np.ndim(array) for row in np.atleast_2d(array)])]
        for text, array in pairs:
            for same in [text, *(alike.pop(_letters(text), ()) if alike else ())]:
                lacking.pop(same, None)
                yield Item(text_key(same), f"{video} ({text[:40]!r})", array)
    if lacking:
        raise InputError(
            f"{name} has nothing for {len(lacking)} of the {len(dataset.texts)} captions, such as "
            f"{some([repr(text[:60]) for text in lacking], 3)}; its ids are {some(entries, 3)}. Nothing was imported. "
            "Give features for every caption, or leave this one out of an archive with --only."
        )


def _one_each(name: str, video: str, values: Any, count: int, modality: str) -> list:
    if (
        isinstance(values, np.ndarray)
        and not values.dtype.hasobject
        and values.ndim < (3 if modality == "tokens" else 2)
    ):
        values = [values]
    if not isinstance(values, list | tuple | np.ndarray) or getattr(values, "ndim", 1) == 0:
        values = []
    if len(values) != count:
        raise InputError(
            f"{name} has {len(values)} arrays for the {count} captions of {video}. Nothing was imported. Give one for "
            "each caption, in order. For one vector a caption, use --modality sentence."
        )
    return list(values)


def _joined(sentences: list[str]) -> str:
    return "\n".join(filter(None, sentences))


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text).casefold()
