"""Settings of a whole process, for the ones that teachtext owns: the command line, and workers.

They make work faster or quieter, and change no result beyond rounding. The Python API never makes them.
"""

import atexit
import ctypes
import functools
import gc
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3  # From glibc's malloc.h.
OBJECTS_PER_COLLECTION = 100_000
SECONDS_WITHOUT_COLLECTION = 10.0
SPINS_BEFORE_SLEEP = 10_000  # The default is 300,000, which is several milliseconds.

_matmul: Any = None  # torch's settings for oneDNN, once products have been sent there.


@functools.cache
def prepare_process() -> None:
    """Make the settings. Those of torch and transformers wait until something else imports them."""
    _collect_cycles_seldom()
    keep_freed_memory()
    _spin_briefly()
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # A page of thumbnails always makes a queue.
    _after_import("torch", _send_products_to_onednn)
    _after_import("transformers", lambda transformers: transformers.logging.set_verbosity_error())


def _collect_cycles_seldom() -> None:
    """Not at the start or at exit, and seldom in between.

    A command starts by making millions of objects that it keeps: those of torch, of transformers and of a dataset.
    Searching them for cycles takes a third of a short command's time.
    """
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    gc.disable()
    timer = threading.Timer(SECONDS_WITHOUT_COLLECTION, gc.enable)
    timer.daemon = True
    timer.start()
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    """Triton, which transformers imports, would then list its own objects as leaks, so stderr ends here."""
    gc.freeze()
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def keep_freed_memory() -> None:
    """Reuse the memory of freed tensors, since fresh pages cost a third of an encoder's time.

    By default glibc soon hands them back to the system, and Dask tells its workers to do so at once.
    """
    if sys.platform == "linux":
        for setting, megabytes in ((M_TRIM_THRESHOLD, 256), (M_TOP_PAD, 64), (M_MMAP_THRESHOLD, 32)):
            ctypes.CDLL(None).mallopt(setting, megabytes << 20)


def _spin_briefly() -> None:
    """Let torch's threads sleep soon when they wait for one that has lost its core to another job.

    They still spin through the gap between two operations. OpenMP reads this when torch is imported.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPINS_BEFORE_SLEEP))


def _send_products_to_onednn(torch: Any) -> None:
    """oneDNN uses AVX-512 for float32 matrix products on AMD processors too. torch's default does not.

    The only switch for that is the one that permits bfloat16. Without AMX, oneDNN keeps to float32 all the same.
    """
    global _matmul
    if torch.cpu._is_avx512_supported() and not torch.cpu._is_amx_tile_supported():
        _matmul = torch.backends.mkldnn.matmul
        _matmul.fp32_precision = "bf16"


@contextmanager
def default_products() -> Iterator[None]:
    """For scoring a single query, which oneDNN slows down. It does nothing in a process that was not prepared."""
    if _matmul is None:
        yield
        return
    _matmul.fp32_precision = "none"
    try:
        yield
    finally:
        _matmul.fp32_precision = "bf16"


def _after_import(package: str, configure: Callable[[Any], None]) -> None:
    if package in sys.modules:
        configure(sys.modules[package])
    else:
        sys.meta_path.insert(0, _ImportHook(package, configure))


class _ImportHook:
    """Finds one package where Python would, and calls `configure` with it once it has been imported."""

    def __init__(self, package: str, configure: Callable[[Any], None]) -> None:
        self.package, self.configure = package, configure

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name) if name == self.package else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_configure(module: ModuleType) -> None:
            execute(module)
            self.configure(sys.modules[name])  # transformers puts another module in its own place.

        spec.loader.exec_module = execute_and_configure
        return spec
