"""Dual encoders that were trained on video: a tower for whole clips, which brings its text tower along."""

from dataclasses import replace
from typing import Any

import numpy as np

from teachtext.embeddings.tower import VideoPrismTower
from teachtext.experts.aligned import AlignedExpert
from teachtext.media.requests import Sample
from teachtext.store.cache import Cache
from teachtext.store.segment import Rows
from teachtext.store.spec import Spec

# Benchmarks show such a model a whole video of up to half a minute as one clip.
LONGEST_CLIP_SECONDS = 32.0


class VideoTextExpert(AlignedExpert):
    """One row per clip, with its span, in the space that the two towers share. A photo is a clip that stands still.

    A subclass names its `tower`, and gives `processor`, `clip_length` and `features`.
    """

    modality = "motion"
    presets = {}
    model_types = bfloat16_types = []
    options = ["frames"]

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        super().__init__(spec, cache, device, precision)
        self.request = replace(self.request, max_gap=LONGEST_CLIP_SECONDS / self.clip_length(), still_clips=True)

    def _rows(self, values: np.ndarray, sample: Sample) -> Rows:
        return Rows(values[None], np.array([sample.time]), np.array([sample.span or (sample.time, sample.time)]))


class VideoPrismExpert(VideoTextExpert):
    presets = {"videoprism": "google/videoprism-lvt-base-f16r288"}
    model_types = VideoPrismTower.model_types
    tower = VideoPrismTower

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        super().__init__(spec, cache, device, precision)
        # It has no fused attention, and a clip's attention weights alone take 0.8 GB.
        self.batch_size = min(self.batch_size, 4)

    def processor(self) -> Any:
        """Its own class needs torchvision. That stretches frames to a square, and leaves their values in [0, 1]."""
        from PIL.Image import Resampling
        from transformers import SiglipImageProcessorPil

        height, width = self.frozen.model.video_model.get_input_embeddings().image_size
        size = {"height": height, "width": width}
        return SiglipImageProcessorPil(size=size, resample=Resampling.LANCZOS, do_normalize=False)

    def clip_length(self) -> int:
        return self.frozen.model.config.vision_config.num_frames

    def features(self, model: Any, pixels: Any) -> Any:
        return model.get_video_features(pixel_values_videos=pixels).pooler_output.flatten(1)
