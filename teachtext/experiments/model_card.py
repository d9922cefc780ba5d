"""A bundle's README.md, in the form of the Hugging Face Hub's model cards."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from teachtext.base.files import staged
from teachtext.base.results import BundleExport
from teachtext.batches.inputs import Input
from teachtext.experiments.runs import Run
from teachtext.models import MODELS
from teachtext.models.architecture import Architecture


def write_model_card(folder: Path, architecture: Architecture, run: Run | None, export: BundleExport) -> None:
    """It holds what the run recorded, and no test score: exporting reads no test data."""
    environment = Environment(
        loader=PackageLoader("teachtext.experiments", "."),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"code": _code, "encoder": _encoder}
    card = environment.get_template("model_card.md").render(
        architecture=architecture,
        built_in=architecture.model in MODELS.built_in,
        export=export,
        run=run,
        summary=run.summary() if run else None,
    )
    with staged(folder / "README.md") as temporary:
        temporary.write_text(card, "utf-8", "backslashreplace")


def _code(value: object) -> str:
    """As a code span, in which a user's text stays text."""
    return "`" + " ".join(str(value).replace("`", "'").split()) + "`"


def _encoder(source: Input) -> str:
    """A local encoder's path is not published."""
    checkpoint = source.spec.checkpoint
    if source.spec.is_imported:
        return f"{_code(source.name)}, imported"
    if checkpoint.is_local or not checkpoint.files:
        return f"{_code(source.name.rpartition('/')[2])}, a local encoder"
    return f"{_code(source.name)}, from {_code(checkpoint.location)} at {_code(checkpoint.revision)}"
