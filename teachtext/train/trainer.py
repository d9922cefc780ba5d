"""From options to finished runs on one dataset: plain runs, and students with their teachers."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from teachtext.base.errors import InputError, some
from teachtext.base.files import digest
from teachtext.datasets.catalog import Pins
from teachtext.datasets.dataset import Clip, Dataset
from teachtext.store.cache import Cache
from teachtext.train import loop
from teachtext.train.architecture import Architecture, choose_architecture
from teachtext.train.config import TrainConfig
from teachtext.train.data import Examples, Loader
from teachtext.train.evaluate import refuse_leak
from teachtext.train.runs import Run, Runs, Seen
from teachtext.train.teachers import Teacher
from teachtext.train.tensors import Memory
from teachtext.train.weights import load_model, save_tensors

log = logging.getLogger(__name__)

ZERO_SHOT = "zero-shot"


@dataclass(frozen=True, kw_only=True)
class Trainer:
    dataset: Dataset
    pins: Pins
    cache: Cache
    runs: Runs
    memory: Memory

    def train(self, name: str, config: TrainConfig, text: str | None, experts: Sequence[str]) -> Run:
        return self._finish(self._plan(name, config, text, experts), [])

    def distill(
        self, name: str, config: TrainConfig, text: str | None, experts: Sequence[str], teachers: Sequence[str]
    ) -> Run:
        """Train a student. A teacher is a run, "zero-shot", or a text embedding whose run is trained or reused."""
        if config.model == ZERO_SHOT:
            raise InputError("A zero-shot model has no weights to teach. Choose another --model for the student.")
        student = self._plan(name, config, text, experts)
        runs = self.runs.names() if teachers else []
        teachers = teachers or [*self.pins.text, *([ZERO_SHOT] if self.pins.aligned() else [])]
        planned = [self.runs.finished(own) if own in runs else self._teacher(own, config, experts) for own in teachers]
        planned = list({teacher.identity: teacher for teacher in planned}.values())
        student = replace(student, teachers={teacher.name: teacher.identity for teacher in planned})
        # Everything that can be refused is refused before the first teacher trains.
        seen = self._seen(student)
        for teacher in planned:
            own = teacher.seen() if teacher.finished else self._seen(teacher)
            refuse_leak(f"The teacher {teacher.name!r}", own, self.dataset, "test")
            seen |= own
        if student.name in self.runs.names() and (stored := self.runs.begin(student, seen)).finished:
            log.info("%s is already trained.", name)
            return stored
        for teacher in planned:
            if teacher.finished:
                log.info("Reusing %s as a teacher.", teacher.name)
            else:
                self._finish(teacher, [])
        return self._finish(student, planned)

    @cached_property
    def _training(self) -> list[Clip]:
        """Identical files are one clip, so that a batch never holds a video as its own negative."""
        clips = self.dataset.training_clips()
        if copies := len(self.dataset.clips("train")) - len(clips):
            log.warning("%d training videos are left out, being identical to validation or test videos.", copies)
        merged: dict[tuple, Clip] = {}
        for clip in clips:
            identity = (clip.video.key or clip.video.name, clip.start, clip.end)
            first = merged.get(identity)
            merged[identity] = first._replace(captions=first.captions + clip.captions) if first else clip
        return _by_content(list(merged.values()))

    @cached_property
    def _validation(self) -> list[Clip]:
        return _by_content(self.dataset.clips("val"))

    def _plan(self, name: str, config: TrainConfig, text: str | None, experts: Sequence[str]) -> Run:
        architecture = choose_architecture(self.dataset.name, self.pins, self.cache, config, text, experts)
        run = Run(
            folder=self.runs.folder(name),
            dataset=self.dataset.name,
            snapshot=self.dataset.snapshot,
            config=TrainConfig(model=ZERO_SHOT) if config.model == ZERO_SHOT else config,
            architecture=architecture,
        )
        if config.model == ZERO_SHOT:
            return replace(run, data=self.dataset.name)
        if len(self._training) < 2:
            raise InputError(
                f"Training needs at least two captioned videos in the train split, and {self.dataset.name!r} has "
                f"{len(self._training)}. Run: teachtext extract {self.dataset.name} --captions FILE"
            )
        failed = {key for feature in self._loader(architecture).features for key in feature.failed}
        clips = [
            [(clip.video.key, *clip[1:]) for clip in split if clip.video.key not in failed]
            for split in (self._training, self._validation)
        ]
        return replace(run, data=digest([self.dataset.name, clips]))

    def _teacher(self, name: str, config: TrainConfig, experts: Sequence[str]) -> Run:
        """The run that teaches through a text embedding: an identical one that exists, or else a new one."""
        if name == ZERO_SHOT:
            run = self._plan("teacher", TrainConfig(model=ZERO_SHOT), None, ())
        elif name in self.pins.text:
            run = self._plan("teacher", config, name, experts)
        else:
            raise InputError(
                f"The teacher {name!r} is neither a run ({some(self.runs.names())}), a text embedding of the dataset "
                f"({some(self.pins.text, 20)}) nor zero-shot. For an embedding, run: "
                f"teachtext extract {self.dataset.name} --text {name}"
            )
        if same := [other for other in self.runs.all() if other.identity == run.identity]:
            return max(same, key=lambda other: other.finished)
        label = "".join(letter if letter.isalnum() else "-" for letter in name.rstrip("/").rpartition("/")[2])
        return replace(run, folder=self.runs.folder(f"teacher-{label[:60]}-{run.identity[:8]}"))

    def _seen(self, run: Run) -> Seen:
        inputs = (run.architecture.text, *run.architecture.experts)
        seen = Seen(frozenset(key for own in inputs for key in self.cache.videos_that_trained(own.spec)) - {""})
        if run.config.model == ZERO_SHOT:
            return seen
        splits = (self._training, self._validation)
        return seen | Seen(*(frozenset(clip.video.key for clip in split) - {""} for split in splits))

    def _finish(self, run: Run, teachers: Sequence[Run]) -> Run:
        seen = self._seen(run)
        for teacher in teachers:
            seen |= teacher.seen()
        if run.name in self.runs.names() and (stored := self.runs.begin(run, seen)).finished:
            log.info("%s is already trained.", run.name)
            return stored
        if run.config.model == ZERO_SHOT:
            save_tensors(self.runs.begin(run, seen).weights_path, {})
            return run
        # The run is recorded only once its data has loaded, so that a mistake does not take up its name.
        examples, validation = self._examples(run)
        embedded = [self._embedded(teacher, examples) for teacher in teachers]
        run = self.runs.begin(run, seen)
        loop.train(run, examples, validation, embedded, self.memory)
        return run

    def _examples(self, run: Run) -> tuple[Examples, Examples | None]:
        loader = self._loader(run.architecture)
        examples, _ = loader.examples(self._training, "training")
        if examples is None or len(examples.gallery.clips) < 2:
            raise InputError(
                f"Fewer than two training videos have this model's experts. See: teachtext status {self.dataset.name}"
            )
        if cut := examples.queries.cut:
            share = cut / len(examples.queries.texts)
            log.info("%.1f%% of the training captions are cut to --max-tokens %d.", 100 * share, run.config.max_tokens)
        for own, feature in zip(run.architecture.experts, loader.features, strict=True):
            lengths = [feature.lengths[clip.video.key] for clip in examples.gallery.clips]
            if own.keep == "first" and (cut := sum(length > own.max_rows for length in lengths)):
                log.info(
                    "%s is cut to --max-rows in %.1f%% of the training videos.", own.name, 100 * cut / len(lengths)
                )
        validation, _ = loader.examples(self._validation, "validation")
        if validation is None or len(validation.gallery.clips) < 2:
            log.info("There are fewer than two validation videos, so the last epoch is kept.")
            return examples, None
        return examples, validation

    def _embedded(self, teacher: Run, student: Examples) -> Teacher:
        loader, clips = self._loader(teacher.architecture), student.gallery.clips
        examples = Examples(loader.gallery(clips), loader.queries(clips))
        return Teacher.embed(load_model(teacher, self.memory.device), examples, self.memory)

    def _loader(self, architecture: Architecture) -> Loader:
        return Loader(self.cache, architecture, self.memory, self.dataset.name)


def _by_content(clips: list[Clip]) -> list[Clip]:
    """In an order that renaming videos or reordering captions does not change."""
    clips = [clip._replace(captions=tuple(sorted(clip.captions))) for clip in clips]
    return sorted(clips, key=lambda clip: (clip.video.key, clip.start or 0, clip.end or 0, clip.captions))
