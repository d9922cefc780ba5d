"""Choose the features that a model reads, from the user's options and what the dataset has."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from teachtext.base.errors import InputError, MissingFeaturesError, some
from teachtext.datasets.catalog import PICTURE_TOKENS, TEXT_TOKENS, Pins
from teachtext.store.cache import Cache, Feature
from teachtext.train.architecture import Architecture, Input
from teachtext.train.config import ALIGNED, SEQUENCES, TS2NET, ZERO_SHOT, TrainConfig

log = logging.getLogger(__name__)

SPREAD_ROWS = 128
FRAME_VECTORS = 8  # For an aligned expert whose spec names no number of frames.
MMT_HEADS = 4
TS2NET_OPTIONS = ("shift", "selection", "matching", "gated", "top_k")


@dataclass(frozen=True)
class Chooser:
    """Architectures for one dataset. `training` holds the keys of its training videos."""

    dataset: str
    pins: Pins
    cache: Cache
    training: Collection[str] = ()

    @cached_property
    def feature(self) -> Callable[[str, str], Feature]:
        """Opens the feature of a kind ("experts" or "text") and a name, once."""
        return cache(lambda kind, name: self.cache.open(getattr(self.pins, kind)[name]))

    @property
    def texts(self) -> list[str]:
        """The text embeddings that any model can read."""
        return [name for name, spec in self.pins.text.items() if spec.modality != TEXT_TOKENS]

    @property
    def experts(self) -> list[str]:
        """The experts that any model can read."""
        return [name for name, spec in self.pins.experts.items() if spec.modality != PICTURE_TOKENS]

    def default_model(self, texts: Sequence[str], experts: Sequence[str]) -> str:
        """`aligned` wherever the chosen features admit it, and `ts2net` where they are a backbone's tokens."""
        if set(self.pins.backbones()) & {*texts, *(experts or self.experts or self.pins.experts)}:
            return TS2NET
        return ALIGNED if self.pairs(texts, experts) else "ce+"

    def pairs(self, texts: Sequence[str], experts: Sequence[str]) -> list[str]:
        """The aligned experts that are chosen together with their towers. Choosing none means any."""
        return [name for name in self.pins.aligned() if name in (texts or [name]) and name in (experts or [name])]

    def architecture(self, config: TrainConfig, texts: Sequence[str] = (), experts: Sequence[str] = ()) -> Architecture:
        """Without a choice, a model reads the aligned tower or else the first text, and every expert it can learn."""
        for kind, names in (("text", texts), ("experts", experts)):
            pinned = getattr(self.pins, kind)
            if unknown := [name for name in names if name not in pinned]:
                raise MissingFeaturesError(
                    f"The dataset {self.dataset!r} has no {kind}/{unknown[0]} (it has: {some(pinned, 20)}). "
                    f"Run: teachtext extract {self.dataset} --{kind} {','.join(unknown)}"
                )
        special = {ZERO_SHOT: self._zero_shot, ALIGNED: self._aligned, TS2NET: self._ts2net}
        choose = special.get(config.model, self._mixture)
        return choose(config, list(dict.fromkeys(texts)), list(dict.fromkeys(experts)))

    def _zero_shot(self, config: TrainConfig, texts: list[str], experts: list[str]) -> Architecture:
        name = self._pair("Zero-shot scoring", texts, experts)
        if others := {*texts, *experts} - {name}:
            raise InputError(
                f"Zero-shot scoring uses one aligned expert with its own text tower, not {some(sorted(others))}. "
                "Leave out --text and --experts."
            )
        text, expert = self._input("text", name), self._input("experts", name, keep="unit-mean")
        return Architecture(model=ZERO_SHOT, texts=(text,), experts=(expert,))

    def _aligned(self, config: TrainConfig, texts: list[str], experts: list[str]) -> Architecture:
        """The aligned pair comes first. Any other feature feeds only the learned correction."""
        name = self._pair("The aligned model", texts, experts)
        frames = self.pins.experts[name].settings.get("frames", FRAME_VECTORS)
        return Architecture(
            model=ALIGNED,
            texts=tuple(self._input("text", text) for text in [name, *sorted({*texts} - {name})]),
            experts=(
                self._input("experts", name, keep="frames", max_rows=frames),
                *(
                    self._input("experts", expert, keep="unit-mean")
                    for expert in self._learnable(experts)
                    if expert != name
                ),
            ),
        )

    def _ts2net(self, config: TrainConfig, texts: list[str], experts: list[str]) -> Architecture:
        from teachtext.train.models.ts2net.towers import backbone_config

        if not (backbones := self.pins.backbones()):
            raise MissingFeaturesError(
                f"ts2net trains on a backbone's cached tokens, and {self.dataset!r} has none. "
                f"Run: teachtext extract {self.dataset} --experts siglip-tokens"
            )
        name, *others = {*texts, *experts} or backbones[:1]
        if others or name not in backbones:
            raise InputError(
                "ts2net reads the tokens of one backbone and nothing else. Leave out --text and --experts, or have "
                f"them name one of: {some(backbones)}."
            )
        video, text = self.pins.experts[name], self.pins.text[name]
        backbone = backbone_config(record := video.checkpoint.config(self.cache.fingerprints))
        patches = (backbone.vision_config.image_size // backbone.vision_config.patch_size) ** 2
        if config.selection and config.top_k > patches:
            raise InputError(f"--top-k is {config.top_k}, and a frame of {name} has {patches} patches. Use fewer.")
        # SigLIP attends to its padding, so its captions cannot be cut.
        tokens = config.max_tokens if backbone.model_type == "clip" else backbone.text_config.max_position_embeddings
        frames, widths = video.settings["frames"], [self.feature(kind, name).width for kind in ("text", "experts")]
        return Architecture(
            model=TS2NET,
            texts=(Input(name=name, spec=text, width=widths[0], keep="ends", max_rows=tokens),),
            experts=(Input(name=name, spec=video, width=widths[1], keep="spread", max_rows=frames),),
            settings={"backbone": record, **{option: getattr(config, option) for option in TS2NET_OPTIONS}},
        )

    def _mixture(self, config: TrainConfig, texts: list[str], experts: list[str]) -> Architecture:
        texts = sorted(texts) or [*self.pins.aligned(), *self.texts][:1]
        if not texts:
            raise MissingFeaturesError(
                f"{self.dataset!r} has no text embedding. Run: teachtext extract {self.dataset} --text gpt2"
            )
        inputs = tuple(self._text(name, config) for name in texts)
        settings = self._fusion(inputs, config.fuse) if len(inputs) > 1 else {}
        if config.model == "mmt":
            if config.width % MMT_HEADS:
                raise InputError(f"--width is {config.width}. For mmt, use a multiple of {MMT_HEADS}.")
            settings |= {"layers": config.layers, "heads": MMT_HEADS, "tokens": config.video_tokens}
        # In order of width, experts of one shape are neighbours and share a batched product.
        chosen = sorted(
            (self._expert(name, config) for name in self._learnable(experts)), key=lambda expert: expert.pooled_width
        )
        return Architecture(
            model=config.model, texts=inputs, experts=tuple(chosen), width=config.width, settings=settings
        )

    def _pair(self, subject: str, texts: list[str], experts: list[str]) -> str:
        if not (aligned := self.pins.aligned()):
            raise MissingFeaturesError(
                f"{subject} needs an aligned expert, and {self.dataset!r} has none. Use another model, or run: "
                f"teachtext extract {self.dataset} --experts siglip"
            )
        if not (pairs := self.pairs(texts, experts)):
            raise InputError(
                f"{subject} needs one aligned expert with its own text tower. Leave out --text and --experts, or "
                f"have both name one of: {some(aligned)}."
            )
        return pairs[0]

    def _learnable(self, experts: list[str]) -> list[str]:
        """What no training video has would be scored with random weights. What is still missing, loading names."""
        if not (experts or self.experts) and self.pins.experts:
            raise MissingFeaturesError(
                f"{self.dataset!r} has only tokens, which ts2net alone reads. "
                f"For another model, run: teachtext extract {self.dataset} --experts siglip"
            )
        counts = {name: self.feature("experts", name).coverage(self.training) for name in experts or self.experts}
        unlearnable = [name for name, coverage in counts.items() if coverage["cached"] + coverage["missing"] < 2]
        if len(unlearnable) == len(counts) or (experts and unlearnable):
            raise MissingFeaturesError(
                f"Fewer than two training videos of {self.dataset!r} have these experts ({some(unlearnable)}). "
                f"Choose other --experts, or see: teachtext status {self.dataset}"
            )
        if unlearnable:
            log.warning("The model leaves out %s, which fewer than two training videos have.", some(unlearnable, 20))
        return sorted(counts.keys() - unlearnable)

    def _input(self, kind: str, name: str, **shape: Any) -> Input:
        if name not in (self.texts if kind == "text" else self.experts):
            raise InputError(f"{kind}/{name} holds tokens that only --model ts2net reads. Choose another --{kind}.")
        return Input(name=name, spec=getattr(self.pins, kind)[name], width=self.feature(kind, name).width, **shape)

    def _text(self, name: str, config: TrainConfig) -> Input:
        if self.pins.text[name].modality != "tokens":
            return self._input("text", name)
        clusters, ghosts = config.text_clusters, config.text_ghosts
        return self._input("text", name, keep="first", max_rows=config.max_tokens, clusters=clusters, ghosts=ghosts)

    def _expert(self, name: str, config: TrainConfig) -> Input:
        modality = self.pins.experts[name].modality
        if config.model == "mmt":
            return self._input("experts", name, keep="timed", max_rows=1 + max(SPREAD_ROWS, config.video_tokens))
        if modality not in SEQUENCES:
            return self._input("experts", name)
        rows, clusters = (option[SEQUENCES.index(modality)] for option in (config.max_rows, config.expert_clusters))
        shape = {"keep": "first", "max_rows": rows} if rows else {"keep": "spread", "max_rows": SPREAD_ROWS}
        return self._input("experts", name, clusters=clusters, ghosts=config.expert_ghosts, **shape)

    def _fusion(self, texts: Sequence[Input], fuse: str) -> dict[str, Any]:
        """Embeddings that share a tokeniser are joined token by token, and others after pooling."""
        if fuse == "mean" and len({text.pooled_width for text in texts}) > 1:
            widths = ", ".join(f"{text.name} pools to {text.pooled_width}" for text in texts)
            raise InputError(f"--fuse mean needs text embeddings of one width ({widths}). Use --fuse concat.")
        first, *others = (self.feature("text", text.name).lengths for text in texts)
        same_tokens = all(first.get(key, length) == length for other in others for key, length in other.items())
        return {"fuse": fuse, "by_token": same_tokens and len({text.clusters for text in texts}) == 1}
