"""Collaborative Experts as it is usually written: a module per expert, and a pass through g for each pair."""

import torch
from torch import nn
from torch.nn.functional import normalize


class NetVLAD(nn.Module):
    def __init__(self, source):
        super().__init__()
        self.assign, self.centres = (
            nn.Parameter(tensor.detach().clone()) for tensor in (source.assign, source.centres)
        )
        self.norm = nn.BatchNorm1d(self.assign.shape[1])

    def forward(self, rows, mask):
        shares = rows.new_zeros(*mask.shape, self.assign.shape[1])
        shares[mask] = self.norm(rows[mask] @ self.assign).softmax(dim=1)
        shares = shares[..., : len(self.centres)]
        residuals = shares.mT @ rows - shares.sum(dim=1)[..., None] * self.centres
        return normalize(normalize(residuals, dim=2).flatten(1))


def linear(weight, bias):
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.weight, layer.bias = (nn.Parameter(tensor.detach().contiguous().clone()) for tensor in (weight, bias))
    return layer


def unstacked(block, width):
    matrices = [matrix for stack in block.weights for matrix in stack]
    return [linear(matrix.T, bias) for matrix, bias in zip(matrices, block.bias.split(width), strict=True)]


class PlainCE(nn.Module):
    """Starts with the weights of an untrained teachtext model, so that their scores can be compared."""

    def __init__(self, source, width):
        super().__init__()

        def with_norm(layers):
            return nn.ModuleList(nn.Sequential(layer, nn.BatchNorm1d(width)) for layer in layers)

        text = source.text_projection
        self.text_vlad = NetVLAD(source.text_pool.pools[0].vlad)
        self.text = nn.ModuleList(map(linear, text.weight.split(width), text.bias.split(width), strict=False))
        self.text_gates = with_norm(unstacked(source.text_gate.linear, width))
        self.weights = linear(source.text_weights.weight, source.text_weights.bias)
        self.vlads = nn.ModuleList(NetVLAD(pool.vlad) if pool.vlad else None for pool in source.pools)
        self.video = nn.ModuleList(unstacked(source.projection, width))
        self.video_gates = with_norm(unstacked(source.gate.linear, width))
        self.relation_norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in self.video)
        first, second, third = (
            linear(layer.weight, layer.bias) for layer in (source.pair, source.hidden, source.relation)
        )
        self.g = nn.Sequential(first, nn.BatchNorm1d(width), nn.Mish(), second, nn.BatchNorm1d(width), nn.Mish(), third)

    def forward(self, text, experts):
        pooled = self.text_vlad(*text)
        weights = self.weights(pooled).softmax(dim=1)
        units = [
            normalize(project(vlad(*expert) if vlad else expert[0][:, 0]))
            for project, vlad, expert in zip(self.video, self.vlads, experts, strict=True)
        ]
        scores = 0
        for index, unit in enumerate(units):
            relation = sum(self.g(torch.cat([unit, other], dim=1)) for other in units) / len(units)
            video = normalize(unit * (self.relation_norms[index](relation) + self.video_gates[index](unit)).sigmoid())
            projected = self.text[index](pooled)
            caption = normalize(projected * self.text_gates[index](projected).sigmoid())
            scores = scores + weights[:, index, None] * (caption @ video.T)
        return scores
