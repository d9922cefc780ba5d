"""A run's loss and validation metrics by epoch, for TensorBoard."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from teachtext.base.errors import InputError

History = Sequence[Mapping[str, Any]]


def require_tensorboard() -> None:
    if not find_spec("tensorboard"):
        raise InputError("--tensorboard needs TensorBoard. Run: pip install 'teachtext[tensorboard]'")


@contextmanager
def curves(folder: Path | None, run: str) -> Iterator[Callable[[History], None]]:
    """Gives a function to call with the history so far. It replaces what the folder held for this run."""
    if folder is None:
        yield lambda history: None
        return
    from torch.utils.tensorboard import SummaryWriter

    for older in (folder / run).glob("events.out.tfevents.*.teachtext"):
        older.unlink()
    written = 0

    def write(history: History) -> None:
        nonlocal written
        for record in history[written:]:
            if "loss" in record:
                writer.add_scalar("train/loss", record["loss"], record["epoch"])
            for name, value in record.get("val", {}).items():
                writer.add_scalar(f"val/{name}", value, record["epoch"])
        written = len(history)

    with SummaryWriter(str(folder / run), purge_step=0, flush_secs=5, filename_suffix=".teachtext") as writer:
        yield write
