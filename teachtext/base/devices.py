"""Choose where to compute and in which precision, and say so. Importing this does not import torch."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from teachtext.base.errors import InputError, TeachTextError

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)

NVIDIA_DRIVER = Path("/dev/nvidiactl")  # It exists wherever the driver is loaded, whichever torch is installed.

_announced: set[str] = set()


def gpu_count() -> int:
    """How many GPUs torch can use. Its own count includes those whose driver is too old for it."""
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def choose_device(name: str = "auto") -> torch.device:
    """The named device; "auto" is a CUDA GPU if there is one that works, else the CPU."""
    import torch

    if name == "cpu":
        return torch.device(name)
    gpus = [f"cuda:{index}" for index in range(gpu_count())]
    if name == "auto":
        return torch.device("cuda" if gpus else "cpu")
    choices = ["auto", "cpu", "cuda", *gpus] if gpus else ["auto", "cpu"]
    if name not in choices:
        message = f"There is no device {name!r} here. Use one of: {', '.join(choices)}."
        problem = _gpu_problem()
        raise InputError(f"{message} {problem}" if problem else message)
    return torch.device(name)


def encoder_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    """The type of a frozen encoder's matrix products; "auto" is the fastest that the hardware has natively.

    So is "int8", which is what an encoder gets here if it has no int8 form.
    """
    import torch

    if precision == "int8" and device.type != "cpu":
        raise InputError(
            "--precision int8 runs on a CPU. Add --device cpu, or leave it out: a GPU is faster in float16."
        )
    if precision not in ("auto", "int8"):
        return getattr(torch, precision)
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def int8_is_fastest(device: torch.device) -> bool:
    """On x86, int8 has twice the rate of the best floats. With AMX or on Arm, floats may have a matrix unit."""
    import torch

    return device.type == "cpu" and torch.cpu._is_avx2_supported() and not torch.cpu._is_amx_tile_supported()


def training_dtype(device: torch.device) -> torch.dtype:
    """The type of a training step's matrix products: bfloat16 on a GPU that has it natively."""
    import torch

    if device.type != "cuda":
        return torch.float32
    with torch.cuda.device(device):
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32


def seed_torch(seed: int, device: torch.device) -> None:
    """Unlike torch.manual_seed, this leaves the caller's other GPUs alone."""
    import torch

    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)


def announce_device(device: torch.device, dtype: torch.dtype | str | None = None) -> None:
    """Log the device, the precision if one is given, and why a GPU that is here goes unused.

    Call it wherever work starts: a process says the same thing only once, for its workers too.
    """
    import torch

    place = "the CPU"
    if device.type == "cuda":
        index = torch.cuda.current_device() if device.index is None else device.index
        place = f"cuda:{index} ({torch.cuda.get_device_name(index)})"
    if not dtype and any(message.startswith(f"Using {place}") for message in list(_announced)):
        return
    precision = f" in {str(dtype).removeprefix('torch.')}" if dtype else ""
    if device.type == "cuda":
        log.info("Using %s%s.", place, precision)
    elif problem := _gpu_problem():
        log.warning("Using the CPU%s. %s", precision, problem)
    elif gpu_count():
        log.info("Using the CPU%s, as --device asks.", precision)
    else:
        log.info("Using the CPU%s.", precision)


def forget_announcements() -> None:
    """For a worker, which may outlive the command that it last told."""
    _announced.clear()


def _is_news(record: logging.LogRecord) -> bool:
    message = record.getMessage()
    is_news = message not in _announced
    _announced.add(message)
    return is_news


log.addFilter(_is_news)  # The records that workers forward pass through it too.


def _gpu_problem() -> str | None:
    """Why torch cannot use this machine's GPU, with the remedy. None if it can, or if there is no GPU."""
    import torch

    if torch.cuda.is_available():
        return None
    if torch.cuda.device_count():
        return (
            f"torch {torch.__version__} finds a GPU but cannot start CUDA, most likely because the NVIDIA driver is "
            "too old for it. Update the driver, or install a torch for the CUDA version that nvidia-smi shows."
        )
    if not NVIDIA_DRIVER.exists():
        return None
    if torch.version.cuda is None:
        return f"There is an NVIDIA GPU, but torch {torch.__version__} has no CUDA. Install a torch that has."
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return f"CUDA_VISIBLE_DEVICES is {visible!r}, which hides every GPU."
    return "There is an NVIDIA driver, but CUDA finds no GPU. See nvidia-smi, and whether this job was granted one."


@contextmanager
def explain_gpu_memory(remedy: str = "Free some, or use --device cpu.") -> Iterator[None]:
    """Turn running out of GPU memory into a message. It also serves as a decorator: `@explain_gpu_memory()`."""
    try:
        yield
    except RuntimeError as error:
        torch = sys.modules.get("torch")
        # Only torch's allocator raises the first. On a card that is full from the start, CUDA or cuBLAS fails.
        from_allocator = torch is not None and isinstance(error, torch.OutOfMemoryError)
        if from_allocator or "CUDA error: out of memory" in str(error) or "_STATUS_ALLOC_FAILED" in str(error):
            raise TeachTextError(f"The GPU has too little free memory (see nvidia-smi). {remedy}") from error
        raise
