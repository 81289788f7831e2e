"""Folding new users into Bayesian OrdRec, by repeating the users' part of a sweep."""

from collections.abc import Mapping

import numpy as np

from ordrec_cli.data.arrays import Array, einsum
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models.bayes.attributes import Prior
from ordrec_cli.models.bayes.compact import MeanThresholds
from ordrec_cli.models.bayes.conditionals import Side
from ordrec_cli.models.bayes.effects import NewUsersEffects
from ordrec_cli.models.bayes.users import UsersChain
from ordrec_cli.models.features.attributes import Encoded
from ordrec_cli.models.features.effects import Effects
from ordrec_cli.system.late import special

FOLD_IN_BURN_IN, FOLD_IN_SWEEPS = 20, 3  # before the first kept sample, and for each
COMPACT_BURN_IN, COMPACT_SWEEPS = 2, 14
# So short a chain gives the gaps, which mix slowly, many steps in a sweep. Users with many ratings
# start near their own thresholds, and get fewer: GAP_WORK divided by their mean number of ratings.
GAP_STEPS, GAP_WORK = (10, 50), 10_000
CHAIN_FACTORS = 14  # which fill one vector; more gained nothing
START_WIDTH = 1.2  # of latent scores about a user's mean: the noise, and some for the items
PRIOR_RATINGS = 10  # of an average user, which are added to a new one's for the start


