"""Bayesian OrdRec's draws of the effects that models/features/effects.py describes.

    e_g ~ N(0, σ_g²) for each group of grouping g        σ_g ~ |N(0, PRIOR_STDEV²)|

Most groups hold one or two ratings. Their effects then say little more than σ did, and σ given the
effects hardly moves. So σ is drawn a second time, given the standardised effects e/σ: the
interweaving of Yu and Meng (2011).

The effects that belong to no user or item, such as the days', average zero over the ratings. Or
they would trade positions with the overall mean, and a day never seen would lose a part of it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ordrec_cli import _kernels
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models.bayes.conditionals import normals
from ordrec_cli.models.features.effects import Effects
from ordrec_cli.models.features.groupings import NO_GROUP, Grouping

PRIOR_STDEV, START_STDEV = 0.2, 0.1  # beside a latent score's noise of 1
LEAST_EFFECT = 0.005  # that is worth storing
TYPICAL_RATINGS = 3  # an item needs more than this for their days or contexts to be typical of it
PADDING = 16  # between two threads' sums, so that they share no cache line


def effects_memory(groupings: Sequence[Grouping], ratings: int) -> int:
    """The bytes that training takes, if a group has four ratings on average."""
    return (40 + 10 * len(groupings)) * ratings if groupings else 0


class StandIns(NamedTuple):
    """For a missing time or context: the mean shifts, and the variance about their sum."""

    user_means: Array
    item_means: Array  # up to the last rated item, and then 0 for all others
    spread: float


class Groups:
    """One grouping's groups among some ratings, with their effects."""

    def __init__(self, grouping: Grouping, keys: Array) -> None:
        keys, numbers, counts = np.unique(keys, return_inverse=True, return_counts=True)
        first = np.count_nonzero(keys[:1] == NO_GROUP)
        self.grouping, self.keys = grouping, keys[first:]
        self.numbers = (numbers - first).astype(np.int32)  # of each rating's group, or −1
        self.counts = counts[first:].astype(np.float32)
        self.effects, self.means = np.zeros((2, len(self.keys)), np.float32)

    def find(self, query: Query) -> tuple[Array, Array]:
        """The number of each pair's group or −1, and whether it has a time or context at all."""
        keys = self.grouping.keys(query)
        positions = np.searchsorted(self.keys, keys)
        seen = np.append(self.keys, NO_GROUP)[positions] == keys
        return np.where(seen & (keys != NO_GROUP), positions, -1).astype(np.int32), keys != NO_GROUP


def draw_centred_effects(
    sums: Array,
    counts: Array,
    effects: Array,
    precision: float,
    draws: Array,
    means: Array,
    weight: float,
    threads: int,
) -> Array:
    """The kernel `draw_effects`, given Σn·e = 0. That moves each e by a multiple of n·Var(e)."""
    centres, variances = np.zeros_like(means), 1 / (counts.astype(float) + precision)
    _kernels.active.draw_effects(sums, counts, effects, precision, draws, centres, 1, threads)
    totals, direction = centres / variances, counts * variances / np.sum(counts**2 * variances)
    for values in (draws, centres):
        values -= direction * np.sum(counts * values, dtype=float)
    means += weight * centres
    return np.asarray(np.sum([draws**2, counts * draws, counts * draws**2, totals * draws], axis=1))


def draw_stdev(stdev: float, squares: float, count: int, random: np.random.Generator) -> float:
    """σ given Σe² of `count` free effects, by a Metropolis step from under a flat prior."""
    if count < 2:
        return stdev
    proposed = math.sqrt(squares / random.chisquare(count - 1))
    cost = (proposed**2 - stdev**2) / (2 * PRIOR_STDEV**2)
    return proposed if cost < random.exponential() else stdev


def draw_scale(stdev: float, squares: float, products: float, random: np.random.Generator) -> float:
    """A factor for σ and every e: the slope of the residuals on e, given Σn·e² and Σs·e."""
    precision = squares + (stdev / PRIOR_STDEV) ** 2
    return float(random.normal(products / precision, precision**-0.5))


