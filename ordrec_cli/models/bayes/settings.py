"""Bayesian OrdRec's settings, and the sizes of what they make it keep."""

import math
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from ordrec_cli._kernels.limits import MAX_BAYES_FACTORS
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import PARTS
from ordrec_cli.models.base import MAX_EPOCHS, Settings, Shape
from ordrec_cli.models.bayes import attributes as bayes_attributes
from ordrec_cli.models.features import Use

Shapes = dict[str, tuple[int, ...]]

# With a bias and a latent score, 14 factors fill one of the kernels' vectors, and 30 fill two.
FEW_FACTORS, MANY_FACTORS = 14, 30
DENSE = 25  # ratings ÷ √(users · items), from which the many do better: benchmarks/bayes_rank.py
LARGE = 4_000_000  # ratings, from which a plain chain takes over a minute
SHORTER_CHAIN = {"epochs": 120, "burn_in": 25, "over_relaxation": 0.9}
UPDATE_SWEEPS, UPDATE_BURN_IN = 0.15, 0.25  # as shares of a fit's; the first is a minimum


class BayesSettings(Settings):
    factors: int = Field(default=FEW_FACTORS, ge=0, le=MAX_BAYES_FACTORS)
    epochs: int = Field(default=300, ge=1, le=MAX_EPOCHS)
    burn_in: int = Field(default=40, ge=0)  # at most half of the sweeps
    samples: int = Field(default=130, ge=1, le=10_000)  # evenly spaced after the burn-in
    keep_samples: bool = False  # in place of their compact form
    max_megabytes: float = Field(default=500, gt=0)  # of kept samples; one is always kept
    gap_steps: int = Field(default=2, ge=1, le=100)  # Metropolis steps per user and sweep
    over_relaxation: float = Field(default=0, ge=0, le=0.99)  # if every kept sweep is a sample
    use: Use = PARTS
    search_ranges: ClassVar[dict[str, tuple[float, float]]] = {"factors": (2, 46)}

    def sized_for(self, shape: Shape, ratings: int) -> Self:
        """The rank that a sparse matrix can reveal grows as its entries ÷ √(rows · columns).

        Large data gets a shorter chain, unless any of the chain's settings is given.
        """
        given, sizes = self.model_fields_set, dict[str, float]()
        if "factors" not in given:
            dense = ratings >= DENSE * math.sqrt(shape.users * shape.items)
            sizes["factors"] = MANY_FACTORS if dense else FEW_FACTORS
        if ratings >= LARGE and given.isdisjoint([*SHORTER_CHAIN, "samples", "keep_samples"]):
            sizes |= SHORTER_CHAIN
        return self.model_copy(update=sizes)

    @property
    def burn_in_sweeps(self) -> int:
        return min(self.burn_in, self.epochs // 2)

    @property
    def kept_sweeps(self) -> int:
        return self.epochs - self.burn_in_sweeps

    @property
    def update_burn_in(self) -> int:
        return int(UPDATE_BURN_IN * self.burn_in_sweeps)

    @property
    def least_update_epochs(self) -> int:
        if self.keep_samples:  # they are all drawn anew
            return self.update_burn_in + self.wanted_samples
        return max(round(UPDATE_SWEEPS * self.epochs), 2 * self.update_burn_in, 2)

    @property
    def rate_after_burn_in(self) -> float:
        """As a share of the precisions' prior rate, which holds factors open until they find a use.

        Where there are many, a lower one then lets those that found none fade.
        """
        return (FEW_FACTORS / max(self.factors, FEW_FACTORS)) ** 2

    @property
    def wanted_samples(self) -> int:
        return min(self.samples, self.kept_sweeps)

    @property
    def kept_factors(self) -> int:
        """The samples' mean has a higher rank than any one of them."""
        if self.keep_samples or not self.factors:
            return self.factors
        return min(4 * self.factors + 6, max(62, self.factors + 32), MAX_BAYES_FACTORS)


def sample_shapes(shape: Shape, factors: int) -> Shapes:
    """Of one sample. All but the first three are for new users and items."""
    size, levels = factors + 1, len(shape.scale)
    return {
        "users": (shape.users + 1, size),
        "thresholds": (shape.users + 1, levels - 1),
        "items": (shape.items + 1, size),
        "implicit_factors": (shape.items + 1, size),
        "user_mean": (size,),
        "user_log_precision": (size,),
        "gap_mean": (levels - 2,),
        "gap_root": (levels - 2, levels - 2),
    } | bayes_attributes.sample_shapes(shape, size)


def kept_shapes(settings: BayesSettings, shape: Shape) -> Shapes:
    """Of all that is kept. The compact form is laid out as a single sample."""
    shapes = sample_shapes(shape, settings.kept_factors)
    if settings.keep_samples:
        return {name: (sample_count(settings, shape), *sizes) for name, sizes in shapes.items()}
    shapes |= {
        "user_variances": (shape.users + 1,),
        "item_variances": (shape.items + 1,),
        "item_moments": (2, settings.kept_factors + 1),
    }
    return {name: (1, *sizes) for name, sizes in shapes.items()}


def zeros(shapes: Shapes) -> dict[str, Array]:
    return {name: np.zeros(sizes, np.float32) for name, sizes in shapes.items()}


def bytes_of(shapes: Shapes) -> int:
    return 4 * sum(map(math.prod, shapes.values()))


def sample_count(settings: BayesSettings, shape: Shape) -> int:
    if not settings.keep_samples:
        return settings.wanted_samples
    each = bytes_of(sample_shapes(shape, settings.factors))
    return max(1, int(min(settings.wanted_samples, settings.max_megabytes * 1e6 / each)))
