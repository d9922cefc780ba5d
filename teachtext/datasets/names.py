"""Match the names that captions and feature files give videos."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from teachtext.base.errors import InputError, some
from teachtext.datasets.folder import EXTENSIONS


class VideoNames:
    """Resolves a caption's `video` value: a path under the folder, with or without its extension.

    With `ids`, the value may also be a bare id, as benchmarks and feature files have them: it then finds its
    video in any subfolder, with any extension, and with or without the benchmark's prefix.
    """

    def __init__(self, folder: Path | str, names: Iterable[str], *, ids: bool = False) -> None:
        self._prefix, self._names, self._by_id = _tidy(f"{folder}") + "/", set(names), ids

    @cached_property
    def _spellings(self) -> tuple[dict[str, list[str]], ...]:
        """The names by their tidy path, by that in any letter case, and by their id."""
        exact, caseless, ids = (defaultdict[str, list[str]](list) for _ in range(3))
        for name in sorted(self._names):
            tidy = _tidy(name)
            for form in {tidy, _stem(tidy)}:
                exact[form].append(name)
                caseless[form.casefold()].append(name)
            if self._by_id:
                for form in {_id(tidy), _id(posixpath.basename(tidy))}:
                    ids[form].append(name)
        return exact, caseless, ids

    def matches(self, reference: str) -> list[str]:
        """The videos that the reference could mean."""
        if reference in self._names:
            return [reference]
        tidy, (exact, caseless, ids) = _tidy(reference).removeprefix(self._prefix), self._spellings
        return exact.get(tidy) or caseless.get(tidy.casefold()) or ids.get(_id(tidy), [])

    def resolve(self, reference: str) -> str | None:
        """The video that the reference means, or None. One that could mean several is an error."""
        found = self.matches(reference)
        if len(found) > 1:
            raise InputError(
                f"The video {reference!r} could be {some(found)}. Give its whole path under the videos folder, "
                "with the extension, or keep only one of those files."
            )
        return found[0] if found else None


def _stem(path: str) -> str:
    return path.rpartition(".")[0] if path.lower().endswith(EXTENSIONS) else path


def _id(path: str) -> str:
    """Downloaders drop the prefixes of ActivityNet and QuerYD, and add an extension to the one that DiDeMo has."""
    return re.sub(r"^(v_|video-)(?=[\w-]{11}$)", "", _stem(_stem(path)).rstrip("."))


def _tidy(path: str) -> str:
    """One spelling for the ways in which systems write a path: backslashes, "./", and decomposed accents."""
    return posixpath.normpath(unicodedata.normalize("NFC", path.replace("\\", "/")))
