"""Trivial encoders that start at once, for tests and benchmarks with many processes or items.

Give them as `experts=plain.EXPERT` and `text=plain.TEXT`. They append what they do to the file $PLAIN_LOG, and take
$PLAIN_SECONDS for each item.
"""

import os
import time
import zlib

import numpy as np

from teachtext.embeddings.registry import TextEncoder
from teachtext.experts.registry import Expert
from teachtext.media.requests import FrameRequest
from teachtext.store.segment import Rows

EXPERT, TEXT = "tests.plain:Colours", "tests.plain:Checksums"


def note(event, count=1):
    if "PLAIN_LOG" in os.environ:
        with open(os.environ["PLAIN_LOG"], "a") as log:
            log.write(f"{event} {os.getpid()}\n" * count)
    time.sleep(count * float(os.environ.get("PLAIN_SECONDS", 0)))


class Colours(Expert):
    """A frame's mean colour."""

    modality = "picture"
    batch_size = 4

    def __init__(self, spec, cache, device, precision):
        self.request = FrameRequest(frames=spec.settings["frames"], resize=(8, 8))
        note("load-video")

    def encode(self, samples):
        note("frame", len(samples))
        return [Rows(own.data.mean(axis=(1, 2)), np.array([own.time])) for own in samples]


class OtherColours(Colours):
    """The same values, as another feature."""


class Checksums(TextEncoder):
    """The four bytes of each word's checksum."""

    modality = "tokens"

    def __init__(self, spec, cache, device, precision):
        note("load-text")

    def encode(self, texts):
        note("caption", len(texts))
        sums = (np.array([zlib.crc32(word.encode()) for word in text.split()], "<u4") for text in texts)
        return [own.view(np.uint8).reshape(-1, 4).astype(np.float16) for own in sums]


class OtherChecksums(Checksums):
    """The same values, as another feature."""
