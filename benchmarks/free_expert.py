"""An expert that asks for the default one's frames and costs nothing, so that the host's side can be timed alone."""

import numpy as np

from teachtext.experts.registry import Expert
from teachtext.media.requests import FrameRequest
from teachtext.store.segment import Rows

WIDTH = 768


class Free(Expert):
    modality = "picture"
    options = ["frames", "by_content"]
    batch_size = 256

    def __init__(self, spec, cache, device, precision):
        self.request = FrameRequest(frames=spec.settings["frames"], resize=(224, 224), resample=2, by_content=True)

    def encode(self, samples):
        pixels = np.stack([sample.data for sample in samples]).reshape(len(samples), 1, -1)
        values = pixels[..., :WIDTH].astype(np.float16)
        return [Rows(row, np.array([sample.time])) for row, sample in zip(values, samples, strict=True)]
