"""Build a dataset from a videos folder and a captions file or a benchmark's annotations, as they are now."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from teachtext.base.errors import InputError, some
from teachtext.base.fingerprints import Fingerprint, fingerprint
from teachtext.datasets.annotations import Annotations
from teachtext.datasets.benchmarks import benchmark_named
from teachtext.datasets.captions import CaptionRow, read_captions
from teachtext.datasets.dataset import Caption, Dataset, Video
from teachtext.datasets.folder import find_videos
from teachtext.datasets.history import predecessors, stem, with_history
from teachtext.datasets.names import VideoNames
from teachtext.datasets.splits import assign_splits

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scan:
    """A dataset, its files by name, why others could not be read, and the videos that only captions name."""

    dataset: Dataset
    files: dict[str, Fingerprint] = field(default_factory=dict)
    unread: dict[str, str] = field(default_factory=dict)
    unmatched: list[str] = field(default_factory=list)
    whole: bool = True  # Until every file is hashed, keys are lacking and splits may be wrong.


def scan(
    name: str,
    videos: Path | None,
    captions: Path | None,
    before: Dataset | None,
    fingerprints: Path,
    *,
    benchmark: str | None = None,
    annotations: Path | None = None,
    only: Callable[[str], bool] = lambda name: True,
) -> Scan:
    """Read the given sources. Those not given are the ones that the dataset had `before`.

    New files that `only` rejects are left for other jobs to hash.
    """
    source = with_captions(before.source if before else {}, captions, benchmark, annotations)
    given = bool(captions or benchmark or annotations)
    if videos:
        if before and "videos" not in source:
            raise InputError(
                f"{name!r} was imported without videos, and its features belong to no files. Extract the videos "
                "under a new name, and import the features into that dataset."
            )
        source["videos"] = str(videos.resolve())
    folder = Path(source["videos"]) if "videos" in source else None
    if folder and (videos or not before or folder.exists()):
        names = find_videos(folder)
    elif before:
        if folder:
            log.warning("%s is gone, so the dataset keeps its videos. If they moved, pass --videos.", folder)
        names, folder = [video.name for video in before.videos], None
    else:
        raise InputError(f"There is no dataset {name!r} yet. Make it with: teachtext extract {name} --videos DIR")

    rows = read_rows(source, names, before, required=given)
    if folder:
        files, unread = fingerprint(folder, names, fingerprints, only)
        keys = {video: files[video].key if video in files else "" for video in names}
    else:
        files, unread, keys = {}, {}, {video.name: video.key for video in before.videos} if before else {}
    dataset, unmatched = assemble(name, keys, rows, source, before)
    return Scan(dataset, files, unread, unmatched, whole=not folder or len(files) + len(unread) == len(names))


def with_captions(
    source: Mapping[str, str], captions: Path | None, benchmark: str | None, annotations: Path | None
) -> dict[str, str]:
    """A dataset's `source` once these options are given. Captions come from a file or a benchmark, never both."""
    if captions and (benchmark or annotations):
        raise InputError("Captions come from --captions, or from --benchmark and --annotations. Give only one.")
    replaced = ("benchmark", "annotations") if captions else ("captions",) if benchmark or annotations else ()
    new = {key: value for key, value in source.items() if key not in replaced}
    new.update(
        {key: str(path.resolve()) for key, path in (("captions", captions), ("annotations", annotations)) if path}
    )
    if benchmark:
        new["benchmark"] = benchmark_named(benchmark).name
    if (benchmark or annotations) and not ("benchmark" in new and "annotations" in new):
        raise InputError("--benchmark NAME and --annotations DIR go together. Give both.")
    return new


def read_rows(
    source: Mapping[str, str], names: Sequence[str], before: Dataset | None, *, required: bool
) -> list[CaptionRow] | None:
    """The captions as their source has them now. None if there is no source, or it is gone and not `required`."""
    kind = next((kind for kind in ("captions", "annotations") if kind in source), None)
    if not kind:
        return None
    path = Path(source[kind])
    if before and not required and not path.exists():
        log.warning("%s is gone, so the dataset keeps its captions. If it moved, pass --%s.", path, kind)
        return None
    if kind == "annotations":
        return benchmark_named(source["benchmark"]).rows(Annotations(path))
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give --captions a file with the columns video and caption.")
    known = cache(lambda: video_names(source, names))
    return read_captions(path, lambda value: bool(known().matches(value)))


