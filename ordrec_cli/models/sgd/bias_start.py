"""A head start for the biases, on data too sparse for stochastic gradients to learn them in time.

In the first ten epochs, before the factors can fit noise, a bias with n ratings covers
1 − exp(−n·η·c·Σ decay^epoch) of the way to their mean residual, where c is the loss's curvature.
It should cover n/(n + λ), as in `biases.py`. It starts where it must in order to arrive there.

On 1,500 invented users with six ratings each, it lowers OrdRec's validation RMSE from 0.907 to
0.849 (`tests/models/test_sparse_and_heavy.py` makes the data).

With the start, the best number of epochs can be ten times smaller. So a model that takes it turns
on its setting `bias_start`, and a refit or an update with those settings takes it too.
"""

from typing import Any

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.models.base import TrainingSet
from ordrec_cli.models.biases import Biases
from ordrec_cli.models.sgd.factor_model import FactorModel

EPOCHS = 10
MAX_SHORTFALL = 0.05  # of the squared error. Later epochs make up for less than this.


def start_biases(
    model: FactorModel[Any],
    data: TrainingSet,
    slopes: dict[str, float],
    curvature: float,
    heavy: bool,
) -> float:
    """`slopes` names the users' bias and then the items', each with the rating's slope in it.

    Without `bias_start` or a heavy user, they stay at zero if they would fall little short from
    there. Returns how far the model's mean rating must move with them: a heavy user pulls it away
    from the usual user's.
    """
    rates, usual = model.settings.rates, type(model.settings)(model=model.settings.model)
    gain = curvature * sum(usual.decay**epoch for epoch in range(EPOCHS))
    counts = data.ratings.counts, data.item_counts
    # Whoever lowers a rate wants less learned, and must not get a larger start in its place.
    remainders = [
        np.exp(-n * gain * scale * max(rates[name].rate, usual.rates[name].rate))
        for name, n, scale in zip(slopes, counts, (1, model.sparsity[0]), strict=True)
    ]
    allowed = 0 if heavy or model.settings.bias_start else MAX_SHORTFALL * len(data.ratings)
    if _sum_of_squares(counts, remainders) < allowed / 4:
        return 0.0  # even for biases twice the size of the noise, so large data is spared the fit

    fitted = Biases.fitted(data)
    biases = [fitted.user_bias[:-1], fitted.item_bias[:-1]]
    missing = [
        bias * np.maximum(1 - (1 - remainder) * (1 + penalty / np.maximum(n, 1)), 0)
        for bias, remainder, penalty, n in zip(
            biases, remainders, fitted.penalties, counts, strict=True
        )
    ]
    variance = np.cov(data.shape.scale.points, aweights=data.level_shares, ddof=0)
    noise = variance - _sum_of_squares(counts, biases) / len(data.ratings)
    if _sum_of_squares(counts, missing) < allowed * noise:
        return 0.0
    model.settings = model.settings.model_copy(update={"bias_start": True})
    for (name, slope), part, remainder in zip(slopes.items(), missing, remainders, strict=True):
        if rates[name].rate:
            model.parameters[name][:] = part / np.maximum(remainder, 1e-9) / slope
    return float(fitted.mean[0] - fitted.centre)


def _sum_of_squares(counts: tuple[Array, Array], values: list[Array]) -> float:
    """Over the ratings, of their user's value and of their item's."""
    return sum(float(np.sum(n * value**2)) for n, value in zip(counts, values, strict=True))
