"""The video experts by name: from what a user types to a spec, and from a spec to an encoder."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from teachtext.base.checkpoints import Checkpoint, pin, pin_files
from teachtext.base.errors import EncoderError, InputError
from teachtext.datasets.catalog import PICTURE_TOKENS
from teachtext.embeddings.registry import PRESETS as TEXT_PRESETS
from teachtext.embeddings.registry import checkpoint_spec, family_for
from teachtext.store.cache import Cache
from teachtext.store.segment import Rows
from teachtext.store.spec import Family, Spec, encoder_class

if TYPE_CHECKING:
    from teachtext.media.requests import Request, Sample

DEFAULT_EXPERT = "siglip"
DEFAULT_FRAMES = 8
MAX_FRAMES = 1024

PRESETS = {
    "siglip": "google/siglip-base-patch16-224",
    "siglip2": "google/siglip2-base-patch16-224",
    "clip": "openai/clip-vit-base-patch32",
    "dinov2": "facebook/dinov2-small",
    "resnet": "microsoft/resnet-50",
    "xclip": "microsoft/xclip-base-patch32",
    "vjepa2": "facebook/vjepa2-vitl-fpc64-256",
    "audio": "openai/whisper-base",
    "ast": "MIT/ast-finetuned-audioset-10-10-0.4593",
    "clap": "laion/clap-htsat-unfused",
}
# These two find words in a video, and give the rows of a text embedding for them.
SPEECH = Family(name="speech", version=1, modality="speech", encoder="teachtext.experts.speech:SpeechExpert")
OCR = Family(name="ocr", version=1, modality="ocr", encoder="teachtext.experts.ocr:OcrExpert")
TRANSCRIBER = "openai/whisper-base"
WORDS_EMBEDDING = TEXT_PRESETS["minilm"]

ALIGNED = Family(
    name="aligned",
    version=1,
    modality="picture",
    encoder="teachtext.experts.vision:AlignedExpert",
    model_types=("siglip", "clip"),
)
TOKENS = Family(
    name="aligned-tokens",
    version=1,
    modality=PICTURE_TOKENS,
    encoder="teachtext.experts.tokens:PictureTokens",
    model_types=ALIGNED.model_types,
)
TOKEN_PRESETS = {f"{name}-tokens": PRESETS[name] for name in ("siglip", "siglip2", "clip")}
TOKEN_PREFIX = "hf-tokens"
FAMILIES = [
    ALIGNED,
    TOKENS,
    Family(
        name="picture",
        version=1,
        modality="picture",
        encoder="teachtext.experts.vision:PictureExpert",
        model_types=("dinov2", "dinov2_with_registers", "resnet"),
    ),
    Family(
        name="xclip",
        version=1,
        modality="motion",
        encoder="teachtext.experts.vision:XClipExpert",
        model_types=("xclip",),
    ),
    Family(
        name="vjepa2",
        version=1,
        modality="motion",
        encoder="teachtext.experts.vision:VJepaExpert",
        model_types=("vjepa2",),
    ),
    Family(
        name="whisper",
        version=1,
        modality="sound",
        encoder="teachtext.experts.sound:WhisperExpert",
        model_types=("whisper",),
    ),
    Family(
        name="ast",
        version=1,
        modality="sound",
        encoder="teachtext.experts.sound:AstExpert",
        model_types=("audio-spectrogram-transformer",),
    ),
    Family(
        name="clap",
        version=1,
        modality="sound",
        encoder="teachtext.experts.sound:ClapExpert",
        model_types=("clap",),
    ),
    SPEECH,
    OCR,
]


class Expert(Protocol):
    """Built as `Class(spec, cache, device, precision)`."""

    batch_size: int

    @property
    def request(self) -> "Request": ...

    def encode(self, samples: Sequence["Sample"]) -> list[Rows]:
        """Timed rows for each sample, whatever else is in the call. A sample may give none."""


def resolve_expert(request: str, frames: int, cache: Cache) -> Spec:
    """The spec for a preset or "hf:MODEL" as it is today."""
    if request == SPEECH.name:
        return SPEECH.spec(pin(TRANSCRIBER, cache.fingerprints), _words_embedding(cache))
    if request == OCR.name:
        return OCR.spec(pin_ocr(cache), _words_embedding(cache), frames=frames)
    prefix, _, location = request.partition(":")
    if request in TOKEN_PRESETS or (prefix == TOKEN_PREFIX and location):
        checkpoint = pin(TOKEN_PRESETS.get(request, location), cache.fingerprints)
        return family_for(checkpoint, [TOKENS], cache).spec(checkpoint, frames=frames)  # Pinning adds the cut.
    if request not in PRESETS and not (prefix == "hf" and location):
        choices = ", ".join([*PRESETS, *TOKEN_PRESETS, SPEECH.name, OCR.name])
        raise InputError(f"There is no expert {request!r}. Use {choices}, hf:ORG/MODEL or hf:FOLDER.")
    checkpoint = pin(PRESETS.get(request, location), cache.fingerprints)
    family = family_for(checkpoint, FAMILIES, cache)
    return family.spec(checkpoint) if family.modality == "sound" else family.spec(checkpoint, frames=frames)


def pin_ocr(cache: Cache) -> Checkpoint:
    """The models and settings that come inside the installed RapidOCR, wherever that is."""
    package = find_spec("rapidocr")
    if not (package and package.origin and find_spec("onnxruntime")):
        raise EncoderError("The expert ocr needs RapidOCR and ONNX Runtime. Run: pip install 'teachtext[ocr]'")
    folder = Path(package.origin).parent
    files = ("config.yaml", *(f"models/PP-OCRv6_{step}_small.onnx" for step in ("det", "rec")))
    return replace(pin_files(folder, files, cache.fingerprints), location="rapidocr")


def _words_embedding(cache: Cache) -> Spec:
    return checkpoint_spec(pin(WORDS_EMBEDDING, cache.fingerprints), cache)


def load_expert(spec: Spec, cache: Cache, device: str = "auto", precision: str = "auto") -> Expert:
    return encoder_class(spec, FAMILIES)(spec, cache, device, precision)
