"""Save the moments of search results as files."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from teachtext.base.errors import TeachTextError
from teachtext.base.progress import progress_bar
from teachtext.base.results import SearchResult
from teachtext.media.cut import cut, cut_suffix
from teachtext.media.timeline import BadVideoError
from teachtext.search.video_files import VideoFiles

log = logging.getLogger(__name__)

STEM_BYTES = 150


def save_moments(results: Sequence[SearchResult], files: VideoFiles, folder: Path) -> None:
    """Give each moment the path of its "cut". One that cannot be cut is reported, and has none."""
    folder.mkdir(parents=True, exist_ok=True)
    moments = [(result, moment) for result in results for moment in result["moments"]]
    with progress_bar("cutting", len(moments), "moment") as bar:
        for result, moment in moments:
            target = folder / cut_name(result["video"], result["key"], moment["start"], moment["end"])
            try:
                if not target.exists():  # Its name says what it holds, so an earlier search has saved the same.
                    with files.find(result["key"]).reading() as path:
                        cut(path, moment["start"] or 0.0, moment["end"] or math.inf, target)
                moment["cut"] = str(target)
            except BadVideoError as error:
                log.warning("%s is not cut: %s.", result["video"], error)
            except TeachTextError as error:
                log.warning("%s is not cut. %s", result["video"], error)
            bar.update()


def cut_name(video: str, key: str, start: float | None, end: float | None) -> str:
    """Such as talk_300.0-310.0_a1b2c3d4.mp4. The key tells files of one name apart."""
    name = PurePosixPath(video)
    stem = name.stem.encode(errors="replace")[:STEM_BYTES].decode(errors="ignore")
    times = "" if start is None else f"_{start:.1f}-{end:.1f}"
    return f"{stem}{times}_{key[:8]}{cut_suffix(Path(name))}"
