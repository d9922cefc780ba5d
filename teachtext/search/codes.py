"""Vectors quantised to a few dozen bytes each, from which faiss estimates their products with a query.

Sentences lie far from pictures and vary in other directions, so what is small in a picture's vector may be large in
its score. The vectors are therefore turned and stretched until an error costs as much in any direction, for the
sentences that are asked. Every code is scanned: an index of clusters would be built on distances between pictures.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

SUBSPACES = 128  # Each gets 4 bits.
MOST_DIRECTIONS = 4 * SUBSPACES
UNFORESEEN = 0.5  # The variance that queries are taken to have in every direction, as a share of the usual one.


@dataclass(frozen=True)
class Codes:
    """`faiss_index` holds each vector's difference from `mean` in other axes, to which two maps lead."""

    faiss_index: Any
    mean: Tensor  # (D,)
    for_vectors: Tensor  # (directions, D)
    for_queries: Tensor  # (directions, D)

    @classmethod
    def trained(cls, sample: Tensor, queries: Tensor) -> Self:
        """With no codes yet. The (N, D) `sample` and the (Q, D) `queries` are like those to come."""
        import faiss  # It has its own OpenMP and BLAS, which only a large index should load.

        mean = sample.mean(dim=0)
        for_vectors, for_queries = _axes((sample - mean).double(), queries.double())
        index = faiss.IndexPQFastScan(len(for_vectors), min(len(for_vectors), SUBSPACES), 4, faiss.METRIC_INNER_PRODUCT)
        index.train(((sample - mean) @ for_vectors.T).numpy())
        return cls(index, mean, for_vectors, for_queries)

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        """It keeps copies."""
        import faiss

        maps = (tensors[name].clone() for name in ("mean", "for_vectors", "for_queries"))
        return cls(faiss.deserialize_index(tensors["faiss_index"].numpy()), *maps)

    def tensors(self) -> dict[str, Tensor]:
        import faiss

        return {**vars(self), "faiss_index": torch.from_numpy(faiss.serialize_index(self.faiss_index))}

    def add(self, vectors: Tensor) -> None:
        self.faiss_index.add(((vectors - self.mean) @ self.for_vectors.T).numpy())

    def highest(self, query: np.ndarray, count: int, allowed: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The positions of up to `count` vectors and their estimated products, highest first.

        `allowed` has a bit for each vector, the lowest first. This keeps to the calling thread.
        """
        import faiss

        selector = None if allowed is None else faiss.IDSelectorBitmap(allowed)
        (products,), (positions,) = self.faiss_index.search(
            np.einsum("ij,j->i", self.for_queries.numpy(), query)[None],
            min(count, self.faiss_index.ntotal),
            params=None if selector is None else faiss.SearchParameters(sel=selector),
        )
        found = positions >= 0
        return positions[found], products[found] + self.mean.numpy() @ query


def _axes(vectors: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    """Two (directions, D) maps, A for centred vectors and B for queries, such that <B q, A x> is about <q, x>.

    B whitens the queries, and A x lies along the principal axes of what that leaves.
    """
    moments = queries.T @ queries / len(queries)
    variances, basis = torch.linalg.eigh(moments)
    scales = (variances + UNFORESEEN * moments.diagonal().median()).clamp(min=1e-8).sqrt()
    stretched = vectors @ (basis * scales)
    principal = torch.linalg.eigh(stretched.T @ stretched).eigenvectors.flip(1)[:, :MOST_DIRECTIONS]
    # Directions are dealt out to the subspaces like cards, back and forth, so that each gets as much to describe.
    subspaces = min(principal.shape[1], SUBSPACES)
    rounds = pad(principal, (0, -principal.shape[1] % subspaces)).unflatten(1, (-1, subspaces)).clone()
    rounds[:, 1::2] = rounds[:, 1::2].flip(2)
    dealt = rounds.transpose(1, 2).flatten(1)
    return (basis * scales @ dealt).T.float().contiguous(), (basis / scales @ dealt).T.float().contiguous()
