"""What experts and text embeddings share: a family of encoders is one class, found by name.

Its class methods plan, and an instance encodes. Planning imports the class's module, so import torch inside methods.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

from teachtext.base.checkpoints import Checkpoint, pin
from teachtext.base.devices import choose_device, int8_is_fastest
from teachtext.base.errors import EncoderError, InputError
from teachtext.base.files import text_key, user_path
from teachtext.base.plugins import REFERENCE, Registry, allow, name_of
from teachtext.base.pretrained import Frozen
from teachtext.datasets.dataset import Dataset
from teachtext.int8.converted import Converted
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

DEFAULT_FRAMES = 8
# Hub models whose main branch has no weights for transformers, each with a commit that has them.
REVISIONS = {"google/videoprism-lvt-base-f16r288": "fb6de9f0eb7bc285be86bdca1cf7daa3e3ef51ff"}  # Its refs/pr/2.


@dataclass(frozen=True)
class Context:
    """What a family may read while it makes a spec: the cache, the dataset, and the options of extract."""

    cache: Cache
    dataset: Dataset | None = None
    frames: int = DEFAULT_FRAMES
    frozen_blocks: int | None = None
    refresh: bool = False
    by_content: bool = False  # Whether a long video gives a frame for each scene.


class Family:
    """Encoders that share their code. Raise `version` with any change to the values that they compute."""

    registry: ClassVar[Families]
    modality: ClassVar[str]
    version: ClassVar[int] = 1
    earlier_versions: ClassVar[Sequence[int]] = []  # Those that it still computes, for the specs that have them.
    presets: ClassVar[Mapping[str, str]] = {}  # Names that users may type, each with where its weights come from.
    prefixes: ClassVar[Mapping[str, str]] = {}  # Users may type PREFIX:VALUE. Each says what its VALUE is.
    options: ClassVar[Sequence[str]] = []  # The options in `Context` that it reads.

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        """Load the encoder of a spec. Each worker does so once."""

    def weight_bytes(self) -> int:
        """The size of the weights that it has loaded."""
        return 0

    @classmethod
    def family_name(cls) -> str:
        """What specs call it: its built-in name, or package.module:Class however the user named it."""
        built_in = {reference: name for name, reference in cls.registry.built_in.items()}
        return built_in.get(name_of(cls), name_of(cls))

    @classmethod
    def answers_to(cls, request: str) -> bool:
        prefix, _, value = request.partition(":")
        return request in cls.presets or (prefix in cls.prefixes and bool(value))

    @classmethod
    def make_spec(cls, checkpoint: Checkpoint, base: Spec | None = None, **settings: Any) -> Spec:
        identity: dict[str, Any] = {"family": cls.family_name(), "version": cls.version, "modality": cls.modality}
        return Spec(**identity, checkpoint=checkpoint, settings=settings, base=base)

    @classmethod
    def settings(cls, context: Context) -> dict[str, Any]:
        """What changes the values, besides the code and the weights. The encoder gets it as `spec.settings`."""
        return {"frames": context.frames} if "frames" in cls.options else {}

    @classmethod
    def resolve(cls, request: str, context: Context) -> Spec:
        """Today's spec for what the user typed. This default is for an encoder with no weights to pin."""
        no_weights = Checkpoint(location=cls.family_name(), revision=text_key(cls.family_name()))
        return cls.make_spec(no_weights, **cls.settings(context))

    @classmethod
    def update(cls, name: str, pinned: Spec, typed: bool, context: Context) -> Spec:
        """Bring the spec that a dataset pinned under `name` up to date. `typed` says that the user named it again."""
        return cls.resolve(name, context)

    @classmethod
    def disk_needed(cls, spec: Spec, items: Sequence[str], cache: Cache) -> float:
        """About how many bytes the rows of these videos or captions take, if that is enough to warn of."""
        return 0


