"""Folding new users into Bayesian OrdRec, by repeating the users' part of a sweep."""

from collections.abc import Mapping

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models.attributes import Encoded
from ordrec_cli.models.bayes_attributes import Prior
from ordrec_cli.models.bayes_compact import MeanThresholds
from ordrec_cli.models.bayes_effects import NewUsersEffects
from ordrec_cli.models.bayes_users import UsersChain
from ordrec_cli.models.effects import Effects

FOLD_IN_BURN_IN, FOLD_IN_SWEEPS = 20, 3  # before the first kept sample, and for each
# The compact form's one chain is short, so the gaps, which mix slowly, get more steps in a sweep.
COMPACT_BURN_IN, COMPACT_SWEEPS, COMPACT_GAP_STEPS = 10, 25, 30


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
        gaps.root[:, gaps.lanes] = kept["gap_root"][n]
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
        """Run one chain under the items' means, and summarise it as training does."""
        self._take_sample(0, threads)
        self.gap_steps = max(self.gap_steps, COMPACT_GAP_STEPS)
        for _ in range(COMPACT_BURN_IN):
            self.draw(self.items, random, True, 0, threads)
        rows, weight = self.side.rows[:, : self.side.size], 1 / COMPACT_SWEEPS
        thresholds = MeanThresholds(*self.gaps.thresholds.shape)
        latents, spreads = np.zeros_like(self.latents), np.zeros(len(rows))
        for _ in range(COMPACT_SWEEPS):
            self.draw(self.items, random, False, weight, threads)
            mean, spread = self._over_items(rows)
            thresholds.add(self.gaps.thresholds, mean, spread, weight)
            latents += weight * self.latents
            spreads += weight * spread
        # A row's conditional mean is linear in the latent scores, and less noisy than its draws.
        self.side.draw_rows(self.items, latents, np.zeros(rows.shape, np.float32), threads)
        mean, spread = self._over_items(rows)
        variances = (spreads - spread).clip(0) + thresholds.variances
        found = {
            "users": rows,
            "thresholds": thresholds.matched(mean, spread + variances),
            "user_variances": variances,
        }
        return {name: np.array([value], np.float32) for name, value in found.items()}

    def _over_items(self, rows: Array) -> tuple[Array, Array]:
        """The mean and, taking the items' lanes as independent, the variance of users' scores."""
        (means, variances), factors = self.kept["item_moments"][0], rows[:, :-1]
        return (
            np.einsum("nk,k->n", factors, means[:-1]) + rows[:, -1] + means[-1],
            np.einsum("nk,nk,k->n", factors, factors, variances[:-1]) + variances[-1],
        )
