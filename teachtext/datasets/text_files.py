"""Read the text of a captions file, an annotation file, a list of ids or one of sentences."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from teachtext.base.errors import InputError
from teachtext.base.files import check_input, explain_opening, read_input

MAX_BYTES = 1 << 30
MAX_SENTENCES, MAX_CHARACTERS = 5_000_000, 20_000


def read_text(path: Path, what: str) -> str:
    """The text of a file, with every kind of line ending as a newline. `what` names its kind."""
    data = read_input(path, what, MAX_BYTES)
    try:
        return io.TextIOWrapper(io.BytesIO(data), _encoding(data)).read()
    except UnicodeDecodeError as error:
        raise _not_text(path, error.start) from error


class TextLines:
    """The lines of `read_text`, each with its newline, for a file too large to hold. Each pass reads it again."""

    def __init__(self, path: Path, what: str) -> None:
        check_input(path, what, MAX_BYTES)
        self._path = path
        with explain_opening(path), path.open("rb") as file:
            self._encoding = _encoding(file.peek(2))
            decoder = codecs.getincrementaldecoder(self._encoding)()
            try:
                while block := file.read(1 << 20):
                    decoder.decode(block)
                decoder.decode(b"", final=True)
            except UnicodeDecodeError as error:
                raise _not_text(path, file.tell() - len(error.object) + error.start) from error

    def start(self, characters: int) -> str:
        with self._opened() as file:
            return file.read(characters)

    def __iter__(self) -> Iterator[str]:
        with self._opened() as file:
            for line in file:
                yield line if line.endswith("\n") else line + "\n"

    @contextmanager
    def _opened(self) -> Iterator[TextIO]:
        try:
            with explain_opening(self._path), self._path.open(encoding=self._encoding) as file:
                yield file
        except UnicodeDecodeError as error:
            raise InputError(f"{self._path} changed while it was read. Run this again once it is complete.") from error


def _encoding(start: bytes) -> str:
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def _not_text(path: Path, byte: int) -> InputError:
    return InputError(f"{path} is not UTF-8 text (byte {byte}). Save it as UTF-8; in a spreadsheet, as 'CSV UTF-8'.")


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
