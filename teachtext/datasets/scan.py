"""Build a dataset from folders of videos and a captions file or a benchmark's annotations, as they are now."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from teachtext.base.errors import InputError, some
from teachtext.base.tables import decoded
from teachtext.datasets.annotations import Annotations
from teachtext.datasets.assemble import announce_unmatched, assemble, video_names
from teachtext.datasets.benchmarks import benchmark_named
from teachtext.datasets.caption_files import Captions, announce_replaced, as_source, files_of, given_files, read_file
from teachtext.datasets.captions import CaptionRows
from teachtext.datasets.dataset import Dataset
from teachtext.datasets.excludes import with_excludes
from teachtext.datasets.inventory import MOUNTS, Inventory, Survey
from teachtext.datasets.memo import Memo, Reading, SplitSizes, files_state
from teachtext.datasets.splits import split_sizes
from teachtext.datasets.video_folders import choose_folders, with_folders

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scan:
    """A dataset, the state of its files, the videos that only captions name, and those that have left it.

    `memo` is a new one to store with the dataset.
    """

    dataset: Dataset
    inventory: Inventory = field(default_factory=Inventory)
    unmatched: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    splits: SplitSizes = field(default_factory=dict)
    memo: Memo | None = None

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
    memo: Memo | None = None,
) -> Scan:
    """Read the given sources, and those that the dataset had `before`. Folders add to it, and captions replace.

    New files that `only` rejects are left for other jobs to hash. The `memo` of the last scan spares reading captions
    files that have not changed, and assembling the dataset if the videos have not either.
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
    survey = None
    if folders:
        source = with_excludes(with_folders(source, folders), exclude, remove_exclude)
        survey = Survey(source, old, remove_videos)
        if exclude and not survey.names:
            raise InputError(f"--exclude {some(exclude)} would leave {name!r} without files. Give a narrower pattern.")
    names = survey.names if survey else decoded(old.video_table.column("name"))
    # Wrong captions need not wait for hashing.
    reading = read_source(source, names, before, required=required, earlier=memo.reading if memo else None)
    inventory = survey.hashed(fingerprints, only) if survey else Inventory()
    if inventory.mounts:
        source[MOUNTS] = "\n".join(inventory.mounts)
    else:
        source.pop(MOUNTS, None)

    same_videos = not survey or inventory.lists(old.video_table)
    if memo and same_videos and source == old.source and memo.holds(reading, old.content):
        announce_unmatched(memo.unmatched, source)
        return Scan(old, inventory, memo.unmatched, splits=memo.splits)

    if memo and reading and reading is memo.reading and not reading.rows.is_sound():
        reading = read_source(source, names, before, required=required)
    keys = inventory.keys_by_name() if survey else {video.name: video.key for video in old.videos}
    dataset, unmatched, places = assemble(name, keys, reading.rows if reading else None, source, before)
    if not inventory.whole:
        return Scan(dataset, inventory, unmatched)
    splits = split_sizes(dataset)
    memo = Memo(reading, dataset.content, places, unmatched, _at_the_next_scan(splits))
    return Scan(replace(dataset, split_origins={}), inventory, unmatched, _removed(old, dataset, keys), splits, memo)


def _at_the_next_scan(splits: SplitSizes) -> SplitSizes:
    """By then, a split that the captions do not give is one that the video had before."""
    given = ("videos", "stated", "benchmark")
    later = {}
    for split, size in splits.items():
        kept = size["videos"] - size["stated"] - size["benchmark"]
        later[split] = {origin: count if origin in given else 0 for origin, count in size.items()} | {"kept": kept}
    return later


def _removed(before: Dataset, dataset: Dataset, keys: Mapping[str, str]) -> list[str]:
    """The videos that have left, and were not merely renamed, edited or converted. `keys` are those of `dataset`."""
    if before.folders == dataset.folders:
        gone = [video for video in before.video_table.stream() if video.name not in keys]
    else:  # A name may now be that of another folder's video.
        gone = [video for video in before.video_table.stream() if video.key or video.name not in keys]
    present = {key for video in dataset.video_table.stream() for key in dataset.keys_of(video)} if gone else set()
    return [video.name for video in gone if video.key not in present]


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


def read_source(
    source: Mapping[str, str],
    names: Sequence[str],
    before: Dataset | None,
    *,
    required: bool,
    earlier: Reading | None = None,
) -> Reading | None:
    """The captions as their source has them now, which is the `earlier` reading if its files have not changed.

    None if there is no source, or it is gone and not `required`.
    """
    if files := files_of(source):
        kind, paths = "captions", [file.path for file in files]
    elif "annotations" in source:
        kind, paths = "annotations", [Path(source["annotations"])]
    else:
        return None
    if before and not required and (gone := [path for path in paths if not path.exists()]):
        log.warning("%s is gone, so the dataset keeps its captions. If it moved, pass --%s.", gone[0], kind)
        return None

    known = cache(lambda: video_names(source, names))
    asked: dict[str, bool] = {}

    def is_video(value: str) -> bool:
        return asked.setdefault(value, bool(known().matches(value)))

    annotations = Annotations(paths[0]) if kind == "annotations" else None
    state = files_state(annotations.paths if annotations else paths, [source.get("benchmark"), as_source(files)])
    if earlier and earlier.holds(state, is_video):
        return earlier
    asked.clear()
    if annotations:
        rows = benchmark_named(source["benchmark"]).rows(annotations)
        return Reading(CaptionRows.packed(rows), state, asked)
    return Reading(CaptionRows.joined([read_file(file, is_video) for file in files]), state, asked)
