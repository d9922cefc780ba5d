"""From requests to the runs that they need on one dataset: plain runs, and students with their teachers.

Everything that can be refused is refused here, before anything trains.
"""

import functools
import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from teachtext.base.code_hash import code_hash
from teachtext.base.errors import InputError, some
from teachtext.base.files import digest, visible
from teachtext.base.options import checked, flag, settable
from teachtext.datasets.catalog import Catalog
from teachtext.datasets.dataset import Dataset
from teachtext.experiments.identity import differences, traits
from teachtext.experiments.leaks import refuse_leak
from teachtext.experiments.recipes import papers_name, recipe_named
from teachtext.experiments.requests import Request
from teachtext.experiments.runs import Run, Runs
from teachtext.experiments.splits import Splits
from teachtext.experiments.stand_ins import further_imports, refuse_shared_ids
from teachtext.experiments.starts import check_fit, continuing
from teachtext.models import DEFAULTS, MODELS, STUDENT_DEFAULTS, UNTRAINED, ZERO_SHOT
from teachtext.models.architecture import Architecture
from teachtext.models.features import Features
from teachtext.store.cache import Cache
from teachtext.train.components import COMPONENTS, option_classes
from teachtext.train.config import Config, Teaching, with_schedule

log = logging.getLogger(__name__)


