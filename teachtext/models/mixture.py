"""What the mixtures of experts share: their text side, their score, and the pooling of each expert over time."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from teachtext.base.errors import InputError
from teachtext.base.files import text_key
from teachtext.base.options import derived, flag, option
from teachtext.batches.inputs import Input, Inputs
from teachtext.batches.loader import Examples
from teachtext.batches.tensors import Padded
from teachtext.models.base import Embedding, Model, inner_products
from teachtext.models.features import Features
from teachtext.models.layers import BlockLinear, Gate, Layout, WideLinear
from teachtext.models.pooling import Pool, TextPool
from teachtext.store.cache import Cache

SPREAD_ROWS = 128
SEQUENCES = ("sound", "speech", "ocr")  # These go through NetVLAD. Options that hold three numbers follow this order.


class Mixture(Model):
    """A caption gives a unit vector and a weight for each expert. The score is the weighted mean of the
    cosines, over the experts that the video has. Subclasses differ in the video side alone.
    """

    @dataclass(frozen=True, kw_only=True)
    class Options(Model.Options):
        text_clusters: int = option(8, "NetVLAD clusters over a caption's tokens.", ge=1, le=1024)
        text_ghosts: int = option(1, "Ghost clusters over a caption's tokens.", ge=0, le=1024)
        max_tokens: int = option(128, "A caption keeps this many of its first tokens.", ge=1)
        fuse: Literal["concat", "mean"] = option("concat", "How several --text embeddings are joined.")
        standardize: bool = option(True, "Give each input channel mean 0 and deviation 1 on the training data.")
        by_token: bool = derived(False)

        def unused(self, inputs: Inputs) -> dict[str, str]:
            unused = {"fuse": "with one text embedding"} if len(inputs.texts) == 1 else {}
            if not any(text.clusters for text in inputs.texts):
                unused |= dict.fromkeys(("text_clusters", "text_ghosts", "max_tokens"), "with one row for a caption")
            return unused

    replayable, score_uses_weights = True, False

    def __init__(self, inputs: Inputs, options: Options, widths: list[int], dropout: float = 0.0) -> None:
        super().__init__(inputs, options)
        self.layout = Layout(widths)
        self.text_pool = TextPool(inputs.texts, options.fuse, options.by_token)
        self.text_projection = WideLinear(self.text_pool.width, sum(widths))
        self.text_gate = Gate(widths)
        self.text_dropout, self.text_weights = nn.Dropout(dropout), nn.Linear(self.text_pool.width, len(widths))

    @classmethod
    def choose_inputs(cls, features: Features, options: Options) -> Inputs:
        tokens = {"max_rows": options.max_tokens, "clusters": options.text_clusters, "ghosts": options.text_ghosts}
        texts = []
        for name in features.texts():
            shape: dict[str, Any] = {"keep": "first", **tokens} if features.pins.text[name].modality == "tokens" else {}
            texts.append(features.text(name, **shape))
        if options.fuse == "mean" and len({text.pooled_width for text in texts}) > 1:
            widths = ", ".join(f"{text.name} pools to {text.pooled_width}" for text in texts)
            raise InputError(f"--fuse mean needs text embeddings of one width ({widths}). Use --fuse concat.")
        experts = [cls.expert_input(features, name, options) for name in features.experts()]
        # In order of width, experts of one shape are neighbours and share a batched product.
        return Inputs(tuple(texts), tuple(sorted(experts, key=lambda expert: expert.pooled_width)))

    @classmethod
    @abstractmethod
    def expert_input(cls, features: Features, name: str, options: Any) -> Input:
        """The shape in which it reads an expert."""

    @classmethod
    def derive(cls, features: Features, inputs: Inputs, options: Options) -> dict[str, Any]:
        """Embeddings that cut the training captions into the same tokens are joined token by token."""
        if len(inputs.texts) == 1 or len({text.clusters for text in inputs.texts}) > 1:
            return {}
        keys = [text_key(caption) for clip in features.training for caption in clip.captions]
        lengths = {features.open(text.spec).lengths_of(keys).tobytes() for text in inputs.texts}
        return {"by_token": len(lengths) == 1}

    def start(self, examples: Examples, cache: Cache) -> None:
        if self.options.standardize:
            self.text_pool.fit(examples.queries.texts)
            self.fit_experts(examples)

    @abstractmethod
    def fit_experts(self, examples: Examples) -> None:
        """Take the statistics that standardise each expert's rows."""

    def encode_text(self, texts: list[Padded]) -> Embedding:
        pooled = self.text_pool(texts)
        weights = self.text_weights(self.text_dropout(pooled)).float().softmax(dim=1)  # (B, E)
        return self.layout.unit(self.text_gate(self.text_projection(pooled)), weights), weights

    def score(self, text: Embedding, video: Embedding) -> Tensor:
        (text_vectors, weights), (video_vectors, present) = text, video
        return inner_products(text_vectors, video_vectors) / (weights @ present.T).clamp(min=1e-12)

    def formula(self, videos: Sequence[Embedding]) -> str | None:
        if all(present.all() for _, present in videos):
            return None
        return (
            "The inner product is the score for a video that has every expert, and too small in size for any other. "
            "The score is (texts.0 @ videos.0.T) / (texts.1 @ videos.1.T)."
        )

    def expert_weights(self, text: Embedding) -> Tensor:
        return text[1]


