import math

import pytest
import torch

from teachtext.models.base import Group
from teachtext.train.config import Config, Training
from teachtext.train.optimizers import Optimizer, rate_factor


class Quadratic:
    def __init__(self):
        self.weight = torch.nn.Parameter(torch.tensor([2.0]))

    def groups(self, config):
        return [Group([self.weight], config.learning_rate, config.weight_decay)]


def plain_steps(name, count, rate):
    b1, b2, eps = {"ranger": (0.95, 0.999, 1e-5), "bert-adam": (0.9, 0.98, 1e-6)}.get(name, (0.9, 0.999, 1e-8))
    w = slow = 2.0
    m = v = 0.0
    for t in range(1, count + 1):
        g = min(2 * w, 3.0)  # The gradient of w², clipped.
        m, v = b1 * m + (1 - b1) * g, b2 * v + (1 - b2) * g * g
        update = m / (1 - b1**t) / (math.sqrt(v / (1 - b2**t)) + eps)
        if name == "bert-adam":
            update = m / (math.sqrt(v) + eps)
        elif name != "adamw":
            most = 2 / (1 - b2) - 1
            rho = most - 2 * t * b2**t / (1 - b2**t)
            share = (rho - 4) * (rho - 2) * most / ((most - 4) * (most - 2) * rho)
            update = update * math.sqrt(share) if rho > 5 else m / (1 - b1**t)
        w -= rate * update
        if name == "ranger" and t % 6 == 0:
            w = slow = (slow + w) / 2
    return w


@pytest.mark.parametrize("name", ["adamw", "radam", "ranger", "bert-adam"])
def test_an_optimiser_follows_its_formula_across_a_restart(name):
    config = Training(optimizer=name, learning_rate=0.03, schedule="decay", rate_decay=1, weight_decay=0, clip_norm=3)
    model = Quadratic()
    optimizer = Optimizer(model.groups(config), config, torch.device("cpu"))
    for step in range(20):
        if step == 9:
            state, optimizer = optimizer.state(), Optimizer(model.groups(config), config, torch.device("cpu"))
            optimizer.restore(state)
        optimizer.before(step, 20)
        optimizer.update(model.weight.square().sum())
        optimizer.after(step)
    assert model.weight.item() == pytest.approx(plain_steps(name, 20, 0.03), abs=1e-4)


def test_the_rate_decays_by_epoch_or_warms_up_and_follows_a_cosine():
    assert [rate_factor(Config.of({"model": "ce", "rate_decay": 0.5}).training, step, 2) for step in range(5)] == [
        1,
        1,
        0.5,
        0.5,
        0.25,
    ]
    factors = [rate_factor(Training(schedule="cosine", epochs=10), step, 100) for step in (0, 49, 499, 999)]
    assert factors == pytest.approx([0, 0.5, 0.5, 0], abs=0.01)
