"""The scorer: both towers, token selection and frame-weighted matching."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from teachtext.base.pretrained import Frozen
from teachtext.store.cache import Cache
from teachtext.train.architecture import Architecture
from teachtext.train.config import TrainConfig
from teachtext.train.data import Examples
from teachtext.train.models.scorer import Embedding, Group, Scorer, inner_products
from teachtext.train.models.ts2net.selection import SelectionTransformer, Selector
from teachtext.train.models.ts2net.towers import SHIFTED_BLOCKS, PictureTower, TextTower, backbone_config
from teachtext.train.tensors import Padded

FRAME_SHARPNESS = 4.0
MAX_LOG_SCALE = math.log(100)
GATE_RATE = 10.0  # Times the learning rate. A gate has to travel towards 1, and a weight only by hundredths.


class TS2Net(Scorer):
    """With its gates at zero, or without shift and selection, a frame's vector is the backbone's own."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        (text,), (video,), settings = architecture.texts, architecture.experts, architecture.settings
        config, gated = backbone_config(settings["backbone"]), settings["gated"]
        self.starts_trained = gated or not (settings["shift"] or settings["selection"])
        self.checkpoint, self.frames, self.matching = video.spec.checkpoint, video.max_rows, settings["matching"]
        self.picture = PictureTower(config, video.spec.settings["frozen"])
        width = self.picture.width
        self.text = TextTower(config, text.spec.settings["frozen"], width)
        self.log_scale = nn.Parameter(torch.zeros(()))
        self.shifts = min(SHIFTED_BLOCKS, len(self.picture.blocks)) if settings["shift"] else 0
        self.gates = nn.ParameterDict()
        if gated and self.shifts:
            self.gates["shift"] = torch.zeros(self.shifts, self.picture.hidden)
        self.selects = settings["selection"]
        if self.selects:
            self.selector = Selector(width, settings["top_k"])
            self.transformer = SelectionTransformer(config, width, self.frames * (1 + settings["top_k"]))
            if gated:
                self.gates["selection"] = torch.zeros(width)

    def start(self, examples: Examples, config: TrainConfig, cache: Cache) -> None:
        backbone = Frozen(self.checkpoint.folder(cache.fingerprints), "cpu", "float32").model
        for tower in (self.picture, self.text):
            tower.start(backbone)
            tower.requires_grad_(config.backbone_rate > 0)
        if self.selects:
            self.transformer.start(backbone)
        nn.init.constant_(self.log_scale, min(backbone.logit_scale.item(), MAX_LOG_SCALE))

    def groups(self, config: TrainConfig) -> list[Group]:
        """Only matrices decay: no bias, gain, gate or temperature."""
        pretrained = [*self.picture.parameters(), *self.text.parameters(), self.log_scale]
        new = [*self.selector.parameters(), *self.transformer.parameters()] if self.selects else []
        return [
            *(
                Group(
                    [tensor for tensor in parameters if tensor.requires_grad and (tensor.ndim > 1) == matrices],
                    rate,
                    decay,
                )
                for parameters, rate in ((pretrained, config.backbone_rate), (new, config.learning_rate))
                for matrices, decay in ((True, config.weight_decay), (False, 0.0))
            ),
            Group(list(self.gates.values()), GATE_RATE * config.learning_rate, 0.0),
        ]

    def logit_scale(self, config: TrainConfig) -> Tensor:
        self.log_scale.data.clamp_(max=MAX_LOG_SCALE)  # In place: past a clamp in the graph, it could never return.
        return self.log_scale.exp()

    def encode_text(self, texts: list[Padded]) -> Embedding:
        return (normalize(self.text(texts[0]).float()),)

    def encode_video(self, experts: list[Padded]) -> Embedding:
        """(V, T, D) unit frame vectors and their (V, T, 1) mask. Without matching, T is 1: their normalised mean."""
        mask = experts[0].mask[..., None]
        frames = normalize(self._frames(experts[0]), dim=2) * mask
        if not self.matching:
            return normalize(frames.sum(dim=1, keepdim=True), dim=2), mask.any(dim=1, keepdim=True).float()
        missing = 0, 0, 0, self.frames - mask.shape[1]
        return pad(frames, missing), pad(mask, missing).float()

    def score(self, text: Embedding, video: Embedding) -> Tensor:
        frames, mask = video
        # (V, T, Q), and 0 for padding.
        cosines = inner_products(frames.flatten(0, 1), text[0]).unflatten(0, mask.shape[:2])
        logits = torch.add((mask - 1) * 1e4, normalize(cosines, dim=1), alpha=FRAME_SHARPNESS)
        return (logits.softmax(dim=1) * cosines).sum(dim=1).T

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