class FoldIn(UsersChain):
    """New users' chain, in which all else is as the model kept it. It sees only their items."""

    def __init__(
        self,
        kept: Mapping[str, Array],
        effects: Effects,
        ratings: Ratings,
        users: Encoded,
        gap_steps: int,
    ) -> None:
        self.kept, self.prior = kept, Prior.of(kept, "user", users)
        self.rated, numbers = np.unique(ratings.items, return_inverse=True)
        super().__init__(
            Ratings(ratings.offsets, numbers.astype(np.int32), ratings.levels),
            len(self.rated),
            kept["thresholds"].shape[2] + 1,
            kept["users"].shape[2] - 1,
            gap_steps,
        )
        self.items = np.zeros_like(self.side.implicit)
        self.sampler = NewUsersEffects(effects, ratings) if effects.groupings else None
        self.bias_variance = self.sampler.bias_variance if self.sampler else 0
        self.gaps.log_gaps[:, self.gaps.lanes] = kept["gap_mean"][0]

    def _take_sample(self, n: int, threads: int) -> None:
        kept, side, gaps, lanes = self.kept, self.side, self.gaps, slice(self.side.size)
        self.items[:-1, lanes] = kept["items"][n, self.rated]
        side.implicit[:-1, lanes] = kept["implicit_factors"][n, self.rated]
        side.mean[lanes] = kept["user_mean"][n]
        side.precision[lanes] = np.exp(kept["user_log_precision"][n].clip(-30, 30))
        gaps.mean[gaps.lanes] = kept["gap_mean"][n]
        gaps.set_root(kept["gap_root"][n])
        if self.prior:
            self.prior.apply(n, side)
        side.add_up_implicit(threads)
        side.precision[side.size - 1] /= 1 + side.precision[side.size - 1] * self.bias_variance

    def samples(self, random: np.random.Generator, threads: int) -> dict[str, Array]:
        """Run a few sweeps under each kept sample in turn."""
        count, rows = len(self.kept["users"]), self.side.rows[:, : self.side.size]
        users = np.zeros((count, *rows.shape), np.float32)
        thresholds = np.zeros((count, *self.gaps.thresholds.shape), np.float32)
        for n in range(count):
            self._take_sample(n, threads)
            for sweeps_left in reversed(range(FOLD_IN_SWEEPS if n else FOLD_IN_BURN_IN)):
                weight = (sweeps_left < FOLD_IN_SWEEPS) / (FOLD_IN_SWEEPS * count)
                self.draw(self.items, random, not n, weight, threads)
            users[n], thresholds[n] = rows, self.gaps.thresholds
        return {"users": users, "thresholds": thresholds}

    def compact_form(self, random: np.random.Generator, threads: int) -> dict[str, Array]:
        """Run one chain under the items' means, and summarise it as training does.

        The chain has only the strongest factors. All of them are then fitted to its latent scores.
        """
        self._take_sample(0, threads)
        whole, items, moments = self.side, self.items, self.kept["item_moments"][0]
        lanes = self._keep_strongest(moments)
        rows, own_moments = self.side.rows[:, : len(lanes)], moments[:, lanes]
        self._start_from_levels(own_moments)
        per_user = len(self.latents) / max(len(rows) - 1, 1)
        self.gap_steps = max(self.gap_steps, int(np.clip(GAP_WORK / per_user, *GAP_STEPS)))
        for _ in range(COMPACT_BURN_IN):
            self.draw(self.items, random, True, 0, threads)
        thresholds, weight = MeanThresholds(*self.gaps.thresholds.shape), 1 / COMPACT_SWEEPS
        latents, drawn = np.zeros_like(self.latents), np.zeros((2, len(rows)))
        for _ in range(COMPACT_SWEEPS):
            self.draw(self.items, random, False, weight, threads)
            mean, spread = over_items(rows, own_moments)
            thresholds.add(self.gaps.thresholds, mean, spread, weight)
            latents += weight * self.latents
            drawn += weight * np.array([mean, spread])
        # A row's conditional mean is linear in the latent scores, and less noisy than its draws.
        for side, others in [(self.side, self.items), (whole, items)]:
            side.draw_rows(others, latents, np.zeros((len(rows), side.size), np.float32), threads)
        noise, variances = drawn - over_items(rows, own_moments)
        variances, rows = variances.clip(0) + thresholds.variances, whole.rows[:, : whole.size]
        mean, spread = over_items(rows, moments)
        mean = mean + noise  # the thresholds were measured from the draws' mean
        found = {
            "users": rows,
            "thresholds": thresholds.matched(mean, spread + variances + self._item_variances()),
            "user_variances": variances,
        }
        return {name: np.array([value], np.float32) for name, value in found.items()}

    def _keep_strongest(self, moments: Array) -> Array:
        """Cut the chain to the factors that move scores most, and the bias. Returns their lanes."""
        whole, items, bias = self.side, self.items, self.side.size - 1
        strengths = (moments[0] ** 2 + moments[1])[:bias] / whole.precision[:bias]
        lanes = np.append(np.argsort(-strengths, kind="stable")[:CHAIN_FACTORS], bias)
        side, own = Side(whole.links, len(lanes) - 1), slice(len(lanes))
        self.side, self.items = side, np.zeros_like(side.implicit)
        side.rows[:, own] = side.sums[:, own] = (whole.sums + whole.mean)[:, lanes]
        side.precision[own], self.items[:, own] = whole.precision[lanes], items[:, lanes]
        return lanes

    def _start_from_levels(self, moments: Array) -> None:
        """Thresholds that give each user's own shares of the levels need little burn-in."""
        pairs, rows = self.side.links.pairs, self.side.rows[:, : self.side.size]
        unknown = over_items(self.kept["users"][0, -1:], self.kept["item_moments"][0])[0]
        usual = special.ndtr((self.kept["thresholds"][0, -1] - unknown) / START_WIDTH)
        counts = np.zeros((len(rows), len(usual) + 1))
        np.add.at(counts, (pairs.users, pairs.levels), 1)
        counts += PRIOR_RATINGS * np.diff(usual, prepend=0, append=1).clip(1e-4)
        at_most = counts.cumsum(axis=1)
        thresholds = START_WIDTH * special.ndtri(at_most[:, :-1] / at_most[:, -1:])
        self.gaps.log_gaps[:, self.gaps.lanes] = np.log(np.diff(thresholds))
        rows[:, -1] -= thresholds[:, counts.shape[1] // 2 - 1] + over_items(rows, moments)[0]

    def _item_variances(self) -> Array:
        """The mean over each user's items. The chain took it for noise, and predictions add it."""
        pairs, own = self.side.links.pairs, self.kept["item_variances"][0, self.rated]
        totals = np.bincount(pairs.users, own[pairs.items], pairs.user_count)
        return np.asarray(totals / np.maximum(pairs.counts, 1))


def over_items(rows: Array, moments: Array) -> tuple[Array, Array]:
    """The mean and, taking the items' lanes as independent, the variance of users' scores."""
    (means, variances), factors = moments, rows[:, :-1]
    return (
        einsum("nk,k->n", factors, means[:-1]) + rows[:, -1] + means[-1],
        einsum("nk,nk,k->n", factors, factors, variances[:-1]) + variances[-1],
    )
