"""What a model answers."""

from dataclasses import dataclass

import numpy as np

from ordrec_cli._kernels import active as kernels
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.scale import Scale


@dataclass(frozen=True)
class Prediction:
    """A model's answer for some pairs."""

    expected: Array  # the expected rating, within the scale
    score: Array  # what FCP and recommendations rank by
    probabilities: Array | None = None  # [pair, level]

    @classmethod
    def of(cls, probabilities: Array, scale: Scale, level_weights: Array) -> "Prediction":
        """The score is the expected rating or, on a scale without numbers, w·P."""
        points = scale.points
        expected = weighted(probabilities, points)
        score = expected if scale.numeric else weighted(probabilities, level_weights)
        return cls(np.minimum(np.maximum(expected, points[0]), points[-1]), score, probabilities)


def weighted(probabilities: Array, weights: Array) -> Array:
    # Not `@`: BLAS rounds a row by its place in the batch, and would break exact ties.
    return kernels.weighted(np.asarray(probabilities, float), np.asarray(weights, float))


def spread(probabilities: Array, points: Array) -> Array:
    """The standard deviation of each distribution over `points`."""
    return kernels.spread(np.asarray(probabilities, float), points)


def entropy(probabilities: Array) -> Array:
    return np.asarray(kernels.entropy_terms(np.asarray(probabilities, float)).sum(axis=1))


def miss_probability(probabilities: Array, points: Array, centres: Array, margin: float) -> Array:
    """Σ P(r) over the levels whose `points` are more than the margin from each prediction."""
    far = np.abs(points - centres[:, None]) > margin
    return np.asarray(np.minimum((probabilities * far).sum(axis=1), 1))
