"""The kinds of file that can be searched, told by their names."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

Kind = Literal["video", "photo", "audio"]

VIDEOS = (
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".3gpp", ".f4v", ".mkv", ".webm", ".avi", ".divx", ".wmv", ".asf"),
    *(".mpg", ".mpeg", ".mpe", ".m2p", ".vob", ".vro", ".mod", ".ts", ".mts", ".m2ts", ".m2t", ".tod", ".trp"),
    *(".flv", ".mxf", ".ogv", ".ogm", ".dv", ".m1v", ".m2v", ".h264", ".h265", ".hevc", ".gif"),
)
PHOTOS = (".jpg", ".jpeg", ".png", ".webp", ".heic", ".heif", ".avif", ".bmp", ".tif", ".tiff")
AUDIO = (".mp3", ".m4a", ".m4b", ".aac", ".wav", ".flac", ".ogg", ".oga", ".opus", ".wma", ".aif", ".aiff", ".mka")
LONGEST_EXTENSION = max(map(len, VIDEOS + PHOTOS + AUDIO))


def kind_of(name: str) -> Kind:
    """What an item of a dataset is. A name with no known extension, such as an imported id, is a video's."""
    lower = name.lower()
    if lower.endswith(PHOTOS):
        return "photo"
    return "audio" if lower.endswith(AUDIO) else "video"


def count_kinds(names: Iterable[str]) -> dict[str, int]:
    kinds = Counter[Kind]()
    for ending, count in Counter([name[-LONGEST_EXTENSION:] for name in names]).items():
        kinds[kind_of(ending)] += count
    return {"videos": kinds["video"], "photos": kinds["photo"], "audio": kinds["audio"]}
