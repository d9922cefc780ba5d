"""Read PyTorch's and safetensors' files as NumPy arrays, in a way that cannot run code."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from teachtext.base.errors import InputError
from teachtext.datasets.pickles import as_text, numpy_stand_ins

TENSORS = (".pt", ".pth", ".safetensors")


def read_tensors(path: Path) -> np.ndarray | dict[str, np.ndarray]:
    """A file's one array, or its arrays by name. Those of nested dictionaries are named OUTER/INNER."""
    import torch
    from safetensors.torch import load_file

    try:
        if path.suffix.lower() == ".safetensors":
            content = load_file(path)
        else:
            with torch.serialization.safe_globals(numpy_stand_ins()):
                content = torch.load(path, map_location="cpu", weights_only=True)
        return _named(content, "") if isinstance(content, Mapping) else _array(content)
    except Exception as error:  # A damaged file can raise nearly anything. torch's advice, to allow code, is not ours.
        raise InputError(
            f"{path} is damaged, or holds more than tensors, arrays, lists and dictionaries ({type(error).__name__}). "
            "Save it again as a dictionary of tensors."
        ) from error


def _named(content: Mapping, prefix: str) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for key, value in content.items():
        name = prefix + as_text(key)
        arrays |= _named(value, f"{name}/") if isinstance(value, Mapping) else {name: _array(value)}
    return arrays


def _array(value: Any) -> np.ndarray:
    import torch

    if isinstance(value, torch.Tensor):
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    if not isinstance(value, list | tuple):
        return np.asarray(value)
    parts = [_array(part) for part in value]
    if len({part.shape for part in parts}) > 1:
        return np.fromiter(parts, object)
    return np.array(parts)
