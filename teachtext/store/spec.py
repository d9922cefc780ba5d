"""How a feature is computed: the second half of its address."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Self

import msgspec

from teachtext.base.checkpoints import Checkpoint
from teachtext.base.errors import StorageError
from teachtext.base.files import digest


@dataclass(frozen=True, kw_only=True)
class Spec:
    """Everything that determines an encoder's values.

    `modality` says what the rows are, and is all that models know of an encoder: "picture", "motion", "sound",
    "speech", "ocr", "face" or plain "features" for video; "tokens" (a row per token or word) or "sentence" (one
    row) for captions. `base` is a text embedding whose encoder this one runs too.
    """

    family: str
    version: int
    modality: str
    checkpoint: Checkpoint
    settings: dict[str, Any] = field(default_factory=dict)
    base: Spec | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.:-]*", self.family):
            raise ValueError(f"{self.family!r} cannot name a family of encoders")
        if not isinstance(self.settings.get("frames", 1), int):
            raise ValueError("its frames are not a whole number")

    @cached_property
    def key(self) -> str:
        """The address, and the name of a folder. Where the weights lie is no part of it."""
        base = self.base.key if self.base else None
        contents = digest([self.version, self.modality, self.checkpoint.revision, self.settings, base])
        return f"{self.family.replace(':', '.')}-{contents}"

    @property
    def is_imported(self) -> bool:
        """Whether the values were computed elsewhere, so that no encoder can add to them."""
        return self.family == "imported"

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        try:
            spec = msgspec.convert(record, cls)
            if digest(asdict(spec)) != digest(record):  # A default in place of a lost key would be another address.
                raise ValueError("a key is missing or unknown")
        except (msgspec.ValidationError, ValueError) as error:
            raise StorageError(
                f"The stored spec of a feature is damaged ({error}). Restore the dataset, run or bundle from a backup, "
                "or make it again."
            ) from error
        return spec
