"""What a student has from its teachers, as far as the validation split can tell."""

from collections.abc import Sequence

from teachtext.experiments.runs import Run

CLEAR_GAP = 1.0  # In points of geomean.


def describe_gain(student: Run, teachers: Sequence[Run]) -> str | None:
    """None unless the student and some teacher were validated."""
    own = student.summary()["val"]
    scores = [val["geomean"] for teacher in teachers if (val := teacher.summary()["val"])]
    if not own or not scores:
        return None
    best = max(scores)
    text = f"{student.name} has a validation geomean of {own['geomean']:.1f}, and its best teacher {best:.1f}."
    pins = student.architecture.inputs.pins
    if pins.aligned() and best < own["geomean"] + CLEAR_GAP:
        return (
            f"{text} They know no more than it does, so they add little over train. Teachers pay for a lighter "
            f"student: teachtext extract {student.dataset} --text minilm, and then distill with --text minilm."
        )
    theirs = {name for teacher in teachers for name in teacher.architecture.inputs.pins.text}
    if unneeded := sorted(theirs - pins.text.keys()):
        return f"{text} It searches without the text encoders {', '.join(unneeded)}."
    return text
