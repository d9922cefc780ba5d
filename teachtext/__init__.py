"""Find videos from a sentence. `Workspace` has the commands, and `Retriever` encodes and scores.

The other names are for writing a model or a loss of your own.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from teachtext.base.errors import TeachTextError

if TYPE_CHECKING:
    from teachtext.base.options import option
    from teachtext.batches.inputs import Inputs
    from teachtext.models.base import Model
    from teachtext.retriever import Retriever
    from teachtext.train.losses.base import Batch, DistillLoss, Loss
    from teachtext.workspace import Workspace

__all__ = ["Batch", "DistillLoss", "Inputs", "Loss", "Model", "Retriever", "TeachTextError", "Workspace", "option"]

# Decoder processes import this package too, and should start without the rest of it.
_MODULES = {
    "option": "base.options",
    "Inputs": "batches.inputs",
    "Model": "models.base",
    "Retriever": "retriever",
    "Workspace": "workspace",
    **dict.fromkeys(("Batch", "DistillLoss", "Loss"), "train.losses.base"),
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
