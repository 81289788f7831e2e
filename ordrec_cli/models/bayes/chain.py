"""Bayesian OrdRec's Gibbs sampler. Only a model in training has one."""

from functools import partial

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.models.base import TrainingSet
from ordrec_cli.models.bayes.attributes import Regression
from ordrec_cli.models.bayes.conditionals import Links, Side, normals, prior_rate
from ordrec_cli.models.bayes.effects import EffectsSampler, RunningShifts
from ordrec_cli.models.bayes.settings import BayesSettings, sample_count, sample_shapes, zeros
from ordrec_cli.models.bayes.users import UsersChain
from ordrec_cli.system.late import special

START_PRECISION = 30  # high, since a chain sheds surplus variance only slowly
# An over-relaxed chain is too short to shed any. At 80, weak factors no longer open in time.
RELAXED_START_PRECISION = 45
PLAIN_SWEEPS = 2  # which forget the start, whereas over-relaxation would reflect it


class Chain(UsersChain):
    """The users' chain, with the items and the priors drawn too."""

    def __init__(self, settings: BayesSettings, data: TrainingSet) -> None:
        ratings, shape, factors = data.ratings, data.shape, settings.factors
        super().__init__(ratings, shape.items, len(shape.scale), factors, settings.gap_steps)
        self.settings, self.shape = settings, shape
        self.users, self.items = self.side, Side(Links.by_item(ratings, shape.items), factors)
        self._set_start(data.level_shares)
        self.prior_rate = prior_rate(self.users.links, self.items.links)
        self.validation_totals = np.zeros((len(data.validation), len(shape.scale) - 1))
        self.validation_sweeps = np.zeros(1, np.int64)
        self.validation_shifts: RunningShifts | None = None
        if shape.features.groupings:
            self.sampler = EffectsSampler(shape.features.groupings, ratings)
            self.validation_shifts = RunningShifts(self.sampler, data.validation)
        self.regressions = {
            entity: Regression(side, other, entity, encoded)
            for entity, side, other, encoded in [
                ("user", self.users, self.items, data.user_attributes),
                ("item", self.items, self.users, data.item_attributes),
            ]
            if encoded.matrices
        }

    def _set_start(self, level_shares: Array) -> None:
        # Once scores explain part of the spread, the same frequencies need wider thresholds.
        thresholds = 1.2 * special.ndtri(np.cumsum(level_shares)[:-1])
        random, gaps, factors = self.settings.random(), self.gaps, self.settings.factors
        gaps.mean[gaps.lanes] = np.log(np.diff(thresholds))
        gaps.root[:, gaps.lanes] = 0.4 * np.eye(len(gaps.root))
        gaps.log_gaps[:] = gaps.mean
        self.users.mean[factors] = -thresholds[len(level_shares) // 2 - 1]
        precision = RELAXED_START_PRECISION if self.over_relaxation else START_PRECISION
        for side in (self.users, self.items):
            side.rows[:, :factors] = 0.1 * normals(random, len(side.rows), factors)
            side.rows += side.mean
            side.precision[:] = side.implicit_precision[:] = precision

    @property
    def over_relaxation(self) -> float:
        """The draws' errors cancel only if no sweep is left out of the samples."""
        settings = self.settings
        all_kept = sample_count(settings, self.shape) == settings.kept_sweeps
        return settings.over_relaxation * all_kept

    @property
    def state(self) -> dict[str, Array]:
        """Views of all that a resumed chain needs."""
        state = {"validation": self.validation_totals, "sweeps": self.validation_sweeps}
        if self.sampler:
            state |= self.sampler.state
        for regression in self.regressions.values():
            state |= regression.state
        for prefix, part in {"user": self.users, "item": self.items, "gap": self.gaps}.items():
            for name, value in vars(part).items():
                if isinstance(value, np.ndarray):
                    state[f"{prefix}_{name}"] = value
        return state

    def sweep(self, number: int, threads: int) -> float:
        """Draw everything once. Returns the mean log-likelihood of the ratings."""
        settings, users, items = self.settings, self.users, self.items
        random, after = settings.random(1, number), number - settings.burn_in_sweeps
        noise = partial(normals, random, threads=threads)
        weight = (0 <= after < settings.kept_sweeps) / settings.kept_sweeps
        relaxation = self.over_relaxation * (number >= PLAIN_SWEEPS)
        users.over_relaxation = items.over_relaxation = relaxation
        # Most of the error is then in the users' rows, so the rest is drawn half as often.
        interval = 2 if relaxation and after >= 0 else 1
        likelihood = self.draw(items.rows, random, after < 0, weight, threads)
        if number % interval == 0:
            items.draw_rows(users.rows, self.latents, noise(len(items.rows), items.size), threads)
        rate = self.prior_rate * (1 if after < 0 else settings.rate_after_burn_in)
        for turn, (side, other) in enumerate([(users, items), (items, users)]):
            # The dearest draw, so the sides take turns. Both have the first: a precision that is
            # drawn while x is still 0 would hold x there for hundreds of sweeps.
            if side.has_implicit and (number == 0 or number % (2 * interval) == turn * interval):
                row_noise, own_noise = (noise(len(one.rows), side.size) for one in (side, other))
                side.draw_implicit(other.links, row_noise, own_noise, threads)
            side.draw_prior(other.links, rate, random)
        for regression in self.regressions.values():
            regression.draw(number, random, threads)
        if number >= settings.burn_in_sweeps // 4:  # all users start alike, so let them part first
            self.gaps.draw_prior(users.links.norms > 0, random)
        if after <= 0:
            self.validation_totals[:], self.validation_sweeps[:] = 0, 0
        return likelihood / len(self.latents)

    def sample(self) -> dict[str, Array]:
        """A copy of the present draw. The arrays of the attributes are still to be filled."""
        users, gaps, lanes = self.users, self.gaps, slice(self.users.size)
        sample = zeros(sample_shapes(self.shape, self.settings.factors))
        for name, value in {
            "users": users.rows[:, lanes],
            "thresholds": gaps.thresholds,
            "items": self.items.rows[:, lanes],
            "implicit_factors": users.implicit[:, lanes],
            "user_mean": users.mean[lanes],
            "user_log_precision": np.log(users.precision[lanes]),
            "gap_mean": gaps.mean[gaps.lanes],
            "gap_root": gaps.root[:, gaps.lanes],
        }.items():
            sample[name][:] = value
        return sample
