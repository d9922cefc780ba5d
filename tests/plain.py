"""Trivial encoders that start at once, for tests and benchmarks with many processes or items.

`python -m tests.plain` is the teachtext command with them; a Dask worker gets them with `--preload tests.plain`.
They append what they do to the file $PLAIN_LOG, and take $PLAIN_SECONDS for each item.
"""

import json
import os
import time
import zlib

import numpy as np

from teachtext.embeddings import registry as embeddings
from teachtext.experts import registry as experts
from teachtext.store.segment import Rows
from teachtext.store.spec import Family


def checkpoint(folder):
    """The name, for --experts and --text alike, of a new checkpoint of these encoders."""
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps({"model_type": "plain"}))
    (folder / "model.safetensors").write_bytes(b"")
    return f"hf:{folder}"


def note(event, count=1):
    if "PLAIN_LOG" in os.environ:
        with open(os.environ["PLAIN_LOG"], "a") as log:
            log.write(f"{event} {os.getpid()}\n" * count)
    time.sleep(count * float(os.environ.get("PLAIN_SECONDS", 0)))


class Colours:
    """A frame's mean colour."""

    batch_size = 4

    def __init__(self, spec, cache, device, precision):
        from teachtext.media.requests import FrameRequest

        self.request = FrameRequest(frames=spec.settings["frames"], resize=(8, 8))
        note("load-video")

    def encode(self, samples):
        note("frame", len(samples))
        return [Rows(own.data.mean(axis=(1, 2)), np.array([own.time])) for own in samples]


class Checksums:
    """The four bytes of each word's checksum."""

    def __init__(self, spec, cache, device, precision):
        note("load-text")

    def encode(self, texts):
        note("caption", len(texts))
        sums = (np.array([zlib.crc32(word.encode()) for word in text.split()], "<u4") for text in texts)
        return [own.view(np.uint8).reshape(-1, 4).astype(np.float16) for own in sums]


def register():
    for registry, modality, encoder in ((experts, "picture", "Colours"), (embeddings, "tokens", "Checksums")):
        family = Family(
            name=f"plain-{modality}",
            version=1,
            modality=modality,
            encoder=f"tests.plain:{encoder}",
            model_types=("plain",),
        )
        if family not in registry.FAMILIES:
            registry.FAMILIES.append(family)


def dask_setup(worker):
    register()


if __name__ == "__main__":
    from teachtext.cli import main

    register()
    main()
