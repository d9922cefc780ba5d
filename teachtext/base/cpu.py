"""Two names that do nothing, for the training code that still imports them. base/process.py has the settings."""

from collections.abc import Iterator
from contextlib import contextmanager


def keep_freed_memory() -> None:
    pass


@contextmanager
def fast_products() -> Iterator[None]:
    yield
