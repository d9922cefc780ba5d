"""SigLIP 2's tokenizer, read from its SentencePiece file.

transformers builds its 256,000 pieces from a JSON file, which takes twenty times as long and 0.3 GB of memory.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from teachtext.base.checkpoints import Checkpoint
from teachtext.base.pretrained import load_tokenizer

PIECES_FILE = "tokenizer.model"
# Only transformers reads these as marks, where SentencePiece spells them out.
MARKS = re.compile("<(pad|eos|bos|unk)>|▁")


class Siglip2Tokenizer:
    """Gives the ids of transformers' tokenizer, padded and cut to `max_length`."""

    def __init__(self, folder: Path) -> None:
        from sentencepiece import SentencePieceProcessor

        self.folder = folder
        self.pieces = SentencePieceProcessor(str(folder / PIECES_FILE))
        self.pad_token_id = self.pieces.pad_id()

    @staticmethod
    def suits(checkpoint: Checkpoint) -> bool:
        """Anyone else's checkpoint may have added tokens, which the SentencePiece file would lack."""
        return checkpoint.location.startswith("google/siglip2-") and PIECES_FILE in checkpoint.files

    @cached_property
    def full(self) -> Any:
        return load_tokenizer(self.folder)

    def __call__(self, texts: Sequence[str], max_length: int, **options: Any) -> dict[str, list[list[int]]]:
        if any(map(MARKS.search, texts)):
            return self.full(texts, max_length=max_length, **options)
        ended = [[*ids[: max_length - 1], self.pieces.eos_id()] for ids in self.pieces.encode(texts, num_threads=1)]
        return {"input_ids": [ids + [self.pad_token_id] * (max_length - len(ids)) for ids in ended]}
