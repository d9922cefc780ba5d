"""How a feature is computed: the second half of its address."""

from dataclasses import dataclass, field
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, Self

from teachtext.base.checkpoints import Checkpoint
from teachtext.base.errors import EncoderError
from teachtext.base.files import digest


@dataclass(frozen=True, kw_only=True)
class Spec:
    """Everything that determines an encoder's values.

    `modality` says what the rows are, and is all that models know of an encoder: "picture", "motion", "sound",
    "speech", "ocr", "face" or plain "features" for video; "tokens" (a row per token or word) or "sentence" (one
    row) for captions. `base` is a spec whose encoder this one runs too.
    """

    family: str
    version: int
    modality: str
    checkpoint: Checkpoint
    settings: dict[str, Any] = field(default_factory=dict)
    base: "Spec | None" = None

    @cached_property
    def key(self) -> str:
        """The address. Where the weights lie is no part of it."""
        base = self.base and self.base.key
        return f"{self.family}-{digest([self.version, self.modality, self.checkpoint.revision, self.settings, base])}"

    @property
    def is_imported(self) -> bool:
        """Whether the values were computed elsewhere, so that no encoder can add to them."""
        return self.family == "imported"

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        checkpoint = Checkpoint(**{**record["checkpoint"], "files": tuple(record["checkpoint"]["files"])})
        base = record["base"] and cls.from_json(record["base"])
        return cls(**{**record, "checkpoint": checkpoint, "base": base})


@dataclass(frozen=True, kw_only=True)
class Family:
    """Encoders that share one class, named as "module:Class" so that planning imports no model code.

    Raise `version` with any change to the values that the class computes.
    """

    name: str
    version: int
    modality: str
    encoder: str
    model_types: tuple[str, ...] = ()

    def spec(self, checkpoint: Checkpoint, base: Spec | None = None, **settings: Any) -> Spec:
        return Spec(
            family=self.name,
            version=self.version,
            modality=self.modality,
            checkpoint=checkpoint,
            settings=settings,
            base=base,
        )


def encoder_class(spec: Spec, families: list[Family]) -> Any:
    """The class that computes exactly this spec's values."""
    for family in families:
        if (family.name, family.version) == (spec.family, spec.version):
            return resolve_name(family.encoder)
    raise EncoderError(
        f"This teachtext cannot compute {spec.family} features of version {spec.version}. The cached ones still "
        "serve. To encode anything new, run extract with --refresh and train again."
    )
