"""The Multi-Modal Transformer (Gabeur et al., ECCV 2020), with NetVLAD over cached tokens in place of a tuned BERT."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from teachtext.base.errors import InputError
from teachtext.base.options import option
from teachtext.batches.inputs import Input, Inputs
from teachtext.batches.loader import Examples
from teachtext.batches.tensors import Padded
from teachtext.models.base import Embedding
from teachtext.models.features import Features
from teachtext.models.mixture import SPREAD_ROWS, Mixture
from teachtext.models.pooling import Standard

HEADS = 4
DROPOUT = 0.1
FEED_FORWARD = 6  # Times the width.
# Temporal indices: 0 marks the leading and aggregate tokens, 1 an unknown time, and 2 the first second.
FIRST_SECOND = 2


class MultiModalTransformer(Mixture):
    """All experts' timed rows attend to each other, and each expert's aggregate token gives its vector.

    That vector exists for a missing expert too, so every video counts as having all of them.
    """

    @dataclass(frozen=True, kw_only=True)
    class Options(Mixture.Options):
        width: int = option(512, "Width that the experts share.", ge=1, le=16384)
        layers: int = option(4, "Transformer layers.", ge=1, le=64)
        video_tokens: int = option(30, "Rows of each expert that the transformer attends to.", ge=1, le=1024)

        def __post_init__(self) -> None:
            if self.width % HEADS:
                raise InputError(f"--width is {self.width}. For mmt, use a multiple of {HEADS}.")

    defaults: ClassVar = {"learning_rate": 5e-4}

    def __init__(self, inputs: Inputs, options: Options) -> None:
        width, experts = options.width, inputs.experts
        super().__init__(inputs, options, [width] * len(experts), DROPOUT)
        self.tokens = options.video_tokens
        self.standards = nn.ModuleList(Standard(expert.width) for expert in experts)
        self.projections = nn.ModuleList(nn.Linear(expert.width, width) for expert in experts)
        # The leading token's, then the experts'.
        self.kinds = nn.Parameter(0.02 * torch.randn(1 + len(experts), width))
        self.times = nn.Parameter(0.02 * torch.randn(FIRST_SECOND + self.tokens, width))
        self.entry = nn.Sequential(nn.LayerNorm(width), nn.Dropout(DROPOUT))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, HEADS, FEED_FORWARD * width, DROPOUT, "gelu", batch_first=True)
            for _ in range(options.layers)
        )

    @classmethod
    def expert_input(cls, features: Features, name: str, options: Options) -> Input:
        return features.expert(name, keep="timed", max_rows=1 + max(SPREAD_ROWS, options.video_tokens))

    def fit_experts(self, examples: Examples) -> None:
        for standard, items in zip(self.standards, examples.gallery.experts, strict=True):
            assert isinstance(standard, Standard)
            standard.fit([items], lambda batch: Padded(batch[0].values[:, 1:, :-1], batch[0].mask[:, 1:]))

    def encode_video(self, experts: list[Padded]) -> Embedding:
        parts = [self._tokens(index, self._subset(expert)) for index, expert in enumerate(experts)]
        leading = (self.kinds[0] + self.times[0]).expand(len(experts[0].mask), 1, -1)
        # The aggregate tokens stand together after the leading one. Attention does not see their order.
        tokens = torch.cat([leading, *(rows[:, :1] for rows, _ in parts), *(rows[:, 1:] for rows, _ in parts)], dim=1)
        masks = [*(mask[:, :1] for _, mask in parts), *(mask[:, 1:] for _, mask in parts)]
        hidden, padding = self.entry(tokens), ~torch.cat([torch.ones_like(masks[0]), *masks], dim=1)
        for block in self.blocks:
            hidden = block(hidden, src_key_padding_mask=padding)
        vectors = normalize(hidden[:, 1 : 1 + len(experts)].float(), dim=2)  # (B, E, D)
        return vectors.flatten(1), torch.ones_like(vectors[..., 0])

    def _subset(self, rows: Padded) -> Padded:
        """The aggregate row and at most `tokens` others: a random few in training, evenly spread ones otherwise."""
        if rows.mask.shape[1] <= 1 + self.tokens:
            return rows
        mask, steps = rows.mask[:, 1:], torch.arange(self.tokens, device=rows.mask.device)
        if self.training:
            index = (torch.rand(mask.shape, device=mask.device) + mask).topk(self.tokens, dim=1).indices
        else:
            index = (2 * steps + 1) * mask.sum(dim=1, keepdim=True).clamp(min=self.tokens) // (2 * self.tokens)
        index = nn.functional.pad(index + 1, (1, 0))
        return Padded(rows.values.take_along_dim(index[..., None], dim=1), rows.mask.gather(1, index))

    def _tokens(self, expert: int, rows: Padded) -> tuple[Tensor, Tensor]:
        features = normalize(self.projections[expert](self.standards[expert](rows.values[..., :-1])), dim=2)
        times = (rows.values[..., -1].long() + FIRST_SECOND).clamp(0, len(self.times) - 1)
        times = times * (torch.arange(times.shape[1], device=times.device) > 0)
        timing = nn.functional.embedding(times, self.times)
        return features * rows.mask[..., None] + self.kinds[1 + expert] + timing, rows.mask
