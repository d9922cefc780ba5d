"""An expert of one's own: teachtext extract clips --experts my_lab.experts:Colours"""

import numpy as np

from teachtext.experts.registry import Expert
from teachtext.media.requests import FrameRequest
from teachtext.store.segment import Rows


class Colours(Expert):
    """One row per frame: the share of its pixels in each of 64 colours."""

    modality = "picture"
    version = 1  # Raise it whenever the values change, or the cache serves the old ones.

    def __init__(self, spec, cache, device, precision):
        self.request = FrameRequest(frames=spec.settings["frames"], resize=(32, 32))

    def encode(self, samples):
        rows = []
        for sample in samples:
            pixels = sample.data.reshape(-1, 3)
            counts, _ = np.histogramdd(pixels, bins=4, range=[(0, 256)] * 3)
            rows.append(Rows(values=counts.reshape(1, 64) / len(pixels), times=np.array([sample.time])))
        return rows