class Planner:
    """`planned` holds each run by name with its teachers, and lists teachers before their students.

    `starts` has the run whose weights each starts from, if it has one.
    """

    def __init__(self, dataset: Dataset, datasets: Catalog, cache: Cache, runs: Runs) -> None:
        self.dataset, self.datasets, self.cache, self.runs = dataset, datasets, cache, runs
        self._splits = functools.cache(self._new_splits)
        self.features = Features(dataset.name, datasets.pins(dataset.name), cache, self._splits((), False).training)
        self.starts: dict[str, Run] = {}
        self.planned: dict[str, tuple[Run, list[Run]]] = {}
        self._requested: set[str] = set()
        self._note = functools.cache(log.warning)  # Says each thing once, however many seeds there are.

    def add(self, request: Request) -> Run:
        """Plan a run. It may be taught by one that was added earlier."""
        if request.name in self._requested:
            raise InputError(f"Two runs have the name {request.name!r}. Give each its own.")
        self._requested.add(request.name)
        given, request = request, self._with_begun_defaults(self._with_recipe(request))
        start = self._start(request)
        request = continuing(request, start) if start else request
        run, config = self._run(request)
        self._check_given(given, run, config)
        if start:
            check_fit(run.architecture, start)
            self._refuse_leak(f"The run {start.name!r} of --init", start, run)
            self.starts[run.name], run = start, replace(run, init={start.name: start.identity})
        teachers = [] if request.teachers is None else self._teachers(request, run, config)
        return self._record(run, teachers)

    def _start(self, request: Request) -> Run | None:
        if request.init is None:
            return None
        seed = checked("seed", request.options.get("seed", 0), int)
        return self._named_run(request.init, request.name, seed) or self.runs.finished(request.init)

    def _new_splits(self, also: tuple[str, ...], on_val: bool) -> Splits:
        others = tuple(map(self.datasets.load, also))
        if empty := [other.name for other in others if not other.clips("train")]:
            raise InputError(f"{empty[0]!r} has no captioned video in its train split. Leave it out of --also.")
        return Splits(self.dataset, others, on_val)

    def _with_recipe(self, request: Request) -> Request:
        """The recipe fills in what was not given. Where the dataset lacks the paper's features, its own stand in."""
        if not request.recipe:
            return request
        recipe, features = recipe_named(request.recipe), self.features
        if recipe.note:
            self._note(recipe.note)

        def choose(kind: str, given: Sequence[str] | None, papers: Sequence[str], held: Sequence[str]) -> list[str]:
            spelt = {papers_name(name): name for name in held}
            papers = [name if name in held else spelt.get(name, name) for name in papers]
            lacking = [name for name in papers if name not in held]
            if lacking and not given:
                self._note("The dataset lacks the paper's %s (%s), so its own are used.", kind, some(lacking, 9))
                return []
            return list(given or papers)

        teachers = request.teachers
        if recipe.teachers is not None:
            teachers = choose("teachers", teachers, recipe.teachers, features.all_texts)
        texts = choose("text", request.texts, recipe.texts, features.all_texts)
        experts = choose("experts", request.experts, recipe.experts, features.all_experts)
        if (begun := self.runs.begun(request.name)) and begun.recipe == request.recipe:
            pins = begun.architecture.inputs.pins
            texts = request.texts or self._as_begun(begun, pins.text, features.pins.text, texts)
            experts = request.experts or self._as_begun(begun, pins.experts, features.pins.experts, experts)
        options = recipe.options | with_schedule(request.options)
        return replace(request, options=options, texts=texts, experts=experts, teachers=teachers)

    def _with_begun_defaults(self, request: Request) -> Request:
        """A command keeps the defaults with which it made a run, for that run's further seeds and teachers too."""
        if not ((begun := self.runs.begun(request.name)) and begun.first_defaults):
            return request
        return replace(request, options={"hubs": "qb-norm", **request.options}, first_defaults=True)

    def _features(self, request: Request, texts: Sequence[str], experts: Sequence[str]) -> Features:
        return replace(self.features.choose(texts, experts), first_pair_only=request.first_defaults)

    def _as_begun(self, run: Run, used: Collection[str], held: Collection[str], papers: list[str]) -> list[str]:
        """A recipe's run keeps the features that it began with, though the dataset now has the paper's."""
        if not papers or set(used) == set(papers) or not set(used) <= set(held):
            return papers
        self._note(
            "%s keeps the features that it began with (%s). For the paper's, choose another --name.",
            *(run.name, some(list(used), 9)),
        )
        return list(used)

    def _run(self, request: Request) -> tuple[Run, Config]:
        """The run as yet without its teachers, its identity and its series."""
        dataset, features = self.dataset.name, self._features(request, request.texts, request.experts)
        model = request.options.get("model") or self._default_model(request, features)
        config = Config.of({**request.options, "model": model}, student=request.teachers is not None)
        if config.model.imitates and request.teachers is None:
            raise InputError(f"The {model} model learns from teachers. Use distill.")
        reads_captions = config.model.learns or config.training.qb_norm
        if request.also and not config.model.learns:
            raise InputError(f"{model} has no weights to train. Leave out --also.")
        also = tuple(sorted(set(request.also) - {dataset}))
        splits = self._splits(also, config.model.learns and config.training.train_on_val)
        if splits.on_val and config.training.qb_norm and config.training.hubs == "qb-norm":
            raise InputError("QB-Norm chooses its β on validation data, which --train-on-val uses up. Leave it out.")
        if splits.withheld:
            self._note(
                "%d training videos are left out, being identical to validation or test videos.", splits.withheld
            )
        if reads_captions and len(splits.training) < 2:
            raise InputError(
                f"Training needs at least two captioned videos in the train split, and {dataset!r} has "
                f"{len(splits.training)}. Run: teachtext extract {dataset} --captions FILE"
            )
        architecture = Architecture.of(model, features, config.model_options)
        config = replace(config, model_options=architecture.typed_options())  # With those that it derived.
        failed = frozenset(key for expert in architecture.inputs.experts for key in features.open(expert.spec).failed)
        data = splits.digest(failed) if reads_captions else dataset
        if further := further_imports(architecture.inputs, also, self.datasets, self.cache):
            refuse_shared_ids(architecture.inputs, [self.dataset, *splits.also], self.datasets, self.cache)
            names = ", ".join(name for name, _ in further)
            self._note("Each dataset has its own import of %s. They must be from the same encoders.", names)
            data = digest([data, [spec.key for specs in further.values() for spec in specs]])
        own = {chooser: name for chooser, name in config.names.items() if name not in COMPONENTS[chooser].built_in}
        run = Run(
            folder=self.runs.folder(request.name),
            dataset=dataset,
            snapshot=self.dataset.snapshot,
            architecture=architecture,
            options=config.used(architecture.inputs),
            data=digest([data, splits.sentences]) if config.model.imitates else data,
            teachers={},
            identity="",
            series="",
            recipe=request.recipe,
            first_defaults=request.first_defaults,
            also={other.name: other.snapshot for other in splits.also},
            code={chooser: code_hash(COMPONENTS[chooser].stored(name)) for chooser, name in own.items()},
        )
        return run, config

    def _default_model(self, request: Request, features: Features) -> str:
        """A student that began with the default of any run keeps that."""
        plain, begun = _default_model(features), self.runs.begun(request.name)
        if request.teachers is None or (begun and begun.architecture.model == plain):
            return plain
        return _default_model(features, STUDENT_DEFAULTS)

    def _check_given(self, request: Request, run: Run, config: Config) -> None:
        """Name the options that change nothing, and refuse those that nothing has."""
        reasons, known = config.unused(run.architecture.inputs), config.values()
        teaching = ["distill_loss", *settable(Teaching), "teacher_experts", "teacher_model"]
        others = [name for name in request.options if name not in known]
        if not config.teaching:
            others += [name for name in ("teacher_experts", "teacher_model") if getattr(request, name)]
        for name in others:
            owners = [chooser for chooser, _, options in option_classes({}) if name in settable(options)]
            if not config.teaching and (name in teaching or owners[:1] == ["distill_loss"]):
                raise InputError(f"{flag(name)} needs teachers, and {request.name!r} has none. Use distill.")
            if not owners:
                raise InputError(f"There is no training option {name!r}. This run's options are: {', '.join(known)}.")
            reasons[name] = f"with {flag(owners[0])} {config.names[owners[0]]}"
        for name in request.options.keys() & reasons.keys():
            self._note("%s has no effect %s.", flag(name), reasons[name])

    def _record(self, run: Run, teachers: list[Run]) -> Run:
        """The same run as it was first stored, or else this one with its identity. Any other of its name is refused."""
        run = replace(run, teachers={teacher.name: teacher.identity for teacher in teachers})
        if not visible(run.folder):
            run = replace(run, identity=digest(traits(run)), series=self._series(run, teachers))
        elif not self.runs.has(run.name):
            raise InputError(f"{run.folder} exists and is not a run. Choose another --name.")
        elif different := differences(run, stored := self.runs.read(run.name)):
            raise InputError(
                f"The run {run.name!r} exists, and differs in {some(different, 10)}. "
                f"Choose another --name, or delete {run.folder}."
            )
        else:
            run = stored
        self.planned[run.name] = run, teachers
        return run

    def _series(self, run: Run, teachers: list[Run]) -> str:
        """That of a stored run which differs only in the seeds, whichever release trained it; or else a new one."""
        ours = sorted(teacher.series for teacher in teachers)
        start = [self.starts[run.name].series] if run.init else []
        series_of = {other.identity: other.series for other in self._stored}
        for other in self._stored:
            theirs = sorted(series_of.get(identity, "") for identity in other.teachers.values())
            its_start = [series_of.get(identity, "") for identity in other.init.values()]
            same_sources = other.data == run.data and theirs == ours and its_start == start
            if same_sources and set(differences(run, other)) <= {"--seed", "--teachers", "--init"}:
                return other.series
        return digest({**traits(run), "--seed": None, "--teachers": ours} | ({"--init": start} if start else {}))

    def _teachers(self, request: Request, student: Run, config: Config) -> list[Run]:
        if not config.model.learns:
            raise InputError(
                f"{config.names['model']} has no weights to teach. Choose another --model for the student."
            )
        names = request.teachers or self._default_teachers(config)
        if not names:
            raise InputError(f"{self.dataset.name!r} has no text embedding to teach through. Name runs as --teachers.")
        named = {
            name: self._named_run(name, student.name, student.seed) if request.teachers else None for name in names
        }
        shaped = request.teacher_model or request.teacher_experts
        if shaped and all(named[name] or name in (ZERO_SHOT, UNTRAINED) for name in names):
            raise InputError(
                "--teacher-model and --teacher-experts shape the teachers that are named by a text embedding, and "
                f"these are runs or zero-shot: {some(names)}. Leave the options out, or name other --teachers."
            )
        teachers = [run or self._own_teacher(name, request, config) for name, run in named.items()]
        if config.model.imitates:
            teachers.append(self._own_teacher(UNTRAINED, request, config))
        for teacher in teachers:
            self._refuse_leak(f"The teacher {teacher.name!r}", teacher, student)
        # In the order of their identities, so that the order in which they were typed changes no rounding.
        distinct = {teacher.identity: teacher for teacher in teachers}
        return [distinct[identity] for identity in sorted(distinct)]

    def _default_teachers(self, config: Config) -> list[str]:
        """Every text embedding; and zero-shot, whose scores have another scale, if the teachers' are rescaled."""
        if config.model.imitates:
            return self.features.pins.aligned()[:1]
        if self.features.pins.aligned() and config.distill_loss and config.distill_loss.rescale:
            return [*self.features.all_texts, ZERO_SHOT]
        return self.features.all_texts

    def _refuse_leak(self, subject: str, source: Run, run: Run) -> None:
        """A teacher, or a run to start from, must not have seen what `run` holds out."""
        if source.finished:
            seen = source.seen().in_dataset(self.dataset, self.datasets)
        else:  # Its own teachers and start were checked with it.
            seen = self._splits(tuple(sorted(source.also)), source.trains_on_val).seen(source, self.cache)
        for split in ("test",) if run.trains_on_val else ("test", "val"):
            refuse_leak(subject, seen, self.dataset, split)

    def _named_run(self, name: str, asker: str, seed: int) -> Run | None:
        """The run of that name or, if the name was trained with --seeds, the one with this seed."""
        for candidate in (name, f"{name}-seed{seed}"):
            if candidate == asker:
                continue
            if candidate in self.planned:
                return self.planned[candidate][0]
            if self.runs.has(candidate):
                return self.runs.finished(candidate)
        return None

    def _own_teacher(self, name: str, student: Request, config: Config) -> Run:
        """The teacher that a text embedding or zero-shot stands for: an identical run if there is one."""
        if name in (ZERO_SHOT, UNTRAINED):
            experts = student.experts if name == UNTRAINED and config.model.imitates else []
            run, _ = self._run(Request(name="teacher", options={"model": name}, experts=experts))
        else:
            run, _ = self._run(self._teacher_request(name, student, config))
        known = [*self._stored, *(planned for planned, _ in self.planned.values())]
        if same := [other for other in known if other.data == run.data and not differences(run, other)]:
            taught = self.runs.read(student.name).teachers if self.runs.has(student.name) else {}
            run = max(same, key=lambda other: (other.identity in taught.values(), other.finished))
        else:
            label = "".join(letter if letter.isalnum() else "-" for letter in name.rstrip("/").rpartition("/")[2])
            run = replace(run, folder=self._free_folder(f"teacher-{label[:60]}-{digest(traits(run))[:8]}"))
        return self._record(run, [])

    def _free_folder(self, name: str) -> Path:
        """Every run that can be read has been looked at, so one that has this name is damaged."""
        while visible(self.runs.folder(name)) and name not in {run.name for run in self.runs.all(quietly=True)}:
            name += "+"
        return self.runs.folder(name)

    def _teacher_request(self, text: str, student: Request, config: Config) -> Request:
        """The student's model and options with that embedding, unless another model is named or needed."""
        if text not in self.features.all_texts:
            raise InputError(
                f"The teacher {text!r} is neither a run ({some(self.runs.names())}), a text embedding of the dataset "
                f"({some(self.features.all_texts, 20)}) nor zero-shot. For an embedding, run: "
                f"teachtext extract {self.dataset.name} --text {text}"
            )
        can_read_it = bool(config.model.teacher_texts(self.features, text))
        experts = student.teacher_experts or (student.experts if can_read_it else [])
        model = student.teacher_model or config.names["model"]
        if not (student.teacher_model or can_read_it):
            model = _default_model(self.features.choose([], experts))
        if model == config.names["model"]:
            options, features = student.options, self._features(student, student.texts, experts)
        else:
            options = {"seed": config.training.seed, "train_on_val": config.training.train_on_val}
            features = self._features(student, [], experts)
        texts = MODELS.stored(model).teacher_texts(features, text) or [text]
        also = student.also if MODELS.stored(model).learns else []
        teacher = Request(name="teacher", options={**options, "model": model}, texts=texts, experts=experts, also=also)
        return replace(teacher, first_defaults=student.first_defaults)

    @functools.cached_property
    def _stored(self) -> list[Run]:
        return self.runs.all()


def _default_model(features: Features, candidates: Sequence[str] = DEFAULTS) -> str:
    return next(name for name in candidates if MODELS.stored(name).suits(features))
