"""Update a wide layer's weights on a GPU without storing their gradient.

The gradient is the product of two thin factors, the layer's input and its output's gradient. Its step is bound by
memory traffic, so one kernel forms each tile of the gradient and spends it at once.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

TILE_ROWS, TILE_COLUMNS, TILE_BATCH = 32, 128, 64


def update(
    weight: Tensor, state: dict[str, Tensor], upstream: Tensor, x: Tensor, betas: tuple[float, float], terms: Tensor
) -> None:
    """One step of an (N, K) weight and its moments m and v in place, for the gradient `upstream.T @ x`.

    `upstream` is (B, N) and `x` (B, K). `terms` holds (keep, rate, scale, eps), and the weight becomes
    keep * weight - rate * m / (scale * sqrt(v) + eps).
    """
    rows, columns = weight.shape
    tensors = weight, state["exp_avg"], state["exp_avg_sq"], upstream.contiguous(), x.to(upstream.dtype).contiguous()
    tile = TILE_ROWS, TILE_COLUMNS, TILE_BATCH
    tiles = triton.cdiv(columns, TILE_COLUMNS), triton.cdiv(rows, TILE_ROWS)
    with torch.cuda.device_of(weight):
        _kernel[tiles](*tensors, terms, len(x), rows, columns, *betas, *tile, enable_fp_fusion=True)


@triton.jit(do_not_specialize=["batch"])
def _kernel(  # type: ignore[no-untyped-def]
    weights, means, squares, upstream, x, terms, batch, rows, columns, beta1, beta2,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, BATCH: tl.constexpr,
):  # fmt: skip
    column = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    row = tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None]
    gradient = tl.zeros((ROWS, COLUMNS), tl.float32)
    for first in range(0, batch, BATCH):
        item = first + tl.arange(0, BATCH)
        left = tl.load(upstream + item[None, :] * rows + row, (item[None, :] < batch) & (row < rows), 0.0)
        right = tl.load(x + item[:, None] * columns + column, (item[:, None] < batch) & (column < columns), 0.0)
        gradient += tl.dot(left, right)

    place, inside = row.to(tl.int64) * columns + column, (row < rows) & (column < columns)
    mean = beta1 * tl.load(means + place, inside) + (1 - beta1) * gradient
    square = beta2 * tl.load(squares + place, inside) + (1 - beta2) * gradient * gradient
    keep, rate, scale, eps = tl.load(terms), tl.load(terms + 1), tl.load(terms + 2), tl.load(terms + 3)
    weight = keep * tl.load(weights + place, inside) - rate * mean / (scale * tl.sqrt(square) + eps)
    tl.store(means + place, mean, inside)
    tl.store(squares + place, square, inside)
    tl.store(weights + place, weight, inside)
