"""Carry out one planned run. A `Fit` holds only names and paths, so that it can be sent to a worker."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import torch

from teachtext.base.cpu import fast_products, keep_freed_memory
from teachtext.base.devices import choose_device
from teachtext.base.errors import InputError, TeachTextError
from teachtext.datasets.catalog import Catalog
from teachtext.store.cache import Cache
from teachtext.train import loop
from teachtext.train.data import Examples, Loader
from teachtext.train.denoise import denoise
from teachtext.train.models import build_model
from teachtext.train.runs import NO_HISTORY, Run, Runs
from teachtext.train.scoring import Embedded
from teachtext.train.splits import Splits
from teachtext.train.tensors import Memory
from teachtext.train.weights import load_model, save_tensors

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Fit:
    """Call it once its teachers have finished."""

    run: Run
    teachers: tuple[Run, ...]
    datasets: Catalog
    runs: Runs
    cache: Cache

    @fast_products()
    def __call__(self, device: str, stopping: Callable[[], bool]) -> None:
        keep_freed_memory()
        run, splits = self.run, Splits(self.datasets.load(self.run.dataset, self.run.snapshot))
        seen = splits.seen(run, self.cache)
        for teacher in self.teachers:
            seen |= teacher.seen()
        if not run.config.reads_captions:
            self.runs.begin(run, seen)
            save_tensors(run.weights_path, {})
            return
        memory = Memory(choose_device(device), self.runs.root.parent)
        try:
            examples, validation = self._examples(splits, memory)
            teachers = [self._embedded(teacher, examples, memory) for teacher in self.teachers]
            # The run is recorded only once its data has loaded, so that a mistake does not take up its name.
            self.runs.begin(run, seen)
            if teachers and run.config.denoise:
                total = len(examples.queries.text_of)
                examples, dropped = denoise(examples, teachers, run.config)
                run.save_dropped(dropped)
                log.info("Denoising drops %d of %d captions: see %s", len(dropped), total, run.dropped_path)
            if run.config.learns:
                loop.train(run, examples, validation, teachers, memory, self.cache, stopping)
            else:
                loop.finish(run, build_model(run.architecture), NO_HISTORY, examples, validation, memory)
        except torch.OutOfMemoryError as error:
            raise TeachTextError(
                f"The GPU has too little memory to train {run.name!r}. Run this again on a GPU with more free "
                "memory, or train a new run with a smaller --batch-size, --width or --text-clusters."
            ) from error

    def _examples(self, splits: Splits, memory: Memory) -> tuple[Examples, Examples | None]:
        run = self.run
        loader = Loader(self.cache, run.architecture, memory, run.dataset)
        examples, _ = loader.examples(splits.training, "training")
        if examples is None or len(examples.gallery.clips) < 2:
            raise InputError(
                f"Fewer than two training videos have this model's experts. See: teachtext status {run.dataset}"
            )
        if cut := examples.queries.cut:
            share = 100 * cut / len(examples.queries.texts[0])
            log.info("%.1f%% of the training captions are cut to --max-tokens %d.", share, run.config.max_tokens)
        for expert, feature in zip(run.architecture.experts, loader.features, strict=True):
            lengths = [feature.lengths[clip.video.key] for clip in examples.gallery.clips]
            if expert.keep == "first" and (cut := sum(length > expert.max_rows for length in lengths)):
                log.info(
                    "%s is cut to --max-rows in %.1f%% of the training videos.", expert.name, 100 * cut / len(lengths)
                )
        validation, _ = loader.examples(splits.validation, "validation")
        if validation is None or len(validation.gallery.clips) < 2:
            log.info("There are fewer than two validation videos, so the last epoch is kept and QB-Norm is off.")
            return examples, None
        return examples, validation

    def _embedded(self, teacher: Run, student: Examples, memory: Memory) -> Embedded:
        loader, clips = (
            Loader(self.cache, teacher.architecture, memory, self.run.dataset, teacher.name),
            student.gallery.clips,
        )
        examples = Examples(loader.gallery(clips), loader.queries(clips))
        return Embedded.of(load_model(teacher, memory.device), examples, memory)
