"""Find videos from a sentence. `Workspace` is the Python API."""

from typing import TYPE_CHECKING, Any

from teachtext.base.errors import TeachTextError

if TYPE_CHECKING:
    from teachtext.workspace import Workspace

__all__ = ["TeachTextError", "Workspace"]


def __getattr__(name: str) -> Any:
    # Decoder processes import this package too, and should start without the rest of it.
    if name == "Workspace":
        from teachtext.workspace import Workspace

        return Workspace
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
