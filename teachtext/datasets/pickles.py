"""Read pickles of containers and NumPy arrays, in a way that cannot run code.

A pickle never gets NumPy's own constructors: with them it could forge an array of pointers from raw bytes.
"""

import math
import pickle
import re
from collections import OrderedDict, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from teachtext.base.errors import InputError


def read_pickle(path: Path) -> dict[str, Any]:
    """A pickled dictionary, with its keys as text."""
    try:
        with path.open("rb") as file:
            value = _Unpickler(file, encoding="latin1").load()  # Python 2 wrote the bytes of arrays as strings.
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError(
            f"{path} cannot be read as a pickle of dictionaries, lists and NumPy arrays ({error!r}). "
            "Download it again, or save its arrays as HDF5."
        ) from error
    if not isinstance(value, dict):
        raise InputError(f"{path} holds a {type(value).__name__}. Give a pickle of a dictionary keyed by video id.")
    return {as_text(key): item for key, item in value.items()}


def as_text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


class _Dtype:
    """Stands in for np.dtype, and takes only a plain type and its byte order from the pickle."""

    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biufSUO]\d+", code):
            raise pickle.UnpicklingError(f"arrays of type {code} are not allowed")
        self.real = np.dtype("O" if code[0] == "O" else code)

    def __setstate__(self, state: tuple) -> None:
        self.real = self.real.newbyteorder(state[1])


class _Array(np.ndarray):
    def __setstate__(self, state: tuple) -> None:
        *_, shape, dtype, fortran, data = state
        if dtype.real.hasobject and not (type(data) is list and len(data) == math.prod(shape)):
            raise pickle.UnpicklingError("an array of objects does not match its shape")
        super().__setstate__((1, shape, dtype.real, fortran, data))


def _from_bytes(data: bytes | str, dtype: _Dtype) -> np.ndarray:
    # frombuffer refuses to make objects.
    return np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, dtype.real)


ALLOWED: dict[str, Any] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": None,  # Only ever an argument of _reconstruct.
    "numpy.core.multiarray._reconstruct": lambda *_: _Array(0),
    "numpy.core.multiarray.scalar": lambda dtype, data: _from_bytes(data, dtype).item() if data else "",
    "numpy.core.numeric._frombuffer": lambda data, dtype, shape, order: _from_bytes(data, dtype).reshape(
        shape, order=order
    ),
    "_codecs.encode": lambda text, _: text.encode("latin1"),
    "builtins.bytes": lambda: b"",
    "builtins.list": list,
    "builtins.dict": dict,
    "collections.OrderedDict": OrderedDict,
    "collections.defaultdict": defaultdict,
}


def numpy_stand_ins() -> list[Any]:
    """What lets torch's restricted unpickler read NumPy arrays as safely, each with the name that it stands for."""
    names = [name for name in ALLOWED if name.startswith("numpy.")]
    stand_ins = [(ALLOWED[name], own) for name in names for own in (name, name.replace(".core.", "._core."))]
    # torch fills only instances of classes that it knows. No pickle can spell this name, and so none can call it.
    return [*stand_ins, (_Array, "\n")]


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        full = f"{module}.{name}".replace("numpy._core.", "numpy.core.").replace("__builtin__.", "builtins.")
        if full not in ALLOWED:
            raise pickle.UnpicklingError(f"it calls {module}.{name}, which is not allowed")
        return ALLOWED[full]
