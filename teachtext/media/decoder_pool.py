"""Decoding in background processes, so that encoders do not wait and a crash or a hang costs one video.

These are plain subprocesses, because a Dask worker may not start `multiprocessing` children.
"""

import math
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from teachtext.base.errors import EncoderError
from teachtext.base.process import keep_freed_memory
from teachtext.media.decode import decode
from teachtext.media.requests import Request, Sample
from teachtext.media.soundtrack import BadSoundError
from teachtext.media.timeline import BadVideoError

STALL_SECONDS = 120.0
BYTES_AHEAD = 24 << 20  # For each decoder.
MAX_THREADS = 16  # Each holds frames of its own, and FFmpeg gains nothing from more.
COMMAND = [sys.executable, "-P", "-c", "from teachtext.media.decoder_pool import serve; serve()"]


class DecodeJob(NamedTuple):
    path: Path
    requests: Sequence[Request]


class Decoded(NamedTuple):
    """A sample for the request at this position in the job."""

    request: int
    sample: Sample


class Finished(NamedTuple):
    """The end of a job. `lasting` marks an error as a fault of the file itself, and worth remembering.

    With `sound_only`, the frames are complete and the error concerns the requests for sound alone.
    """

    error: str | None = None
    lasting: bool = False
    sound_only: bool = False


class _Backlog(queue.Queue):
    """A queue of (position, message) whose size is in bytes: a sample may be a small frame or a large clip."""

    held = 0

    def _qsize(self) -> int:
        return self.held

    def _put(self, item: tuple[int, Any]) -> None:
        size = item[1].sample.data.nbytes if isinstance(item[1], Decoded) else 1
        self.held += size
        self.queue.append((size, item))

    def _get(self) -> tuple[int, Any]:
        size, item = self.queue.popleft()
        self.held -= size
        return item


def decode_all(
    jobs: Sequence[DecodeJob], processes: int, idle: Callable[[], bool] = lambda: True
) -> Generator[tuple[int, Decoded | Finished]]:
    """Yield (position in `jobs`, message). Jobs interleave, and each ends with one Finished.

    `idle` is called after each second without a message, and ends the decoding if it returns false.
    """
    todo: queue.SimpleQueue[tuple[int, DecodeJob]] = queue.SimpleQueue()
    for item in enumerate(jobs):
        todo.put(item)
    messages = _Backlog(BYTES_AHEAD * processes)
    threads = min(math.ceil(processes / max(1, len(jobs))), MAX_THREADS)
    decoders = [_Decoder(todo, messages, threads) for _ in range(min(processes, len(jobs)))]
    try:
        remaining = len(jobs)
        while remaining:
            try:
                job, message = messages.get(timeout=1)
            except queue.Empty:
                if not idle():
                    return
            else:
                if isinstance(message, Exception):
                    raise message
                remaining -= isinstance(message, Finished)
                yield job, message
            for decoder in decoders:
                decoder.kill_if_stalled()
    finally:
        for decoder in decoders:
            decoder.close()


class _Decoder:
    """A thread that hands jobs to one process, and replaces the process when it dies."""

    def __init__(self, todo: queue.SimpleQueue, messages: queue.Queue, threads: int) -> None:
        self.todo, self.messages, self.threads = todo, messages, threads
        self.process: subprocess.Popen | None = None
        self.waiting_since: float | None = None
        self.overdue = self.stalled = self.closed = False
        self.thread = threading.Thread(target=self._work, daemon=True)
        self.thread.start()

    def kill_if_stalled(self) -> None:
        since, process = self.waiting_since, self.process
        if not (process and since and time.monotonic() - since > STALL_SECONDS):
            self.overdue = False
        elif self.overdue:
            # A process that waits for a disk says nothing about its video.
            with suppress(psutil.Error):
                self.stalled = psutil.Process(process.pid).status() != psutil.STATUS_DISK_SLEEP
            process.kill()
        else:  # A job that was suspended wakes with every decoder overdue, so give it a moment to answer.
            self.overdue = True
            time.sleep(1)

    def close(self) -> None:
        self.closed = True
        if process := self.process:
            process.kill()
        self.thread.join()

    def _work(self) -> None:
        try:
            while not self.closed:
                self._run(*self.todo.get_nowait())
        except queue.Empty:
            pass
        except Exception as error:
            self._put(-1, error)
        finally:
            self._stop()

    def _run(self, position: int, job: DecodeJob) -> None:
        process = self.process or self._start()
        assert process.stdin
        try:
            pickle.dump((job, self.threads), process.stdin)
            process.stdin.flush()
            message = None
            while not isinstance(message, Finished) and not self.closed:
                if (message := self._receive(process)) is not None:
                    self._put(position, message)
        except EOFError, pickle.UnpicklingError, BrokenPipeError:
            self._put(position, self._death(process.wait()))
            self._stop()

    def _start(self) -> subprocess.Popen:
        # The package's own folder is passed on, since the parent may have found it through sys.path alone.
        paths = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths)), "OPENBLAS_NUM_THREADS": "1"}
        # In a session of its own, the process is not hit by Ctrl-C, which would look like a crash.
        self.process = process = subprocess.Popen(
            COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, start_new_session=True
        )
        try:
            self._receive(process)
        except EOFError as error:
            raise EncoderError("The decoder did not start. Check that `import av` works in this Python.") from error
        return process

    def _receive(self, process: subprocess.Popen) -> Any:
        assert process.stdout
        self.waiting_since = time.monotonic()
        try:
            return pickle.load(process.stdout)
        finally:
            self.waiting_since = None

    def _death(self, status: int) -> Finished:
        if self.stalled:
            return Finished(f"the decoder made no progress on it for {STALL_SECONDS:.0f} s; convert it to H.264", True)
        if -status in (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGILL, signal.SIGBUS):
            return Finished(f"it crashed the decoder ({signal.Signals(-status).name}); convert it to H.264", True)
        return Finished(
            f"the decoder was stopped (status {status}), by lack of memory or a stalled disk; run extract again"
        )

    def _stop(self) -> None:
        if process := self.process:
            self.process, self.stalled = None, False
            with suppress(BrokenPipeError), process:
                process.kill()

    def _put(self, position: int, message: Any) -> None:
        while not self.closed:
            with suppress(queue.Full):
                return self.messages.put((position, message), timeout=0.1)
        return None


def serve() -> None:
    """The decoder process: answer jobs from standard input until it closes. None is a sign of life."""
    keep_freed_memory()
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A codec that prints must not write into the messages.
    last_sent = 0.0

    def send(message: Decoded | Finished | None) -> None:
        nonlocal last_sent
        try:
            pickle.dump(message, output, protocol=5)
            output.flush()
        except BrokenPipeError:
            os._exit(0)
        last_sent = time.monotonic()

    def tick() -> None:
        if time.monotonic() - last_sent > 0.5:
            send(None)

    send(None)
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        job, threads = pickle.load(sys.stdin.buffer)
        try:
            for request, sample in decode(job.path, job.requests, threads, tick):
                send(Decoded(request, sample))
            send(Finished())
        except BadVideoError as error:
            send(Finished(str(error), lasting=True))
        except BadSoundError as error:
            send(Finished(str(error), lasting=True, sound_only=True))
        except Exception as error:  # No one file may stop a run.
            send(Finished(f"it could not be read ({type(error).__name__}: {error}); fix that and run extract again"))
