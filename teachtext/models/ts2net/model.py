"""The model: both towers, token selection and frame-weighted matching.

Its layers come from transformers, which takes seconds to import. So they are imported when a model is built.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from teachtext.base.errors import InputError, MissingFeaturesError, some
from teachtext.base.options import derived, option
from teachtext.batches.inputs import Inputs
from teachtext.batches.loader import Examples
from teachtext.batches.tensors import Padded
from teachtext.models.base import Embedding, Group, Model, inner_products
from teachtext.models.features import Features
from teachtext.store.cache import Cache

FRAME_SHARPNESS = 4.0
MAX_LOG_SCALE = math.log(100)
GATE_RATE = 10.0  # Times the learning rate. A gate has to travel towards 1, and a weight only by hundredths.


class TS2Net(Model):
    """With its gates at zero, or without shift and selection, a frame's vector is the backbone's own."""

    @dataclass(frozen=True, kw_only=True)
    class Options(Model.Options):
        shift: bool = option(True, "Shift tokens between neighbouring frames.")
        selection: bool = option(True, "Select tokens, and pass them through the selection transformer.")
        matching: bool = option(True, "Weight frames by the query, in place of their mean.")
        gated: bool = option(True, "Bring the shift and the new layers in through gates that start at zero.")
        top_k: int = option(3, "Patches selected in each frame.", ge=1)
        backbone_rate: float = option(1e-5, "The highest rate of pretrained weights; 0 freezes them.", ge=0)
        max_tokens: int = option(128, "A caption keeps this many of its first tokens.", ge=1)
        backbone: dict[str, Any] | None = derived(None)  # Its config.json.

        def __post_init__(self) -> None:
            if not (self.backbone_rate or self.selection or (self.shift and self.gated)):
                raise InputError("With these options ts2net has nothing to train. Give a --backbone-rate above 0.")

        def unused(self, inputs: Inputs) -> dict[str, str]:
            unused = {"scale": "with --model ts2net, which learns it"}
            if not self.selection:
                unused["top_k"] = "with --no-selection"
            if not (self.selection or self.shift):
                unused["gated"] = "with --no-shift and --no-selection"
            if self.backbone and self.backbone["model_type"] != "clip":
                unused["max_tokens"] = "with SigLIP, whose captions cannot be cut"
            return unused

    defaults: ClassVar = {"epochs": 5, "batch_size": 16, "learning_rate": 1e-4, "weight_decay": 0.2, "clip_norm": 1.0}
    per_frame, score_uses_weights = True, False

    def __init__(self, inputs: Inputs, options: Options) -> None:
        from teachtext.models.ts2net.selection import SelectionTransformer, Selector
        from teachtext.models.ts2net.towers import SHIFTED_BLOCKS, PictureTower, TextTower, backbone_config

        super().__init__(inputs, options)
        (text,), (video,), config = inputs.texts, inputs.experts, backbone_config(options.backbone or {})
        self.starts_trained = options.gated or not (options.shift or options.selection)
        self.frames = video.max_rows
        self.picture = PictureTower(config, video.spec.settings["frozen"])
        width = self.picture.width
        self.text = TextTower(config, text.spec.settings["frozen"], width)
        self.log_scale = nn.Parameter(torch.zeros(()))
        self.shifts = min(SHIFTED_BLOCKS, len(self.picture.blocks)) if options.shift else 0
        self.gates = nn.ParameterDict()
        if options.gated and self.shifts:
            self.gates["shift"] = torch.zeros(self.shifts, self.picture.hidden)
        self.selects = options.selection
        if self.selects:
            self.selector = Selector(width, options.top_k)
            self.transformer = SelectionTransformer(config, width, self.frames * (1 + options.top_k))
            if options.gated:
                self.gates["selection"] = torch.zeros(width)

    @classmethod
    def suits(cls, features: Features) -> bool:
        experts = features.chosen_experts or features.all_experts or features.pins.experts
        return any(name in experts or name in features.chosen_texts for name in features.pins.backbones())

    @classmethod
    def teacher_texts(cls, features: Features, text: str) -> list[str]:
        return []

    @classmethod
    def choose_inputs(cls, features: Features, options: Options) -> Inputs:
        from teachtext.models.ts2net.towers import backbone_config

        if not (backbones := features.pins.backbones()):
            raise MissingFeaturesError(
                f"ts2net trains on a backbone's cached tokens, and {features.dataset!r} has none. "
                f"Run: teachtext extract {features.dataset} --experts siglip-tokens"
            )
        name, *others = {*features.chosen_texts, *features.chosen_experts} or backbones[:1]
        if others or name not in backbones:
            raise InputError(
                "ts2net reads the tokens of one backbone and nothing else. Leave out --text and --experts, or have "
                f"them name one of: {some(backbones)}."
            )
        spec = features.pins.experts[name]
        backbone = backbone_config(spec.checkpoint.config(features.cache.fingerprints))
        patches = (backbone.vision_config.image_size // backbone.vision_config.patch_size) ** 2
        if options.selection and options.top_k > patches:
            raise InputError(f"--top-k is {options.top_k}, and a frame of {name} has {patches} patches. Use fewer.")
        # SigLIP attends to its padding, so its captions cannot be cut.
        tokens = options.max_tokens if backbone.model_type == "clip" else backbone.text_config.max_position_embeddings
        text = features.text(name, tokens=True, keep="ends", max_rows=tokens)
        video = features.expert(name, tokens=True, keep="spread", max_rows=spec.settings["frames"])
        return Inputs((text,), (video,))

    @classmethod
    def derive(cls, features: Features, inputs: Inputs, options: Options) -> dict[str, Any]:
        return {"backbone": inputs.experts[0].spec.checkpoint.config(features.cache.fingerprints)}

    def start(self, examples: Examples, cache: Cache) -> None:
        from teachtext.base.pretrained import Frozen

        backbone = Frozen(self.inputs.experts[0].spec.checkpoint.folder(cache.fingerprints), "cpu", "float32").model
        for tower in (self.picture, self.text):
            tower.start(backbone)
            tower.requires_grad_(self.options.backbone_rate > 0)
        if self.selects:
            self.transformer.start(backbone)
        nn.init.constant_(self.log_scale, min(backbone.logit_scale.item(), MAX_LOG_SCALE))

    def parameter_groups(self, rate: float, decay: float) -> list[Group]:
        """Only matrices decay: no bias, gain, gate or temperature."""
        pretrained = [*self.picture.parameters(), *self.text.parameters(), self.log_scale]
        new = [*self.selector.parameters(), *self.transformer.parameters()] if self.selects else []
        groups = []
        for parameters, their_rate in ((pretrained, self.options.backbone_rate), (new, rate)):
            trained = [tensor for tensor in parameters if tensor.requires_grad]
            groups.append(Group([tensor for tensor in trained if tensor.ndim > 1], their_rate, decay))
            groups.append(Group([tensor for tensor in trained if tensor.ndim <= 1], their_rate, 0.0))
        return [*groups, Group(list(self.gates.values()), GATE_RATE * rate, 0.0)]

    def logit_scale(self) -> Tensor:
        self.log_scale.data.clamp_(max=MAX_LOG_SCALE)  # In place: past a clamp in the graph, it could never return.
        return self.log_scale.exp()

    def encode_text(self, texts: list[Padded]) -> Embedding:
        return (normalize(self.text(texts[0]).float()),)

    def encode_video(self, experts: list[Padded]) -> Embedding:
        """(V, T, D) unit frame vectors and their (V, T, 1) mask. Without matching, T is 1: their normalised mean."""
        mask = experts[0].mask[..., None]
        frames = normalize(self._frames(experts[0]), dim=2) * mask
        if not self.options.matching:
            return normalize(frames.sum(dim=1, keepdim=True), dim=2), mask.any(dim=1, keepdim=True).float()
        missing = 0, 0, 0, self.frames - mask.shape[1]
        return pad(frames, missing), pad(mask, missing).float()

    def score(self, text: Embedding, video: Embedding) -> Tensor:
        frames, mask = video
        # (V, T, Q), and 0 for padding.
        cosines = inner_products(frames.flatten(0, 1), text[0]).unflatten(0, mask.shape[:2])
        logits = torch.add((mask - 1) * 1e4, normalize(cosines, dim=1), alpha=FRAME_SHARPNESS)
        return (logits.softmax(dim=1) * cosines).sum(dim=1).T

    def formula(self, videos: Sequence[Embedding]) -> str:
        return (
            "The inner product is approximate: it takes the mean frame where the model weights the frames by the "
            "query. videos.0 holds a vector for each frame, and videos.1 is above 0 for the real ones. For exact "
            "scores, search the bundle."
        )

    def _frames(self, tokens: Padded) -> Tensor:
        """(V, T, D) frame vectors. Padded frames never enter the tower."""
        mask = tokens.mask
        if not mask.any():  # A teacher is asked about videos that it lacks.
            return tokens.values.new_zeros(*mask.shape, self.picture.width)
        whole, patches = self.picture(tokens, list(self.gates.get("shift", [None] * self.shifts)))
        kept = self.selector(whole, patches) if self.selects else whole[:, None].float()
        selected = kept.new_zeros(*mask.shape, *kept.shape[1:]).index_put((mask,), kept)  # (V, T, 1 + K, D)
        frames = selected[:, :, 0]
        if not self.selects:
            return frames
        change = self.transformer(selected, mask)
        if "selection" not in self.gates:
            return frames + change
        # At unit length both, so that the gate means the same whatever the scale of a backbone's text blocks.
        return normalize(frames, dim=2) + self.gates["selection"] * normalize(change, dim=2)