class PooledMixture(Mixture):
    """Each expert is pooled over time, projected and gated."""

    @dataclass(frozen=True, kw_only=True)
    class Options(Mixture.Options):
        expert_clusters: tuple[int, ...] = option(
            (8, 19, 43), "NetVLAD clusters over sound, speech, OCR.", ge=1, le=1024
        )
        expert_ghosts: int = option(0, "Ghost clusters over sound, speech and OCR.", ge=0, le=1024)
        max_rows: tuple[int, ...] = option(
            (0, 0, 0), "First rows kept of sound, speech, OCR; 0 spreads 128 evenly.", ge=0
        )

        def __post_init__(self) -> None:
            for name in ("expert_clusters", "max_rows"):
                numbers = getattr(self, name)
                if len(numbers) == 1:
                    object.__setattr__(self, name, numbers * len(SEQUENCES))
                elif len(numbers) != len(SEQUENCES):
                    raise InputError(
                        f"{flag(name)} is {numbers}. Use one number, or one each for {', '.join(SEQUENCES)}."
                    )

        def unused(self, inputs: Inputs) -> dict[str, str]:
            unused = super().unused(inputs)
            if not any(expert.clusters for expert in inputs.experts):
                unused |= dict.fromkeys(
                    ("expert_clusters", "expert_ghosts", "max_rows"), "without sound, speech or OCR"
                )
            return unused

    def __init__(self, inputs: Inputs, options: Options, widths: list[int]) -> None:
        super().__init__(inputs, options, widths)
        self.pools = nn.ModuleList(Pool(expert) for expert in inputs.experts)
        self.projection = BlockLinear([expert.pooled_width for expert in inputs.experts], widths)
        self.gate = Gate(widths)

    @classmethod
    def expert_input(cls, features: Features, name: str, options: Options) -> Input:
        if (modality := features.pins.experts[name].modality) not in SEQUENCES:
            return features.expert(name)
        place = SEQUENCES.index(modality)
        return features.expert(
            name,
            keep="first" if options.max_rows[place] else "spread",
            max_rows=options.max_rows[place] or SPREAD_ROWS,
            clusters=options.expert_clusters[place],
            ghosts=options.expert_ghosts,
        )

    def fit_experts(self, examples: Examples) -> None:
        for pool, items in zip(self.pools, examples.gallery.experts, strict=True):
            assert isinstance(pool, Pool)
            pool.standard.fit([items])

    @abstractmethod
    def gated(self, projected: Tensor, present: Tensor, mask: Tensor) -> Tensor:
        """Gate (B, channels) projected experts. `present` is (B, E); `mask` is the same for each channel."""

    def encode_video(self, experts: list[Padded]) -> Embedding:
        present = torch.stack([expert.mask[:, 0] for expert in experts], dim=1)  # (B, E)
        pooled = torch.cat([pool(expert) for pool, expert in zip(self.pools, experts, strict=True)], dim=1)
        gated = self.gated(self.projection(pooled), present, self.layout.spread(present) > 0)
        return self.layout.unit(gated, present), present.float()
