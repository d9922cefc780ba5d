"""Join videos and the rows of their captions into a dataset. Only videos become Python objects, and captions do not."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from teachtext.base.errors import InputError, some
from teachtext.base.files import binary_text_key
from teachtext.base.kinds import kind_of
from teachtext.base.tables import decoded, decoded_once, encoded
from teachtext.datasets.captions import CaptionRow, CaptionRows
from teachtext.datasets.dataset import TEXT_KEY, CaptionTable, Dataset, Video, VideoTable, video_folders
from teachtext.datasets.folder import stem
from teachtext.datasets.history import predecessors, with_history
from teachtext.datasets.names import Place, VideoNames
from teachtext.datasets.splits import assign_splits

log = logging.getLogger(__name__)

NO_TEXT = pa.scalar(binary_text_key(""), TEXT_KEY)


class Assembly(NamedTuple):
    """A dataset, the references that name none of its videos, and the folders that were looked at to tell."""

    dataset: Dataset
    unmatched: list[str]
    places: dict[str, Place]


class _Mention(NamedTuple):
    """What rows say of a video."""

    reference: str
    split: str
    group: str
    has_text: bool


def video_names(source: Mapping[str, str], names: Iterable[str]) -> VideoNames:
    """A captions file names files by their paths. Benchmarks and imported features name videos by their ids.

    Photos and audio files are never meant, so a poster cannot stand in for its video or change a split.
    """
    if added := video_folders(source):
        names = [name for name in names if kind_of(name) == "video"]
    ids = "benchmark" in source or not added
    return VideoNames(added.pop("", ""), names, ids=ids, added=added)


def assemble(
    name: str,
    keys: Mapping[str, str],
    rows: Sequence[CaptionRow] | None,
    source: dict[str, str],
    before: Dataset | None,
) -> Assembly:
    """The dataset of these videos, given with their keys. Without `rows`, it keeps the captions that it had."""
    missing, stated_as = 0, "benchmark" if "benchmark" in source else "stated"
    if rows is None:
        rows = _kept_rows(before, keys) if before else []
        missing, stated_as = int(source.get("missing", 0)), "kept"
    table = CaptionRows.of(rows)
    mentions = _mentions(table)
    found, places = _resolved(mentions, source, keys)
    unmatched = [reference for reference, video in found.items() if video is None]
    if rows and len(unmatched) == len(found):
        raise InputError(
            f"No caption names a video of the dataset. The captions have {some(unmatched, 3)}, and the videos are "
            f"{some(keys, 3)}. A caption's video is its path under --videos, with or without the extension."
        )
    announce_unmatched(unmatched, source)

    left_out = [mention for mention in mentions if not (mention.has_text and found[mention.reference])]
    lost = [video for video in _lost(left_out, source, before) if video not in keys]
    missing += len({mention.reference for mention in left_out if mention.split == "test"}) + len(lost)
    notes = {"missing": str(missing or ""), "lost": "\n".join(lost)}

    claims = [
        CaptionRow(video, "", split, group)
        for reference, split, group, has_text in mentions
        if has_text and (video := found[reference])
    ]
    del mentions  # For a million videos, each of these lists takes over 100 MB.
    were = predecessors(before, {claim.video: keys[claim.video] for claim in claims}, found) if before else {}
    splits, origins = assign_splits(claims, keys, {video: was.split for video, was in were.items()}, stated_as)
    del claims
    captions = _captions(table, found)
    dataset = Dataset(
        name=name,
        videos=VideoTable.packed(Video(video, key, splits.get(video, "")) for video, key in keys.items()),
        captions=before.captions if before and before.captions == captions else captions,
        source={key: value for key, value in (source | notes).items() if value},
        sentences=before.sentences if before else [],
        split_origins=origins,
    )
    return Assembly(with_history(dataset, before, were) if before else dataset, unmatched, places)


def announce_unmatched(unmatched: Sequence[str], source: Mapping[str, str]) -> None:
    if "videos" in source and (not_videos := [name for name in unmatched if kind_of(name) != "video"]):
        log.warning("Photos and audio files are searched without their captions: %s", some(not_videos))
    if unmatched:
        log.warning("Captions were left out for %d videos that are missing: %s", len(unmatched), some(unmatched, 20))


def _mentions(rows: CaptionRows) -> list[_Mention]:
    """The distinct ones, in order. A video's rows mostly stand together, so those like the one before are skipped."""
    mentions: dict[_Mention, None] = {}
    for batch in rows.batches("video", "split", "group", "key"):
        columns = [batch["video"], batch["split"], batch["group"], pc.not_equal(batch["key"], NO_TEXT)]
        is_new = np.arange(len(batch)) == 0
        for column in columns:
            is_new[1:] |= pc.not_equal(column[1:], column[:-1]).to_numpy(zero_copy_only=False)
        references, splits, groups, has_text = (column.filter(is_new) for column in columns)
        fields = decoded(references), decoded_once(splits), decoded_once(groups), has_text.to_pylist()
        mentions.update(dict.fromkeys(map(_Mention, *fields, strict=True)))
    return list(mentions)


