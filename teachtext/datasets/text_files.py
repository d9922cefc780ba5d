"""Read the text of a captions file, an annotation file or a list of ids."""

import codecs
import io
from pathlib import Path

from teachtext.base.errors import InputError
from teachtext.base.files import read_input

MAX_BYTES = 1 << 30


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
