"""SigLIP's two towers as graphs."""

from pathlib import Path
from typing import Any

from teachtext.int8.graph import Graph, writing


def write_picture_tower(tower: Any, folder: Path) -> None:
    """From (1, 3, height, width) normalised `pixels` to the (1, 1, D) pooled row."""
    with writing(folder, "tower") as graph:
        patches = graph.convolution(graph.input("pixels"), tower.embeddings.patch_embedding)
        patches = graph.node("Transpose", graph.node("Reshape", patches, [0, 0, -1]), perm=[0, 2, 1])
        rows = graph.node("Add", patches, tower.embeddings.position_embedding.weight)
        rows = graph.norm(_blocks(graph, rows, tower), tower.post_layernorm)
        graph.output(_pooled(graph, rows, tower.head, tower.config.hidden_act))


def write_text_tower(tower: Any, folder: Path) -> None:
    """From (B, T) `tokens`, padded in full, to the (B, 1, D) pooled rows."""
    with writing(folder, "tower") as graph:
        words = graph.embedding(graph.input("tokens", int), tower.embeddings.token_embedding)
        rows = graph.node("Add", words, tower.embeddings.position_embedding.weight)
        last = graph.norm(_blocks(graph, rows, tower, last_only=True), tower.final_layer_norm)
        graph.output(graph.float_linear(last, tower.head.weight, tower.head.bias))


def _blocks(graph: Graph, rows: str, tower: Any, last_only: bool = False) -> str:
    blocks = tower.encoder.layers
    for block in blocks:
        rows = graph.self_attention(rows, block.layer_norm1, block.self_attn, last_only and block is blocks[-1])
        rows = graph.feed_forward(rows, block.layer_norm2, block.mlp, tower.config.hidden_act)
    return rows


def _pooled(graph: Graph, rows: str, head: Any, activation: str) -> str:
    """A learned query attends to the patches. It stays in float32, since no later average softens its errors."""
    attention, mlp = head.attention, head.mlp
    sources = [graph.constant(head.probe), rows, rows]
    parts = zip(sources, attention.in_proj_weight.chunk(3), attention.in_proj_bias.chunk(3), strict=True)
    query, keys, values = (graph.float_linear(*part) for part in parts)
    attended = graph.attend(query, keys, values, attention.num_heads)
    pooled = graph.float_linear(attended, attention.out_proj.weight, attention.out_proj.bias)
    hidden = graph.float_linear(graph.norm(pooled, head.layernorm), mlp.fc1.weight, mlp.fc1.bias)
    return graph.node(
        "Add", pooled, graph.float_linear(graph.activation(hidden, activation), mlp.fc2.weight, mlp.fc2.bias)
    )
