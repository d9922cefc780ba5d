"""An imported feature holds one import's items. On other videos, a run reads their dataset's feature of that name."""

from teachtext.base.errors import InputError
from teachtext.batches.inputs import Input, Inputs
from teachtext.datasets.catalog import Pins
from teachtext.experiments.recipes import papers_name
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec


def stand_ins(inputs: Inputs, dataset: str, pins: Pins, cache: Cache) -> dict[tuple[str, str], Spec]:
    """The dataset's specs to read in place of a model's, by the name and the key of each of those."""
    found = {}
    for kind, sources, pinned in (("text", inputs.texts, pins.text), ("experts", inputs.experts, pins.experts)):
        by_papers_name = {papers_name(name): spec for name, spec in pinned.items()}
        for source in sources:
            spec = pinned.get(source.name) or by_papers_name.get(papers_name(source.name))
            if spec and spec.is_imported and source.spec.is_imported and spec.key != source.spec.key:
                _check_fit(kind, source, spec, dataset, cache)
                found[source.name, source.spec.key] = spec
    return found


def _check_fit(kind: str, source: Input, spec: Spec, dataset: str, cache: Cache) -> None:
    width = cache.open(spec).width
    if width != source.width or (kind == "text" and spec.modality != source.spec.modality):
        raise InputError(
            f"The {kind}/{source.name} of {dataset!r} holds {spec.modality} of width {width}, and the run was trained "
            f"on {source.spec.modality} of width {source.width}. Import that of the run's encoder under this --name."
        )
