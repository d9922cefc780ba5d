"""The patterns of the files that a dataset leaves out."""

import logging
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

from teachtext.base.errors import InputError, some
from teachtext.datasets.dataset import video_folders

log = logging.getLogger(__name__)

EXCLUDED = "videos-excluded"  # In `source`: a pattern on each line.


class Excludes:
    """Patterns as in .gitignore, in any letter case. Each also matches as it stands, since names may hold brackets."""

    def __init__(self, source: Mapping[str, str]) -> None:
        self.patterns = _patterns(source)
        self._specs = [_compiled(pattern) for pattern in self.patterns]

    def match(self, name: str) -> str | None:
        """The first pattern that leaves out a file, or a folder whose name ends in "/"."""
        if not self.patterns:
            return None
        folded = _folded(name)
        return next(
            (text for text, spec in zip(self.patterns, self._specs, strict=True) if spec.match_file(folded)), None
        )


def with_excludes(source: Mapping[str, str], added: Sequence[str], removed: Sequence[str]) -> dict[str, str]:
    """A dataset's `source` once these patterns are added and removed."""
    folders, patterns = video_folders(source), _patterns(source)
    for given in removed:
        if kept_as := {given, _as_kept(given, folders)} & set(patterns):
            patterns = [pattern for pattern in patterns if pattern not in kept_as]
        else:  # It is no error, since an interrupted command or another shard may have removed it already.
            log.warning("%r is not excluded, so nothing changes. Excluded: %s", given, some(patterns, 20))
    patterns += [_as_kept(given, folders) for given in added]
    others = {key: value for key, value in source.items() if key != EXCLUDED}
    return others | {EXCLUDED: "\n".join(dict.fromkeys(patterns))} if patterns else others


def _patterns(source: Mapping[str, str]) -> list[str]:
    return source[EXCLUDED].split("\n") if source.get(EXCLUDED) else []


def _as_kept(pattern: str, folders: Mapping[str, Path]) -> str:
    """A path into one of the folders, as a shell completes it, becomes a pattern that starts at that folder."""
    if not isinstance(pattern, str) or not pattern.strip("/ ") or "\n" in pattern or "\0" in pattern:
        raise InputError(f"{pattern!r} is no pattern to exclude. Give one such as '*.jpg', drafts or 'trips/2019'.")
    path = Path(os.path.abspath(os.path.expanduser(pattern)))
    is_path = pattern.startswith(("/", "~/")) or ("/" in pattern.rstrip("/") and os.path.lexists(path))
    for parent in path.parents if is_path else ():
        for prefix, folder in folders.items():
            if os.path.realpath(parent) == os.path.realpath(folder):
                return f"/{prefix}{path.relative_to(parent).as_posix()}"
    return pattern.removeprefix(".") if pattern.startswith("./") else pattern


def _compiled(pattern: str) -> GitIgnoreSpec:
    folded = _folded(pattern)
    literal = re.sub(r"[\[\]!*#?\\]", r"\\\g<0>", folded)
    if folded.startswith(("!", "#")):
        folded = f"\\{folded}"
    return GitIgnoreSpec.from_lines([literal] if folded.endswith("\\") else [literal, folded])


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()
