"""Runs on disk. Nothing here imports torch or a model, so that listing them is quick."""

import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from teachtext.base.errors import InputError, StorageError, some
from teachtext.base.files import checked_name, read_record, staged, visible, write_record
from teachtext.base.results import Metrics, RunSummary
from teachtext.base.spreadsheets import csv_text
from teachtext.experiments.leaks import Seen
from teachtext.models import MODELS, architecture
from teachtext.models.architecture import Architecture

log = logging.getLogger(__name__)

RESTORE = "Restore the run's folder from a backup, or delete the folder and train again."


class Epoch(TypedDict):
    epoch: int
    loss: NotRequired[float]
    val: NotRequired[Metrics]


class History(TypedDict):
    best_epoch: int | None
    epochs: list[Epoch]
    qb_norm: NotRequired[float | None]
    hub_correction: NotRequired[str | None]


class Dropped(TypedDict):
    video: str
    caption: str
    rank: float


@dataclass(frozen=True, kw_only=True)
class Run:
    """What decides a model's weights, as run.json holds it."""

    folder: Path = field(default=Path(), compare=False)
    dataset: str
    snapshot: str
    architecture: Architecture
    options: dict[str, Any]  # The values that it uses.
    data: str  # A hash of its training and validation clips and captions.
    teachers: dict[str, str]  # Each teacher's identity, by its name.
    identity: str  # Equal for runs that give the same model. Its students know it by this.
    series: str  # Equal for runs that differ only in their seeds and those of their teachers.
    recipe: str | None = None
    also: dict[str, str] = field(default_factory=dict)  # The snapshot of each further dataset that trains it.
    init: dict[str, str] = field(default_factory=dict)  # The identity of the run that it starts from, by its name.
    code: dict[str, str] = field(default_factory=dict)  # A hash of each of the user's own components, by its option.
    first_defaults: bool = False  # Whether it has those of format 1: a single aligned pair, and QB-Norm.

    def __post_init__(self) -> None:
        if not isinstance(self.options.get("seed"), int) or self.options.get("model") != self.architecture.model:
            raise ValueError("its options lack the seed or the model")

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def seed(self) -> int:
        return self.options["seed"]

    @property
    def reads_captions(self) -> bool:
        """Whether training and validation data shape the run. They shape one without weights through QB-Norm."""
        return MODELS.stored(self.architecture.model).learns or bool(self.options.get("qb_norm"))

    @property
    def trains_on_val(self) -> bool:
        return bool(self.options.get("train_on_val"))

    @property
    def origins(self) -> frozenset[tuple[str, str]]:
        """The name and the snapshot of each of its datasets."""
        return frozenset({(self.dataset, self.snapshot), *self.also.items()})

    @property
    def weights_path(self) -> Path:
        return self.folder / "weights.safetensors"

    @property
    def state_path(self) -> Path:
        return self.folder / "resume.safetensors"

    @property
    def dropped_path(self) -> Path:
        return self.folder / "dropped.csv"

    @property
    def doubtful_path(self) -> Path:
        return self.folder / "doubtful.csv"

    @property
    def finished(self) -> bool:
        return self.weights_path.exists()

    def seen(self) -> Seen:
        if not (path := self.folder / "videos.json").exists():
            raise StorageError(f"{path} is missing, so nothing says which videos trained this run. {RESTORE}")
        seen = read_record(path, "run", Seen, RESTORE)
        return replace(seen, origins=seen.origins | self.origins)

    def history(self) -> History:
        try:
            return read_record(self._history_path(self.finished), "run", History, RESTORE)
        except FileNotFoundError:
            return {"best_epoch": None, "epochs": []}

    def save_history(self, history: dict[str, Any], finished: bool) -> None:
        # Two files, so that a slower job on the same run cannot replace the whole history with a part of it.
        write_record(self._history_path(finished), "run", history, indent=1)

    def dropped(self) -> list[Dropped]:
        """The captions that denoising dropped, worst first."""
        return self._denoising().get("captions", [])

    def doubtful(self) -> list[Dropped] | None:
        """Those that ranked as badly, but stayed as their clip's best. None if the run did not record them."""
        return self._denoising().get("doubtful")

    def _denoising(self) -> dict[str, list[Dropped]]:
        if not (path := self.folder / "dropped.json").exists():
            return {}
        return read_record(path, "run", dict[str, list[Dropped]], RESTORE)

    def save_denoising(self, dropped: Sequence[dict[str, Any]], doubtful: Sequence[dict[str, Any]]) -> None:
        """Exactly as JSON, and for reading as CSV."""
        write_record(self.folder / "dropped.json", "run", {"captions": dropped, "doubtful": doubtful})
        for path, captions in ((self.dropped_path, dropped), (self.doubtful_path, doubtful)):
            with staged(path) as temporary:
                table = csv_text(("video", "caption", "rank"), [list(caption.values()) for caption in captions])
                temporary.write_text(table, "utf-8", "backslashreplace")

    def discard_state(self) -> None:
        for path in (self.state_path, self._history_path(finished=False)):
            path.unlink(missing_ok=True)

    def _history_path(self, finished: bool) -> Path:
        return self.folder / ("history.json" if finished else "progress.json")

    def summary(self) -> RunSummary:
        try:
            history = self.history()
        except StorageError as error:
            log.warning("%s", error)
            history = {"best_epoch": None, "epochs": []}
        validated = {record["epoch"]: record.get("val") for record in history["epochs"]}
        return {
            "run": self.name,
            "dataset": self.dataset,
            "model": self.architecture.model,
            "text": ",".join(text.name for text in self.architecture.inputs.texts),
            "experts": [expert.name for expert in self.architecture.inputs.experts],
            "teachers": list(self.teachers),
            "finished": self.finished,
            "epochs": max(validated, default=0),
            "best_epoch": history["best_epoch"],
            "val": None if history["best_epoch"] is None else validated.get(history["best_epoch"]),
            "qb_norm": history.get("qb_norm"),
            "hub_correction": "qb-norm" if history.get("qb_norm") else history.get("hub_correction"),
        }


