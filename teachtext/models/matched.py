"""A light text side that has learnt to stand in for the aligned towers, and scores against the same frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, normalize

from teachtext.base.errors import InputError
from teachtext.base.options import option
from teachtext.batches.inputs import Inputs
from teachtext.batches.tensors import Padded, Ragged
from teachtext.models.base import Embedding, Model
from teachtext.models.features import Features
from teachtext.models.pooling import Standard
from teachtext.models.ridge import Ridge
from teachtext.models.weighted_frames import WeightedFrames, pair_inputs

MAX_TOKENS = 40


class Matched(WeightedFrames):
    """Each tower's vector is a linear map of the mean over a caption's tokens x of [x, gelu(H x)].

    H starts at random, and the map as the ridge regression onto the teachers' vectors.
    """

    @dataclass(frozen=True, kw_only=True)
    class Options(Model.Options):
        width: int = option(2048, "Width of the hidden layer.", ge=1, le=16384)

    defaults: ClassVar = {
        "epochs": 30,
        "learning_rate": 1e-5,
        "weight_decay": 0.0,
        "scale": 100.0,
        "distill_loss": "match",
    }
    learns = starts_trained = imitates = True
    starts_as_search = False

    def __init__(self, inputs: Inputs, options: Options) -> None:
        super().__init__(inputs, options)
        self.readers = nn.ModuleList(_Reader(text.width, options.width) for text in inputs.texts)
        self.widths = [expert.width for expert in inputs.experts]
        self.projection = nn.Linear(sum(text.width + options.width for text in inputs.texts), sum(self.widths))

    @classmethod
    def suits(cls, features: Features) -> bool:
        towers = features.pins.aligned()
        light = bool(features.chosen_texts) and set(features.chosen_texts).isdisjoint(towers)
        return light and bool(towers) and set(features.chosen_experts) <= set(towers)

    @classmethod
    def choose_inputs(cls, features: Features, options: Any) -> Inputs:
        if not cls.suits(features):
            raise InputError(
                "The matched model needs an aligned expert and no other, and --text with an embedding that is not its "
                f"tower. For one, run: teachtext extract {features.dataset} --text minilm"
            )
        pairs = features.choose([], features.chosen_experts).pairs()
        texts = tuple(features.text(name, keep="first", max_rows=MAX_TOKENS) for name in features.chosen_texts)
        return Inputs(texts, pair_inputs(features, pairs).experts)

    @classmethod
    def teacher_texts(cls, features: Features, text: str) -> list[str]:
        return []

    @torch.no_grad()
    def imitate(self, texts: Sequence[Ragged], targets: Mapping[str, Tensor]) -> None:
        for reader, text in zip(self.readers, texts, strict=True):
            assert isinstance(reader, _Reader)
            reader.standard.fit([text], _unit_rows)
        device, size = self.projection.weight.device, self.projection.in_features
        wanted = torch.cat([targets[expert.spec.checkpoint.revision] for expert in self.inputs.experts], dim=1)
        ridge = Ridge(size, wanted.shape[1], device)
        for index in torch.arange(len(wanted), device=device).split(texts[0].batch_size):
            ridge.add(self._features([text.take(index) for text in texts]), wanted[index.to(wanted.device)].to(device))
        weight, bias = ridge.solve()
        self.projection.weight.copy_(weight.T)
        self.projection.bias.copy_(bias)

    def encode_text(self, texts: list[Padded]) -> Embedding:
        return tuple(normalize(part) for part in self.projection(self._features(texts)).split(self.widths, dim=1))

    def _features(self, texts: list[Padded]) -> Tensor:
        return torch.cat([reader(text) for reader, text in zip(self.readers, texts, strict=True)], dim=1)


class _Reader(nn.Module):
    """From a caption's (B, T, D) rows to (B, D + width)."""

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(size, width)
        nn.init.normal_(self.hidden.weight, std=size**-0.5)
        self.standard = Standard(size)

    def forward(self, text: Padded) -> Tensor:
        rows = self.standard(_unit_rows([text]).values)
        shares = text.mask / text.mask.sum(dim=1, keepdim=True).clamp(min=1)  # (B, T)
        return (torch.cat([rows, gelu(self.hidden(rows))], dim=2) * shares[..., None]).sum(dim=1)


def _unit_rows(texts: list[Padded]) -> Padded:
    return Padded(normalize(texts[0].values, dim=2), texts[0].mask)