def _resolved(
    mentions: Sequence[_Mention], source: Mapping[str, str], names: Iterable[str]
) -> tuple[dict[str, str | None], dict[str, Place]]:
    known = video_names(source, names)
    return known.resolve_all(mention.reference for mention in mentions), known.places


def _captions(rows: CaptionRows, found: Mapping[str, str | None]) -> CaptionTable:
    """The rows that have a text and a video, under that video's name. It is a view, and copies nothing."""

    def read(names: list[str]) -> Iterator[pa.RecordBatch]:
        for batch in rows.batches(*dict.fromkeys(["video", "key", *names])):
            references = batch["video"].dictionary_encode()
            distinct = encoded(found[reference] or "" for reference in decoded(references.dictionary))
            videos = distinct.take(references.indices)
            kept = pc.and_(pc.not_equal(videos, b""), pc.not_equal(batch["key"], NO_TEXT))
            yield batch.set_column(0, "video", videos).filter(kept)

    return CaptionTable(read, sum(map(len, read([]))))


def _kept_rows(before: Dataset, keys: Mapping[str, str]) -> CaptionRows:
    """The dataset's own captions, which follow a renamed or converted video.

    They may be the only copy, so none is dropped.
    """
    captions = CaptionTable.of(before.captions)
    if not captions:
        return CaptionRows.of([])
    by_key = {key: name for name, key in keys.items() if key}
    captioned = {name for batch in captions.batches("video") for name in decoded(batch["video"].unique())}
    by_stem = {stem(name): name for name in keys if name not in captioned}
    now = {}
    for video in before.videos:
        if video.name in keys:
            now[video.name] = video.name
        else:
            now[video.name] = by_key.get(video.key) or by_stem.get(stem(video.name), "")
    if gone := sorted(name for name in captioned if not now[name]):
        raise InputError(
            f"The captions' source is gone, and so are {len(gone)} captioned videos ({some(gone)}), whose captions "
            "would be lost. Put the videos back, or pass --captions."
        )
    splits = {video.name: video.split for video in before.videos}
    return CaptionRows.packed(
        CaptionRow(now[video], text, splits[video], "", start, end) for video, text, start, end in captions.stream()
    )


def _lost(left_out: list[_Mention], source: Mapping[str, str], before: Dataset | None) -> list[str]:
    """Captioned videos that their hash put in the test split, and that have gone since. Only the dataset knows them."""
    references = {mention.reference for mention in left_out if not mention.split}
    if not (before and references):
        return []
    tested = [video.name for video in before.videos if video.split == "test"] + source.get("lost", "").splitlines()
    known = video_names(source, tested)
    return sorted({video for reference in references for video in known.matches(reference)})
