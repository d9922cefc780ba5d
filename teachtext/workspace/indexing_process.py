"""The process that `Indexer` starts. It runs `extract` for each expert, and reports how far that has come."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from tqdm import tqdm

from teachtext.base import progress
from teachtext.base.errors import TeachTextError
from teachtext.base.process import prepare_process
from teachtext.store import writer
from teachtext.workspace import Workspace
from teachtext.workspace.indexing import Order

log = logging.getLogger("teachtext")

REPORT_SECONDS = 0.5
FIRST_SAVE_SECONDS = 1.0
NICENESS = 5  # Searches and playback come first.
STATES = {"hashing": "hashing", "videos": "encoding"}  # By the label of a progress bar.


class Reporter:
    """Sends the changes of the stage at `position`. `once_encoding` gets that while the stage's encoder works."""

    def __init__(self, connection: Connection, once_encoding: Callable[[int], None]) -> None:
        self.position, self._once_encoding = 0, once_encoding
        self._connection, self._sending = connection, threading.RLock()
        self._bar: tqdm | None = None

    def follow(self, bar: tqdm) -> None:
        if bar.desc in STATES:
            self._bar = bar

    def send(self, **changes: Any) -> None:
        with self._sending, suppress(OSError):
            self._connection.send((self.position, changes))

    def finish(self, **changes: Any) -> None:
        with self._sending:
            self._bar = None
            self.send(**changes)
            self.position += 1

    def watch(self) -> None:
        """Report until the server asks for a stop or is gone, and then interrupt the work."""
        while not self._connection.poll(REPORT_SECONDS):
            with self._sending:
                if (bar := self._bar) is not None:
                    self._report(bar)
        os.kill(os.getpid(), signal.SIGTERM)

    def _report(self, bar: tqdm) -> None:
        hashed = bar.desc == "hashing" and bar.n == bar.total
        self.send(state="loading" if hashed else STATES[bar.desc], done=bar.n, total=bar.total)
        if bar.desc == "videos" and bar.n:
            self._once_encoding(self.position)


def use_early(workspace: Workspace, order: Order, position: int) -> None:
    """Let searches read a new expert as far as it has come. `extract` alone would wait until every video has it."""
    catalog, name = workspace.datasets, order.experts[position]
    pins, pending = catalog.specs(order.dataset, "pins"), catalog.specs(order.dataset, "pending")
    labels = ({f"experts/{name}", f"text/{name}"} & pending.keys()) - pins.keys()
    if labels:
        catalog.promote(order.dataset, {label: pending[label] for label in labels})


def index(workspace: Workspace, order: Order, reporter: Reporter) -> None:
    """An expert that fails does not hold up the next."""
    for position, expert in enumerate(order.experts):
        reporter.send(state="loading")
        try:
            outcome = workspace.extract(
                order.dataset,
                videos=order.folder,
                experts=[expert],
                postpone=order.experts[position + 1 :],
                device=order.device,
            )
        except (TeachTextError, OSError) as error:
            log.error("%s: %s", expert, error)
            reporter.finish(state="failed", error=str(error))
        else:
            reporter.finish(state="done", failures=outcome["failures"])
    log.info("Indexing has ended.")


def main() -> None:
    connection = Connection(int(sys.argv[1]))
    order = connection.recv()
    workspace = Workspace(order.workspace, order.cache, order.plugins)
    reporter = Reporter(connection, partial(use_early, workspace, order))
    os.nice(NICENESS)
    prepare_process()
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    writer.first_save_seconds = FIRST_SAVE_SECONDS
    progress.observers.append(reporter.follow)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        threading.Thread(target=reporter.watch, daemon=True).start()
        index(workspace, order, reporter)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)


if __name__ == "__main__":
    main()
