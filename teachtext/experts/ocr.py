"""What is written on screen: RapidOCR's reading of each frame, embedded."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from teachtext.base.checkpoints import Checkpoint, pin_files
from teachtext.base.errors import EncoderError
from teachtext.embeddings.family import Context
from teachtext.experts.lines import Line, LinesExpert
from teachtext.int8.converted import forbid_telemetry
from teachtext.media.requests import FrameRequest, Sample
from teachtext.store.cache import Cache
from teachtext.store.segment import Rows
from teachtext.store.spec import Spec

SHORT_SIDE = 720
LONG_SIDE = 1280
MAX_ZOOM = 2
# Textures and logos come out as stray characters, or with low confidence.
MIN_CONFIDENCE = 0.9
MIN_CHARACTERS = 2
MAX_NOISE = 24  # Of 255. Compression moves a pixel of a halved picture by less, and a changed letter by more.
RECENT_PICTURES = 8  # The frames of several videos arrive in turn.


class _Box(NamedTuple):
    text: str
    left: float
    top: float
    right: float
    bottom: float

    def follows(self, other: _Box) -> bool:
        """Whether it is level with the other box, and no further to its right than the letters are high."""
        height = min(self.bottom - self.top, other.bottom - other.top)
        level = abs(self.top - other.top) + abs(self.bottom - other.bottom) < height
        return level and abs(self.left - other.right) < height


class OcrExpert(LinesExpert):
    """The text embedding's rows for each line of text on screen. The reading runs on the CPU."""

    modality = "ocr"
    presets = {"ocr": "rapidocr"}
    batch_size = 4

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        if pin_ocr(cache).revision != spec.checkpoint.revision:
            raise EncoderError(
                "RapidOCR's models have changed since this dataset's ocr features were extracted. "
                "Install the earlier rapidocr, or run extract with --refresh and train again."
            )
        forbid_telemetry()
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
        self.recent: deque[tuple[np.ndarray, list[str]]] = deque(maxlen=RECENT_PICTURES)
        self.request = FrameRequest(frames=spec.settings["frames"], resize=SHORT_SIDE, longest=LONG_SIDE)
        if self.keeps_words:
            self.request = replace(self.request, max_zoom=MAX_ZOOM)

    @classmethod
    def resolve(cls, request: str, context: Context) -> Spec:
        return cls.make_spec(pin_ocr(context.cache), cls.embedding_spec(context), frames=context.frames)

    def read(self, samples: Sequence[Sample]) -> list[list[Line]]:
        """The distinct lines of each frame, in reading order. Without words, all its text is one line."""
        found = []
        for sample in samples:
            if self.keeps_words:
                texts = self._lines(sample.data[0])
            else:
                whole = " ".join(filter(_is_text, (box.text for box in self._boxes(sample.data[0]))))
                texts = [whole] if whole else []
            start, end = sample.span or (sample.time, sample.time)
            found.append([Line(sample.time, start, end, text) for text in texts])
        return found

    def join(self, parts: Sequence[Rows]) -> Rows:
        """A line that stays on screen from frame to frame is one row, timed by the first of them."""
        rows = super().join(parts)
        if rows.times is None or rows.spans is None or rows.words is None:
            return rows
        kept, spans, row = [], rows.spans.copy(), 0
        before: dict[str, int] = {}
        for part in parts:
            shown = {}
            for letters in map(_letters, part.words or ()):
                first = shown[letters] = before.get(letters, row)
                spans[first, 1] = spans[row, 1]
                if first == row:
                    kept.append(row)
                row += 1
            before = shown
        return Rows(rows.values[kept], rows.times[kept], spans[kept], [rows.words[row] for row in kept])

    def _lines(self, picture: np.ndarray) -> list[str]:
        """A picture that was read a moment ago is not read again."""
        from PIL import Image

        sketch = np.asarray(Image.fromarray(picture).reduce(2), np.int16)
        for earlier, lines in self.recent:
            if earlier.shape == sketch.shape and np.abs(earlier - sketch).max() <= MAX_NOISE:
                return lines
        lines = list({_letters(line): line for line in _as_lines(self._boxes(picture)) if _is_text(line)}.values())
        self.recent.appendleft((sketch, lines))
        return lines

    def _boxes(self, picture: np.ndarray) -> list[_Box]:
        result = self.engine(np.ascontiguousarray(picture[:, :, ::-1]))  # It takes BGR.
        if not result.txts:
            return []
        pieces = zip(result.txts, result.boxes, strict=True)
        return [_Box(text, *corners.min(axis=0), *corners.max(axis=0)) for text, corners in pieces]


def _as_lines(boxes: Sequence[_Box]) -> list[str]:
    """Join the boxes that continue each other. Those of two columns stay apart."""
    lines: list[list[_Box]] = []
    for box in boxes:
        if lines and box.follows(lines[-1][-1]):
            lines[-1].append(box)
        else:
            lines.append([box])
    return [" ".join(box.text.strip() for box in line) for line in lines]


def _is_text(text: str) -> bool:
    return sum(map(str.isalnum, text)) >= MIN_CHARACTERS


def _letters(text: str) -> str:
    """What two readings of one line agree on: spaces and punctuation come and go."""
    return "".join(filter(str.isalnum, text.casefold()))


def pin_ocr(cache: Cache) -> Checkpoint:
    """The models and settings that come inside the installed RapidOCR, wherever that is."""
    package = find_spec("rapidocr")
    if not (package and package.origin and find_spec("onnxruntime")):
        raise EncoderError("The expert ocr needs RapidOCR and ONNX Runtime. Run: pip install 'teachtext[ocr]'")
    folder = Path(package.origin).parent
    files = ("config.yaml", *(f"models/PP-OCRv6_{step}_small.onnx" for step in ("det", "rec")))
    return replace(pin_files(folder, files, cache.fingerprints), location="rapidocr")
