"""Start a run from another's weights."""

from dataclasses import replace

from teachtext.base.errors import InputError, some
from teachtext.base.options import settable
from teachtext.batches.inputs import Input
from teachtext.experiments.requests import Request
from teachtext.experiments.runs import Run
from teachtext.models import MODELS
from teachtext.models.architecture import Architecture
from teachtext.models.weights import uninitialised


def continuing(request: Request, start: Run) -> Request:
    """The model, its options and its features are those of `start`, unless they were given."""
    architecture = start.architecture
    model, pins = MODELS.stored(architecture.model), architecture.inputs.pins
    if not model.learns:
        raise InputError(f"{start.name!r} has no weights to start from. Give --init a run that was trained.")
    if MODELS.stored(request.options.get("model", architecture.model)) is not model:
        raise InputError(f"{start.name!r} is a run of {architecture.model}. With --init, leave out --model.")
    options = {name: value for name, value in architecture.options.items() if name in settable(model.Options)}
    return replace(
        request,
        options={"model": architecture.model, **options, **request.options},
        texts=request.texts or list(pins.text),
        experts=request.experts or list(pins.experts),
    )


def check_fit(ours: Architecture, start: Run) -> None:
    """Its weights must have our shapes, and mean the same for our features."""
    theirs = start.architecture
    for kind in ("texts", "experts"):
        wanted, trained = getattr(ours.inputs, kind), getattr(theirs.inputs, kind)
        if list(map(_meaning, wanted)) != list(map(_meaning, trained)):
            raise InputError(
                f"{start.name!r} was trained on other features than these: {some([own.name for own in wanted], 9)}. "
                "Leave out --text and --experts, and give the dataset those of the same encoders, settings and scale."
            )
    with uninitialised():
        shapes = [{name: part.shape for name, part in own.build().state_dict().items()} for own in (ours, theirs)]
    if different := [name for name in shapes[0] | shapes[1] if shapes[0].get(name) != shapes[1].get(name)]:
        raise InputError(
            f"The weights of {start.name!r} do not fit this model, in {some(different)}. With --init, leave out the "
            "options that change the model's size."
        )


def _meaning(source: Input) -> tuple:
    """Of an imported feature, all that is known is its name, its width and its scale."""
    spec = source.spec
    return (source.name, source.width, spec.settings.get("exponent", 0)) if spec.is_imported else (spec.key,)