def video_names(source: Mapping[str, str], names: Iterable[str]) -> VideoNames:
    """A captions file names files by their paths. Benchmarks and imported features name videos by their ids."""
    return VideoNames(source.get("videos", ""), names, ids="benchmark" in source or "videos" not in source)


def assemble(
    name: str, keys: Mapping[str, str], rows: list[CaptionRow] | None, source: dict[str, str], before: Dataset | None
) -> tuple[Dataset, list[str]]:
    """The dataset of these videos, given with their keys, and the references in `rows` that name none of them.

    Without `rows`, the dataset keeps the captions that it had.
    """
    missing, stated_as = 0, "benchmark" if "benchmark" in source else "stated"
    if rows is None:
        rows = _kept_rows(before, keys) if before else []
        missing, stated_as = int(source.get("missing", 0)), "kept"
    known = video_names(source, keys)
    found = known.resolve_all(row.video for row in rows)
    unmatched = [reference for reference, video in found.items() if video is None]
    if rows and len(unmatched) == len(found):
        raise InputError(
            f"No caption names a video of the dataset. The captions have {some(unmatched, 3)}, and the videos are "
            f"{some(keys, 3)}. A caption's video is its path under --videos, with or without the extension."
        )
    if unmatched:
        log.warning("Captions were left out for %d videos that are missing: %s", len(unmatched), some(unmatched, 20))
    left_out = [row for row in rows if not (row.text and found[row.video])]
    rows = [CaptionRow(video, *row[1:]) for row in rows if row.text and (video := found[row.video])]

    lost = _lost(left_out, source, before)
    missing += len({row.video for row in left_out if row.split == "test"}) + len(lost)
    notes = {"missing": str(missing or ""), "lost": "\n".join(lost)}
    were = predecessors(before, {row.video: keys[row.video] for row in rows}, found) if before else {}
    splits, origins = assign_splits(rows, keys, {video: was.split for video, was in were.items()}, stated_as)
    dataset = Dataset(
        name=name,
        videos=[Video(video, key, splits.get(video, "")) for video, key in keys.items()],
        captions=[Caption(row.video, row.text, row.start, row.end) for row in rows],
        source={key: value for key, value in (source | notes).items() if value},
        split_origins=origins,
    )
    return with_history(dataset, before, were) if before else dataset, unmatched


def _kept_rows(before: Dataset, keys: Mapping[str, str]) -> list[CaptionRow]:
    """The dataset's own captions, which follow a renamed or converted video.

    They may be the only copy, so none is dropped.
    """
    by_key = {key: name for name, key in keys.items() if key}
    captioned = {row.video for row in before.captions}
    by_stem = {stem(name): name for name in keys if name not in captioned}
    now = {}
    for video in before.videos:
        if video.name in keys:
            now[video.name] = video.name
        else:
            now[video.name] = by_key.get(video.key) or by_stem.get(stem(video.name), "")
    if gone := sorted({row.video for row in before.captions if not now[row.video]}):
        raise InputError(
            f"The captions' source is gone, and so are {len(gone)} captioned videos ({some(gone)}), whose captions "
            "would be lost. Put the videos back, or pass --captions."
        )
    splits = {video.name: video.split for video in before.videos}
    return [CaptionRow(now[row.video], row.text, splits[row.video], "", row.start, row.end) for row in before.captions]


def _lost(left_out: list[CaptionRow], source: Mapping[str, str], before: Dataset | None) -> list[str]:
    """Captioned videos that their hash put in the test split, and that have gone since. Only the dataset knows them."""
    references = {row.video for row in left_out if not row.split}
    if not (before and references):
        return []
    tested = [video.name for video in before.videos if video.split == "test"] + source.get("lost", "").splitlines()
    known = video_names(source, tested)
    return sorted({video for reference in references for video in known.matches(reference)})
