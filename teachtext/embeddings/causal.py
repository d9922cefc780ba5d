"""GPT-2, computing each distinct prefix once.

A causal model's row for a token depends only on the tokens before it, and captions often start alike. So captions
are packed as trees of prefixes, and each node attends to its ancestors alone.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from teachtext.embeddings.transformer import TokenEncoder, by_length, padded, tokens_per_batch

NODES_PER_TREE = 128


class Forest(NamedTuple):
    """Trees of prefixes, one after another, with their nodes in depth-first order.

    Tree i has the nodes from `roots[i]` up to `roots[i + 1]`. A node's descendants are the nodes after it and before
    its entry in `ends`. `paths` holds the nodes of the first sequence, then those of the second, and so on.
    """

    tokens: np.ndarray
    depths: np.ndarray
    ends: np.ndarray
    roots: np.ndarray
    paths: np.ndarray


def prefix_trees(sequences: Sequence[list[int]]) -> Forest:
    """Pack sequences, none of them empty, into trees."""
    order = sorted(range(len(sequences)), key=sequences.__getitem__)
    tokens = padded([sequences[position] for position in order], -1).numpy()  # (N, T)
    real = tokens >= 0
    # Once they are sorted, no earlier sequence shares more with one than the sequence just before it.
    shared = np.zeros_like(real)
    shared[1:] = np.logical_and.accumulate(tokens[1:] == tokens[:-1], axis=1)
    firsts = _first_of_each_tree((real & ~shared).sum(axis=1).tolist(), real.sum(axis=1).tolist())
    shared[firsts] = False
    new = real & ~shared
    counts = new.cumsum().reshape(new.shape)  # How many nodes there are so far.
    nodes = np.maximum.accumulate(np.where(new, counts - 1, -1), axis=0)  # A shared token takes the node above it.
    rows, _ = real.nonzero()
    ends = np.zeros(new.sum(), np.int64)
    np.maximum.at(ends, nodes[real], counts[rows, -1])
    unsorted = np.argsort(order)
    roots = np.append(nodes[firsts, 0], len(ends))
    return Forest(tokens[new], new.nonzero()[1], ends, roots, paths=nodes[unsorted][real[unsorted]])


def _first_of_each_tree(added: list[int], lengths: list[int]) -> list[int]:
    """Which sequences start a tree. Each adds so many nodes to the tree before it, or its whole length to a new one."""
    firsts, size = [0], 0
    for row, count in enumerate(added):
        size += count
        if row and size > NODES_PER_TREE:
            firsts.append(row)
            size = lengths[row]
    return firsts


class CausalEncoder(TokenEncoder):
    """One row per token, with no special tokens."""

    presets = {name: f"openai-community/{name}" for name in ("gpt2", "gpt2-large", "gpt2-xl")}
    model_types = bfloat16_types = ["gpt2"]

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        import torch

        sequences = self.tokenize(texts)
        forest = prefix_trees(sequences)
        sizes = np.diff(forest.roots)
        states, places, filled = [], np.empty(len(forest.tokens), np.int64), 0  # Each node's place in the states.
        for trees in by_length(sizes.tolist(), int, tokens_per_batch(self.device)):
            steps, size = np.arange(sizes[trees].max()), sizes[trees, None]
            nodes = forest.roots[trees, None] + np.minimum(steps, size - 1)  # (B, T). The last node fills a row.
            places[nodes[steps < size]] = filled + np.flatnonzero(steps < size)
            states.append(self._states(forest, nodes))
            filled += nodes.size
        rows = torch.cat(states)[torch.from_numpy(places[forest.paths]).to(self.device)].cpu().numpy()
        offsets = np.cumsum([0, *map(len, sequences)]).tolist()
        return [rows[start:end] for start, end in pairwise(offsets)]

    def _states(self, forest: Forest, nodes: np.ndarray) -> Any:
        """The (B * T, D) last layer of (B, T) nodes, of which each row is a tree."""
        import torch

        columns = np.stack([forest.tokens[nodes], forest.depths[nodes], forest.ends[nodes] - nodes[:, :1]])
        tokens, depths, ends = torch.from_numpy(columns).to(self.device)
        step = torch.arange(nodes.shape[1], device=self.device)
        query, key = step[:, None], step[None, :]
        sees = (key == query) | ((key < query) & (query < ends[:, None, :]))  # (B, T, T)
        mask = torch.where(sees, 0.0, -torch.inf).to(self.frozen.dtype)[:, None]
        with self.frozen.running() as model:
            hidden = model(input_ids=tokens, position_ids=depths, attention_mask=mask, use_cache=False)[0]
        return hidden.half().flatten(0, 1)
