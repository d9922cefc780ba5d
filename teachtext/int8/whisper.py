"""Whisper's encoder and decoder as graphs."""

from pathlib import Path
from typing import Any

from teachtext.int8.graph import RUNTIME, Graph, writing


def write_encoder(encoder: Any, folder: Path) -> None:
    """From a (1, mels, 3000) `spectrogram` to the (1, 1500, D) last layer."""
    with writing(folder, "encoder") as graph:
        graph.output(_encoded(graph, encoder))


def write_transcriber(model: Any, folder: Path) -> None:
    """The encoder gives the keys and values that each block of the decoder attends to, and the decoder takes a step.

    The decoder's inputs are a `token`, its `position`, those arrays as `heard_0` and so on, and the keys and values
    of the earlier tokens as `past_0` and so on. It gives the next token's logits, and the new past.
    """
    decoder = model.get_decoder()
    with writing(folder, "encoder") as graph:
        heard = _encoded(graph, model.get_encoder())
        for block in decoder.layers:
            attention = block.encoder_attn
            for layer in (attention.k_proj, attention.v_proj):
                heads = graph.node("Reshape", graph.linear(heard, layer), [0, 0, attention.num_heads, -1])
                graph.output(graph.node("Transpose", heads, perm=[0, 2, 1, 3]))  # (1, heads, T, D / heads)
    with writing(folder, "decoder") as graph:
        word = graph.embedding(graph.input("token", int), decoder.embed_tokens)
        position = graph.node("Gather", decoder.embed_positions.weight, graph.input("position", int))
        row, new_past = graph.node("Add", word, position), []
        for number, block in enumerate(decoder.layers):
            past, memory = (
                [graph.input(f"{name}_{2 * number + half}") for half in (0, 1)] for name in ("past", "heard")
            )
            row, *present = _attend_to_past(graph, row, block, past)
            new_past += present
            row = _attend_to_sound(graph, row, block, memory)
            row = graph.feed_forward(row, block.final_layer_norm, block, model.config.activation_function)
        graph.output(graph.linear(graph.norm(row, decoder.layer_norm), model.proj_out), *new_past)


def _encoded(graph: Graph, encoder: Any) -> str:
    steps = graph.input("spectrogram")
    for layer in (encoder.conv1, encoder.conv2):
        steps = graph.activation(graph.convolution(steps, layer), "gelu")
    rows = graph.node("Add", graph.node("Transpose", steps, perm=[0, 2, 1]), encoder.embed_positions.weight)
    for block in encoder.layers:
        rows = graph.self_attention(rows, block.self_attn_layer_norm, block.self_attn)
        rows = graph.feed_forward(rows, block.final_layer_norm, block, encoder.config.activation_function)
    return graph.norm(rows, encoder.layer_norm)


def _attend_to_past(graph: Graph, row: str, block: Any, past: list[str]) -> list[str]:
    """The new row, and the keys and values with this token's added."""
    attention, normed = block.self_attn, graph.norm(row, block.self_attn_layer_norm)
    own = [graph.linear(normed, layer) for layer in (attention.q_proj, attention.k_proj, attention.v_proj)]
    no_masks = ["", "", ""]
    attended, *present = graph.node(
        "MultiHeadAttention", *own, *no_masks, *past, outputs=3, num_heads=attention.num_heads, domain=RUNTIME
    )
    return [graph.node("Add", row, graph.linear(attended, attention.out_proj)), *present]


def _attend_to_sound(graph: Graph, row: str, block: Any, memory: list[str]) -> str:
    attention, (keys, values) = block.encoder_attn, memory
    query = graph.linear(graph.norm(row, block.encoder_attn_layer_norm), attention.q_proj)
    attended = graph.attend(query, keys, values, attention.num_heads)
    return graph.node("Add", row, graph.linear(attended, attention.out_proj))
