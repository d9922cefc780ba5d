"""Round weights to int8. It needs no calibration data."""

import math

import numpy as np

LARGEST = 127
ROTATED_CHANNELS = 32


def rotation(width: int) -> np.ndarray:
    """An orthogonal Hadamard matrix whose side divides `width`.

    Rotating each group of channels by it, in a layer's input and in its weights, leaves their product as it was. But
    it spreads the few large values of a row, which would otherwise set a scale too coarse for all the others.
    """
    matrix = np.ones((1, 1), np.float32)
    while len(matrix) < math.gcd(width, ROTATED_CHANNELS):
        matrix = np.block([[matrix, matrix], [matrix, -matrix]])
    return matrix / math.sqrt(len(matrix))


def quantize(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(outputs, inputs) weights as int8, and the (outputs,) scale of each row.

    A processor without VNNI multiplies two neighbouring weights by inputs of up to 255 and adds them in 16 bits,
    which saturate. So the scale keeps each pair's sum within 128, and the result is exact on every processor.
    """
    pairs = weights[:, :-1:2] + weights[:, 1::2]
    largest = np.maximum(np.abs(weights).max(axis=1), np.abs(pairs).max(axis=1, initial=0))
    scales = np.where(largest > 0, largest / LARGEST, np.float32(1))
    return np.rint(weights / scales[:, None]).astype(np.int8), scales