@dataclass(frozen=True)
class Runs:
    """The folder `runs/`."""

    root: Path

    def folder(self, name: str) -> Path:
        return self.root / checked_name(name, "run")

    def names(self) -> list[str]:
        return [path.name for path in visible(self.root) if self.has(path.name)]

    def has(self, name: str) -> bool:
        return "/" not in name and os.path.exists(self.root / name / "run.json")

    def all(self, quietly: bool = False) -> list[Run]:
        """Those that can be read. The others are named in the log, and stop nothing."""
        runs = []
        for name in self.names():
            try:
                runs.append(self.read(name))
            except StorageError as error:
                if not quietly:
                    log.warning("The run %s is left out. %s", name, error)
        return runs

    def seeds(self, name: str) -> list[str]:
        """The runs that `--seeds` made under a name, and then the run of that very name. With neither, the name."""
        series = self._series(name)
        return series if series and not self.has(name) else [*series, name]

    def begun(self, name: str) -> Run | None:
        """The run of this name or, for a new seed of a series, that of another seed."""
        if self.has(name):
            return self.read(name)
        if match := re.fullmatch(r"(.+)-seed\d+", name):
            for other in self._series(match[1]):
                with suppress(StorageError):
                    return self.read(other)
        return None

    def _series(self, name: str) -> list[str]:
        matches = (re.fullmatch(rf"{re.escape(name)}-seed(\d+)", other) for other in self.names())
        return [match[0] for match in sorted(filter(None, matches), key=lambda match: int(match[1]))]

    def finished(self, name: str) -> Run:
        """A run that is ready to be used."""
        if not self.has(name):
            raise InputError(
                f"There is no run {name!r} in {self.root} (runs: {some(self.names(), 10)}). "
                "Make one with teachtext train or teachtext distill. If it is in another workspace, add --workspace."
            )
        run = self.read(name)
        if not run.finished:
            raise InputError(f"The run {name!r} has not finished. Repeat the command that started it, to resume it.")
        return run

    def begin(self, run: Run, seen: Seen) -> None:
        """Record a run, unless it is there already."""
        if not self.has(run.name):
            with staged(run.folder, if_exists="keep") as temporary:
                record = {name: value for name, value in asdict(run).items() if name != "folder"}
                write_record(temporary / "run.json", "run", record, indent=2)
                keys = {name: sorted(values) for name, values in vars(seen).items()}
                write_record(temporary / "videos.json", "run", keys)
        if self.read(run.name).identity != run.identity:
            raise InputError(f"Another job has just given the name {run.name!r} to another run. Choose another --name.")

    def read(self, name: str) -> Run:
        path = self.root / name / "run.json"
        try:
            return replace(read_record(path, "run", Run, RESTORE, _from_format_1), folder=path.parent)
        except OSError as error:
            raise StorageError(f"{path} cannot be read ({error.strerror}). Check its permissions.") from error


def _from_format_1(record: dict[str, Any]) -> dict[str, Any]:
    """Format 1 held every option, used or not."""
    upgraded = architecture.from_format_1(record["architecture"])
    upgraded["options"] = record["config"] | upgraded["options"]
    renamed = {"options": record["config"], "identity": record["recorded_as"]}
    return {**record, **renamed, "architecture": upgraded, "first_defaults": True}
