"""An aligned pair of towers with a learned correction that starts at zero."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from teachtext.batches.inputs import Inputs
from teachtext.batches.loader import Examples
from teachtext.batches.tensors import Padded
from teachtext.models.base import Embedding, Model, inner_products
from teachtext.models.features import Features
from teachtext.models.pooling import sample_of
from teachtext.store.cache import Cache

FRAME_VECTORS = 8  # For an aligned expert whose spec names no number of frames.
FRAME_SHARPNESS = 50.0
DROPOUT = 0.1


class Aligned(Model):
    """With t the unit text vector, f the unit frame vectors and v their normalised mean, the score is

        <t, v> / 2  +  sum_k softmax_k(50 <t, f_k>) <t, f_k> / 2  +  <W q + b, x>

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
    starts_trained = per_frame = replayable = True
    score_uses_weights = False
    text_mean: Tensor
    video_mean: Tensor

    def __init__(self, inputs: Inputs, options: Model.Options) -> None:
        super().__init__(inputs, options)
        text = sum(source.width for source in inputs.texts)
        video = sum(source.width for source in inputs.experts)
        self.frames = inputs.experts[0].max_rows
        self.correction = nn.Parameter(torch.zeros(video, text + 1))  # W, with b as its last column.
        self.dropout = nn.Dropout(DROPOUT)
        self.register_buffer("text_mean", torch.zeros(text))
        self.register_buffer("video_mean", torch.zeros(video))

    @classmethod
    def suits(cls, features: Features) -> bool:
        return bool(features.pairs())

    @classmethod
    def choose_inputs(cls, features: Features, options: Model.Options) -> Inputs:
        """The aligned pair comes first. Any other feature feeds only the learned correction."""
        pair = features.pair("The aligned model")
        frames = features.pins.experts[pair].settings.get("frames", FRAME_VECTORS)
        texts = [features.text(name) for name in features.chosen_texts if name != pair]
        experts = [features.expert(name, keep="unit-mean") for name in features.experts() if name != pair]
        return Inputs((features.text(pair), *texts), (features.expert(pair, keep="frames", max_rows=frames), *experts))

    @classmethod
    def teacher_texts(cls, features: Features, text: str) -> list[str]:
        return [*features.pairs()[:1], text]

    def start(self, examples: Examples, cache: Cache) -> None:
        for mean, inputs in ((self.text_mean, examples.queries.texts), (self.video_mean, examples.gallery.experts)):
            vectors = [torch.cat([_unit_mean(*batch) for batch in sample_of(ragged)]) for ragged in inputs]
            mean.copy_(torch.cat([sample.mean(dim=0) for sample in vectors]))

    def encode_text(self, texts: list[Padded]) -> Embedding:
        centred = torch.cat([_unit_mean(text) for text in texts], dim=1) - self.text_mean
        return _unit_mean(texts[0]), pad(self.dropout(centred), (0, 1), value=1.0)

    def encode_video(self, experts: list[Padded]) -> Embedding:
        frames, mask = experts[0].values[:, : self.frames], experts[0].mask[:, : self.frames]
        frames = pad(normalize(frames, dim=2) * mask[..., None], (0, 0, 0, self.frames - mask.shape[1]))  # (V, T, D)
        # <t, v> is the sum of the frames' cosines over the length of their sum, so v need not be stored.
        length = frames.sum(dim=1).norm(dim=1, keepdim=True).clamp(min=1e-6)
        shares = pad(mask, (0, self.frames - mask.shape[1])) / length
        present = torch.cat([expert.mask[:, :1].expand(-1, expert.values.shape[2]) for expert in experts], dim=1)
        centred = (torch.cat([_unit_mean(expert) for expert in experts], dim=1) - self.video_mean) * present
        return frames, shares, (centred @ self.correction).float()

    def score(self, text: Embedding, video: Embedding) -> Tensor:
        (vectors, centred), (frames, shares, corrections) = text, video
        cosines = inner_products(frames.flatten(0, 1), vectors).unflatten(0, shares.shape)  # (V, T, Q)
        padding = torch.where(shares > 0, 0.0, -1e4)[..., None]
        weights = torch.add(padding, cosines, alpha=FRAME_SHARPNESS).softmax(dim=1) + shares[..., None]
        return inner_products(centred, corrections).add((weights * cosines).sum(dim=1).T, alpha=0.5)

    def text_vectors(self, text: Embedding) -> Tensor:
        return torch.cat(text, dim=1)

    def video_vectors(self, video: Embedding) -> Tensor:
        return torch.cat([super().video_vectors(video), video[2]], dim=1)

    def formula(self, videos: Sequence[Embedding]) -> str:
        return (
            "The inner product is approximate: it takes the mean frame where the model weights the frames by the "
            "query. With c the cosines of texts.0 and the frames of videos.0 whose videos.1 is above 0, the score is "
            f"sum((softmax({FRAME_SHARPNESS:g} * c) + videos.1) * c) / 2 + texts.1 @ videos.2.T."
        )


def _unit_mean(rows: Padded) -> Tensor:
    return normalize((rows.values * rows.mask[..., None]).sum(dim=1))
