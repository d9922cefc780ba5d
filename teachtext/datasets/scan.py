"""Build a dataset from folders of videos and a captions file or a benchmark's annotations, as they are now."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from teachtext.base.errors import InputError, some
from teachtext.base.kinds import kind_of
from teachtext.datasets.annotations import Annotations
from teachtext.datasets.benchmarks import benchmark_named
from teachtext.datasets.caption_files import Captions, announce_replaced, as_source, files_of, given_files, read_file
from teachtext.datasets.captions import CaptionRow
from teachtext.datasets.dataset import Caption, Dataset, Video, video_folders
from teachtext.datasets.excludes import with_excludes
from teachtext.datasets.folder import stem
from teachtext.datasets.history import predecessors, with_history
from teachtext.datasets.inventory import MOUNTS, Inventory, Survey
from teachtext.datasets.names import VideoNames
from teachtext.datasets.splits import assign_splits
from teachtext.datasets.video_folders import choose_folders, with_folders

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scan:
    """A dataset, the state of its files, the videos that only captions name, and those that have left it."""

    dataset: Dataset
    inventory: Inventory = field(default_factory=Inventory)
    unmatched: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)

    def announce(self) -> None:
        """Say which videos are out of reach, and which leave the dataset."""
        self.inventory.announce(self.dataset.name)
        if self.removed:
            log.warning("%d videos leave the dataset: %s", len(self.removed), some(self.removed, 20))


def scan(
    name: str,
    videos: Path | Sequence[Path] | None,
    captions: Captions,
    before: Dataset | None,
    fingerprints: Path,
    *,
    remove_videos: Sequence[Path] = (),
    exclude: Sequence[str] = (),
    remove_exclude: Sequence[str] = (),
    benchmark: str | None = None,
    annotations: Path | None = None,
    only: Callable[[str], bool] = lambda name: True,
) -> Scan:
    """Read the given sources, and those that the dataset had `before`. Folders add to it, and captions replace.

    New files that `only` rejects are left for other jobs to hash.
    """
    if not (videos or before):
        raise InputError(f"There is no dataset {name!r} yet. Make it with: teachtext extract {name} --videos DIR")
    if (videos or remove_videos or exclude) and before and not before.folders:
        raise InputError(
            f"{name!r} was imported without videos, and its features belong to no files. Extract the videos "
            "under a new name, and import the features into that dataset."
        )
    old = before or Dataset(name=name, videos=[])
    source = with_captions(old.source, captions, benchmark, annotations)
    required = bool(captions or benchmark or annotations)
    folders = choose_folders(old, [videos] if isinstance(videos, Path) else videos or [], remove_videos, fingerprints)
    if folders:
        source = with_excludes(with_folders(source, folders), exclude, remove_exclude)
        survey = Survey(source, old, remove_videos)
        if exclude and not survey.names:
            raise InputError(f"--exclude {some(exclude)} would leave {name!r} without files. Give a narrower pattern.")
        rows = read_rows(source, survey.names, before, required=required)  # Wrong captions need not wait for hashing.
        inventory = survey.hashed(fingerprints, only)
        source[MOUNTS] = "\n".join(inventory.mounts)
    else:
        inventory = Inventory(keys={video.name: video.key for video in old.videos})
        rows = read_rows(source, list(inventory.keys), before, required=required)
    dataset, unmatched = assemble(name, inventory.keys, rows, source, before)
    return Scan(dataset, inventory, unmatched, _removed(old, dataset) if inventory.whole else [])


def _removed(before: Dataset, dataset: Dataset) -> list[str]:
    """The videos that have left, and were not merely renamed, edited or converted."""
    names = {video.name for video in dataset.videos}
    gone = [video for video in before.videos if video.name not in names]
    if before.folders != dataset.folders:  # A name may now be that of another folder's video.
        gone = [video for video in before.videos if video.key or video.name not in names]
    keys = {key for video in dataset.videos for key in dataset.keys_of(video)} if gone else set()
    return [video.name for video in gone if video.key not in keys]


def with_captions(
    source: Mapping[str, str], captions: Captions, benchmark: str | None, annotations: Path | None
) -> dict[str, str]:
    """A dataset's `source` once these options are given. Captions come from files or a benchmark, never both."""
    if captions and (benchmark or annotations):
        raise InputError("Captions come from --captions, or from --benchmark and --annotations. Give only one.")
    replaced = (
        ("captions", "benchmark", "annotations") if captions else ("captions",) if benchmark or annotations else ()
    )
    new = {key: value for key, value in source.items() if key.partition(":")[0] not in replaced}
    if captions:
        files = given_files(captions)
        announce_replaced(source, files)
        new |= as_source(files)
    if annotations:
        new["annotations"] = str(annotations.resolve())
    if benchmark:
        new["benchmark"] = benchmark_named(benchmark).name
    if (benchmark or annotations) and not ("benchmark" in new and "annotations" in new):
        raise InputError("--benchmark NAME and --annotations DIR go together. Give both.")
    return new


