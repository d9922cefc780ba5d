"""An aligned pair of towers with a learned correction that starts at zero."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from teachtext.store.cache import Cache
from teachtext.train.architecture import Architecture
from teachtext.train.config import TrainConfig
from teachtext.train.data import Examples
from teachtext.train.models.pooling import sample_of
from teachtext.train.models.scorer import Embedding, Scorer, inner_products
from teachtext.train.tensors import Padded

FRAME_SHARPNESS = 50.0
DROPOUT = 0.1


class Aligned(Scorer):
    """With t the unit text vector, f the unit frame vectors and v their normalised mean, the score is

        <t, v> / 2  +  sum_k softmax_k(50 <t, f_k>) <t, f_k> / 2  +  <W q + b, x>

    q joins the text embeddings and x the experts, each as a unit mean that is centred on the training data.
    """

    starts_trained = True
    text_mean: Tensor
    video_mean: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        text, video = (sum(source.width for source in inputs) for inputs in (architecture.texts, architecture.experts))
        self.frames = architecture.experts[0].max_rows
        self.correction = nn.Parameter(torch.zeros(video, text + 1))  # W, with b as its last column.
        self.dropout = nn.Dropout(DROPOUT)
        self.register_buffer("text_mean", torch.zeros(text))
        self.register_buffer("video_mean", torch.zeros(video))

    def start(self, examples: Examples, config: TrainConfig, cache: Cache) -> None:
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
        shares = pad(mask, (0, self.frames - mask.shape[1])) / frames.sum(dim=1).norm(dim=1, keepdim=True).clamp(
            min=1e-6
        )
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


def _unit_mean(rows: Padded) -> Tensor:
    return normalize((rows.values * rows.mask[..., None]).sum(dim=1))
