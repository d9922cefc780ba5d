"""A paper's figures stand beside a run only if it has the paper's test split, model, features and teachers."""

import logging
from collections.abc import Sequence
from typing import Any

from teachtext.base.errors import some
from teachtext.batches.inputs import Input
from teachtext.datasets.benchmarks import benchmark_named
from teachtext.experiments.recipes import Recipe, papers_name, published_figures, recipe_named
from teachtext.experiments.runs import Run, Runs

log = logging.getLogger(__name__)


def published(run: Run, benchmark: str | None, videos: int, queries: int) -> dict[str, Any] | None:
    """The figures of the run's recipe, for a test split of this size."""
    if not run.recipe:
        return None
    figures = published_figures(run.recipe, bool(run.options.get("denoise")), benchmark, videos, queries)
    if not figures:
        return None
    if differences := _differences(run, recipe_named(run.recipe), benchmark):
        log.warning(
            "The published figures of %s are not shown beside %s, since the paper has %s.",
            *(run.recipe, run.name, " and ".join(differences)),
        )
        return None
    return {"recipe": run.recipe, "t2v": figures}


def _differences(run: Run, recipe: Recipe, benchmark: str | None) -> list[str]:
    inputs, differences = run.architecture.inputs, []
    if run.architecture.model != recipe.options["model"]:
        differences.append(f"the model {recipe.options['model']}")
    if recipe.texts and not _are_imported(inputs.texts, recipe.texts):
        differences.append(f"its archive's text {some(recipe.texts)}")
    if recipe.experts and not _are_imported(inputs.experts, recipe.experts):
        differences.append(f"its archive's experts {some(recipe.experts, 9)}")
    if recipe.backbone and not all(_is_backbone(expert, recipe.backbone) for expert in inputs.experts):
        differences.append("{frames} frames of {location} with {frozen} frozen blocks".format(**recipe.backbone))
    if not _has_teachers(run, recipe.teachers or []):
        differences.append(f"teachers that read {some(recipe.teachers)}" if recipe.teachers else "no teachers")
    if run.also or run.init:
        differences.append("no other dataset or run to learn from")
    if run.trains_on_val and benchmark and "val" in benchmark_named(benchmark).splits:
        differences.append("a validation split that does not train")
    return differences


def _are_imported(inputs: Sequence[Input], names: list[str]) -> bool:
    """An extracted feature may have a paper's name, as ocr does, and is another one."""
    same_names = sorted(papers_name(source.name) for source in inputs) == sorted(names)
    return same_names and all(source.spec.is_imported for source in inputs)


def _is_backbone(expert: Input, backbone: dict[str, Any]) -> bool:
    facts = {"location": expert.spec.checkpoint.location, **expert.spec.settings}
    return all(facts.get(name) == value for name, value in backbone.items())


def _has_teachers(run: Run, texts: list[str]) -> bool:
    """Of a teacher that has been deleted, nothing is known."""
    if len(run.teachers) != len(texts):
        return False
    stored = Runs(run.folder.parent).all(quietly=True) if texts else []
    teachers = {other.identity: other for other in stored if other.identity in run.teachers.values()}
    return _are_imported([text for teacher in teachers.values() for text in teacher.architecture.inputs.texts], texts)
