"""Progress bars, on standard error."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tqdm import tqdm

observers: list[Callable[[tqdm], None]] = []  # Each gets every new bar, to show its count elsewhere too.


def progress_bar(label: str, total: int, unit: str, done: int = 0) -> tqdm:
    """A bar with the time left. In a log file it is redrawn twice a minute at most."""
    from tqdm import tqdm  # A tenth of the time of a command that draws no bar.

    interval = 0.1 if sys.stderr.isatty() else 30.0
    bar = tqdm(
        desc=label, total=total, initial=done, unit=unit, mininterval=interval, maxinterval=60, smoothing=0, delay=0.5
    )
    for observe in observers:
        observe(bar)
    return bar
