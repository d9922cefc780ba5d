"""The video experts by name: from what a user types to a spec, and from a spec to an encoder."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from teachtext.base.checkpoints import pin
from teachtext.base.errors import InputError
from teachtext.embeddings.registry import family_for
from teachtext.store.cache import Cache
from teachtext.store.segment import Rows
from teachtext.store.spec import Family, Spec, encoder_class

if TYPE_CHECKING:
    from teachtext.experts.requests import FrameRequest, Sample

DEFAULT_EXPERT = "siglip"
DEFAULT_FRAMES = 8
MAX_FRAMES = 1024

PRESETS = {
    "siglip": "google/siglip-base-patch16-224",
    "dinov2": "facebook/dinov2-small",
    "xclip": "microsoft/xclip-base-patch32",
}

ALIGNED = Family(
    name="aligned",
    version=1,
    modality="picture",
    encoder="teachtext.experts.vision:AlignedExpert",
    model_types=("siglip", "clip"),
)
FAMILIES = [
    ALIGNED,
    Family(
        name="picture",
        version=1,
        modality="picture",
        encoder="teachtext.experts.vision:PictureExpert",
        model_types=("dinov2", "dinov2_with_registers"),
    ),
    Family(
        name="xclip",
        version=1,
        modality="motion",
        encoder="teachtext.experts.vision:XClipExpert",
        model_types=("xclip",),
    ),
]


class Expert(Protocol):
    """Built as `Class(spec, cache, device, precision)`."""

    request: "FrameRequest"
    batch_size: int

    def encode(self, samples: Sequence["Sample"]) -> list[Rows]:
        """Timed rows for each sample, whatever else is in the call. A sample may give none."""


def resolve_expert(request: str, frames: int, cache: Cache) -> Spec:
    """The spec for a preset or "hf:MODEL" as it is today."""
    prefix, _, location = request.partition(":")
    if request not in PRESETS and not (prefix == "hf" and location):
        raise InputError(f"There is no expert {request!r}. Use {', '.join(PRESETS)}, hf:ORG/MODEL or hf:FOLDER.")
    checkpoint = pin(PRESETS.get(request, location), cache.fingerprints)
    return family_for(checkpoint, FAMILIES, cache).spec(checkpoint, frames=frames)


def load_expert(spec: Spec, cache: Cache, device: str = "auto", precision: str = "auto") -> Expert:
    return encoder_class(spec, FAMILIES)(spec, cache, device, precision)
