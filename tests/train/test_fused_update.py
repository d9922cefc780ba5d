import pytest
import torch

from teachtext.models.base import Group
from teachtext.models.layers import WideLinear
from teachtext.train.config import Training
from teachtext.train.optimizers import Optimizer

pytest.importorskip("triton")


def trained(name, device, fused_before, fused_after):
    """A layer's weights after 8 steps, with a restart halfway. No size is a multiple of the kernel's tiles."""
    torch.manual_seed(0)
    training = Training(optimizer=name, learning_rate=0.01, epochs=1, weight_decay=0.1)
    layer, state = WideLinear(150, 40).to(device), None
    for steps, fused in ((range(4), fused_before), (range(4, 8), fused_after)):
        layer.keeps_factors = False
        optimizer = Optimizer([Group(list(layer.parameters()), 0.01, 0.1)], training, device, [layer] * fused)
        if state:
            optimizer.restore(state)
        for step in steps:
            # Small whole numbers, whose products are exact in every precision.
            x, upstream = (torch.randint(-3, 4, (70, width)).float().to(device) for width in (150, 40))
            optimizer.before(step, 8)
            optimizer.update((layer(x) * upstream).sum())
            optimizer.after(step)
        state = optimizer.state()
    return layer.weight.detach()


@pytest.mark.parametrize("name", ["adamw", "radam", "ranger", "bert-adam"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_kernel_takes_the_steps_of_torchs_optimiser_and_either_resumes_the_other(name, device):
    if device == "cpu" and torch.cuda.is_available():
        pytest.skip("the kernel is compiled for the GPU")
    expected = trained(name, torch.device(device), False, False)
    for before, after in ((True, False), (False, True)):
        torch.testing.assert_close(trained(name, torch.device(device), before, after), expected, atol=2e-5, rtol=0)
