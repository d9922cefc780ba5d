"""Convert a checkpoint once, keep the result beside the downloaded models, and run it."""

import json
import os
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import numpy as np

from teachtext.base.errors import EncoderError
from teachtext.base.files import remove_abandoned, staged

VERSION = 1  # Raise it with any change to the graphs, so that the ones which were kept are not used.
SETTINGS = "settings.json"

Convert = Callable[[Path], dict[str, Any]]
"""Writes graphs into a folder, and returns what their user needs to know of the checkpoint."""


def forbid_telemetry() -> None:
    """Call this before ONNX Runtime is imported. By default, it reports its use to Microsoft."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


class Converted:
    """The graphs of one encoder. A call runs on the caller's thread alone."""

    def __init__(self, folder: Path) -> None:
        forbid_telemetry()
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # Its errors are raised too.
        try:
            self.settings = json.loads((folder / SETTINGS).read_bytes())
            self.nbytes = sum(path.stat().st_size for path in folder.iterdir())
            self.sessions = {
                name: onnxruntime.InferenceSession(folder / f"{name}.onnx", options, ["CPUExecutionProvider"])
                for name in self.settings["graphs"]
            }
        except MemoryError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no common class.
            cause = " ".join(str(error).split())[:300]
            raise EncoderError(
                f"The int8 model in {folder} cannot be loaded ({cause}). Delete that folder, and it is made again."
            ) from error

    @classmethod
    def open(cls, name: str, convert: Convert) -> Self:
        """Load what is kept under `name`, after converting it if need be. Processes may do so at the same time."""
        from huggingface_hub import constants

        folder = Path(constants.HF_ASSETS_CACHE, "teachtext", f"int8-{VERSION}", name)
        remove_abandoned(folder.parent)
        if not os.path.isdir(folder):
            try:
                with staged(folder, if_exists="keep") as temporary:
                    _write(temporary, convert)
            except OSError:  # Models often lie in a folder that is read-only. Then each process converts for itself.
                with tempfile.TemporaryDirectory() as scratch:
                    _write(Path(scratch, name), convert)
                    return cls(Path(scratch, name))
        return cls(folder)

    def run(self, graph: str, **inputs: np.ndarray) -> list[np.ndarray]:
        return self.sessions[graph].run(None, inputs)


def in_threads(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Share items among torch's number of threads. Unlike threads that share a product, none waits for another."""
    import torch

    if len(items := list(items)) == 1:
        return [function(items[0])]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(function, items))


def _write(folder: Path, convert: Convert) -> None:
    folder.mkdir()
    settings = convert(folder)
    graphs = sorted(path.stem for path in folder.glob("*.onnx"))
    (folder / SETTINGS).write_text(json.dumps({**settings, "graphs": graphs}))
