import numpy as np

from teachtext.store.segment import Rows, storable


def test_exactly_the_finite_float16_values_are_storable():
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    assert storable(Rows(every[np.isfinite(every)][None]))
    assert not any(storable(Rows(np.array([[1, value]], np.float16))) for value in every[~np.isfinite(every)])
    assert not storable(Rows(np.array([[-1e6]])))
