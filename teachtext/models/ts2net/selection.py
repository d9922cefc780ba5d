"""Token selection: the best patches of each frame, and a transformer over those of the whole video."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, one_hot

from teachtext.models.ts2net.towers import blocks, copy_weights

SAMPLES, NOISE = 500, 0.05
BLOCKS = 4
DEVIATION = 0.02


def top_patches(scores: Tensor, count: int) -> Tensor:
    """The positions of the highest scores along the last axis, in ascending order."""
    return scores.topk(count, sorted=False).indices.sort().values


class PerturbedTopK(torch.autograd.Function):
    """(N, P) scores to (N, K, P) weights: the one-hot rows of the top K, averaged over Gaussian noise on the scores.

    The gradient is an unbiased estimate of that of the expectation (Berthet et al., NeurIPS 2020).
    """

    @staticmethod
    def forward(context: Any, scores: Tensor, count: int, samples: int, deviation: float) -> Tensor:
        frames, patches = scores.shape
        noise = torch.randn(frames, samples, patches, device=scores.device, dtype=scores.dtype)
        chosen = top_patches(scores[:, None].add(noise, alpha=deviation), count).mT  # (N, K, samples)
        context.save_for_backward(noise, chosen)
        context.deviation = deviation
        return scores.new_zeros(frames, count, patches).scatter_add_(2, chosen, scores.new_ones(chosen.shape)) / samples

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        noise, chosen = context.saved_tensors
        gains = gradient.gather(2, chosen).sum(dim=1, keepdim=True)  # (N, 1, samples)
        # Centring lowers the variance. Dividing by one sample fewer makes up for the bias that it brings.
        centred = gains - gains.mean(dim=2, keepdim=True)
        return (centred @ noise)[:, 0] / ((noise.shape[1] - 1) * context.deviation), None, None, None


class Selector(nn.Module):
    """Keeps a frame's class vector, and the `count` patches that score highest beside it."""

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.count, half = count, width // 2
        self.norm = nn.LayerNorm(width)
        self.reduce = nn.Linear(width, half, bias=False)
        self.join = nn.Linear(2 * half, half, bias=False)
        self.rate = nn.Linear(half, 1, bias=False)
        for layer in (self.reduce, self.join, self.rate):
            nn.init.normal_(layer.weight, std=DEVIATION)

    def scores(self, whole: Tensor, patches: Tensor) -> Tensor:
        """(N, P) scores in [-1, 1], from (N, D) class vectors and (N, P, D) patches."""
        whole, patches = (gelu(self.reduce(self.norm(tokens))) for tokens in (whole, patches))
        # A product with [patch; class] is two products, and the second is the same for all of a frame's patches.
        of_patch, of_whole = self.join.weight.chunk(2, dim=1)
        return self.rate(gelu(patches @ of_patch.T + (whole @ of_whole.T)[:, None]))[..., 0].float().tanh()

    def forward(self, whole: Tensor, patches: Tensor) -> Tensor:
        """(N, 1 + K, D) tokens."""
        scores = self.scores(whole, patches)
        if self.training:
            weights = PerturbedTopK.apply(scores, self.count, SAMPLES, NOISE)
        else:
            weights = one_hot(top_patches(scores, self.count), scores.shape[1])
        return torch.cat([whole[:, None], weights.to(patches.dtype) @ patches], dim=1).float()


class SelectionTransformer(nn.Module):
    """Blocks of the text tower's kind, over the selected tokens of all of a video's frames."""

    def __init__(self, config: Any, width: int, tokens: int) -> None:
        super().__init__()
        tower = deepcopy(config.text_config)
        tower.hidden_size = width
        self.blocks = blocks(config.model_type, tower, min(BLOCKS, tower.num_hidden_layers))
        self.positions = nn.Parameter(DEVIATION * torch.randn(tokens, width))

    @torch.no_grad()
    def start(self, backbone: Any) -> None:
        """Begin as the first blocks of the text tower, if that has the joint width."""
        tower = backbone.text_model
        positions = tower.embeddings.position_embedding.weight[: len(self.positions)]
        if positions.shape[1] == self.positions.shape[1]:
            self.positions[: len(positions)] = positions
            copy_weights((self.blocks, tower.encoder.layers[: len(self.blocks)]))

    def forward(self, selected: Tensor, mask: Tensor) -> Tensor:
        """The (V, T, D) outputs at the class vectors of (V, T, 1 + K, D) tokens, with a (V, T) mask of frames."""
        per_frame, tokens = selected.shape[2], selected.flatten(1, 2)
        tokens = tokens + self.positions[: tokens.shape[1]]
        keys = mask.repeat_interleave(per_frame, dim=1)[:, None, None]  # (V, 1, 1, tokens)
        for block in self.blocks:
            tokens = block(tokens, keys)
        return tokens[:, ::per_frame]
