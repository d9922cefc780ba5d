"""An aligned pair of towers with a learned correction that starts at zero."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from teachtext.batches.inputs import Inputs
from teachtext.batches.loader import Examples
from teachtext.batches.tensors import Padded
from teachtext.models.base import Embedding, Model, inner_products
from teachtext.models.features import Features
from teachtext.models.pooling import sample_of
from teachtext.models.weighted_frames import WeightedFrames, pair_inputs, unit_mean
from teachtext.store.cache import Cache

DROPOUT = 0.1


class Aligned(WeightedFrames):
    """The untrained score, plus <W q + b, x>. Each side's embedding ends with its part of that.

    q joins the text embeddings and x the experts, each as a unit mean that is centred on the training data.
    """

    defaults: ClassVar = {
        "epochs": 60,
        "learning_rate": 1e-4,
        "schedule": "decay",
        "rate_decay": 1.0,
        "weight_decay": 0.1,
        "scale": 100.0,
    }
    learns = starts_trained = True
    text_mean: Tensor
    video_mean: Tensor

    def __init__(self, inputs: Inputs, options: Model.Options) -> None:
        super().__init__(inputs, options)
        text = sum(source.width for source in inputs.texts)
        video = sum(source.width for source in inputs.experts)
        self.correction = nn.Parameter(torch.zeros(video, text + 1))  # W, with b as its last column.
        self.dropout = nn.Dropout(DROPOUT)
        self.register_buffer("text_mean", torch.zeros(text))
        self.register_buffer("video_mean", torch.zeros(video))

    @classmethod
    def suits(cls, features: Features) -> bool:
        return bool(features.pairs())

    @classmethod
    def choose_inputs(cls, features: Features, options: Model.Options) -> Inputs:
        """The aligned pairs come first. Any other feature feeds only the learned correction."""
        features.pair("The aligned model")
        pairs = features.pairs()
        paired = pair_inputs(features, pairs)
        texts = [features.text(name) for name in features.chosen_texts if name not in pairs]
        experts = [features.expert(name, keep="unit-mean") for name in features.experts() if name not in pairs]
        return Inputs((*paired.texts, *texts), (*paired.experts, *experts))

    @classmethod
    def teacher_texts(cls, features: Features, text: str) -> list[str]:
        return [*features.pairs(), text]

    def start(self, examples: Examples, cache: Cache) -> None:
        for mean, inputs in ((self.text_mean, examples.queries.texts), (self.video_mean, examples.gallery.experts)):
            vectors = [torch.cat([unit_mean(*batch) for batch in sample_of(ragged)]) for ragged in inputs]
            mean.copy_(torch.cat([sample.mean(dim=0) for sample in vectors]))

    def encode_text(self, texts: list[Padded]) -> Embedding:
        centred = torch.cat([unit_mean(text) for text in texts], dim=1) - self.text_mean
        return *super().encode_text(texts), pad(self.dropout(centred), (0, 1), value=1.0)

    def encode_video(self, experts: list[Padded]) -> Embedding:
        present = torch.cat([expert.mask[:, :1].expand(-1, expert.values.shape[2]) for expert in experts], dim=1)
        centred = (torch.cat([unit_mean(expert) for expert in experts], dim=1) - self.video_mean) * present
        return *super().encode_video(experts), (centred @ self.correction).float()

    def score(self, text: Embedding, video: Embedding) -> Tensor:
        return super().score(text, video) + inner_products(text[-1], video[-1])

    def video_vectors(self, video: Embedding) -> Tensor:
        return torch.cat([super().video_vectors(video), video[-1]], dim=1)

    @property
    def weighs_frames(self) -> bool:
        return type(self).score is Aligned.score

    def formula(self, videos: Sequence[Embedding]) -> str:
        return f"{super().formula(videos)} + texts.{self.pairs} @ videos.{2 * self.pairs}.T."
