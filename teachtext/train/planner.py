"""From requests to the runs that they need on one dataset: plain runs, and students with their teachers.

Everything that can be refused is refused here, before anything trains.
"""

import functools
import logging
from collections.abc import Sequence
from dataclasses import replace

from teachtext.base.errors import InputError, some
from teachtext.base.files import digest
from teachtext.datasets.catalog import Pins
from teachtext.datasets.dataset import Dataset
from teachtext.store.cache import Cache
from teachtext.train.choose import Chooser
from teachtext.train.config import (
    ALIGNED,
    ONLY_WITH,
    STUDENT_OPTIONS,
    TS2NET,
    ZERO_SHOT,
    TrainConfig,
    flag,
    with_schedule,
)
from teachtext.train.recipes import recipe_named
from teachtext.train.requests import Request
from teachtext.train.runs import Run, Runs, Seen, refuse_leak
from teachtext.train.splits import Splits

log = logging.getLogger(__name__)


class Planner:
    """`planned` holds each run by name with its teachers, and lists teachers before their students."""

    def __init__(self, dataset: Dataset, pins: Pins, cache: Cache, runs: Runs) -> None:
        self.dataset, self.cache, self.runs, self.splits = dataset, cache, runs, Splits(dataset)
        keys = [clip.video.key for clip in self.splits.training if clip.video.key]
        self.chooser = Chooser(dataset.name, pins, cache, keys)
        self.planned: dict[str, tuple[Run, list[Run]]] = {}
        self._requested: set[str] = set()
        self._note = functools.cache(log.warning)  # Says each thing once, however many seeds there are.
        if copies := len(dataset.clips("train")) - len(dataset.training_clips()):
            log.warning("%d training videos are left out, being identical to validation or test videos.", copies)

    def add(self, request: Request) -> Run:
        """Plan a run. It may be taught by one that was added earlier."""
        if request.name in self._requested:
            raise InputError(f"Two runs have the name {request.name!r}. Give each its own.")
        if request.teachers is None and not (request.recipe and recipe_named(request.recipe).teachers):
            self._refuse_student_options(request)
        self._requested.add(request.name)
        given, request = request.options, self._with_recipe(request)
        run = self._run(request)
        for name, (other, values) in ONLY_WITH.items():
            if name in given and (value := getattr(run.config, other)) not in values:
                self._note("%s has no effect with %s %s.", flag(name), flag(other), value)
        if request.recipe and run.config.model == TS2NET:
            self._note("The paper's features are those of: extract --experts clip-tokens --frames 12 --frozen-blocks 0")
        teachers = [] if request.teachers is None else self._teachers(request, run)
        run = replace(run, teachers={teacher.name: teacher.identity for teacher in teachers})
        return self._record(run, teachers)

    def _record(self, run: Run, teachers: list[Run]) -> Run:
        series = digest({**run.traits(), "--seed": None, "--teachers": sorted(teacher.series for teacher in teachers)})
        run = self.runs.stored(replace(run, series=series))
        self.planned[run.name] = run, teachers
        return run

    def _refuse_student_options(self, request: Request) -> None:
        given = [name for name in ("teacher_experts", "teacher_model") if getattr(request, name)]
        if given := given + [name for name in STUDENT_OPTIONS if name in request.options]:
            raise InputError(f"{flag(given[0])} needs teachers, and {request.name!r} has none. Use distill.")

    def _with_recipe(self, request: Request) -> Request:
        """The recipe fills in what was not given. Where the dataset lacks the paper's features, its own stand in."""
        if not request.recipe:
            return request
        recipe = recipe_named(request.recipe)

        def chosen(kind: str, given: Sequence[str] | None, papers: Sequence[str], held: Sequence[str]) -> list[str]:
            lacking = [name for name in papers if name not in held]
            if lacking and not given:
                self._note("The dataset lacks the paper's %s (%s), so its own are used.", kind, some(lacking, 9))
            return list(given or ([] if lacking else papers))

        taught = request.teachers is not None or recipe.teachers is not None
        return replace(
            request,
            options={**recipe.options, **with_schedule(request.options)},
            texts=chosen("text", request.texts, recipe.texts, self.chooser.texts),
            experts=chosen("experts", request.experts, recipe.experts, self.chooser.experts),
            teachers=chosen("teachers", request.teachers, recipe.teachers or (), self.chooser.texts)
            if taught
            else None,
        )

    def _run(self, request: Request) -> Run:
        dataset, splits = self.dataset.name, self.splits
        default = self.chooser.default_model(request.texts, request.experts)
        config = TrainConfig.from_options({"model": default, **request.options})
        if not config.learns:
            config = TrainConfig(model=ZERO_SHOT, seed=config.seed, qb_norm=config.qb_norm)
        if config.reads_captions and len(splits.training) < 2:
            raise InputError(
                f"Training needs at least two captioned videos in the train split, and {dataset!r} has "
                f"{len(splits.training)}. Run: teachtext extract {dataset} --captions FILE"
            )
        architecture = self.chooser.architecture(config, request.texts, request.experts)
        failed = frozenset(
            key for expert in architecture.experts for key in self.chooser.feature("experts", expert.name).failed
        )
        return Run(
            folder=self.runs.folder(request.name),
            dataset=dataset,
            snapshot=self.dataset.snapshot,
            config=config,
            architecture=architecture,
            data=splits.digest(failed) if config.reads_captions else dataset,
            recipe=request.recipe,
        )

    def _teachers(self, request: Request, student: Run) -> list[Run]:
        if not student.config.learns:
            raise InputError("A zero-shot model has no weights to teach. Choose another --model for the student.")
        # A recipe leaves zero-shot out: the paper's losses put no scores on one scale.
        zero_shot = [ZERO_SHOT] if self.chooser.pins.aligned() and student.config.rescale else []
        if not (names := request.teachers or [*self.chooser.texts, *zero_shot]):
            raise InputError(f"{self.dataset.name!r} has no text embedding to teach through. Name runs as --teachers.")
        named = {name: self._named_run(name, student) if request.teachers else None for name in names}
        shaped = request.teacher_model or request.teacher_experts
        if shaped and all(named[name] or name == ZERO_SHOT for name in names):
            raise InputError(
                "--teacher-model and --teacher-experts shape the teachers that are named by a text embedding, and "
                f"these are runs or zero-shot: {some(names)}. Leave the options out, or name other --teachers."
            )
        teachers = [run or self._teacher(name, request, student) for name, run in named.items()]
        for teacher in teachers:
            for split in ("test", "val"):
                refuse_leak(f"The teacher {teacher.name!r}", self._seen(teacher), self.dataset, split)
        # In the order of their identities, so that the order in which they were typed changes no rounding.
        return [teacher for _, teacher in sorted({teacher.identity: teacher for teacher in teachers}.items())]

    def _seen(self, run: Run) -> Seen:
        # The teachers of a run that is only planned were checked with it.
        return run.seen() if run.finished else self.splits.seen(run, self.cache)

    def _named_run(self, name: str, student: Run) -> Run | None:
        """The run of that name or, if the name was trained with --seeds, the one with the student's seed."""
        for candidate in (name, f"{name}-seed{student.config.seed}"):
            if candidate != student.name and (candidate in self.planned or self.runs.has(candidate)):
                return self.planned[candidate][0] if candidate in self.planned else self.runs.finished(candidate)
        return None

    def _teacher(self, name: str, request: Request, student: Run) -> Run:
        if name == ZERO_SHOT:
            return self._own_teacher(name, Request(name="teacher", options={"model": ZERO_SHOT}))
        if name not in self.chooser.texts:
            raise InputError(
                f"The teacher {name!r} is neither a run ({some(self.runs.names())}), a text embedding of the dataset "
                f"({some(self.chooser.texts, 20)}) nor zero-shot. For an embedding, run: "
                f"teachtext extract {self.dataset.name} --text {name}"
            )
        return self._own_teacher(name, self._through(name, request, student))

    def _through(self, text: str, request: Request, student: Run) -> Request:
        """The teacher that reads a text embedding: the student's model and options, unless another model is named."""
        taught = student.config.model
        experts = request.teacher_experts or ([] if taught == TS2NET else request.experts)
        model = request.teacher_model or (self.chooser.default_model([], experts) if taught == TS2NET else taught)
        shared = request.options.keys() - STUDENT_OPTIONS if model == taught else request.options.keys() & {"seed"}
        pair = self.chooser.pairs(request.texts if taught == ALIGNED else [], experts)[:1] if model == ALIGNED else []
        return Request(
            name="teacher",
            options={**{name: request.options[name] for name in shared}, "model": model},
            texts=[*pair, text],
            experts=experts,
        )

    def _own_teacher(self, label: str, request: Request) -> Run:
        """An identical run that exists or is planned, or else a new one."""
        run = self._run(request)
        known = (*self._stored, *(planned for planned, _ in self.planned.values()))
        if same := [other for other in known if other.address == run.address]:
            run = max(same, key=lambda match: match.finished)
        else:
            label = "".join(letter if letter.isalnum() else "-" for letter in label.rstrip("/").rpartition("/")[2])
            run = replace(run, folder=self.runs.folder(f"teacher-{label[:60]}-{run.identity[:8]}"))
        return self._record(run, [])

    @functools.cached_property
    def _stored(self) -> list[Run]:
        return self.runs.all()
