"""Runs on disk. Nothing here imports torch, so that listing them is quick."""

import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from teachtext.base.errors import InputError, LeakError, StorageError, some
from teachtext.base.files import checked_name, digest, read_record, staged, visible, write_record
from teachtext.base.spreadsheets import csv_text
from teachtext.datasets.dataset import Dataset
from teachtext.train.architecture import Architecture
from teachtext.train.config import STUDENT_OPTIONS, TrainConfig, flag

NO_HISTORY: dict[str, Any] = {"best_epoch": None, "epochs": []}


@dataclass(frozen=True)
class Seen:
    """The keys of the videos that trained a run, and of those that chose its epoch; its teachers' included."""

    trained: frozenset[str] = frozenset()
    selected: frozenset[str] = frozenset()

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(self.trained | other.trained, self.selected | other.selected)


def refuse_leak(subject: str, seen: Seen, dataset: Dataset, split: str) -> None:
    """Held-out videos must not have trained a model, and test videos must not have chosen its epoch either."""
    barred = {"train": frozenset(), "val": seen.trained, "test": seen.trained | seen.selected}[split]
    if names := [video.name for video in dataset.videos if video.split == split and video.key in barred]:
        raise LeakError(
            f"{subject} has seen {len(names)} {split} videos of {dataset.name!r} in training or validation, itself "
            f"or through a teacher or its text embedding: {some(names)}. A score on them would be too high. "
            "Train it again on this dataset's splits, or move those videos to train."
        )