def read_rows(
    source: Mapping[str, str], names: Sequence[str], before: Dataset | None, *, required: bool
) -> list[CaptionRow] | None:
    """The captions as their source has them now. None if there is no source, or it is gone and not `required`."""
    if files := files_of(source):
        kind, paths = "captions", [file.path for file in files]
    elif "annotations" in source:
        kind, paths = "annotations", [Path(source["annotations"])]
    else:
        return None
    if before and not required and (gone := [path for path in paths if not path.exists()]):
        log.warning("%s is gone, so the dataset keeps its captions. If it moved, pass --%s.", gone[0], kind)
        return None
    if kind == "annotations":
        return benchmark_named(source["benchmark"]).rows(Annotations(paths[0]))
    known = cache(lambda: video_names(source, names))
    return [row for file in files for row in read_file(file, lambda value: bool(known().matches(value)))]


def video_names(source: Mapping[str, str], names: Iterable[str]) -> VideoNames:
    """A captions file names files by their paths. Benchmarks and imported features name videos by their ids.

    Photos and audio files are never meant, so a poster cannot stand in for its video or change a split.
    """
    if added := video_folders(source):
        names = [name for name in names if kind_of(name) == "video"]
    ids = "benchmark" in source or not added
    return VideoNames(added.pop("", ""), names, ids=ids, added=added)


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
    if "videos" in source and (not_videos := [name for name in unmatched if kind_of(name) != "video"]):
        log.warning("Photos and audio files are searched without their captions: %s", some(not_videos))
    if rows and len(unmatched) == len(found):
        raise InputError(
            f"No caption names a video of the dataset. The captions have {some(unmatched, 3)}, and the videos are "
            f"{some(keys, 3)}. A caption's video is its path under --videos, with or without the extension."
        )
    if unmatched:
        log.warning("Captions were left out for %d videos that are missing: %s", len(unmatched), some(unmatched, 20))
    left_out = [row for row in rows if not (row.text and found[row.video])]
    rows = [
        row if video == row.video else CaptionRow(video, *row[1:])
        for row in rows
        if row.text and (video := found[row.video])
    ]

    lost = [video for video in _lost(left_out, source, before) if video not in keys]
    missing += len({row.video for row in left_out if row.split == "test"}) + len(lost)
    notes = {"missing": str(missing or ""), "lost": "\n".join(lost)}
    were = predecessors(before, {row.video: keys[row.video] for row in rows}, found) if before else {}
    splits, origins = assign_splits(rows, keys, {video: was.split for video, was in were.items()}, stated_as)
    dataset = Dataset(
        name=name,
        videos=[Video(video, key, splits.get(video, "")) for video, key in keys.items()],
        captions=[Caption(row.video, row.text, row.start, row.end) for row in rows],
        source={key: value for key, value in (source | notes).items() if value},
        sentences=before.sentences if before else [],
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
