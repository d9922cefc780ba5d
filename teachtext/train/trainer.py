"""From options to finished runs on one dataset: plain runs, and students with their teachers."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from teachtext.base.errors import InputError, StorageError, some
from teachtext.base.files import digest
from teachtext.datasets.catalog import Catalog, Pins
from teachtext.datasets.dataset import Dataset
from teachtext.store.cache import Cache
from teachtext.train.architecture import choose_architecture
from teachtext.train.config import ZERO_SHOT, TrainConfig
from teachtext.train.evaluate import refuse_leak
from teachtext.train.fit import Fit
from teachtext.train.runs import Run, Runs
from teachtext.train.splits import Splits

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Trainer:
    """`spread` carries out fits that do not depend on each other, and returns when all are done."""

    dataset: Dataset
    datasets: Catalog
    cache: Cache
    runs: Runs
    spread: Callable[[Sequence[Fit]], None]

    def train(
        self,
        configs: Mapping[str, TrainConfig],
        text: str | None,
        experts: Sequence[str],
        teachers: Sequence[str] | None = None,
    ) -> list[Run]:
        """Finish a run for each name. With `teachers`, even an empty list, they are students.

        A teacher is a run, "zero-shot", or a text embedding whose run is trained or reused. Everything that can be
        refused is refused before anything trains.
        """
        if copies := len(self.dataset.clips("train")) - len(self.dataset.training_clips()):
            log.warning("%d training videos are left out, being identical to validation or test videos.", copies)
        fits = []
        for name, config in configs.items():
            run = self._plan(name, config, text, experts)
            own = [] if teachers is None else self._teachers(name, teachers, config, experts)
            fits.append(self._fit(replace(run, teachers={teacher.name: teacher.identity for teacher in own}), own))
        wanted = [fit for fit in fits if not self._is_done(fit.run)]
        needed = {teacher.name: teacher for fit in wanted for teacher in fit.teachers}.values()
        for stage in ([self._fit(teacher) for teacher in needed if not self._is_done(teacher)], wanted):
            self.spread(stage)
            if not all(fit.run.finished for fit in stage):
                raise StorageError(f"The workers finished, but {self.runs.root} lacks their runs. They must share it.")
        return [self.runs.finished(name) for name in configs]

    @cached_property
    def _pins(self) -> Pins:
        return self.datasets.pins(self.dataset.name)

    @cached_property
    def _splits(self) -> Splits:
        return Splits(self.dataset)

    def _fit(self, run: Run, teachers: Sequence[Run] = ()) -> Fit:
        return Fit(run=run, teachers=tuple(teachers), datasets=self.datasets, runs=self.runs, cache=self.cache)

    def _is_done(self, run: Run) -> bool:
        if done := self.runs.stored(run).finished:
            log.info("%s is already trained.", run.name)
        return done

    def _plan(self, name: str, config: TrainConfig, text: str | None, experts: Sequence[str]) -> Run:
        dataset, splits = self.dataset.name, self._splits
        if config.learns and len(splits.training) < 2:
            raise InputError(
                f"Training needs at least two captioned videos in the train split, and {dataset!r} has "
                f"{len(splits.training)}. Run: teachtext extract {dataset} --captions FILE"
            )
        keys = [clip.video.key for clip in splits.training if clip.video.key]
        architecture = choose_architecture(dataset, self._pins, self.cache, config, text, experts, keys)
        run = Run(
            folder=self.runs.folder(name),
            dataset=dataset,
            snapshot=self.dataset.snapshot,
            config=config if config.learns else TrainConfig(model=ZERO_SHOT),
            architecture=architecture,
        )
        if not config.learns:
            return replace(run, data=dataset)
        failed = {key for expert in architecture.experts for key in self.cache.open(expert.spec).failed}
        clips = [
            [(clip.video.key, *clip[1:]) for clip in split if clip.video.key not in failed]
            for split in (splits.training, splits.validation)
        ]
        return replace(run, data=digest([dataset, clips]))

    def _teachers(self, student: str, names: Sequence[str], config: TrainConfig, experts: Sequence[str]) -> list[Run]:
        if not config.learns:
            raise InputError("A zero-shot model has no weights to teach. Choose another --model for the student.")
        runs = set(self.runs.names() if names else ()) - {student}
        names = names or [*self._pins.text, *([ZERO_SHOT] if self._pins.aligned() else [])]
        teachers = [
            self.runs.finished(name) if name in runs else self._teacher(name, config, experts) for name in names
        ]
        for teacher in teachers:
            seen = teacher.seen() if teacher.finished else self._splits.seen(teacher, self.cache)
            refuse_leak(f"The teacher {teacher.name!r}", seen, self.dataset, "test")
        # In the order of their identities, so that the order in which they were typed changes no rounding.
        return [teacher for _, teacher in sorted({teacher.identity: teacher for teacher in teachers}.items())]

    def _teacher(self, name: str, config: TrainConfig, experts: Sequence[str]) -> Run:
        """The run that teaches through a text embedding: an identical one that exists, or else a new one."""
        if name == ZERO_SHOT:
            run = self._plan("teacher", TrainConfig(model=ZERO_SHOT), None, ())
        elif name in self._pins.text:
            run = self._plan("teacher", config, name, experts)
        else:
            raise InputError(
                f"The teacher {name!r} is neither a run ({some(self.runs.names())}), a text embedding of the dataset "
                f"({some(self._pins.text, 20)}) nor zero-shot. For an embedding, run: "
                f"teachtext extract {self.dataset.name} --text {name}"
            )
        if same := [other for other in self.runs.all() if other.identity == run.identity]:
            return max(same, key=lambda other: other.finished)
        label = "".join(letter if letter.isalnum() else "-" for letter in name.rstrip("/").rpartition("/")[2])
        return replace(run, folder=self.runs.folder(f"teacher-{label[:60]}-{run.identity[:8]}"))
