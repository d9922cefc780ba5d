"""Settings that make work on a CPU faster, and change no result beyond rounding."""

import ctypes
import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3  # From glibc's malloc.h.

# The switch is the whole process's. Whichever thread leaves last pops what the first one found.
_found: list[str] = []
_switching = threading.Lock()


def keep_freed_memory() -> None:
    """Let this process reuse the memory of freed tensors, since fresh pages cost a third of an encoder's time.

    By default glibc soon hands them back to the system, and Dask tells its workers to do so at once.
    """
    if sys.platform == "linux":
        for setting, megabytes in ((M_TRIM_THRESHOLD, 256), (M_TOP_PAD, 64), (M_MMAP_THRESHOLD, 32)):
            ctypes.CDLL(None).mallopt(setting, megabytes << 20)


@contextmanager
def no_cycle_collection() -> Iterator[None]:
    """For code that builds millions of records, which Python would otherwise search for cycles again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextmanager
def fast_products() -> Iterator[None]:
    """Send float32 matrix products to oneDNN, which uses AVX-512 on AMD processors too. torch's default does not.

    The only switch for that is the one that permits bfloat16. Without AMX, oneDNN keeps to float32 all the same.
    """
    import torch

    matmul = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    suits = torch.cpu._is_avx512_supported() and not torch.cpu._is_amx_tile_supported()
    with _switching:
        _found.append(matmul.fp32_precision)
        matmul.fp32_precision = "bf16" if suits else _found[0]
    try:
        yield
    finally:
        with _switching:
            matmul.fp32_precision = _found.pop()
