"""Mixture of Embedding Experts (Miech et al., 2018)."""

from torch import Tensor

from teachtext.batches.inputs import Inputs
from teachtext.models.mixture import PooledMixture


class MixtureOfExperts(PooledMixture):
    """Each expert keeps its own width, and is gated by itself alone."""

    def __init__(self, inputs: Inputs, options: PooledMixture.Options) -> None:
        super().__init__(inputs, options, [expert.width for expert in inputs.experts])

    def gated(self, projected: Tensor, present: Tensor, mask: Tensor) -> Tensor:
        return self.gate(projected, mask)
