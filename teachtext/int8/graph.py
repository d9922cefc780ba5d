"""Write the layers of a torch transformer as an ONNX graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper, save_model
from torch import nn

from teachtext.base.errors import EncoderError
from teachtext.int8.quantize import LARGEST, quantize, rotation

RUNTIME = "com.microsoft"  # The domain of ONNX Runtime's own operators.
ACTIVATIONS = {"gelu": "Gelu", "gelu_pytorch_tanh": "FastGelu"}
ALIGNMENT = 4096  # Larger constants lie in a file of their own, each at a multiple of this, to be mapped.


class Graph:
    """Each method adds nodes and returns the name of their result. Rows have the shape (B, T, D)."""

    def __init__(self, weights: BinaryIO) -> None:
        self.weights = weights
        self.proto = helper.make_graph([], "encoder", [], [])
        self.quantized: dict[str, tuple[str, str]] = {}

    def input(self, name: str, dtype: type = np.float32) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.proto.input.append(helper.make_tensor_value_info(name, kind, None))
        return name

    def output(self, *results: str) -> None:
        self.proto.output.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in results)

    def node(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        """Inputs are names of results, or constants. With several outputs, it gives a list."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        results = [f"{operator}_{len(self.proto.node)}_{index}" for index in range(outputs)]
        self.proto.node.append(helper.make_node(operator, names, results, **attributes))
        return results if outputs > 1 else results[0]

    def constant(self, value: Any) -> str:
        name = f"constant_{len(self.proto.initializer)}"
        array = value.detach().numpy() if isinstance(value, torch.Tensor) else np.asarray(value)
        if array.nbytes < ALIGNMENT:
            self.proto.initializer.append(numpy_helper.from_array(array, name))
            return name
        offset = self.weights.seek(-self.weights.tell() % ALIGNMENT, 1)
        self.weights.write(np.ascontiguousarray(array).data)
        place = {"location": Path(self.weights.name).name, "offset": offset, "length": array.nbytes}
        self.proto.initializer.add(
            name=name,
            dims=array.shape,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=TensorProto.EXTERNAL,
            external_data=[{"key": key, "value": str(value)} for key, value in place.items()],
        )
        return name

    def embedding(self, ids: str, layer: nn.Embedding) -> str:
        """The table is kept in float16, and only the rows that are asked for are read from disk."""
        return self.node("Cast", self.node("Gather", layer.weight.half(), ids), to=TensorProto.FLOAT)

    def convolution(self, values: str, layer: nn.Conv1d | nn.Conv2d) -> str:
        pads = [0] * len(layer.stride) if layer.padding == "valid" else list(layer.padding)
        return self.node("Conv", values, layer.weight, layer.bias, strides=layer.stride, pads=pads * 2)

    def norm(self, rows: str, layer: nn.LayerNorm) -> str:
        return self.node("LayerNormalization", rows, layer.weight, layer.bias, epsilon=layer.eps)

    def activation(self, rows: str, name: str) -> str:
        if name not in ACTIVATIONS:
            raise EncoderError(f"A model with the activation {name!r} cannot run in int8. Use --precision auto.")
        return self.node(ACTIVATIONS[name], rows, domain=RUNTIME)

    def attend(self, queries: str, keys: str, values: str, heads: int) -> str:
        return self.node("MultiHeadAttention", queries, keys, values, num_heads=heads, domain=RUNTIME)

    def float_linear(self, rows: str, weight: torch.Tensor, bias: torch.Tensor) -> str:
        return self.node("Add", self.node("MatMul", rows, weight.T), bias)

    def linear(self, rows: str, layer: nn.Linear) -> str:
        """A product in int8, with a scale for each row and one for each output channel."""
        if rows not in self.quantized:
            self.quantized[rows] = self._quantize_rows(rows, layer.in_features)
        integers, row_scales = self.quantized[rows]
        matrix = rotation(layer.in_features)
        rotated = layer.weight.detach().numpy().reshape(-1, len(matrix)) @ matrix
        weights, scales = quantize(rotated.reshape(layer.weight.shape))
        product = self.node(
            "MatMulIntegerToFloat", integers, weights.T, np.float32(1), scales, np.uint8(128), domain=RUNTIME
        )
        product = self.node("Mul", product, row_scales)
        return product if layer.bias is None else self.node("Add", product, layer.bias)

    def _quantize_rows(self, rows: str, width: int) -> tuple[str, str]:
        """The rotated rows as bytes around 128, and the (B, T, 1) scale of each."""
        matrix = rotation(width)
        groups = self.node("Reshape", rows, [-1, len(matrix)])
        rotated = self.node("Reshape", self.node("MatMul", groups, matrix), [-1, width])
        largest = self.node("ReduceMax", self.node("Abs", rotated), [1], keepdims=0)
        scales = self.node("Max", self.node("Div", largest, np.float32(LARGEST)), np.float32(1e-30))
        zeros = self.node("Expand", np.uint8(128), self.node("Shape", scales))
        integers = self.node("QuantizeLinear", rotated, scales, zeros, axis=0)
        shape = self.node("Shape", rows)
        column = self.node("Concat", self.node("Shape", rows, end=2), [1], axis=0)
        return self.node("Reshape", integers, shape), self.node("Reshape", scales, column)

    def self_attention(self, rows: str, norm: nn.LayerNorm, attention: Any, last_only: bool = False) -> str:
        """The first half of a pre-norm block, with no mask. `last_only` leaves out every row but the last."""
        normed = self.norm(rows, norm)
        keys, values = self.linear(normed, attention.k_proj), self.linear(normed, attention.v_proj)
        if last_only:
            rows, normed = (self.node("Gather", whole, [-1], axis=1) for whole in (rows, normed))
        attended = self.attend(self.linear(normed, attention.q_proj), keys, values, attention.num_heads)
        return self.node("Add", rows, self.linear(attended, attention.out_proj))

    def feed_forward(self, rows: str, norm: nn.LayerNorm, mlp: Any, activation: str) -> str:
        """The second half of a pre-norm block."""
        hidden = self.activation(self.linear(self.norm(rows, norm), mlp.fc1), activation)
        return self.node("Add", rows, self.linear(hidden, mlp.fc2))


@contextmanager
def writing(folder: Path, name: str) -> Iterator[Graph]:
    """A graph to fill, which is saved as NAME.onnx and NAME.weights."""
    with (folder / f"{name}.weights").open("wb") as weights:
        graph = Graph(weights)
        yield graph
    operators = [helper.make_opsetid("", 20), helper.make_opsetid(RUNTIME, 1)]
    save_model(helper.make_model(graph.proto, ir_version=9, opset_imports=operators), folder / f"{name}.onnx")
