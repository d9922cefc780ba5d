"""What a student has from its teachers: recall on the validation split, query time and size."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from teachtext.base.errors import InputError, LeakError, MissingFeaturesError
from teachtext.base.results import Contender, Gain, Metrics
from teachtext.batches.tensors import Memory
from teachtext.datasets.catalog import Catalog
from teachtext.evaluate.metrics import summarize
from teachtext.experiments.costs import cost_of
from teachtext.experiments.evaluation import Evaluator, retriever_of
from teachtext.experiments.identity import stored_differences
from teachtext.experiments.runs import Run
from teachtext.models import MODELS
from teachtext.store.cache import Cache

CLEAR_GAP = 1.0  # In points of geomean.
FAR_BELOW = 0.9  # As a share of the teacher's geomean.


@dataclass(frozen=True)
class Gains:
    """Compares students with others of the finished `runs`. Unless `timed`, no encoder is loaded."""

    runs: Sequence[Run]
    datasets: Catalog
    cache: Cache
    memory: Memory
    timed: bool

    def of(self, student: Run) -> Gain:
        """Beside its best teacher, and beside the same run without teachers if there is one."""
        teachers = [run for run in self.runs if student.teachers.get(run.name) == run.identity]
        twins = [run for run in self.runs if stored_differences(student, run) == ["--teachers"] and not run.teachers]
        scores = {run.name: self._validation(run, student) for run in (student, *teachers, *twins[:1])}

        def strength(run: Run) -> tuple[float, int]:
            """Without validation data, the teacher that reads the most counts as the best."""
            val = scores[run.name]
            return val["geomean"] if val else 0.0, len(run.architecture.inputs.texts)

        own = self._contender(student, scores[student.name])
        best = max(teachers, key=strength, default=None)  # They may have been deleted since.
        teacher = self._contender(best, scores[best.name]) if best else None
        untaught = self._contender(twins[0], scores[twins[0].name]) if twins else None
        over_untaught = _points(own, untaught) if untaught else None
        adds_nothing = None if over_untaught is None else over_untaught < CLEAR_GAP
        return {
            "student": own,
            "teacher": teacher,
            "untaught": untaught,
            "over_teacher": _points(own, teacher) if teacher else None,
            "over_untaught": over_untaught,
            "times_faster": _ratio(teacher["query_ms"], own["query_ms"]) if teacher else None,
            "times_smaller": _ratio(teacher["megabytes"], own["megabytes"]) if teacher else None,
            "teachers_add_nothing": adds_nothing,
            "advice": _advice(student, own, teacher, adds_nothing),
        }

    def _validation(self, run: Run, student: Run) -> Metrics | None:
        """On the student's validation split, without a correction of hubs, as training measures it."""
        if run.snapshot == student.snapshot and (recorded := run.summary()["val"]):
            return recorded
        if student.summary()["val"]:
            dataset = self.datasets.load(student.dataset, student.snapshot)
            evaluator = Evaluator(dataset, "val", self.datasets, self.cache, self.memory)
            with suppress(InputError, LeakError, MissingFeaturesError):  # A teacher needs only the training clips.
                return summarize(evaluator.run(run, qb_norm=False).t2v)  # type: ignore[return-value]
        return None

    def _contender(self, run: Run, val: Metrics | None) -> Contender:
        cost = cost_of(retriever_of(run, self.cache, self.memory)) if self.timed else None
        return {
            "run": run.name,
            "text": ",".join(text.name for text in run.architecture.inputs.texts),
            "val": val,
            "query_ms": cost.query_ms if cost else None,
            "megabytes": cost.megabytes if cost else None,
        }


def _points(ours: Contender, theirs: Contender) -> float | None:
    return ours["val"]["geomean"] - theirs["val"]["geomean"] if ours["val"] and theirs["val"] else None


def _ratio(theirs: float | None, ours: float | None) -> float | None:
    return theirs / ours if theirs and ours else None


def _advice(student: Run, own: Contender, teacher: Contender | None, adds_nothing: bool | None) -> str | None:
    extract = f"teachtext extract {student.dataset}"
    if adds_nothing and student.architecture.inputs.pins.aligned():
        return (
            f"Teachers pay for a lighter student: run {extract} --text minilm, and distill with --text minilm. "
            f"For more recall, add a stronger aligned expert and train again: {extract} --experts siglip2-large"
        )
    if adds_nothing:
        return (
            f"Teachers pay where they know more than the student. Add text embeddings ({extract} --text roberta), "
            "give them more --teacher-experts, or name stronger runs as --teachers."
        )
    if not own["val"]:
        return "Recall is not compared, since the student has no validation split. Give extract --captions val=FILE."
    if MODELS.stored(student.architecture.model).imitates:
        if teacher and teacher["val"] and own["val"]["geomean"] < FAR_BELOW * teacher["val"]["geomean"]:
            return f"More sentences bring it nearer to its teachers, and need no videos: {extract} --sentences FILE"
    elif adds_nothing is None:
        return "To see what its teachers added, train the same model without them, and repeat this command."
    return None
