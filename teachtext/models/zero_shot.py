"""An aligned pair of towers, used as they are."""

from typing import Any, ClassVar

from torch.nn.functional import normalize

from teachtext.base.errors import InputError, some
from teachtext.batches.inputs import Inputs
from teachtext.batches.tensors import Padded
from teachtext.models.base import Embedding, Model
from teachtext.models.features import Features


class ZeroShot(Model):
    """The cosine of a caption and the mean of a video's unit frame vectors."""

    defaults: ClassVar = {"qb_norm": False}
    learns = score_uses_weights = False
    replayable = True

    @classmethod
    def choose_inputs(cls, features: Features, options: Any) -> Inputs:
        name = features.pair("Zero-shot scoring")
        if others := {*features.chosen_texts, *features.chosen_experts} - {name}:
            raise InputError(
                f"Zero-shot scoring uses one aligned expert with its own text tower, not {some(sorted(others))}. "
                "Leave out --text and --experts."
            )
        return Inputs((features.text(name),), (features.expert(name, keep="unit-mean"),))

    def encode_text(self, texts: list[Padded]) -> Embedding:
        return (normalize(texts[0].values[:, 0]),)

    def encode_video(self, experts: list[Padded]) -> Embedding:
        return (normalize(experts[0].values[:, 0]),)
