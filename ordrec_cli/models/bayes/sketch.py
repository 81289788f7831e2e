"""A running low-rank sketch of the mean of Bayesian OrdRec's score matrices.

That mean, Σ_s P_s·Q_sᵀ/K, is the product of the samples' factors stacked side by side. Whenever the
stack is full, a truncated SVD makes room in it, with rows weighted by (support + 1)^¼.

The SVD maps each side's columns linearly. So whatever else lives in a side's space, such as
implicit factors, is stacked below its rows with no weight, and ends in the same frame.
"""

from collections.abc import Mapping

import numpy as np

from ordrec_cli.data.arrays import Array, offsets_of

NEGLIGIBLE = 1e-6  # of the largest eigenvalue or singular value; float32 resolves no less


class Stack:
    """One side's sums over the samples, a bias and then the factors. Its own rows come first."""

    def __init__(self, lengths: Mapping[str, int], counts: Array, width: int) -> None:
        ends = offsets_of(np.array(list(lengths.values())))
        self.parts = {name: slice(*ends[n : n + 2]) for n, name in enumerate(lengths)}
        self.columns = np.zeros((1 + width, ends[-1]), np.float32)
        self.weights = ((counts + 1) ** 0.25).astype(np.float32)

    def put(self, name: str, start: int, factors: Array, biases: Array) -> None:
        self.columns[0, self.parts[name]] += biases
        self.columns[1 + start : 1 + start + factors.shape[1], self.parts[name]] = factors.T

    def root(self) -> Array:
        """A square C for which CᵀC is the Gram matrix of the weighted rows."""
        weighted = self.columns[1:, : len(self.weights)] * self.weights
        values, vectors = np.linalg.eigh((weighted @ weighted.T).astype(float))
        return np.asarray((vectors * np.sqrt(values * (values > NEGLIGIBLE * values[-1]))).T)

    def transform(self, matrix: Array) -> None:
        kept = matrix.T.astype(np.float32) @ self.columns[1:]
        self.columns[1 : 1 + len(kept)], self.columns[1 + len(kept) :] = kept, 0

    def rows(self, name: str, rank: int) -> Array:
        """As a sample has them: the factors, then the bias."""
        return np.roll(self.columns[: 1 + rank, self.parts[name]].T, -1, axis=1)


def truncate(users: Stack, items: Stack, rank: int) -> Array:
    """Keep the product's largest `rank` singular values. Returns the map of the users' factors.

    With C_users·C_itemsᵀ = UΣVᵀ, the maps are C_itemsᵀ·V·Σ^(-1/2) and C_usersᵀ·U·Σ^(-1/2).
    """
    user_root, item_root = users.root(), items.root()
    left, values, right = np.linalg.svd(user_root @ item_root.T)
    scales = np.where(values > NEGLIGIBLE * values[0], values, np.inf)[:rank] ** -0.5
    user_map = item_root.T @ right[:rank].T * scales
    users.transform(user_map)
    items.transform(user_root.T @ left[:, :rank] * scales)
    return np.asarray(user_map)
