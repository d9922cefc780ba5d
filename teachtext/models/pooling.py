"""From an item's rows to one vector."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from teachtext.batches.inputs import Input
from teachtext.batches.tensors import Padded, Ragged
from teachtext.models.layers import MaskedBatchNorm

ITEMS_FOR_STATISTICS = 2048


class NetVLAD(nn.Module):
    """(B, T, D) rows to (B, clusters * D). Ghost clusters absorb rows and give no output."""

    def __init__(self, width: int, clusters: int, ghosts: int) -> None:
        super().__init__()
        self.assign = nn.Parameter(torch.randn(width, clusters + ghosts) / width**0.5)
        self.centres = nn.Parameter(torch.randn(clusters, width) / width**0.5)
        self.norm = MaskedBatchNorm(clusters + ghosts)

    def forward(self, rows: Tensor, mask: Tensor) -> Tensor:
        logits = self.norm((rows @ self.assign).flatten(0, 1), mask.view(-1, 1)).unflatten(0, mask.shape)
        shares = logits.softmax(dim=-1)[..., : len(self.centres)] * mask[..., None]  # (B, T, K)
        residuals = shares.mT @ rows - shares.sum(dim=1)[..., None] * self.centres  # (B, K, D)
        return normalize(normalize(residuals, dim=-1).flatten(1))


def sample_of(*inputs: Ragged) -> Iterator[list[Padded]]:
    """Batches of enough items for statistics, spread evenly over those that the first input has."""
    real = inputs[0].lengths.nonzero()[:, 0]
    for index in real[:: len(real) // ITEMS_FOR_STATISTICS + 1].split(256) if len(real) else ():
        yield [ragged.take(index) for ragged in inputs]


class Standard(nn.Module):
    """Evens out the channels. A few of GPT-2's are a hundred times the rest, and would decide everything."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, inputs: Sequence[Ragged], join: Callable[[list[Padded]], Padded] = lambda parts: parts[0]) -> None:
        rows = [batch.values[batch.mask] for batch in map(join, sample_of(*inputs))]
        if sum(map(len, rows)) >= 2:
            deviation, mean = torch.std_mean(torch.cat(rows), dim=0)
            if deviation.any():
                self.mean.copy_(mean)
                # A channel that hardly varies in training must not be blown up when it does later.
                self.scale.copy_(1 / deviation.clamp(min=0.1 * deviation.mean()))

    def forward(self, values: Tensor) -> Tensor:
        return torch.addcmul(-self.mean * self.scale, values, self.scale)


class Pool(nn.Module):
    """One input's rows to one vector: NetVLAD, or the single row that loading left."""

    def __init__(self, source: Input) -> None:
        super().__init__()
        self.standard = Standard(source.width)
        self.vlad = NetVLAD(source.width, source.clusters, source.ghosts) if source.clusters else None

    def forward(self, rows: Padded) -> Tensor:
        values = self.standard(rows.values)
        return self.vlad(values, rows.mask) if self.vlad else values[:, 0]


class TextPool(nn.Module):
    """One or more text embeddings to one vector. They are joined token by token, or else once each is pooled."""

    def __init__(self, texts: Sequence[Input], fuse: str, by_token: bool) -> None:
        super().__init__()
        self.fuse, self.by_token = fuse, by_token
        counted = texts if fuse == "concat" else texts[:1]
        joined = replace(texts[0], width=sum(text.width for text in counted))
        self.pools = nn.ModuleList(map(Pool, [joined] if by_token else texts))
        self.width = sum(text.pooled_width for text in counted)

    def fit(self, texts: Sequence[Ragged]) -> None:
        for pool, inputs in zip(self.pools, self._inputs_of_pools(texts), strict=True):
            assert isinstance(pool, Pool)
            pool.standard.fit(inputs, self._joined_tokens)

    def forward(self, texts: list[Padded]) -> Tensor:
        pairs = zip(self.pools, self._inputs_of_pools(texts), strict=True)
        return self._joined([pool(self._joined_tokens(inputs)) for pool, inputs in pairs])

    def _inputs_of_pools(self, texts: Sequence[Any]) -> list[list[Any]]:
        return [list(texts)] if self.by_token else [[text] for text in texts]

    def _joined_tokens(self, texts: list[Padded]) -> Padded:
        length = min(text.mask.shape[1] for text in texts)
        mask = reduce(torch.logical_and, (text.mask[:, :length] for text in texts))
        return Padded(self._joined([text.values[:, :length] for text in texts]), mask)

    def _joined(self, parts: list[Tensor]) -> Tensor:
        if len(parts) == 1:
            return parts[0]
        return torch.cat(parts, dim=-1) if self.fuse == "concat" else torch.stack(parts).mean(dim=0)
