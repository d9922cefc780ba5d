"""Tensors on disk, in safetensors files that carry a checksum."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import google_crc32c
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from torch.overrides import TorchFunctionMode

from teachtext.base.errors import StorageError
from teachtext.base.files import staged
from teachtext.models.base import Model

BYTES_AT_ONCE = 1 << 20


def save_tensors(path: Path, tensors: Mapping[str, Tensor], about: Mapping[str, str], summed: bool = True) -> None:
    """Store tensors with some text about them and, if `summed`, their checksum."""
    # safetensors refuses tensors that share memory, as tied weights do.
    stored, places = {}, set()
    for name, tensor in tensors.items():
        tensor = tensor.detach().cpu().contiguous()
        place = tensor.untyped_storage().data_ptr()
        stored[name] = tensor.clone() if place in places else tensor
        places.add(place)
    with staged(path) as temporary:
        temporary.touch()
        mode = temporary.stat().st_mode
        try:
            save_file(stored, temporary, {**about, "crc32c": checksum(stored)} if summed else dict(about))
        except SafetensorError as error:
            raise StorageError(f"Cannot write {path} ({error}). Free some disk space and run this again.") from error
        temporary.chmod(mode)  # safetensors ignores the umask, which would lock the user's group out.


def load_tensors(path: Path, remedy: str) -> tuple[dict[str, Tensor], dict[str, str]]:
    """What `save_tensors` stored. Files of format 1 have no checksum."""
    try:
        # Copies, since on NFS a mapped file kills its readers when someone deletes the run.
        with safe_open(path, "pt") as file:
            tensors, about = {name: file.get_tensor(name).clone() for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except (SafetensorError, FileNotFoundError) as error:
        raise StorageError(f"{path} is missing or damaged ({error}). {remedy}") from error
    if "crc32c" in about and about["crc32c"] != checksum(tensors):
        raise StorageError(f"{path} does not match its checksum. {remedy}")
    return tensors, about


def checksum(tensors: Mapping[str, Tensor]) -> str:
    value = 0
    for name in sorted(tensors):
        data = tensors[name].reshape(-1).view(torch.uint8).numpy()
        for start in range(0, len(data), BYTES_AT_ONCE):
            value = google_crc32c.extend(value, data[start : start + BYTES_AT_ONCE].tobytes())
    return f"{value:08x}"


def load_weights(model: Model, tensors: Mapping[str, Tensor], path: Path, remedy: str, assign: bool = False) -> None:
    try:
        model.load_state_dict(tensors, assign=assign)
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:300]
        raise StorageError(f"{path} holds the weights of another model ({cause}). {remedy}") from error


class _SkipRandomFill(TorchFunctionMode):
    def __torch_function__(self, function: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") in ("uniform_", "normal_", "kaiming_uniform_"):
            return args[0] if args else kwargs["tensor"]
        return function(*args, **(kwargs or {}))


@contextmanager
def uninitialised() -> Iterator[None]:
    """Build models without filling their weights, which then take neither time nor memory."""
    with torch.random.fork_rng([]), _SkipRandomFill():
        yield
