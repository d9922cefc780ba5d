"""Train one planned run. A `TrainingJob` holds only names and paths, so that it can be sent to a worker."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from teachtext.base.devices import choose_device, explain_gpu_memory, seed_torch
from teachtext.base.errors import EncoderError, InputError, StorageError, TeachTextError
from teachtext.base.files import SAVE_SECONDS, text_key, visible
from teachtext.batches.inputs import Inputs
from teachtext.batches.loader import Examples, Loader
from teachtext.batches.tensors import ALWAYS_FITS, Memory
from teachtext.datasets.catalog import Catalog
from teachtext.evaluate.held_out import bank_does_harm, qb_norm_bank
from teachtext.evaluate.hubness import Bank
from teachtext.evaluate.metrics import SMALLEST_GALLERY
from teachtext.experiments.curves import curves
from teachtext.experiments.evaluation import retriever_of
from teachtext.experiments.identity import config_of
from teachtext.experiments.runs import Run, Runs
from teachtext.experiments.splits import Splits
from teachtext.experiments.stand_ins import further_imports
from teachtext.models import MODELS, UNTRAINED
from teachtext.models.base import Model
from teachtext.models.embedded import Embedded, embed_texts
from teachtext.models.weights import uninitialised
from teachtext.retriever import Retriever
from teachtext.store.cache import Cache
from teachtext.train import loop
from teachtext.train.denoise import denoise
from teachtext.train.folds import are_few, beats_start
from teachtext.train.resume import load_state, save_state
from teachtext.train.step import Step

log = logging.getLogger(__name__)
warn_once = cache(log.warning)

# A weight, its gradient and two moments; and then the best epoch's copy, or on a GPU a graph's gradient and casts.
BYTES_PER_WEIGHT = {"cpu": 20, "cuda": 24}
SMALLER = "train a new run with a smaller --batch-size or a smaller model"
SMALLEST_BANK = 200
NFS_SECONDS = 90  # NFS may hide a file that another node has written for up to a minute.


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    """Call it once its `sources` have finished. When `stopping()` is true, it saves its state and returns."""

    run: Run
    teachers: tuple[Run, ...]
    datasets: Catalog
    runs: Runs
    cache: Cache
    start: Run | None = None
    tensorboard: Path | None = None

    @property
    def sources(self) -> tuple[Run, ...]:
        """The runs that it learns from."""
        return (*self.teachers, self.start) if self.start else self.teachers

    def __call__(self, device: str, stopping: Callable[[], bool]) -> None:
        memory = Memory(choose_device(device), self.runs.root.parent)
        generators = [memory.device] if memory.device.type == "cuda" else []
        with self._explaining_memory(), torch.random.fork_rng(generators):  # The caller's random numbers stay.
            self._train(memory, stopping)

    def _train(self, memory: Memory, stopping: Callable[[], bool]) -> None:
        run, config = self.run, config_of(self.run)
        splits = Splits.of(run, self.datasets)
        seen = splits.seen(run, self.cache)
        for source in self.sources:
            wait_until_finished(source)
            seen |= source.seen()
        history: dict[str, Any] = {"best_epoch": None, "epochs": []}
        if not run.reads_captions:
            self.runs.begin(run, seen)
            self._finish(run.architecture.build(), history, None, None, memory)
            return

        beside_model = replace(memory, reserved=self._model_bytes(memory))
        examples, validation = self._examples(splits, beside_model)
        teachers = [self._embedded(teacher, examples, beside_model) for teacher in self.teachers]
        seed_torch(config.training.seed, memory.device)
        model = run.architecture.build().to(memory.device)
        # The run is recorded only once its data has loaded, so that a mistake does not take up its name.
        self.runs.begin(run, seen)
        if config.teaching and config.distill_loss and config.teaching.denoise:
            total = len(examples.queries.text_of)
            examples, dropped, doubtful = denoise(examples, teachers, config.teaching.denoise, config.distill_loss)
            run.save_denoising(dropped, doubtful)
            log.info("Denoising drops %d of %d captions: see %s", len(dropped), total, run.dropped_path)
            if doubtful:
                log.info("It keeps %d that rank badly, as their clips' best: see %s", len(doubtful), run.doubtful_path)
        if model.learns:
            self._initialise(model, examples, memory)
            if model.imitates and not self.start:
                self._imitate(model, splits.sentences, replace(memory, resident=False))
            step = Step(model, examples, teachers, config)
            start = deepcopy(model) if self._must_beat_start(step) else None
            if not (history := self._steps(step, validation, memory, stopping)):
                return
            bank_of, epochs = partial(self._neighbours, memory), history["best_epoch"]
            if start and not (epochs and beats_start(step, start, epochs, validation, bank_of, memory)):
                log.info(
                    f"{run.name} keeps the untrained scorer of plain search, since training on these "
                    f"{len(examples.queries.text_of)} captions does not clearly beat it on held-out clips. Caption "
                    "more videos, or give --no-keep-best for the trained weights all the same."
                )
                model, history["best_epoch"] = start, 0
        if not run.finished:
            self._finish(model, history, examples if config.training.qb_norm else None, validation, memory)
        run.discard_state()

    def _must_beat_start(self, step: Step) -> bool:
        """A few captions can teach more wrong than right, and a few validation videos do not show it."""
        training = step.config.training
        chooses = training.keep_best and not training.train_on_val
        return are_few(step.examples) and chooses and step.model.starts_as_search and not self.start

    def _initialise(self, model: Model, examples: Examples, memory: Memory) -> None:
        """Another run's weights come with its statistics of the data, and compete with the epochs."""
        if self.start:
            on_cpu = replace(memory, device=torch.device("cpu"))
            model.load_state_dict(retriever_of(self.start, self.cache, on_cpu).model.state_dict())
            model.starts_trained = True
        else:
            model.start(examples, self.cache)

    def _imitate(self, model: Model, sentences: list[str], memory: Memory) -> None:
        """Fit the model to the vectors that the towers give the sentences."""
        untrained = [teacher for teacher in self.teachers if teacher.architecture.model == UNTRAINED]
        towers = max(untrained, key=lambda teacher: len(teacher.architecture.inputs.texts))
        teacher = retriever_of(towers, self.cache, memory)
        vectors = embed_texts(teacher.model, teacher.loader(self.run.dataset).texts(sentences), memory)
        texts = Loader(self.cache, model.inputs, memory, self.run.dataset).texts(sentences)
        model.imitate(texts, teacher.model.tower_vectors(vectors))

    def _steps(self, step: Step, validation: Examples | None, memory: Memory, stopping: Callable[[], bool]) -> dict:
        """Go on from the saved state, and leave the model at its best epoch. Returns the history, unless stopped."""
        run, progress = self.run, load_state(self.run.state_path, step)
        next_save = time.monotonic() + SAVE_SECONDS
        with curves(self.tensorboard, run.name) as write_curves:
            for _ in loop.train(run.name, step, progress, validation, memory):
                write_curves(progress.history)
                stop = stopping()
                if stop or time.monotonic() >= next_save:
                    if run.finished:  # Another job has trained the same run.
                        break
                    save_state(run.state_path, step, progress)
                    run.save_history({"best_epoch": progress.best_epoch, "epochs": progress.history}, finished=False)
                    next_save = time.monotonic() + SAVE_SECONDS
                    if stop:
                        return {}
            write_curves(progress.history)
        if progress.best_weights:
            step.model.load_state_dict(progress.best_weights)
        kept = progress.epochs if progress.best_epoch is None else progress.best_epoch
        return {"best_epoch": kept, "epochs": progress.history}

    def _finish(
        self, model: Model, history: dict, examples: Examples | None, validation: Examples | None, memory: Memory
    ) -> None:
        """Make the bank from `examples`, and store the run. One that began without --hubs has QB-Norm."""
        run, bank = self.run, None
        if examples and run.options.get("hubs") == "neighbours":
            bank = self._neighbours(memory, model, examples)
            if bank and validation and bank_does_harm(model, bank, validation, memory):
                bank = None
        elif examples:
            bank = qb_norm_bank(model, examples, validation, memory)
        retriever = Retriever(architecture=run.architecture, model=model, bank=bank, cache=self.cache, memory=memory)
        hubs = {"qb_norm": retriever.beta, "hub_correction": retriever.hub_correction}
        run.save_history(history | hubs, finished=True)
        retriever.save(run.folder, run.identity)

    def _neighbours(self, memory: Memory, model: Model, examples: Examples) -> Bank | None:
        """The bank of nearest neighbours, if the run has one."""
        if self.run.options.get("hubs") != "neighbours":
            return None
        bank = Bank.of(model, examples)
        if not model.starts_as_search:
            return bank if bank.usable >= SMALLEST_BANK else None
        retriever = Retriever(architecture=self.run.architecture, model=model, cache=self.cache, memory=memory)
        try:
            return retriever.filled(bank)
        except EncoderError as error:  # A cache may be taken to a machine that lacks the encoders' weights.
            warn_once(f"{self.run.name} corrects no hubs, since the generic sentences cannot be encoded. {error}")
            return None

    def _model_bytes(self, memory: Memory) -> int:
        """What the model and its optimiser will take. One that cannot fit is refused at once."""
        with uninitialised():
            count = sum(weight.numel() for weight in self.run.architecture.build().parameters())
        if not count and MODELS.stored(self.run.architecture.model).learns:
            raise InputError(f"{self.run.architecture.model} has no weights to train. Give its class: learns = False")
        needed = count * BYTES_PER_WEIGHT[memory.device.type]
        if needed > ALWAYS_FITS and needed > (free := memory.free()):
            raise InputError(
                f"{self.run.name!r} has {count / 1e6:,.0f} million weights, which need {needed / 1e9:.1f} GB to train, "
                f"and {memory.device} has {free / 1e9:.1f} GB free. Free some, or choose a smaller model."
            )
        return needed

    def _examples(self, splits: Splits, memory: Memory) -> tuple[Examples, Examples | None]:
        loader = self._loader(self.run.architecture.inputs, memory)
        examples, _ = loader.examples(splits.training, "training")
        if examples is None or len(examples.gallery.clips) < 2:
            raise InputError(
                f"Fewer than two training videos have this model's experts. See: teachtext status {self.run.dataset}"
            )
        _log_cut_rows(loader, examples)
        if splits.on_val:
            return examples, None
        validation, _ = loader.examples(splits.validation, "validation")
        if validation is None or len(validation.gallery.clips) < 2:
            log.info("There are fewer than two validation videos, so none chooses the epoch.")
            return examples, None
        if (count := len(validation.gallery.clips)) < SMALLEST_GALLERY:
            log.info("There are only %d validation videos, so any model's validation scores are high.", count)
        return examples, validation

    def _loader(self, inputs: Inputs, memory: Memory, teacher: str | None = None) -> Loader:
        further = further_imports(inputs, list(self.run.also), self.datasets, self.cache)
        return Loader(self.cache, inputs, memory, self.run.dataset, teacher, further=further)

    def _embedded(self, teacher: Run, student: Examples, memory: Memory) -> Embedded:
        """Its features are read once and its weights then rest, so only its embeddings stay on a GPU."""
        retriever, clips = retriever_of(teacher, self.cache, replace(memory, resident=False)), student.gallery.clips
        loader = self._loader(teacher.architecture.inputs, retriever.memory, teacher.name)
        # Its weights take the room that is kept for the student's.
        weights = sum(weight.nbytes for weight in retriever.model.parameters())
        room = replace(memory, reserved=max(memory.reserved - weights, 0))
        embedded = Embedded.of(retriever.model, Examples(loader.gallery(clips), loader.queries(clips)), room)
        if not retriever.model.score_uses_weights:
            retriever.model.cpu()
        return embedded

    @contextmanager
    def _explaining_memory(self) -> Iterator[None]:
        try:
            with explain_gpu_memory(f"Run this again with more of it free, or {SMALLER}."):
                yield
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "allocate memory" not in str(error):
                raise
            raise TeachTextError(
                f"There is too little memory to train {self.run.name!r}. Free some, or {SMALLER}."
            ) from error


def wait_until_finished(run: Run) -> None:
    """For a run that some worker has finished."""
    deadline = time.monotonic() + NFS_SECONDS
    while not run.finished:
        if time.monotonic() > deadline:
            raise StorageError(f"A worker has finished {run.folder}, but it is not there. All nodes must share it.")
        time.sleep(0.5)
        for folder in (run.folder.parent, run.folder):
            visible(folder)  # Listing a folder makes NFS ask the server again.


def _log_cut_rows(loader: Loader, examples: Examples) -> None:
    clips = examples.gallery.clips
    captions = {text_key(caption) for clip in clips for caption in clip.captions}
    for kind, keys, sources, features in (
        ("captions", captions, loader.inputs.texts, loader.text_features),
        ("videos", {clip.video.key for clip in clips}, loader.inputs.experts, loader.features),
    ):
        for source, feature in zip(sources, features, strict=True):
            if source.keep not in ("first", "ends"):
                continue
            if cut := int((feature.lengths_of(keys) > source.max_rows).sum()):
                share = 100 * cut / len(keys)
                log.info(
                    "%s is cut to %d rows in %.1f%% of the training %s.", source.name, source.max_rows, share, kind
                )
