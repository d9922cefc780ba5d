"""The video experts by name, and the class that each one extends."""

from collections.abc import Sequence

from teachtext.embeddings.family import Context, Families, Family
from teachtext.media.requests import Request, Sample
from teachtext.store.cache import Cache
from teachtext.store.segment import Rows, join_rows
from teachtext.store.spec import Spec

DEFAULT_EXPERT = "siglip2"

EXPERTS = Families(
    kind="expert",
    group="teachtext.experts",
    base="teachtext.experts.registry:Expert",
    built_in={
        "aligned": "teachtext.experts.aligned:AlignedExpert",
        "aligned-tokens": "teachtext.experts.aligned:PictureTokens",
        "videoprism": "teachtext.experts.video_text:VideoPrismExpert",
        "picture": "teachtext.experts.vision:PictureExpert",
        "xclip": "teachtext.experts.vision:XClipExpert",
        "vjepa2": "teachtext.experts.vision:VJepaExpert",
        "whisper": "teachtext.experts.sound:WhisperExpert",
        "ast": "teachtext.experts.sound:AstExpert",
        "clap": "teachtext.experts.sound:ClapExpert",
        "speech": "teachtext.experts.speech:SpeechExpert",
        "ocr": "teachtext.experts.ocr:OcrExpert",
    },
)


class Expert(Family):
    """A family of video or sound encoders. An instance's `request` says what it wants from the decoder."""

    registry = EXPERTS
    options = ["frames"]
    request: Request
    batch_size = 16

    def encode(self, samples: Sequence[Sample]) -> list[Rows]:
        """Timed rows for each sample, whatever else is in the call. A sample may give none."""
        raise NotImplementedError

    def join(self, parts: Sequence[Rows]) -> Rows:
        """A video's rows, from those of each of its samples in order."""
        return join_rows(parts)

    @classmethod
    def with_tower(
        cls, spec: Spec, pinned: Spec | None, pinned_tower: Spec | None, context: Context
    ) -> tuple[Spec, Spec | None]:
        """The spec to pin, and that of the text encoder which comes along under the same name, if one does."""
        return spec, None


def load_expert(spec: Spec, cache: Cache, device: str = "auto", precision: str = "auto") -> Expert:
    return EXPERTS.load(spec, cache, device, precision)
