"""Experts that listen, through transformers models."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from teachtext.base.pretrained import load
from teachtext.embeddings.family import CheckpointFamily
from teachtext.experts.registry import Expert
from teachtext.int8.converted import in_threads
from teachtext.media.requests import Sample, SoundRequest
from teachtext.store.cache import Cache
from teachtext.store.segment import Rows
from teachtext.store.spec import Spec

FULL_SCALE = 32768


class SoundExpert(CheckpointFamily, Expert):
    """A model that takes windows of sound, with its feature extractor."""

    modality = "sound"
    options = []
    request: SoundRequest
    seconds = 10

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        import torch

        super().__init__(spec, cache, device, precision)
        self.extractor = load("AutoFeatureExtractor", self.folder)
        self.request = SoundRequest(rate=self.extractor.sampling_rate, seconds=self.seconds)
        self.batch_size = 16 if self.device.type == "cuda" else 1
        if self.int8:  # Each thread takes windows of its own, and some take longer than others.
            self.batch_size = 4 * torch.get_num_threads()

    def sound(self, samples: Sequence[Sample]) -> Any:
        """(B, samples) in [-1, 1] on the device, padded with silence.

        Make spectrograms of it outside `running`, whose precision would blur them.
        """
        import torch

        padded = np.zeros((len(samples), max(len(sample.data) for sample in samples)), np.int16)
        for row, sample in zip(padded, samples, strict=True):
            row[: len(sample.data)] = sample.data
        return torch.from_numpy(padded).to(self.device) / FULL_SCALE


class AstExpert(SoundExpert):
    """One row per window: the model's pooled output."""

    presets = {"ast": "MIT/ast-finetuned-audioset-10-10-0.4593"}
    model_types = ["audio-spectrogram-transformer"]

    def inputs(self, samples: Sequence[Sample]) -> dict[str, Any]:
        """The model's arguments, for a batch."""
        import torch

        from teachtext.experts.spectrograms import ast_spectrogram

        lengths = torch.tensor([len(sample.data) for sample in samples], device=self.device)
        return {"input_values": ast_spectrogram(self.sound(samples), lengths, self.extractor)}

    def features(self, model: Any, inputs: dict[str, Any]) -> Any:
        return model(**inputs).pooler_output

    def encode(self, samples: Sequence[Sample]) -> list[Rows]:
        inputs = self.inputs(samples)
        with self.frozen.running() as model:
            values = self.features(model, inputs).half().cpu().numpy()
        middles = [sample.time + len(sample.data) / self.request.rate / 2 for sample in samples]
        return [Rows(row[None], np.array([middle])) for row, middle in zip(values, middles, strict=True)]


class ClapExpert(AstExpert):
    """CLAP's sound tower. It would crop a window of more than 10 s at random."""

    presets = {"clap": "laion/clap-htsat-unfused"}
    model_types = ["clap"]
    unused = ["text_model"]

    def inputs(self, samples: Sequence[Sample]) -> dict[str, Any]:
        import torch

        # One window at a time: given several, the extractor marks one at random for another treatment.
        each = [
            self.extractor(sample.data / np.float32(FULL_SCALE), sampling_rate=self.request.rate, return_tensors="pt")
            for sample in samples
        ]
        return {name: torch.cat([window[name] for window in each]).to(self.device) for name in each[0]}

    def features(self, model: Any, inputs: dict[str, Any]) -> Any:
        return model.get_audio_features(**inputs).pooler_output


class WhisperListener(SoundExpert):
    """What the experts that run Whisper share."""

    bfloat16_types = ["whisper"]
    int8_checkpoints = ["openai/whisper-base"]

    def spectrograms(self, samples: Sequence[Sample]) -> Any:
        from teachtext.experts.spectrograms import whisper_spectrogram

        return whisper_spectrogram(self.sound(samples), self.extractor)


class WhisperExpert(WhisperListener):
    """One row per second that is not silent: the mean of the encoder's last layer over that second."""

    presets = {"audio": "openai/whisper-base"}
    model_types = int8_types = ["whisper"]
    unused = ["decoder"]
    seconds = 30

    def convert(self, model: Any, folder: Path) -> dict[str, Any]:
        from teachtext.int8.whisper import write_encoder

        write_encoder(model.encoder, folder)
        return {}

    def encode(self, samples: Sequence[Sample]) -> list[Rows]:
        spectrograms = self.spectrograms(samples)
        if int8 := self.int8:
            hidden = in_threads(lambda own: int8.run("encoder", spectrogram=own[None])[0][0], spectrograms.numpy())
        else:
            with self.frozen.running() as model:
                hidden = model.encoder(spectrograms).last_hidden_state.float().cpu().numpy()  # (B, T, D)
        return [self._rows(states, sample) for states, sample in zip(hidden, samples, strict=True)]

    def _rows(self, hidden: np.ndarray, sample: Sample) -> Rows:
        rate, values, times = self.request.rate, [], []
        for second, steps in enumerate(np.split(hidden, self.seconds)):
            sound = sample.data[second * rate : (second + 1) * rate]
            if self.request.audible(sound):
                values.append(steps[: len(steps) * len(sound) // rate].mean(axis=0))
                times.append(sample.time + second + len(sound) / rate / 2)
        return Rows(np.array(values, np.float16).reshape(-1, hidden.shape[1]), np.array(times))
