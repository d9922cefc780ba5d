"""What the tests that hold an encoder against its model's own pipeline share."""

import os

import numpy as np
import pytest
import torch

from teachtext.embeddings.family import Context
from teachtext.embeddings.registry import EMBEDDINGS
from teachtext.experts.registry import EXPERTS
from tests import tiny

large = pytest.mark.skipif(not os.environ.get("TEACHTEXT_TEST_LARGE"), reason="set TEACHTEXT_TEST_LARGE=1 to download")
cuda = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]
# TEACHTEXT_TEST_PRECISION=bfloat16 checks, on any CPU, the precision that some CPUs choose.
PRECISION = os.environ.get("TEACHTEXT_TEST_PRECISION", "auto")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=cuda)])


def real(name, *marks):
    return pytest.param(name, marks=[pytest.mark.pretrained, *marks])


def resolve_expert(request, frames, cache):
    return EXPERTS.resolve(request, Context(cache, frames=frames))


def resolve_text(request, dataset, cache):
    return EMBEDDINGS.resolve(request, Context(cache, dataset))


def request_for(name, folder):
    """A preset as it is, or the function of tests.tiny with this name as hf:FOLDER."""
    return f"hf:{getattr(tiny, name)(folder / name)}" if name.startswith("tiny_") else name


def assert_agree(ours, theirs, cosine=0.999):
    """Every row has the other's direction and length."""
    ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
    assert ours.shape == theirs.shape
    our_norms, their_norms = np.linalg.norm(ours, axis=1), np.linalg.norm(theirs, axis=1)
    lowest = ((ours * theirs).sum(axis=1) / our_norms / their_norms).min()
    print(f"lowest cosine {lowest:.6f}")
    assert lowest >= cosine
    np.testing.assert_allclose(our_norms, their_norms, rtol=0.05)
