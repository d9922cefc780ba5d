import gc

import pytest
import torch

from teachtext.base.cpu import fast_products, no_cycle_collection


def test_fast_products_keep_the_accuracy_of_float32():
    a, b = torch.randn(2, 256, 256, generator=torch.Generator().manual_seed(0))
    with fast_products():
        product = a @ b
    # Rounding the inputs to bfloat16 would be off by 0.1.
    torch.testing.assert_close(product.double(), a.double() @ b.double(), atol=2e-4, rtol=0)


def test_the_callers_settings_come_back_after_an_error():
    with pytest.raises(KeyError), fast_products(), no_cycle_collection():
        with no_cycle_collection():
            pass
        assert not gc.isenabled()
        raise KeyError
    assert gc.isenabled()
    assert torch.get_float32_matmul_precision() == "highest"


def test_the_setting_comes_back_when_the_first_of_two_threads_leaves_first():
    first, second = fast_products(), fast_products()
    for context in (first, second):
        context.__enter__()
    for context in (first, second):
        context.__exit__(None, None, None)
    assert torch.get_float32_matmul_precision() == "highest"