class EffectsSampler:
    """The effects during training or fold-in. `shifts` holds their sum for each rating."""

    def __init__(self, groupings: Sequence[Grouping], ratings: Ratings) -> None:
        pairs = Query.of(ratings)
        self.ratings, self.groups = ratings, [Groups(one, one.keys(pairs)) for one in groupings]
        self.shifts, self.residuals = np.zeros((2, len(ratings)), np.float32)
        self.stdevs = np.full(len(groupings), START_STDEV)
        self.fixed_stdevs = False
        # Posterior means: of each σ², and of the variance that the grouping gives to the ratings
        self.variances, self.explained = np.zeros((2, len(groupings)))
        self.sums = np.zeros(2 * (len(ratings) + PADDING), np.int64)

    @property
    def state(self) -> dict[str, Array]:
        names = ("shifts", "stdevs", "variances", "explained")
        state = {f"effect_{name}": getattr(self, name) for name in names}
        for number, groups in enumerate(self.groups):
            state |= {f"effects_{number}": groups.effects, f"effect_means_{number}": groups.means}
        return state

    def draw(
        self, latents: Array, random: np.random.Generator, weight: float, threads: int
    ) -> None:
        """Draw every grouping, and keep `latents` equal to the latent scores less the shifts.

        `residuals` must be fresh from `draw_latents`. The posterior means gain this draw's part,
        which is `weight`.
        """
        latents = latents[: len(self.ratings)]  # with no ratings, it still has one place
        latents -= self.residuals
        self.shifts += self.residuals
        for number, groups in enumerate(self.groups):
            if len(groups.keys):
                self._draw_grouping(number, random, weight, threads)
        self.shifts -= self.residuals
        latents += self.residuals

    def _draw_grouping(
        self, number: int, random: np.random.Generator, weight: float, threads: int
    ) -> None:
        kernels, groups, stdev = _kernels.active, self.groups[number], self.stdevs[number]
        count, total = len(groups.keys), len(self.ratings)
        width, by_user = count + PADDING, groups.grouping.entity == "user"
        rows = 1 if by_user else min(threads, len(self.sums) // width)
        sums = self.sums[: rows * width].reshape(rows, width)
        kernels.sum_groups(
            self.ratings, groups.numbers, self.residuals, sums, threads if by_user else rows
        )
        draws, precision = normals(random, count, threads=threads), max(stdev, 1e-9) ** -2
        draw = kernels.draw_effects if groups.grouping.entity else draw_centred_effects
        squares, fitted, fitted_squares, products = draw(
            sums, groups.counts, groups.effects, precision, draws, groups.means, weight, threads
        )
        if not self.fixed_stdevs:
            stdev = draw_stdev(stdev, squares, count - (groups.grouping.entity is None), random)
            scale = draw_scale(stdev, fitted_squares, products, random)
            draws *= np.float32(scale)
            self.stdevs[number] = stdev * abs(scale)
            self.variances[number] += weight * self.stdevs[number] ** 2
            spread = max(fitted_squares / total - (fitted / total) ** 2, 0)
            self.explained[number] += weight * scale**2 * spread
        groups.effects -= draws
        kernels.add_effects(self.residuals, groups.numbers, groups.effects, threads)
        groups.effects[:] = draws

    def stand_ins(self, source: str | None, drawn: bool, threads: int) -> StandIns:
        """Of the present draw, or else of the posterior means."""
        shifts = {entity: np.zeros_like(self.shifts) for entity in ("user", "item", None)}
        for groups in self.groups:
            if groups.grouping.source == source:
                out, values = (
                    shifts[groups.grouping.entity],
                    groups.effects if drawn else groups.means,
                )
                _kernels.active.add_effects(out, groups.numbers, values, threads)
        users, items = self.ratings.users, self.ratings.items
        counts = np.append(np.bincount(items), 0)
        item_means = np.bincount(items, shifts["item"], len(counts)) / np.maximum(counts, 1)
        item_means += np.bincount(items, shifts[None], len(counts)) / (counts + TYPICAL_RATINGS)
        rest = sum(shifts.values()) - item_means[items]
        counts = np.append(self.ratings.counts, 0)
        user_means = np.bincount(users, rest, len(counts)) / np.maximum(counts, 1)
        user_means[counts == 0] = user_means[counts > 0].mean()
        freedom = max(len(users) - np.count_nonzero(counts), 1)  # each user's mean takes one
        spread = float(np.sum((rest - user_means[users]) ** 2) / freedom)
        return StandIns(user_means, item_means, spread)

    def estimates(self, threads: int) -> Effects:
        """The posterior means. Nothing is stored of a group that is as good as never seen."""
        effects = Effects.empty([one.grouping for one in self.groups], self.ratings.user_count)
        effects.variances[:] = self.variances
        for number, groups in enumerate(self.groups):
            kept = np.abs(groups.means) > LEAST_EFFECT
            kept |= groups.counts * self.variances[number] > 0.1  # it is known to be small
            effects.keys[number], effects.values[number] = groups.keys[kept], groups.means[kept]
        means = [self.stand_ins(source, False, threads) for source in effects.sources]
        effects.user_means[:] = [one.user_means for one in means]
        effects.item_means = np.array([one.item_means for one in means], np.float32)
        # Posterior means vary less than the effects do, so a draw gives the honest spreads.
        for number, source in enumerate(effects.sources):
            drawn = self.stand_ins(source, True, threads)
            effects.spreads[number] = drawn.spread
            effects.between_users[number] = drawn.user_means[:-1][self.ratings.counts > 0].var()
        return effects


class RunningShifts:
    """`Effects.shifts` of one query under each draw, with its groups looked up only once."""

    def __init__(self, sampler: EffectsSampler, query: Query) -> None:
        self.sampler, self.query = sampler, query
        self.found = [groups.find(query) for groups in sampler.groups]
        self.given: dict[str | None, Array] = {}
        for groups, (_, given) in zip(sampler.groups, self.found, strict=True):
            source = groups.grouping.source
            self.given[source] = given | self.given.get(source, False)

    def now(self, threads: int) -> tuple[Array, Array]:
        sampler = self.sampler
        means, variances = np.zeros((2, len(self.query)), np.float32)
        for groups, stdev, found in zip(sampler.groups, sampler.stdevs, self.found, strict=True):
            numbers, given = found
            _kernels.active.add_effects(means, numbers, groups.effects, threads)
            variances += np.float32(stdev**2) * (given & (numbers < 0))
        for source, given in self.given.items():
            if not given.all():
                user_means, item_means, spread = sampler.stand_ins(source, True, threads)
                items = np.minimum(self.query.items[~given], len(item_means) - 1)
                means[~given] += user_means[self.query.users[~given]] + item_means[items]
                variances[~given] += spread
        return means, variances


class NewUsersEffects(EffectsSampler):
    """Fold-in draws the new users' own effects, and takes all else from the trained ones."""

    def __init__(self, trained: Effects, ratings: Ratings) -> None:
        self.own = [n for n, one in enumerate(trained.groupings) if one.entity == "user"]
        super().__init__([trained.groupings[n] for n in self.own], ratings)
        self.stdevs, self.fixed_stdevs = np.sqrt(trained.variances[self.own]), True
        self.shared = trained.for_new_users(ratings.user_count)
        pairs = Query.of(ratings)
        self.shifts[:] = self.shared.shifts(pairs)[0]
        # Where no rating has its time, or a context, nothing can tell a user's mean shift from
        # their bias. The bias then stands for both, and its prior is wider by that much.
        self.missing = np.array([not trained.has(source, pairs) for source in trained.sources])
        self.bias_variance = float(trained.between_users[self.missing].sum())
        if self.missing.any():  # and what varies about that mean is an effect of each rating alone
            self.groups.append(Groups(Grouping("user", "minute"), np.arange(len(ratings))))
            self.stdevs = np.append(self.stdevs, np.sqrt(trained.spreads[self.missing].sum()))

    def estimates(self, threads: int) -> Effects:
        effects = self.shared
        for number, groups in zip(self.own, self.groups, strict=False):
            effects.keys[number], effects.values[number] = groups.keys, groups.means
        unknown, spreads = effects.user_means[:, -1:].copy(), effects.spreads.copy()
        if len(self.ratings):
            effects.summarise(Query.of(self.ratings))
        unrated = np.append(self.ratings.counts, 0) == 0
        np.copyto(effects.user_means, unknown, where=self.missing[:, None] | unrated)
        effects.spreads[:] = spreads
        return effects
