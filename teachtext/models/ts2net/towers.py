"""What lies above the frozen blocks of CLIP's or SigLIP's two towers, built from transformers' own modules."""

from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.models.clip.modeling_clip import CLIPEncoderLayer
from transformers.models.siglip.modeling_siglip import SiglipEncoderLayer, SiglipMultiheadAttentionPoolingHead

from teachtext.base.pretrained import quietly
from teachtext.batches.tensors import Padded
from teachtext.models.ts2net.pooling import last_token, pooled

SHIFTED_BLOCKS = 2
SHIFT_STRIDE = 7
FROM_BEFORE, FROM_AFTER = 0, 3  # The first patch that comes from each neighbouring frame.


def backbone_config(record: dict[str, Any]) -> Any:
    """The transformers configuration for the content of a config.json."""
    with quietly():  # It warns of token ids in SigLIP's published configuration.
        return transformers.CONFIG_MAPPING[record["model_type"]].from_dict(record, attn_implementation="sdpa")


def blocks(model_type: str, tower: Any, count: int) -> nn.ModuleList:
    """Transformer blocks of the backbone's kind, with the shape that `tower` configures."""
    block = CLIPEncoderLayer if model_type == "clip" else SiglipEncoderLayer
    return nn.ModuleList(block(tower) for _ in range(count))


def copy_weights(*pairs: tuple[nn.Module, nn.Module]) -> None:
    """Into the first of each pair, from the second."""
    for ours, theirs in pairs:
        ours.load_state_dict(theirs.state_dict())


def neighbours(mask: Tensor) -> tuple[Tensor, Tensor]:
    """For the N real frames of a (V, T) mask, in order: the (N,) positions of the frames before and after them.

    A frame that has no real neighbour on a side stands in for it.
    """
    linked = mask[:, 1:] & mask[:, :-1]
    before, after = (nn.functional.pad(linked, side)[mask].long() for side in ((1, 0), (0, 1)))
    positions = torch.arange(len(before), device=mask.device)
    return positions - before, positions + after


def shift_tokens(tokens: Tensor, around: tuple[Tensor, Tensor], first_patch: int, gate: Tensor | None) -> Tensor:
    """In (N, L, D) frames, take two of every seven patches from a neighbour, or only the (D,) share `gate` of them."""
    shifted = tokens.clone()
    for source, offset in zip(around, (FROM_BEFORE, FROM_AFTER), strict=True):
        patches = slice(first_patch + offset, None, SHIFT_STRIDE)
        unshifted = tokens[:, patches]
        shifted[:, patches] = unshifted[source] if gate is None else unshifted + gate * (unshifted[source] - unshifted)
    return shifted


class PictureTower(nn.Module):
    """The upper blocks with their token shift, and the way into the joint space."""

    def __init__(self, config: Any, frozen: int) -> None:
        super().__init__()
        tower, self.is_clip = config.vision_config, config.model_type == "clip"
        self.hidden: int = tower.hidden_size
        self.width: int = config.projection_dim if self.is_clip else self.hidden
        self.blocks = blocks(config.model_type, tower, tower.num_hidden_layers - frozen)
        self.norm = nn.LayerNorm(self.hidden, tower.layer_norm_eps)
        self.head = (
            nn.Linear(self.hidden, self.width, bias=False)
            if self.is_clip
            else SiglipMultiheadAttentionPoolingHead(tower)
        )

    def start(self, backbone: Any) -> None:
        tower = backbone.vision_model
        copy_weights(
            (self.blocks, tower.encoder.layers[-len(self.blocks) :]),
            (self.norm, tower.post_layernorm),
            (self.head, backbone.visual_projection if self.is_clip else tower.head),
        )

    def forward(self, frames: Padded, gates: list[Tensor | None]) -> tuple[Tensor, Tensor]:
        """The (N, D) class vectors and (N, P, D) patches of the N real frames. Each gate shifts one last block."""
        tokens, around = frames.values[frames.mask].unflatten(1, (-1, self.hidden)), neighbours(frames.mask)
        stack: list[Any] = list(self.blocks)
        plain = len(stack) - len(gates)
        for block in stack[:plain]:
            tokens = block(tokens, None)
        for block, gate in zip(stack[plain:], gates, strict=True):
            shifted = shift_tokens(block.layer_norm1(tokens), around, int(self.is_clip), gate)
            tokens = tokens + block.self_attn(shifted)[0]
            tokens = tokens + block.mlp(block.layer_norm2(tokens))
        tokens = self.norm(tokens)
        if not self.is_clip:
            return pooled(self.head, tokens), tokens
        tokens = self.head(tokens)
        return tokens[:, 0], tokens[:, 1:]


class TextTower(nn.Module):
    """The upper blocks, and the projection of a caption's last token."""

    def __init__(self, config: Any, frozen: int, width: int) -> None:
        super().__init__()
        tower, self.is_clip = config.text_config, config.model_type == "clip"
        self.blocks = blocks(config.model_type, tower, tower.num_hidden_layers - frozen)
        self.norm = nn.LayerNorm(tower.hidden_size, tower.layer_norm_eps)
        self.head = nn.Linear(tower.hidden_size, width, bias=not self.is_clip)

    def start(self, backbone: Any) -> None:
        tower = backbone.text_model
        copy_weights(
            (self.blocks, tower.encoder.layers[-len(self.blocks) :]),
            (self.norm, tower.final_layer_norm),
            (self.head, backbone.text_projection if self.is_clip else tower.head),
        )

    def forward(self, texts: Padded) -> Tensor:
        """(Q, D) vectors."""
        tokens, (*lower, top) = texts.values, self.blocks
        for block in lower:  # No mask is needed: CLIP is causal, and SigLIP's captions all have its full length.
            tokens = block(tokens, None, is_causal=self.is_clip)
        return self.head(self.norm(last_token(top, tokens, texts.mask)))
