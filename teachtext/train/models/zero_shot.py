"""An aligned pair of towers, used as they are."""

from torch import Tensor
from torch.nn.functional import normalize

from teachtext.train.architecture import Architecture
from teachtext.train.models.scorer import Embedding, Scorer, inner_products
from teachtext.train.tensors import Padded


class ZeroShot(Scorer):
    """The cosine of a caption and the mean of a video's unit frame vectors."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()

    def encode_text(self, texts: list[Padded]) -> Embedding:
        return (normalize(texts[0].values[:, 0]),)

    def encode_video(self, experts: list[Padded]) -> Embedding:
        return (normalize(experts[0].values[:, 0]),)

    def score(self, text: Embedding, video: Embedding) -> Tensor:
        return inner_products(text[0], video[0])
