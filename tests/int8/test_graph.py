"""The int8 product, and the keeping of converted models."""

import os
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch import nn

from teachtext.base.errors import EncoderError
from teachtext.int8.converted import Converted
from teachtext.int8.graph import writing
from teachtext.int8.quantize import quantize, rotation


def converter(layer):
    def convert(folder):
        with writing(folder, "layer") as graph:
            graph.output(graph.linear(graph.input("rows"), layer))
        return {"width": layer.in_features}

    return convert


def product(layer, rows):
    return Converted.open("layer", converter(layer)).run("layer", rows=rows)[0]


@pytest.mark.parametrize("width", [1, 7, 48, 96])
def test_weights_round_to_the_nearest_step_and_no_pair_can_saturate(width):
    weights = np.random.default_rng(width).standard_t(3, (200, width)).astype(np.float32)
    weights[0], weights[1], weights[2] = 0, 1, -1
    integers, scales = quantize(weights)
    assert (np.abs(integers * scales[:, None] - weights) <= 0.501 * scales[:, None]).all()
    assert 255 * np.abs(integers[:, :-1:2].astype(int) + integers[:, 1::2]).max(initial=0) < 2**15
    matrix = rotation(width)
    assert width % len(matrix) == 0
    np.testing.assert_allclose(matrix @ matrix.T, np.eye(len(matrix)), atol=1e-6)


def test_a_product_is_exact_where_every_input_and_weight_is_at_its_largest():
    layer, flat = nn.Linear(128, 64, bias=False), np.ones((4, 32), np.float32) @ rotation(128).T
    layer.weight.data = torch.from_numpy(flat.reshape(1, 128)).repeat(64, 1)  # Rotated, these are all ones.
    np.testing.assert_allclose(product(layer, np.tile(flat.reshape(128), (1, 9, 1))), 128, rtol=0.01)


@pytest.mark.parametrize("width", [48, 256])
def test_each_row_keeps_its_precision_beside_far_larger_ones(width):
    torch.manual_seed(0)
    layer, rows = nn.Linear(width, 80), torch.randn(2, 5, width) * torch.tensor([0, 1, 10, 1e3, 1e6])[:, None]
    rows[..., 3] *= 30
    ours, exact = product(layer, rows.numpy()), layer(rows).detach().numpy()
    assert (np.linalg.norm(ours - exact, axis=2) < 0.02 * np.linalg.norm(exact, axis=2)).all()
    np.testing.assert_array_equal(ours[1:, 1:2], product(layer, rows[1:, 1:2].numpy()))


def test_a_model_is_converted_once_even_if_another_process_finishes_first(kept):
    def overtaken(folder):
        Converted.open("layer", converter(nn.Linear(32, 8)))
        return converter(nn.Linear(32, 8))(folder)

    first, never = Converted.open("layer", overtaken), Mock()
    again, rows = Converted.open("layer", never), np.ones((1, 1, 32), np.float32)
    np.testing.assert_array_equal(first.run("layer", rows=rows), again.run("layer", rows=rows))
    assert not never.called
    assert [path.name for path in kept.glob("*/*/*")] == ["layer"]


def test_a_model_runs_where_nothing_can_be_kept(kept):
    kept.write_text("A file is in the way.")
    layer, rows = nn.Linear(128, 2048), torch.ones(1, 1, 128)
    np.testing.assert_allclose(product(layer, rows.numpy()), layer(rows).detach(), atol=0.05)


def test_a_damaged_model_names_the_folder_to_delete(kept):
    Converted.open("layer", converter(nn.Linear(128, 128)))
    (weights,) = kept.rglob("*.weights")
    weights.write_bytes(b"")
    with pytest.raises(EncoderError, match=f"(?s){weights.parent}.*Delete"):
        Converted.open("layer", Mock())


def test_the_runtime_is_told_to_send_no_telemetry(monkeypatch):
    Converted.open("layer", converter(nn.Linear(8, 8)))
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    Converted.open("layer", Mock())
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
