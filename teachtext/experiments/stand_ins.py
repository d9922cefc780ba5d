"""An imported feature holds one import's items. On other videos, a run reads their dataset's feature of that name."""

from collections.abc import Sequence

from teachtext.base.errors import InputError, MissingFeaturesError
from teachtext.batches.inputs import Input, Inputs
from teachtext.datasets.catalog import Catalog, Pins
from teachtext.datasets.dataset import Dataset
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


def further_imports(
    inputs: Inputs, names: Sequence[str], datasets: Catalog, cache: Cache
) -> dict[tuple[str, str], list[Spec]]:
    """The stand-ins of these datasets, to read beside a model's inputs. Each dataset must have every input."""
    found: dict[tuple[str, str], list[Spec]] = {}
    for name in sorted(names):
        pins = datasets.pins(name)
        own, held = stand_ins(inputs, name, pins, cache), {spec.key for spec in pins.labelled().values()}
        for kind, sources in (("text", inputs.texts), ("experts", inputs.experts)):
            for source in sources:
                if spec := own.get((source.name, source.spec.key)):
                    found.setdefault((source.name, source.spec.key), []).append(spec)
                elif source.spec.key not in held:
                    raise MissingFeaturesError(
                        f"{name!r} lacks {kind}/{source.name} as this model reads it. Extract it with the same "
                        f"settings, import it under that --name, or leave it out with --{kind}."
                    )
    return found


def refuse_shared_ids(inputs: Inputs, trained: Sequence[Dataset], datasets: Catalog, cache: Cache) -> None:
    """A video without a file is known by its id. Where two imports share one, it may or may not be one video."""
    owners: dict[str, tuple[str, dict]] = {}
    for dataset in (dataset for dataset in trained if not dataset.folders):
        imports = stand_ins(Inputs((), inputs.experts), dataset.name, datasets.pins(dataset.name), cache)
        for video in dataset.videos:
            owner, its_imports = owners.setdefault(video.key, (dataset.name, imports))
            if its_imports != imports:
                raise InputError(
                    f"{owner!r} and {dataset.name!r} both have the id {video.name!r}, from different imports. If these "
                    "are different videos, give them different ids. If not, import one file into both datasets."
                )


def _check_fit(kind: str, source: Input, spec: Spec, dataset: str, cache: Cache) -> None:
    width = cache.open(spec).width
    if width != source.width or (kind == "text" and spec.modality != source.spec.modality):
        raise InputError(
            f"The {kind}/{source.name} of {dataset!r} holds {spec.modality} of width {width}, and the run was trained "
            f"on {source.spec.modality} of width {source.width}. Import that of the run's encoder under this --name."
        )
