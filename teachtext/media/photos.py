"""Read a photo as a viewer shows it."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image, ImageOps, ImageStat

from teachtext.media.timeline import MAX_ASPECT, BadVideoError

FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "BMP", "TIFF", "GIF")
MAX_MEGAPIXELS = 256
MAX_BYTES = 1 << 30
# A larger JPEG is decoded at a half, a quarter or an eighth of its size, but keeps at least this many pixels a side.
ENOUGH_SIDE = 720

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, MAX_MEGAPIXELS * 10**6)  # Phones take 200 megapixels.


def read_photo(path: Path) -> Image.Image:
    """Upright, opaque RGB. Raises BadVideoError for a fault of the file, and OSError if it cannot be read."""
    if path.stat().st_size > MAX_BYTES:
        raise BadVideoError(f"it is larger than the {MAX_BYTES >> 30} GiB that a photo may have; scale it down")
    # With the bytes in memory, an OSError from Pillow is a fault of the file, and never one of the disk.
    with open_photo(io.BytesIO(path.read_bytes())) as image:
        width, height = image.size
        if width * height > MAX_MEGAPIXELS * 10**6 or max(width, height) > MAX_ASPECT * min(width, height):
            raise BadVideoError(
                f"its picture is {width}x{height}, and the limits are {MAX_MEGAPIXELS} megapixels and "
                f"a shape of {MAX_ASPECT}:1; scale or crop it"
            )
        image.draft(None, (ENOUGH_SIDE, ENOUGH_SIDE))
        return _opaque(ImageOps.exif_transpose(image))


@contextmanager
def open_photo(file: Path | io.BytesIO) -> Iterator[Image.Image]:
    """A photo whose pixels have not been decoded yet."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=FORMATS) as image:
            yield image
    except Image.DecompressionBombError as error:
        raise BadVideoError(f"it has over {MAX_MEGAPIXELS} megapixels; scale it down") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise BadVideoError("it is damaged, or not a photo; fetch or export it again") from error


def _opaque(image: Image.Image) -> Image.Image:
    """Transparent parts become white, or black around a picture that is nearly white itself."""
    if image.mode.startswith("I;16"):  # Pillow would clip these values, and not scale them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if not image.has_transparency_data:
        return image.convert("RGB")
    image = image.convert("RGBA")
    shown = ImageStat.Stat(image.convert("L"), image.getchannel("A"))
    is_light = shown.sum[0] > 224 * shown.count[0]
    return Image.alpha_composite(Image.new("RGBA", image.size, "black" if is_light else "white"), image).convert("RGB")
