"""The layout of the feature archives of Collaborative Experts and TeachText."""

import re
import shutil
import tarfile
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from teachtext.base.errors import InputError
from teachtext.base.progress import progress_bar
from teachtext.datasets.benchmarks import ARCHIVE_CAPTIONS, QUERY_INDEX, Benchmark, find_benchmark
from teachtext.datasets.folder import find_files
from teachtext.exchange.sources import PICKLES, READ_ERRORS

TARS = (".tar", ".tar.gz", ".tgz")
ARRAYS = (*PICKLES, ".hickle")
OTHER_KEYS = "dict_youtube_mapping.pkl"
MIECH_AUDIO = "antoine/audio_features.pickle"

# A pattern for the last folder and the file's stem; the feature's name, which may be a group; and its modality.
LAYOUT = (
    (r"aggregated_(?:imagenet|scene)_.*/(.+)-avg", r"\1", "picture"),
    (r"aggregated_(?:r2p1d|i3d|s3dg)_.*/(.+)-avg", r"\1", "motion"),
    (r"aggregated_audio.*/.+", "audio", "sound"),
    (r"aggregated_speech.*/.+", "speech", "speech"),
    (r"aggregated_ocr.*/.+", "ocr", "ocr"),
    (r"aggregated_face.*/.+(?<!-max)", "face", "face"),
    (r"antoine/face-max-with-blank-val", "face", "face"),  # LSMDC's.
    # Older text features come as a file for each split. ActivityNet's val2 has other captions for val1's videos.
    (
        r"(?:aggregated_text_feats|text[-_]embeddings)/(.+?)(?:-caption)?(?:-train|-val1?|-test)?(?<!-val2)",
        r"\1",
        "tokens",
    ),
)


@dataclass(frozen=True)
class Part:
    """One feature of an archive."""

    modality: str
    paths: list[Path] = field(default_factory=list)


def unpack(archive: Path, folder: Path, only: list[str]) -> None:
    """Copy the members that an import reads. Nothing is made but plain files under `folder`."""
    folder.mkdir(parents=True)
    links = {}
    try:
        with (
            archive.open("rb") as file,
            tarfile.open(fileobj=file, mode="r:*") as tar,
            progress_bar("unpacking", archive.stat().st_size >> 20, "MB") as bar,
        ):
            for member in tar:
                target = _inside(folder, member.name)
                if not (target and _wanted(target, only)):
                    continue
                target.parent.mkdir(parents=True, exist_ok=True)
                if member.isfile():
                    _copy(tar, member, target)
                elif member.islnk() or member.issym():
                    links[target] = member
                bar.update((file.tell() >> 20) - bar.n)
            for target, member in links.items():
                _copy(tar, member, target)
    except (*READ_ERRORS, tarfile.TarError, KeyError, RecursionError) as error:
        raise InputError(
            f"{archive} cannot be unpacked ({error}). Check that it downloaded whole, and that the cache's disk "
            "has room for it."
        ) from error


def _copy(tar: tarfile.TarFile, member: tarfile.TarInfo, target: Path) -> None:
    # tarfile follows a link inside the archive, and never on the disk.
    if content := tar.extractfile(member):
        with target.open("wb") as copy:
            shutil.copyfileobj(content, copy, 1 << 20)


def _inside(folder: Path, name: str) -> Path | None:
    parts = PurePosixPath(name.lstrip("/")).parts
    return folder.joinpath(*parts) if parts and ".." not in parts else None


def _wanted(path: Path, only: list[str]) -> bool:
    if feature := _feature(path):
        return not only or feature[0] in only
    return path.suffix == ".txt" or any(map(path.match, (*ARCHIVE_CAPTIONS, QUERY_INDEX, OTHER_KEYS, MIECH_AUDIO)))


def _feature(path: Path) -> tuple[str, str] | None:
    """The name and modality of the feature in a file, if the layout knows it."""
    for pattern, name, modality in LAYOUT:
        if path.suffix in ARRAYS and (match := re.fullmatch(pattern, f"{path.parent.name}/{path.stem}")):
            return match.expand(name).replace("-finetuned", "-finetune"), modality
    return None


def is_archive(folder: Path) -> bool:
    return folder.is_dir() and any(_feature(folder / name) for name in find_files(folder, ARRAYS))


def own_benchmark(folder: Path) -> Benchmark | None:
    """The benchmark whose name is a folder above the archive's captions, as in data/MSRVTT."""
    paths = [folder / name for name in find_files(folder, ARCHIVE_CAPTIONS)]
    return next(filter(None, (find_benchmark(above.name) for path in paths for above in path.parents)), None)


def find_parts(folder: Path, benchmark: Benchmark, only: list[str]) -> dict[str, Part]:
    """The archive's features by name."""
    paths = [folder / name for name in find_files(folder, ARRAYS)]
    parts: dict[str, Part] = {}
    for path in paths:
        if (feature := _feature(path)) and (not only or feature[0] in only):
            part = parts.setdefault(feature[0], Part(feature[1]))
            if part.paths and not (part.modality == "tokens" and part.paths[0].parent == path.parent):
                raise InputError(
                    f"{part.paths[0]} and {path} are both {feature[0]}. Unpack one archive into a folder of its own, "
                    "or leave that feature out with --only and import its file afterwards."
                )
            part.paths.append(path)
    miech = [path for path in paths if path.match(MIECH_AUDIO)]
    if benchmark.name == "msrvtt-1kb" and miech and "audio" in parts:
        parts["audio"] = Part("sound", miech[:1])
    if unknown := set(only) - parts.keys():
        raise InputError(
            f"{folder} has no feature {', '.join(sorted(unknown))}. Import without --only to get them all."
        )
    if not parts:
        raise InputError(
            f"{folder} has no folders such as aggregated_audio. Unpack it, and import its files one by one."
        )
    return parts