class CheckpointFamily(Family):
    """Encoders that run a transformers checkpoint, from the Hugging Face Hub or a folder."""

    prefixes: ClassVar[Mapping[str, str]] = {"hf": "MODEL"}
    model_types: ClassVar[Sequence[str]] = []
    bfloat16_types: ClassVar[Sequence[str]] = []  # Those that were measured to keep a cosine of 0.999 to float32.
    int8_types: ClassVar[Sequence[str]] = []  # Those that `convert` takes. A subclass does not inherit them.
    int8_checkpoints: ClassVar[Sequence[str]] = []  # Those that were measured to give the same answers in int8.
    unused: ClassVar[Sequence[str]] = []  # Submodules that it never runs.
    loader: ClassVar[str] = "AutoModel"

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        """Load the model as `int8` if it is to run so, and else as `frozen`."""
        self.folder, self.device = self.weights_folder(spec, cache), choose_device(device)
        self.int8: Converted | None = None
        if self._runs_in_int8(spec.checkpoint, cache, precision):
            self.int8 = Converted.open(f"{spec.family}-{spec.checkpoint.revision}", self._convert_checkpoint)
        else:
            self.frozen = Frozen(self.folder, device, precision, self.unused, self.loader, self.bfloat16_types)

    def _runs_in_int8(self, checkpoint: Checkpoint, cache: Cache, precision: str) -> bool:
        if "int8_types" not in vars(type(self)):  # A subclass computes something else than its parent's graphs do.
            return False
        if precision == "int8" and self.device.type == "cpu":
            return checkpoint.config(cache.fingerprints).get("model_type") in self.int8_types
        return precision == "auto" and checkpoint.location in self.int8_checkpoints and int8_is_fastest(self.device)

    def _convert_checkpoint(self, folder: Path) -> dict[str, Any]:
        return self.convert(Frozen(self.folder, "cpu", "float32", self.unused, self.loader).model, folder)

    def convert(self, model: Any, folder: Path) -> dict[str, Any]:
        """Write the model's int8 graphs into a folder, and return the settings to keep with them."""
        raise NotImplementedError

    def weight_bytes(self) -> int:
        if self.int8:
            return self.int8.nbytes
        model = self.frozen.model
        return sum(tensor.nbytes for tensor in chain(model.parameters(), model.buffers()))

    def weights_folder(self, spec: Spec, cache: Cache) -> Path:
        return spec.checkpoint.folder(cache.fingerprints)

    @classmethod
    def location(cls, request: str) -> str:
        """The model that a request names. The name of the class itself stands for its first preset."""
        if cls.answers_to(request):
            return cls.presets.get(request) or request.partition(":")[2]
        if not cls.presets:
            raise InputError(f"{request} names no checkpoint. Give its class `presets`, as in {{'mine': 'ORG/MODEL'}}.")
        return next(iter(cls.presets.values()))

    @classmethod
    def runs(cls, checkpoint: Checkpoint, model_type: str | None) -> bool:
        return model_type in cls.model_types

    @classmethod
    def resolve(cls, request: str, context: Context) -> Spec:
        return cls.from_location(cls.location(request), context)

    @classmethod
    def from_location(cls, location: str, context: Context) -> Spec:
        """Pin a checkpoint, for this family or else for one with the same prefix that runs its type of model."""
        checkpoint = pin(location, context.cache.fingerprints, REVISIONS.get(location))
        model_type = checkpoint.config(context.cache.fingerprints).get("model_type")
        siblings = (family for family in cls.registry.installed() if family.prefixes.keys() & cls.prefixes.keys())
        other_types: set[str] = set()
        for family in chain([cls], siblings):
            if issubclass(family, CheckpointFamily):
                if family.runs(checkpoint, model_type):
                    return family.make_spec(checkpoint, **family.settings(context))
                other_types.update(name for name in family.model_types if family.runs(checkpoint, name))
        known = ", ".join(sorted(other_types))
        raise EncoderError(f"{checkpoint.location} is a model of type {model_type!r}. Here, use one of type {known}.")

    @classmethod
    def update(cls, name: str, pinned: Spec, typed: bool, context: Context) -> Spec:
        """A Hub revision stays pinned until a refresh. Local weights are followed as their files change."""
        if not pinned.checkpoint.is_local:
            return cls.resolve(name, context) if context.refresh else pinned
        if typed and user_path(cls.location(name)).is_dir():  # A relative path may lead elsewhere today.
            return cls.resolve(name, context)
        folder = pinned.checkpoint.location
        return cls.from_location(folder, context) if Path(folder).exists() else pinned


class Families(Registry):
    """The experts, or the text embeddings."""

    def installed(self) -> Iterator[type[Family]]:
        """The built-in families, then those of entry points, each imported when it is reached."""
        for name in self.names():
            with suppress(InputError):  # A broken plugin fails only where it is named.
                yield self.stored(name)

    def find(self, request: str) -> type[Family]:
        """The family behind what the user typed."""
        family = next((family for family in self.installed() if family.answers_to(request)), None)
        plugins = [name for name in self.names() if name not in self.built_in]
        if not family and (request in plugins or REFERENCE.fullmatch(request)):
            family = self.named(request)
        if not family:
            presets = [preset for family in self.installed() for preset in family.presets]
            prefixes = [f"{prefix}:{value}" for family in self.installed() for prefix, value in family.prefixes.items()]
            choices = ", ".join(dict.fromkeys([*presets, *plugins, *prefixes]))
            raise InputError(f"There is no {self.kind} {request!r}. Use {choices} or package.module:Class.")
        if not hasattr(family, "modality"):
            raise InputError(f"The {self.kind} {request} does not say what its rows are. Give its class a `modality`.")
        allow([name_of(family)])  # It may be defined in another module than the one that was named.
        return family

    def references(self, requests: Sequence[str]) -> list[str]:
        """The names of the families that were typed as package.module:Class. "hf:gpt2" only looks like one."""
        return [self.find(request).family_name() for request in requests if REFERENCE.fullmatch(request)]

    def resolve(self, request: str, context: Context) -> Spec:
        """Today's spec for what the user typed."""
        return self.find(request).resolve(request, context)

    def of(self, spec: Spec) -> Any:
        """The family of a stored spec, or None if it has none here. Its cached features serve all the same."""
        if spec.is_imported:
            return None
        try:
            return self.stored(spec.family)
        except InputError:
            return None

    def load(self, spec: Spec, cache: Cache, device: str, precision: str) -> Any:
        """The encoder that computes exactly this spec's values."""
        family = self.stored(spec.family)
        if spec.version not in (family.version, *family.earlier_versions):
            raise EncoderError(
                f"These {spec.family} features have version {spec.version}, and the code now computes {family.version}."
                " The cached ones still serve. To encode anything new, run extract with --refresh and train again."
            )
        return family(spec, cache, device, precision)
