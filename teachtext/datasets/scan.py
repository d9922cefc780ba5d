"""Build a dataset from a videos folder and a captions file as they are now."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from teachtext.base.errors import InputError, some
from teachtext.base.fingerprints import Fingerprint, fingerprint
from teachtext.datasets.captions import CaptionRow, read_captions
from teachtext.datasets.dataset import Caption, Dataset, Video
from teachtext.datasets.folder import VideoNames, find_videos
from teachtext.datasets.splits import assign_splits

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scan:
    """A dataset, its files by name, why others could not be read, and the videos that only captions name."""

    dataset: Dataset
    files: dict[str, Fingerprint] = field(default_factory=dict)
    unread: dict[str, str] = field(default_factory=dict)
    unmatched: list[str] = field(default_factory=list)


def scan(name: str, videos: Path | None, captions: Path | None, before: Dataset | None, fingerprints: Path) -> Scan:
    """Read the given sources. Those not given are the ones that the dataset had `before`."""
    source = dict(before.source) if before else {}
    source.update({kind: str(path.resolve()) for kind, path in (("videos", videos), ("captions", captions)) if path})
    if "videos" not in source:
        raise InputError(f"There is no dataset {name!r} yet. Make it with: teachtext extract {name} --videos DIR")
    folder = Path(source["videos"])
    if before and not (videos or captions or folder.exists()):
        log.warning("%s is gone, so the dataset stays as it was. If the videos moved, pass --videos.", folder)
        return Scan(before)

    names = find_videos(folder)
    rows, unmatched = _match(_rows(source, bool(captions), before), VideoNames(folder, names), names)
    files, unread = fingerprint(folder, names, fingerprints)
    keys = {video: files[video].key if video in files else "" for video in names}
    splits = assign_splits(rows, keys, before.videos if before else ())
    dataset = Dataset(
        name=name,
        videos=[Video(video, keys[video], splits.get(video, "")) for video in names],
        captions=[Caption(row.video, row.text, row.start, row.end) for row in rows],
        source=source,
    )
    return Scan(dataset, files, unread, unmatched)


def _rows(source: dict[str, str], given: bool, before: Dataset | None) -> list[CaptionRow]:
    if "captions" not in source:
        return []
    path = Path(source["captions"])
    if path.is_file():
        return read_captions(path)
    if given or not before:
        raise InputError(f"There is no file {path}. Give --captions a file with the columns video and caption.")
    log.warning("%s is gone, so the dataset keeps its captions. If the file moved, pass --captions.", path)
    splits = {video.name: video.split for video in before.videos}
    return [CaptionRow(row.video, row.text, splits[row.video], "", row.start, row.end) for row in before.captions]


def _match(rows: list[CaptionRow], known: VideoNames, names: list[str]) -> tuple[list[CaptionRow], list[str]]:
    """The rows whose video exists, now naming its file; and the references that name none."""
    found = {reference: known.resolve(reference) for reference in dict.fromkeys(row.video for row in rows)}
    unmatched = [reference for reference, video in found.items() if video is None]
    if rows and len(unmatched) == len(found):
        raise InputError(
            f"No caption names a video in the folder. The captions have {some(unmatched, 3)}, and the folder has "
            f"{some(names, 3)}. A caption's video is its path under --videos, with or without the extension."
        )
    if unmatched:
        log.warning("Captions were left out for %d videos not in the folder: %s", len(unmatched), some(unmatched, 20))
    return [CaptionRow(video, *row[1:]) for row in rows if (video := found[row.video])], unmatched
