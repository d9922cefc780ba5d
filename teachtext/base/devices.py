"""Choose where to compute, and in which precision."""

import torch

from teachtext.base.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    """The named device; "auto" is a CUDA GPU if there is one, else the CPU."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    choices = ["auto", "cpu", *(["cuda", *gpus] if gpus else [])]
    if name not in choices:
        raise InputError(f"There is no device {name!r} here. Use one of: {', '.join(choices)}.")
    return torch.device(name)


def encoder_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    """The type of a frozen encoder's matrix products; "auto" is the fastest that the hardware has natively."""
    if precision != "auto":
        return getattr(torch, precision)
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
