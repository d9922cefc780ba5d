"""A run of the user's own class is known by that class's code too."""

import sys
from types import ModuleType

import pytest

from teachtext.base.code_hash import code_hash
from teachtext.base.errors import InputError
from tests.synthetic import fill

SOURCE = """
import torch
from torch.nn.functional import normalize
from examples.my_lab.losses import Sigmoid
from examples.my_lab.nets import TwoTowers

GAIN = 2.0

@torch.enable_grad()
def sharpened(vectors, power=1):
    return GAIN * vectors**power

class Mine(TwoTowers):
    @staticmethod
    def finish(vectors):
        return normalize(sharpened(vectors))

    def encode_text(self, texts):
        return self.finish(super().encode_text(texts))

class MyLoss(Sigmoid):
    def __call__(self, batch):
        return 3 * super().__call__(batch)
"""


@pytest.fixture
def load(monkeypatch):
    """Run the source, with one edit, as a notebook would."""

    def load(old="", new=""):
        module = ModuleType("notebook")
        monkeypatch.setitem(sys.modules, "notebook", module)
        exec(compile(SOURCE.replace(old, new), "<cell>", "exec"), vars(module))
        return module

    return load


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("GAIN = 2.0", "GAIN = 3.0", True),
        ("power=1", "power=3", True),
        ("GAIN * vectors", "GAIN + vectors", True),
        ("normalize(sharpened(vectors))", "sharpened(normalize(vectors))", True),
        ("import normalize", "import relu as normalize", True),
        ("class Mine(TwoTowers):", "# A comment.\n\nclass Mine(TwoTowers):", False),
        ("return 3 *", "return 4 *", False),
    ],
)
def test_the_hash_follows_the_code_that_the_class_uses(load, old, new, counts):
    assert (code_hash(load().Mine) != code_hash(load(old, new).Mine)) == counts


def test_an_edited_model_or_loss_is_not_taken_for_trained(workspace, load, caplog):
    fill(workspace, train=16, val=4, test=4)
    options = {"model": "notebook:Mine", "loss": "notebook:MyLoss", "epochs": 1, "hidden": 4, "teachers": "words"}
    load()
    first = workspace.distill("toy", name="run", **options)
    load()
    assert workspace.distill("toy", name="run", **options) == first
    workspace.evaluate("run")
    assert "has changed" not in caplog.text

    for edit, flag in ((("return 3 *", "return 4 *"), "--loss"), (("2.0", "3.0"), "--model")):
        load(*edit)
        with pytest.raises(InputError, match=rf"differs in .*the code of {flag}"):
            workspace.distill("toy", name="run", **options)
    assert workspace.distill("toy", name="edited", **options)["teachers"] != first["teachers"]
    assert [result["series"]["runs"] for result in workspace.evaluate("run", "edited")] == [["run"], ["edited"]]
    assert "has changed since run was trained" in caplog.text
