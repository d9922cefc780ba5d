"""Runs on disk. Nothing here imports torch, so that listing them is quick."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from teachtext.base.errors import InputError, some
from teachtext.base.files import checked_name, digest, read_record, staged, visible, write_record
from teachtext.train.architecture import Architecture
from teachtext.train.config import TrainConfig


@dataclass(frozen=True)
class Seen:
    """The keys of the videos that trained a run, and of those that chose its epoch; its teachers' included."""

    trained: frozenset[str] = frozenset()
    selected: frozenset[str] = frozenset()

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(self.trained | other.trained, self.selected | other.selected)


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
    def finished(self) -> bool:
        return self.weights_path.exists()

    @cached_property
    def identity(self) -> str:
        """Equal for runs that give the same model, whatever they are called."""
        return digest(self.traits())

    def traits(self) -> dict[str, Any]:
        """What the identity covers, by the names under which a user would look for a difference."""
        options = asdict(self.config)
        if not self.teachers:
            del options["distill_weight"]
        return {
            **{f"--{name.replace('_', '-')}": value for name, value in options.items()},
            "--text": self.architecture.text.spec.key,
            "--experts": [expert.spec.key for expert in self.architecture.experts],
            "--teachers": sorted(self.teachers.values()),
            "the dataset's videos or captions": self.data,
        }

    def seen(self) -> Seen:
        record = read_record(self.folder / "videos.json", "run")
        return Seen(frozenset(record["trained"]), frozenset(record["selected"]))

    def save_history(self, history: list[dict[str, Any]], best_epoch: int, finished: bool) -> None:
        # Two files, so that a slower job on the same run cannot replace the whole history with a part of it.
        write_record(self._history_path(finished), "run", {"best_epoch": best_epoch, "epochs": history}, indent=1)

    def discard_state(self) -> None:
        for path in (self.state_path, self._history_path(finished=False)):
            path.unlink(missing_ok=True)

    def _history_path(self, finished: bool) -> Path:
        return self.folder / ("history.json" if finished else "progress.json")

    def summary(self) -> dict[str, Any]:
        try:
            history = read_record(self._history_path(self.finished), "run")
        except FileNotFoundError:
            history = {"best_epoch": 0, "epochs": []}
        best = history["best_epoch"]
        return {
            "run": self.name,
            "dataset": self.dataset,
            "model": self.architecture.model,
            "text": self.architecture.text.name,
            "experts": [expert.name for expert in self.architecture.experts],
            "teachers": list(self.teachers),
            "finished": self.finished,
            "epochs": len(history["epochs"]),
            "best_epoch": best,
            "val": history["epochs"][best - 1].get("val") if best else None,
        }


@dataclass(frozen=True)
class Runs:
    """The folder `runs/`."""

    root: Path

    def folder(self, name: str) -> Path:
        return self.root / checked_name(name, "run")

    def names(self) -> list[str]:
        return [path.name for path in visible(self.root) if (path / "run.json").exists()]

    def all(self) -> list[Run]:
        return [self._read(name) for name in self.names()]

    def finished(self, name: str) -> Run:
        """A run that is ready to be used."""
        if name not in self.names():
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
        if not (run.folder / "run.json").exists():
            with staged(run.folder) as temporary:
                record = {name: value for name, value in asdict(run).items() if name != "folder"}
                write_record(temporary / "run.json", "run", record, indent=2)
                write_record(temporary / "videos.json", "run", {kind: sorted(own) for kind, own in vars(seen).items()})
        self.stored(run)

    def stored(self, run: Run) -> Run:
        """The same run as it was first recorded, or else the run itself. Any other of its name is refused."""
        if not visible(run.folder):
            return run
        if not (run.folder / "run.json").exists():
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
        record.update(
            config=TrainConfig(**record["config"]), architecture=Architecture.from_json(record["architecture"])
        )
        return Run(folder=self.root / name, **record)
