"""A model of one's own: teachtext train clips --name mine --model my_lab.nets:TwoTowers --hidden 512"""

from dataclasses import dataclass

import torch
from torch import nn
from torch.nn.functional import normalize

from teachtext import Model, option


class TwoTowers(Model):
    """A small network on each side, over the mean row of each feature. The score is their cosine."""

    @dataclass(frozen=True, kw_only=True)
    class Options(Model.Options):
        hidden: int = option(256, "Width of both networks.", ge=1)

    def __init__(self, inputs, options):
        super().__init__(inputs, options)
        self.text = network(sum(text.width for text in inputs.texts), options.hidden)
        self.video = network(sum(expert.width for expert in inputs.experts), options.hidden)

    def encode_text(self, texts):
        return normalize(self.text(joined(texts)))

    def encode_video(self, experts):
        return normalize(self.video(joined(experts)))


def network(width, hidden):
    return nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, hidden))


def joined(features):
    """Each feature has (B, 1, D) values and a (B, 1) mask, which is False where a video lacks it."""
    return torch.cat([normalize(values[:, 0]) * mask[:, :1] for values, mask in features], dim=1)
