"""BERT as a graph. Unlike the other models, it normalises after each half of a block."""

from pathlib import Path
from typing import Any

from teachtext.int8.graph import writing


def write_bert(model: Any, folder: Path) -> None:
    """From (B, T) `tokens` with no padding, and their (T,) `positions`, to the (B, T, D) last layer."""
    with writing(folder, "bert") as graph:
        tables = model.embeddings
        words = graph.embedding(graph.input("tokens", int), tables.word_embeddings)
        places = tables.position_embeddings.weight + tables.token_type_embeddings.weight[0]
        places = graph.node("Gather", places, graph.input("positions", int))
        rows = graph.norm(graph.node("Add", words, places), tables.LayerNorm)

        def joined(rows: str, change: str, output: Any) -> str:
            return graph.norm(graph.node("Add", rows, graph.linear(change, output.dense)), output.LayerNorm)

        for block in model.encoder.layer:
            attention = block.attention.self
            queries, keys, values = (
                graph.linear(rows, part) for part in (attention.query, attention.key, attention.value)
            )
            attended = graph.attend(queries, keys, values, attention.num_attention_heads)
            rows = joined(rows, attended, block.attention.output)
            hidden = graph.activation(graph.linear(rows, block.intermediate.dense), model.config.hidden_act)
            rows = joined(rows, hidden, block.output)
        graph.output(rows)
