"""Read the text of a captions file, an annotation file, a list of ids or one of sentences."""

import codecs
import io
from pathlib import Path

from teachtext.base.errors import InputError
from teachtext.base.files import read_input

MAX_BYTES = 1 << 30
MAX_SENTENCES, MAX_CHARACTERS = 5_000_000, 20_000


def read_text(path: Path, what: str) -> str:
    """The text of a file, with every kind of line ending as a newline. `what` names its kind."""
    data = read_input(path, what, MAX_BYTES)
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8; in a spreadsheet, as 'CSV UTF-8'."
        ) from error


def read_sentences(path: Path) -> list[str]:
    """The distinct lines of a file that are not empty, with single spaces."""
    lines = (" ".join(line.split()) for line in read_text(path, "a file of sentences").split("\n"))
    sentences = list(dict.fromkeys(filter(None, lines)))
    if len(sentences) > MAX_SENTENCES or any(len(sentence) > MAX_CHARACTERS for sentence in sentences):
        raise InputError(
            f"{path} has more than {MAX_SENTENCES:,} lines, or one of over {MAX_CHARACTERS:,} characters. "
            "Give fewer sentences, one on each line."
        )
    return sentences
