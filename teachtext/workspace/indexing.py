"""Index a folder behind the search page, one expert after another.

The work runs in a process of its own, so the page stays quick, and a crash of an encoder does not take it down.
"""

import logging
import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from itertools import chain, count
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from teachtext.datasets.catalog import Catalog, Pins
from teachtext.datasets.video_folders import real_path
from teachtext.experts.registry import DEFAULT_EXPERT

log = logging.getLogger(__name__)

TITLES = {DEFAULT_EXPERT: "Pictures", "siglip": "Pictures", "speech": "Speech", "ocr": "On-screen text"}


@dataclass(frozen=True, kw_only=True)
class Order:
    """What the indexing process is to do."""

    workspace: Path
    cache: Path
    plugins: Sequence[str]
    dataset: str
    folder: Path
    experts: Sequence[str]
    device: str


@dataclass(frozen=True, kw_only=True)
class Stage:
    """One expert's pass over the folder.

    `state` is waiting, hashing, loading, encoding, done or failed. `failures` has a video and a reason for each.
    """

    title: str
    state: str = "waiting"
    done: int = 0
    total: int = 0
    error: str | None = None
    failures: list[dict[str, Any]] = field(default_factory=list)


def default_experts(pins: Pins) -> list[str]:
    """A dataset that has an aligned expert keeps it, and gets no second one."""
    pictures = pins.aligned()[:1] or [DEFAULT_EXPERT]
    return [*pictures, "speech", *(["ocr"] if find_spec("rapidocr") else [])]


def dataset_for(folder: Path, catalog: Catalog) -> str:
    """The folder's name, with a number if a dataset of other videos has that name."""
    name = re.sub(r"[^\w.+=@-]+", "-", folder.name).strip(".+=@-")[:60] or "videos"
    for candidate in chain([name], (f"{name}-{number}" for number in count(2))):
        if not catalog.has(candidate) or folder in map(real_path, catalog.load(candidate).folders.values()):
            break
    return candidate


class Indexer:
    """`stages` says how far the work has come."""

    def __init__(self, order: Order) -> None:
        self.order = order
        self.stages = [Stage(title=TITLES.get(expert, expert)) for expert in order.experts]

    @contextmanager
    def running(self) -> Iterator[None]:
        """Index during the block. At its end, what is finished is saved."""
        ours, theirs = Pipe()
        with ours, theirs:
            # In its own session it gets no Ctrl-C from the terminal, and so is told to stop exactly once.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "teachtext.workspace.indexing_process", str(theirs.fileno())],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
            theirs.close()
            ours.send(self.order)
            listener = threading.Thread(target=self._listen, args=[ours], daemon=True)
            listener.start()
            try:
                yield
            finally:
                _stop(process, ours)
                listener.join()

    def _listen(self, connection: Connection) -> None:
        with suppress(EOFError, OSError):
            while True:
                position, changes = connection.recv()
                self.stages[position] = replace(self.stages[position], **changes)
        for position, stage in enumerate(self.stages):
            if stage.state not in ("done", "failed"):
                error = "Indexing ended early, perhaps for lack of memory. Run serve again to go on."
                self.stages[position] = replace(stage, state="failed", error=error)


def _stop(process: subprocess.Popen, connection: Connection) -> None:
    if process.poll() is not None:
        return
    try:
        log.info("Saving what is indexed. The next serve goes on from there. Ctrl-C again stops at once.")
        with suppress(OSError):  # It may have ended just now.
            connection.send("stop")
        process.wait()
    except KeyboardInterrupt:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