@dataclass(frozen=True, kw_only=True)
class Run:
    """What decides a model's weights. `data` is a hash of its training and validation clips and captions."""

    folder: Path
    dataset: str
    snapshot: str
    config: TrainConfig
    architecture: Architecture
    data: str = ""
    teachers: dict[str, str] = field(default_factory=dict)  # Each teacher's identity, by its name.
    series: str = ""  # Equal for runs that differ only in their seeds and those of their teachers.
    recipe: str | None = None
    recorded_as: str = ""  # Its identity when it began, which outlasts the addition of new options.

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def weights_path(self) -> Path:
        return self.folder / "weights.safetensors"

    @property
    def state_path(self) -> Path:
        return self.folder / "resume.safetensors"

    @property
    def bank_path(self) -> Path:
        return self.folder / "bank.safetensors"

    @property
    def dropped_path(self) -> Path:
        return self.folder / "dropped.csv"

    @property
    def finished(self) -> bool:
        return self.weights_path.exists()

    @cached_property
    def address(self) -> str:
        """Equal for runs that give the same model, whatever they are called."""
        return digest(self.traits())

    @property
    def identity(self) -> str:
        """The address under which its students know it."""
        return self.recorded_as or self.address

    def traits(self) -> dict[str, Any]:
        """What the address covers, by the names under which a user would look for a difference."""
        options = {
            name: value for name, value in asdict(self.config).items() if self.teachers or name not in STUDENT_OPTIONS
        }
        return {
            **{flag(name): value for name, value in options.items()},
            "--text": [text.spec.key for text in self.architecture.texts],
            "--experts": [expert.spec.key for expert in self.architecture.experts],
            "--teachers": sorted(self.teachers.values()),
            "the dataset's videos or captions": self.data,
        }

    def seen(self) -> Seen:
        record = read_record(self.folder / "videos.json", "run")
        return Seen(frozenset(record["trained"]), frozenset(record["selected"]))

    def history(self) -> dict[str, Any]:
        """The record of each of its "epochs", its "best_epoch", and the beta of "qb_norm" if it uses that."""
        try:
            return read_record(self._history_path(self.finished), "run")
        except FileNotFoundError:
            return NO_HISTORY

    def save_history(self, history: dict[str, Any], finished: bool) -> None:
        # Two files, so that a slower job on the same run cannot replace the whole history with a part of it.
        write_record(self._history_path(finished), "run", history, indent=1)

    def dropped(self) -> list[dict[str, Any]]:
        """The "video", "caption" and "rank" of each caption that denoising dropped, worst first."""
        path = self.folder / "dropped.json"
        return read_record(path, "run")["captions"] if path.exists() else []

    def save_dropped(self, captions: Sequence[dict[str, Any]]) -> None:
        """Exactly as JSON, and for reading as CSV."""
        write_record(self.folder / "dropped.json", "run", {"captions": captions})
        with staged(self.dropped_path) as temporary:
            table = csv_text(("video", "caption", "rank"), [list(caption.values()) for caption in captions])
            temporary.write_text(table, "utf-8", "backslashreplace")

    def discard_state(self) -> None:
        for path in (self.state_path, self._history_path(finished=False)):
            path.unlink(missing_ok=True)

    def _history_path(self, finished: bool) -> Path:
        return self.folder / ("history.json" if finished else "progress.json")

    def summary(self) -> dict[str, Any]:
        history = self.history()
        epochs = {record["epoch"]: record for record in history["epochs"]}
        return {
            "run": self.name,
            "dataset": self.dataset,
            "model": self.architecture.model,
            "text": ",".join(text.name for text in self.architecture.texts),
            "experts": [expert.name for expert in self.architecture.experts],
            "teachers": list(self.teachers),
            "finished": self.finished,
            "epochs": max(epochs, default=0),
            "best_epoch": history["best_epoch"],
            "val": epochs.get(history["best_epoch"], {}).get("val"),
            "qb_norm": history.get("qb_norm"),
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

    def all(self) -> list[Run]:
        return [self._read(name) for name in self.names()]

    def seeds(self, name: str) -> list[str]:
        """The run of this name, or else those that `--seeds` made under it."""
        if self.has(name):
            return [name]
        matches = (re.fullmatch(rf"{re.escape(name)}-seed(\d+)", other) for other in self.names())
        return [match[0] for match in sorted(filter(None, matches), key=lambda match: int(match[1]))] or [name]

    def finished(self, name: str) -> Run:
        """A run that is ready to be used."""
        if not self.has(name):
            raise InputError(
                f"There is no run {name!r} in {self.root} (runs: {some(self.names(), 10)}). "
                "Make one with teachtext train or teachtext distill."
            )
        run = self._read(name)
        if not run.finished:
            raise InputError(f"The run {name!r} has not finished. Repeat the command that started it, to resume it.")
        return run

    def begin(self, run: Run, seen: Seen) -> None:
        """Record a run, unless it is there already."""
        if not self.has(run.name):
            with staged(run.folder, if_exists="keep") as temporary:
                record = {name: value for name, value in asdict(run).items() if name != "folder"}
                write_record(temporary / "run.json", "run", {**record, "recorded_as": run.identity}, indent=2)
                write_record(
                    temporary / "videos.json", "run", {kind: sorted(keys) for kind, keys in vars(seen).items()}
                )
        self.stored(run)

    def stored(self, run: Run) -> Run:
        """The same run as it was first recorded, or else the run itself. Any other of its name is refused."""
        if not visible(run.folder):
            return run
        if not self.has(run.name):
            raise InputError(f"{run.folder} exists and is not a run. Choose another --name.")
        stored = self._read(run.name)
        ours, theirs = run.traits(), stored.traits()
        if different := [name for name in {**theirs, **ours} if ours.get(name) != theirs.get(name)]:
            raise InputError(
                f"The run {run.name!r} exists, and differs in {some(different, 10)}. "
                f"Choose another --name, or delete {run.folder}."
            )
        return stored

    def _read(self, name: str) -> Run:
        record = read_record(self.root / name / "run.json", "run")
        try:
            config, architecture = TrainConfig(**record["config"]), Architecture.from_json(record["architecture"])
            return Run(folder=self.root / name, **{**record, "config": config, "architecture": architecture})
        except (KeyError, TypeError, InputError) as error:
            raise StorageError(f"{self.root / name} is damaged ({error!r}). Delete it and train again.") from error
