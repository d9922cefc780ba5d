"""Aligned pairs of towers, used as they are, with each video's frames weighted by the query."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from teachtext.base.errors import InputError, some
from teachtext.batches.inputs import Inputs
from teachtext.batches.tensors import Padded
from teachtext.models.base import Embedding, Model
from teachtext.models.features import Features
from teachtext.models.shared_frames import frame_products

FRAME_VECTORS = 8  # For an aligned expert whose spec names no number of frames.
FRAME_SHARPNESS = 50.0


class WeightedFrames(Model):
    """With t the unit text vector, f the unit frame vectors and v their normalised mean, a pair's score is

        <t, v> / 2  +  sum_k softmax_k(50 <t, f_k>) <t, f_k> / 2

    and the score is the mean over the pairs. A text's embedding holds t for each pair. A video's holds, for each
    pair, its frames and each frame's share of v.
    """

    defaults: ClassVar[dict[str, Any]] = {"qb_norm": False}
    learns = score_uses_weights = False
    per_frame = replayable = True
    starts_as_search = True

    def __init__(self, inputs: Inputs, options: Any) -> None:
        super().__init__(inputs, options)
        self.frame_counts = [expert.max_rows for expert in inputs.experts if expert.keep == "frames"]
        self.pairs = len(self.frame_counts)

    @classmethod
    def choose_inputs(cls, features: Features, options: Any) -> Inputs:
        features.pair("Scoring without training")
        if others := {*features.chosen_texts, *features.chosen_experts}.difference(features.pairs()):
            raise InputError(
                f"Scoring without training uses aligned experts with their text towers, not {some(sorted(others))}. "
                "Leave out --text and --experts."
            )
        return pair_inputs(features, features.pairs())

    def encode_text(self, texts: list[Padded]) -> Embedding:
        return tuple(unit_mean(text) for text in texts[: self.pairs])

    def encode_video(self, experts: list[Padded]) -> Embedding:
        embedding: list[Tensor] = []
        for expert, count in zip(experts, self.frame_counts, strict=False):
            frames, mask = expert.values[:, :count], expert.mask[:, :count]
            missing = count - mask.shape[1]
            frames = pad(normalize(frames, dim=2) * mask[..., None], (0, 0, 0, missing))  # (V, T, D)
            # <t, v> is the sum of the frames' cosines over the length of their sum, so v need not be stored.
            length = frames.sum(dim=1).norm(dim=1, keepdim=True).clamp(min=1e-6)
            embedding += [frames, pad(mask, (0, missing)) / length]
        return tuple(embedding)

    def score(self, text: Embedding, video: Embedding) -> Tensor:
        scores = [_pair_score(text[pair], video[2 * pair], video[2 * pair + 1]) for pair in range(self.pairs)]
        return scores[0] if self.pairs == 1 else torch.stack(scores).mean(dim=0)

    def tower_vectors(self, text: Embedding) -> dict[str, Tensor]:
        return {self.inputs.experts[pair].spec.checkpoint.revision: text[pair] for pair in range(self.pairs)}

    def text_vectors(self, text: Embedding) -> Tensor:
        return torch.cat(text, dim=1)

    def video_vectors(self, video: Embedding) -> Tensor:
        return torch.cat([normalize(video[2 * pair].sum(dim=1)) for pair in range(self.pairs)], dim=1) / self.pairs

    def peak_vectors(self, video: Embedding) -> tuple[Tensor, Tensor]:
        """One for each frame, since a pair's score is at most the best of <t, v + f_k> / 2. Other pairs give v."""
        means, vectors, owners, start = self.video_vectors(video), [], [], 0
        for pair in range(self.pairs):
            frames, shares = video[2 * pair], video[2 * pair + 1]
            own = slice(start, start + frames.shape[2])
            owner, frame = (shares > 0).nonzero().T
            peaks = means[owner]
            peaks[:, own] = (peaks[:, own] + frames[owner, frame] / self.pairs) / 2
            vectors.append(peaks)
            owners.append(owner)
            start = own.stop
        return torch.cat(vectors), torch.cat(owners)

    @property
    def weighs_frames(self) -> bool:
        return type(self).score is WeightedFrames.score

    def formula(self, videos: Sequence[Embedding]) -> str:
        return (
            "The inner product is approximate: it takes the mean frame where the model weights the frames by the "
            "query. With c the cosines of texts.0 and the frames of videos.0 whose videos.1 is above 0, the score is "
            f"sum((softmax({FRAME_SHARPNESS:g} * c) + videos.1) * c) / 2"
            + ("" if self.pairs == 1 else ", averaged with the same of texts.1, videos.2 and videos.3, and so on")
        )


def pair_inputs(features: Features, pairs: Sequence[str]) -> Inputs:
    """Each pair's text tower, and as many frame vectors as its expert takes of a video."""
    experts = []
    for name in pairs:
        frames = features.pins.experts[name].settings.get("frames", FRAME_VECTORS)
        experts.append(features.expert(name, keep="frames", max_rows=frames))
    return Inputs(tuple(map(features.text, pairs)), tuple(experts))


def unit_mean(rows: Padded) -> Tensor:
    return normalize((rows.values * rows.mask[..., None]).sum(dim=1))


def _pair_score(vectors: Tensor, frames: Tensor, shares: Tensor) -> Tensor:
    shares = shares[:, : frames.shape[1]]
    cosines = frame_products(frames, vectors)  # (V, T, Q)
    padding = torch.where(shares > 0, 0.0, -1e4)[..., None]
    weights = torch.add(padding, cosines, alpha=FRAME_SHARPNESS).softmax(dim=1) + shares[..., None]
    return (weights * cosines).sum(dim=1).T / 2
