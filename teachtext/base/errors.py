"""Errors that a user can act on. Each message gives the cause and the remedy."""

from collections.abc import Collection
from itertools import islice

EXPORT_AGAIN = "The bundle is incomplete or damaged. Copy or export it again."


class TeachTextError(Exception):
    """The base of every error that the command line prints without a traceback."""


class InputError(TeachTextError):
    """An option or an input file is wrong."""


class EncoderError(TeachTextError):
    """An encoder cannot be found, loaded or run."""


class MissingFeaturesError(TeachTextError):
    """The cache lacks features that a step needs."""


class StorageError(TeachTextError):
    """A stored thing is damaged, or comes from a newer teachtext."""


class LeakError(TeachTextError):
    """A score was asked for on videos that shaped the model."""


def some(names: Collection[str], limit: int = 5) -> str:
    """Name the first few of many things, for a message."""
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(islice(names, limit)) + rest if names else "none"
