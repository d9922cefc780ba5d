"""Experts that look at frames, through transformers models."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from teachtext.base.pretrained import load
from teachtext.embeddings.family import CheckpointFamily
from teachtext.experts.registry import Expert
from teachtext.media.requests import FrameRequest, Sample
from teachtext.store.cache import Cache
from teachtext.store.segment import Rows
from teachtext.store.spec import Spec

UNCROPPED_SIDE = 384
VJEPA_FRAMES = 16


class PictureExpert(CheckpointFamily, Expert):
    """One row per frame: the model's pooled output. Subclasses change `features` and `clip_length`."""

    modality = "picture"
    presets = {"dinov2": "facebook/dinov2-small", "resnet": "microsoft/resnet-50"}
    model_types = ["dinov2", "dinov2_with_registers", "resnet"]
    bfloat16_types = ["dinov2"]
    options = ["frames", "by_content"]
    request: FrameRequest

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        import torch

        super().__init__(spec, cache, device, precision)
        processor = SimpleNamespace(**self.int8.settings["processor"]) if self.int8 else self.processor()
        size, crop = dict(processor.size), processor.crop_size if processor.do_center_crop else None
        if share := getattr(processor, "crop_pct", None):  # ResNet's preprocessor crops as part of its resizing.
            side = size["shortest_edge"]
            crop = {"height": side, "width": side}
            size = {"shortest_edge": int(side / share)} if side < UNCROPPED_SIDE else crop
        self.request = FrameRequest(
            frames=spec.settings["frames"],
            resize=size.get("shortest_edge") or (size["height"], size["width"]),
            crop=(crop["height"], crop["width"]) if crop else None,
            resample=int(processor.resample),
            clip_length=self.clip_length(),
            by_content=spec.settings.get("by_content", False),
        )
        frames_per_batch = 256 if self.device.type == "cuda" else 4
        self.batch_size = max(1, frames_per_batch // self.request.clip_length)
        if self.int8:  # Each thread takes frames of its own.
            self.batch_size *= torch.get_num_threads()
        mean, deviation = (processor.image_mean, processor.image_std) if processor.do_normalize else ([0.0], [1.0])
        self.mean, self.deviation = (
            torch.tensor(values, device=self.device).view(-1, 1, 1) for values in (mean, deviation)
        )
        self.scale = processor.rescale_factor if processor.do_rescale else 1.0

    def processor(self) -> Any:
        return load("AutoImageProcessor", self.folder)

    def clip_length(self) -> int:
        return 1

    def features(self, model: Any, pixels: Any) -> Any:
        """(B, T, 3, height, width) normalised pixels to (B, D)."""
        return model(pixel_values=pixels[:, 0]).pooler_output.flatten(1)

    def pooled(self, pixels: Any) -> np.ndarray:
        with self.frozen.running() as model:
            return self.features(model, pixels).half().cpu().numpy()

    def encode(self, samples: Sequence[Sample]) -> list[Rows]:
        import torch

        # Pixels cross to a GPU as bytes, a quarter of the traffic of floats, and from memory that it reads directly.
        shape = (len(samples), *samples[0].data.shape)
        pixels = torch.empty(shape, dtype=torch.uint8, pin_memory=self.device.type == "cuda")
        np.stack([sample.data for sample in samples], out=pixels.numpy())
        pixels = pixels.to(self.device, non_blocking=True)
        pixels = (pixels.permute(0, 1, 4, 2, 3) * self.scale - self.mean) / self.deviation
        return [self._rows(row, sample) for row, sample in zip(self.pooled(pixels), samples, strict=True)]

    def _rows(self, values: np.ndarray, sample: Sample) -> Rows:
        spans = np.array([sample.span or (sample.time, sample.time)]) if self.request.by_content else None
        return Rows(values[None], np.array([sample.time]), spans)


class XClipExpert(PictureExpert):
    """One row per clip, of exactly as many frames as the checkpoint was trained on."""

    modality = "motion"
    presets = {"xclip": "microsoft/xclip-base-patch32"}
    model_types = bfloat16_types = ["xclip"]
    unused = ["text_model", "prompts_generator"]
    options = ["frames"]

    def clip_length(self) -> int:
        return self.frozen.model.config.vision_config.num_frames

    def features(self, model: Any, pixels: Any) -> Any:
        return model.get_video_features(pixel_values=pixels).pooler_output


class VJepaExpert(PictureExpert):
    """One row per clip: the mean of the encoder's tokens. Its rotary positions admit clips shorter than in training."""

    modality = "motion"
    presets = {"vjepa2": "facebook/vjepa2-vitl-fpc64-256"}
    model_types = ["vjepa2"]
    unused = ["predictor"]
    options = ["frames"]

    def processor(self) -> Any:
        # Its own class needs torchvision. This one has the same settings, and only they are read.
        return load("BitImageProcessorPil", self.folder / "video_preprocessor_config.json")

    def clip_length(self) -> int:
        return VJEPA_FRAMES

    def features(self, model: Any, pixels: Any) -> Any:
        return model(pixel_values_videos=pixels, skip_predictor=True).last_hidden_state.mean(dim=1)
