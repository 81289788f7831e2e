"""Attributes as the prior mean towards which users' or items' biases are shrunk.

    b = μ + Σ_a A_a·w_a + e        w_a ~ N(0, variance_a)        e ~ N(0, τ²)

A_a holds attribute a's categories. The variances come from MacKay's rule, as in `biases.py`, so a
useless attribute switches itself off. A bias whose ratings have the precision h was shrunk towards
zero, and gains the share 1/(1 + h·τ²) of its prior mean: all of it, if it has no ratings.
"""

from collections.abc import Sequence

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.models.features.attributes import Attribute, Encoded

PASSES = 60
FIRST_VARIANCE = 0.1
TINY = 1e-12


class BiasPrior:
    def __init__(self, entity: str, attributes: Sequence[Attribute]) -> None:
        self.entity = entity
        self.weights = [np.zeros(attribute.width) for attribute in attributes]
        self.centres = np.zeros(len(attributes))  # so that the mean rating stays where it was
        self.variance = np.full(1, FIRST_VARIANCE)  # τ²

    @property
    def parameters(self) -> dict[str, Array]:
        named = {f"{self.entity}_attribute_{n}": one for n, one in enumerate(self.weights)}
        rest = {"attribute_centres": self.centres, "bias_variance": self.variance}
        return named | {f"{self.entity}_{name}": rest[name] for name in rest if named}

    def parts(self, encoded: Encoded) -> list[Array]:
        """What each attribute adds to each prior mean: nothing, where it is not known."""
        return [
            (matrix @ self.weights[number] - self.centres[number]) * (np.diff(matrix.indptr) > 0)
            for number, matrix in enumerate(encoded.matrices)
        ]

    def shifts(self, encoded: Encoded, precisions: Array | float = 0.0) -> Array:
        means = sum(self.parts(encoded), np.zeros(encoded.count))
        return np.asarray(means / (1 + precisions * self.variance))

    def fit(self, encoded: Encoded, biases: Array, precisions: Array) -> None:
        """`biases` are what the ratings alone say, with no shrinking."""
        rated = precisions > 0
        errors, noise = biases[rated], 1 / precisions[rated]
        matrices = [matrix[rated] for matrix in encoded.matrices]
        variances = np.full(len(matrices), FIRST_VARIANCE / 10)
        for _ in range(PASSES if matrices else 0):
            trust = 1 / (self.variance + noise)
            errors -= np.average(errors, weights=trust)
            for number, (matrix, weights) in enumerate(zip(matrices, self.weights, strict=True)):
                # Row sums bound the curvature, so a list's overlapping categories move at once.
                penalty, bound = 1 / variances[number], matrix.T @ (trust * matrix.sum(axis=1))
                step = (matrix.T @ (trust * errors) - penalty * weights) / (bound + penalty)
                weights += step
                errors -= matrix @ step
                self.centres[number] = np.average(matrix @ weights, weights=trust)
                curvature = matrix.power(2).T @ trust
                freedom = np.sum(curvature / (curvature + penalty))
                variances[number] = np.sum(weights**2) / (freedom + TINY) + TINY
            self.variance *= np.sum((trust * errors) ** 2) / np.sum(trust)
            self.variance += TINY
