"""What is written on screen: RapidOCR's reading of each frame, embedded."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from teachtext.base.checkpoints import Checkpoint, pin_files
from teachtext.base.errors import EncoderError
from teachtext.embeddings.family import Context
from teachtext.embeddings.registry import EMBEDDINGS
from teachtext.experts.lines import EMBEDDING, Line, LinesExpert
from teachtext.media.requests import FrameRequest, Sample
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

SHORT_SIDE = 720
LONG_SIDE = 1280
# Textures and logos come out as stray characters, or with low confidence.
MIN_CONFIDENCE = 0.9
MIN_CHARACTERS = 2


class OcrExpert(LinesExpert):
    """The text embedding's rows for each frame that shows text. The reading runs on the CPU."""

    modality = "ocr"
    presets = {"ocr": "rapidocr"}
    batch_size = 4

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        if pin_ocr(cache).revision != spec.checkpoint.revision:
            raise EncoderError(
                "RapidOCR's models have changed since this dataset's ocr features were extracted. "
                "Install the earlier rapidocr, or run extract with --refresh and train again."
            )
        import torch
        from rapidocr import RapidOCR

        super().__init__(spec, cache, device, precision)
        settings = {
            "Global.log_level": "error",
            "Global.text_score": MIN_CONFIDENCE,
            "Global.use_cls": False,  # Frames are upright already.
            "Det.limit_type": "max",
            "Det.limit_side_len": LONG_SIDE,
            "EngineConfig.onnxruntime.intra_op_num_threads": torch.get_num_threads(),
        }
        self.engine: Any = RapidOCR(params=settings)
        self.request = FrameRequest(frames=spec.settings["frames"], resize=SHORT_SIDE, longest=LONG_SIDE)

    @classmethod
    def resolve(cls, request: str, context: Context) -> Spec:
        return cls.make_spec(pin_ocr(context.cache), EMBEDDINGS.resolve(EMBEDDING, context), frames=context.frames)

    @classmethod
    def update(cls, name: str, pinned: Spec, typed: bool, context: Context) -> Spec:
        return cls.resolve(name, context) if context.refresh else pinned

    def read(self, samples: Sequence[Sample]) -> list[list[Line]]:
        """All the text of each frame as one line, in reading order."""
        found = []
        for sample in samples:
            pieces = self.engine(np.ascontiguousarray(sample.data[0, :, :, ::-1])).txts or ()  # It takes BGR.
            text = " ".join(piece for piece in pieces if sum(map(str.isalnum, piece)) >= MIN_CHARACTERS)
            found.append([Line(sample.time, text)] if text else [])
        return found


def pin_ocr(cache: Cache) -> Checkpoint:
    """The models and settings that come inside the installed RapidOCR, wherever that is."""
    package = find_spec("rapidocr")
    if not (package and package.origin and find_spec("onnxruntime")):
        raise EncoderError("The expert ocr needs RapidOCR and ONNX Runtime. Run: pip install 'teachtext[ocr]'")
    folder = Path(package.origin).parent
    files = ("config.yaml", *(f"models/PP-OCRv6_{step}_small.onnx" for step in ("det", "rec")))
    return replace(pin_files(folder, files, cache.fingerprints), location="rapidocr")
