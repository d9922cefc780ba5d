"""Mixture of Embedding Experts (Miech et al., 2018) and Collaborative Experts (Liu et al., 2019)."""

from abc import abstractmethod

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, mish

from teachtext.store.cache import Cache
from teachtext.train.architecture import Architecture
from teachtext.train.config import TrainConfig
from teachtext.train.data import Examples
from teachtext.train.models.layers import BlockLinear, Gate, Layout, MaskedBatchNorm, WideLinear
from teachtext.train.models.pooling import Pool, TextPool
from teachtext.train.models.scorer import Embedding, Scorer, inner_products
from teachtext.train.tensors import Padded


class Mixture(Scorer):
    """A caption gives a unit vector and a weight for each expert. The score is the weighted mean of the
    cosines, over the experts that the video has. Subclasses differ in the video side alone.
    """

    def __init__(self, architecture: Architecture, widths: list[int], dropout: float = 0.0) -> None:
        super().__init__()
        fusion = {name: architecture.settings[name] for name in architecture.settings.keys() & {"fuse", "by_token"}}
        self.layout = Layout(widths)
        self.text_pool = TextPool(architecture.texts, **fusion)
        self.text_projection = WideLinear(self.text_pool.width, sum(widths))
        self.text_gate = Gate(widths)
        self.text_dropout, self.text_weights = nn.Dropout(dropout), nn.Linear(self.text_pool.width, len(widths))

    def start(self, examples: Examples, config: TrainConfig, cache: Cache) -> None:
        if config.standardize:
            self.text_pool.fit(examples.queries.texts)

    def encode_text(self, texts: list[Padded]) -> Embedding:
        pooled = self.text_pool(texts)
        weights = self.text_weights(self.text_dropout(pooled)).float().softmax(dim=1)  # (B, E)
        return self.layout.unit(self.text_gate(self.text_projection(pooled)), weights), weights

    def score(self, text: Embedding, video: Embedding) -> Tensor:
        (text_vectors, weights), (video_vectors, present) = text, video
        return inner_products(text_vectors, video_vectors) / (weights @ present.T).clamp(min=1e-12)

    def expert_weights(self, text: Embedding) -> Tensor:
        return text[1]


class GatedMixture(Mixture):
    """Each expert is pooled over time, projected and gated."""

    def __init__(self, architecture: Architecture, widths: list[int]) -> None:
        super().__init__(architecture, widths)
        self.pools = nn.ModuleList(Pool(expert) for expert in architecture.experts)
        self.projection = BlockLinear([expert.pooled_width for expert in architecture.experts], widths)
        self.gate = Gate(widths)

    @abstractmethod
    def gated(self, projected: Tensor, present: Tensor, mask: Tensor) -> Tensor:
        """Gate (B, channels) projected experts. `present` is (B, E); `mask` is the same for each channel."""

    def start(self, examples: Examples, config: TrainConfig, cache: Cache) -> None:
        super().start(examples, config, cache)
        for pool, items in zip(self.pools if config.standardize else (), examples.gallery.experts, strict=False):
            assert isinstance(pool, Pool)
            pool.standard.fit([items])

    def encode_video(self, experts: list[Padded]) -> Embedding:
        present = torch.stack([expert.mask[:, 0] for expert in experts], dim=1)  # (B, E)
        pooled = torch.cat([pool(expert) for pool, expert in zip(self.pools, experts, strict=True)], dim=1)
        gated = self.gated(self.projection(pooled), present, self.layout.spread(present) > 0)
        return self.layout.unit(gated, present), present.float()


class MixtureOfExperts(GatedMixture):
    """Each expert keeps its own width, and is gated by itself alone."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture, [expert.width for expert in architecture.experts])

    def gated(self, projected: Tensor, present: Tensor, mask: Tensor) -> Tensor:
        return self.gate(projected, mask)


class CollaborativeExperts(GatedMixture):
    """Experts share one width, and each is gated by its relations to all that the video has."""

    def __init__(self, architecture: Architecture) -> None:
        width, count = architecture.width, len(architecture.experts)
        super().__init__(architecture, [width] * count)
        self.pair, self.pair_norm = nn.Linear(2 * width, width), MaskedBatchNorm(width)
        self.hidden, self.hidden_norm = nn.Linear(width, width), MaskedBatchNorm(width)
        self.relation, self.relation_norm = nn.Linear(width, width), MaskedBatchNorm(count * width)

    def gated(self, projected: Tensor, present: Tensor, mask: Tensor) -> Tensor:
        unit = self.layout.unit(projected)
        experts = unit.unflatten(1, (present.shape[1], -1))  # (B, E, D)
        pairs = present[:, :, None] & present[:, None, :]  # (B, E, E)
        # The relation network's first layer is a sum of a term for each member of a pair, and its last layer
        # commutes with the mean over partners. So only the middle one runs on all E * E pairs.
        member, partner = (linear(experts, half) for half in self.pair.weight.chunk(2, dim=1))
        hidden = ((member + self.pair.bias)[:, :, None] + partner[:, None, :]).flatten(0, 2)
        hidden = mish(self.pair_norm(hidden, pairs.view(-1, 1)))
        hidden = mish(self.hidden_norm(self.hidden(hidden), pairs.view(-1, 1))).unflatten(0, pairs.shape)
        shares = pairs / pairs.sum(dim=2, keepdim=True).clamp(min=1)
        relations = self.relation((hidden * shares[..., None]).sum(dim=2)).flatten(1)  # (B, E * D)
        return self.gate(unit, mask, self.relation_norm(relations, mask))
