"""GPT-2, computing each distinct prefix once.

A causal model's row for a token depends only on the tokens before it, and captions often start alike. So captions
are packed as trees of prefixes, and each node attends to its ancestors alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from teachtext.embeddings.transformer import TokenEncoder, by_length, padded, tokens_per_batch

NODES_PER_TREE = 128


@dataclass
class PrefixTree:
    """Nodes in depth-first order. A node's descendants are the nodes after it and before its `end`."""

    tokens: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    paths: dict[int, list[int]] = field(default_factory=dict)


def prefix_trees(sequences: Sequence[list[int]]) -> Iterator[PrefixTree]:
    """Pack sequences into trees. `paths` maps each sequence's position to its nodes."""
    tree = PrefixTree()
    path: list[int] = []
    for position in sorted(range(len(sequences)), key=sequences.__getitem__):
        ids, shared = sequences[position], 0
        while shared < min(len(path), len(ids)) and tree.tokens[path[shared]] == ids[shared]:
            shared += 1
        if tree.paths and len(tree.tokens) + len(ids) - shared > NODES_PER_TREE:
            yield tree
            tree, shared = PrefixTree(), 0
        path = path[:shared] + list(range(len(tree.tokens), len(tree.tokens) + len(ids) - shared))
        tree.tokens += ids[shared:]
        tree.depths += range(shared, len(ids))
        tree.ends += [0] * (len(ids) - shared)
        for node in path:
            tree.ends[node] = len(tree.tokens)
        tree.paths[position] = path
    if tree.paths:
        yield tree


class CausalEncoder(TokenEncoder):
    """One row per token, with no special tokens."""

    presets = {name: f"openai-community/{name}" for name in ("gpt2", "gpt2-large", "gpt2-xl")}
    model_types = bfloat16_types = ["gpt2"]

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        import torch

        trees, device, rows = list(prefix_trees(self.tokenize(texts))), self.device, {}
        for positions in by_length(trees, lambda tree: len(tree.tokens), tokens_per_batch(device)):
            batch = [trees[position] for position in positions]
            tokens, depths, ends = (
                padded([getattr(tree, name) for tree in batch]).to(device) for name in ("tokens", "depths", "ends")
            )
            node = torch.arange(tokens.shape[1], device=device)
            query, key = node[:, None], node[None, :]
            sees = (key == query) | ((key < query) & (query < ends[:, None, :]))  # (B, T, T)
            mask = torch.where(sees, 0.0, -torch.inf).to(self.frozen.dtype)[:, None]
            with self.frozen.running() as model:
                hidden = model(input_ids=tokens, position_ids=depths, attention_mask=mask, use_cache=False)[0]
            for tree, states in zip(batch, hidden.half().cpu().numpy(), strict=True):
                rows.update({position: states[path] for position, path in tree.paths.items()})
        return [rows[position] for position in range(len(texts))]
