"""Attention where only one output counts: in a text tower's last block, and in SigLIP's pooling head.

With one query, no token needs a key or a value. The query goes back through the keys' matrix, and the tokens are
averaged before they meet that of the values.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear


def attend_once(query: Tensor, tokens: Tensor, mask: Tensor | None, keys: Tensor, values: Tensor, heads: int) -> Tensor:
    """The (N, D) attention of (N, D) projected queries over (N, L, D) tokens, of which an (N, L) mask shows the real.

    `keys` and `values` are the two matrices. The keys' bias cancels in the softmax, and the caller adds the values'.
    """
    query = query.unflatten(1, (heads, -1))
    keys, values = keys.unflatten(0, (heads, -1)), values.unflatten(0, (heads, -1))
    probes = torch.einsum("nhc,hcd->nhd", query * query.shape[2] ** -0.5, keys)
    logits = probes @ tokens.mT  # (N, heads, L)
    if mask is not None:
        logits = logits.masked_fill(~mask[:, None], torch.finfo(logits.dtype).min)
    means = logits.softmax(dim=2) @ tokens  # (N, heads, D)
    return torch.einsum("nhd,hcd->nhc", means, values).flatten(1)


def last_token(block: Any, tokens: Tensor, mask: Tensor) -> Tensor:
    """A transformer block's (N, D) output at the last real one of (N, L, D) tokens."""
    attention, normed = block.self_attn, block.layer_norm1(tokens)
    last = torch.arange(len(tokens), device=tokens.device), mask.sum(dim=1) - 1
    matrices = attention.k_proj.weight, attention.v_proj.weight
    attended = attend_once(attention.q_proj(normed[last]), normed, mask, *matrices, attention.num_heads)
    hidden = tokens[last] + attention.out_proj(attended + attention.v_proj.bias)
    return hidden + block.mlp(block.layer_norm2(hidden))


def pooled(head: Any, tokens: Tensor) -> Tensor:
    """The (N, D) output of SigLIP's pooling head for (N, L, D) tokens."""
    attention = head.attention
    queries, keys, values = attention.in_proj_weight.chunk(3)
    query_bias, _, value_bias = attention.in_proj_bias.chunk(3)
    query = linear(head.probe[0], queries, query_bias).expand(len(tokens), -1)
    hidden = attention.out_proj(attend_once(query, tokens, None, keys, values, attention.num_heads) + value_bias)
    return hidden + head.mlp(head.layernorm(hidden))
