"""A model's name, inputs and options: all that is needed to build it again. Reading one imports no model."""

from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from teachtext.base.options import pick
from teachtext.batches.inputs import Inputs
from teachtext.models import MODELS
from teachtext.models.features import Features

if TYPE_CHECKING:
    from teachtext.models.base import Model


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """`options` holds the values of the model's own `Options`, which checks them when the model is built."""

    model: str
    inputs: Inputs
    options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, model: str, features: Features, options: Any = None) -> Self:
        """Let the model choose among a dataset's features."""
        model_class = MODELS.stored(model)
        options = options or pick(model_class.Options, model_class.defaults)
        inputs = model_class.choose_inputs(features, options)
        options = replace(options, **model_class.derive(features, inputs, options))
        return cls(model=model, inputs=inputs, options=asdict(options))

    def typed_options(self) -> Model.Options:
        model_class = MODELS.stored(self.model)
        return pick(model_class.Options, model_class.defaults | self.options)

    def build(self) -> Model:
        return MODELS.stored(self.model)(self.inputs, self.typed_options())


def from_format_1(record: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept a few options beside the inputs, and one of them under another name."""
    renamed = {"tokens": "video_tokens"}
    options = {renamed.get(name, name): value for name, value in record["settings"].items()}
    if record["width"]:
        options["width"] = record["width"]
    inputs = {"texts": record["texts"], "experts": record["experts"]}
    return {"model": record["model"], "inputs": inputs, "options": options}
