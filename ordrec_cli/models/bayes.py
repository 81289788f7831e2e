"""Bayesian OrdRec: the paper's per-user thresholds, sampled instead of optimised.

    y = a_u + c_i + p_u·q_i        P(rating ≤ r) = Φ(t_r^u − y)        t_{r+1} = t_r + exp(β_r)

    (p_u, a_u) ~ N(m + |R(u)|^(-1/2)·Σ_{j in R(u)} x_j, diagonal), and (q_i, c_i) likewise
    β_u ~ N(shared mean, shared covariance), and every user's middle threshold is 0

Time and context add their effects to y, as in models/bayes_effects.py. Attributes add to the prior
means, as in models/bayes_attributes.py.

An epoch is one sweep of the sampler. A prediction averages the distributions of the kept sweeps.
"""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from pydantic import Field
from scipy.special import ndtri

from ordrec_cli import _kernels
from ordrec_cli._kernels.limits import MAX_BAYES_FACTORS
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models import bayes_attributes
from ordrec_cli.models.attributes import Encoded
from ordrec_cli.models.base import (
    MAX_EPOCHS,
    Model,
    Settings,
    Shape,
    TrainingSet,
    is_bounded,
    row_bytes,
)
from ordrec_cli.models.bayes_conditionals import Gaps, Links, Side, normals, prior_rate
from ordrec_cli.models.bayes_effects import (
    EffectsSampler,
    NewUsersEffects,
    RunningShifts,
    effects_memory,
)
from ordrec_cli.models.bayes_first_ratings import FirstRatings
from ordrec_cli.models.effects import Effects
from ordrec_cli.models.features import NO_FEATURES, PARTS, Use

START_PRECISION = 30  # high, since a chain sheds surplus variance only slowly
ADAPTATION = 0.2  # how fast a proposal's step size follows its acceptance, during burn-in
FOLD_IN_BURN_IN, FOLD_IN_SWEEPS = 20, 3  # before the first kept sample, and for each
LEAST_PROBABILITY = 1e-9  # about the error of the kernels' Φ


class BayesSettings(Settings):
    factors: int = Field(default=14, ge=0, le=MAX_BAYES_FACTORS)  # 14 fill one vector
    epochs: int = Field(default=300, ge=1, le=MAX_EPOCHS)
    burn_in: int = Field(default=40, ge=0)  # at most half of the sweeps
    samples: int = Field(default=130, ge=1, le=10_000)  # kept, evenly spaced after the burn-in
    max_megabytes: float = Field(default=500, gt=0)  # of the samples; one is always kept
    gap_steps: int = Field(default=2, ge=1, le=100)  # Metropolis steps per user and sweep
    use: Use = PARTS

    @property
    def burn_in_sweeps(self) -> int:
        return min(self.burn_in, self.epochs // 2)


def _sample_shapes(settings: BayesSettings, shape: Shape) -> dict[str, tuple[int, ...]]:
    """Of one sample. The last five are for folding in users."""
    size, levels = settings.factors + 1, len(shape.scale)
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


def _sample_bytes(settings: BayesSettings, shape: Shape) -> int:
    return sum(4 * int(np.prod(sizes)) for sizes in _sample_shapes(settings, shape).values())


def _sample_count(settings: BayesSettings, shape: Shape) -> int:
    affordable = settings.max_megabytes * 1e6 / _sample_bytes(settings, shape)  # may be infinite
    return max(1, int(min(settings.samples, settings.epochs - settings.burn_in_sweeps, affordable)))


class BayesOrdRec(Model[BayesSettings]):
    title = "Bayesian OrdRec"
    settings_class = BayesSettings
    chooses_epochs = False
    fixed_factors = True

    def __init__(self, settings: BayesSettings, shape: Shape) -> None:
        super().__init__(settings, shape)
        self.count = _sample_count(settings, shape)
        self.samples = {
            name: np.zeros((self.count, *sizes), np.float32)
            for name, sizes in _sample_shapes(settings, shape).items()
        }
        self.trace = np.zeros(settings.epochs)  # each sweep's mean log-likelihood in training
        self.first_ratings = FirstRatings(shape)
        groupings = shape.features.groupings
        self.effects = Effects.empty(groupings, shape.users)  # until the last sweep
        self.sampler: EffectsSampler | None = None
        self.score_variances = np.zeros(len(groupings) + 1)  # from each grouping, then in all

    def resize(self, sizes: Mapping[str, tuple[int, ...]]) -> None:
        self.effects = Effects.sized_as(self.effects.groupings, self.shape.users, sizes)

    @property
    def parameters(self) -> dict[str, Array]:
        found = self.samples | {"trace": self.trace} | self.effects.parameters
        found |= self.first_ratings.parameters
        if self.shape.features != NO_FEATURES:
            found["score_variances"] = self.score_variances
        return found

    @classmethod
    def memory(cls, settings: BayesSettings, shape: Shape, ratings: int) -> int:
        rows = 9 * row_bytes(settings.factors + 1) * (shape.users + shape.items)
        gaps = 4 * (settings.gap_steps + 6) * len(shape.scale) * shape.users
        samples = _sample_count(settings, shape) * _sample_bytes(settings, shape)
        rows += bayes_attributes.memory(shape, settings.factors)
        effects = effects_memory(shape.features.groupings, ratings)
        return samples + rows + gaps + effects + 28 * ratings

    def initialise(self, data: TrainingSet) -> None:
        ratings, shape, factors = data.ratings, self.shape, self.settings.factors
        self._start_users(ratings, shape.items)
        self.items = Side(Links.by_item(ratings, shape.items), factors)
        # Once scores explain part of the spread, the same frequencies need wider thresholds.
        thresholds = 1.2 * ndtri(np.cumsum(data.level_shares)[:-1])
        random, gaps = self.random(), self.gaps
        gaps.mean[gaps.lanes] = np.log(np.diff(thresholds))
        gaps.root[:, gaps.lanes] = 0.4 * np.eye(len(gaps.root))
        gaps.log_gaps[:] = gaps.mean
        self.users.mean[factors] = -thresholds[len(shape.scale) // 2 - 1]
        for side in (self.users, self.items):
            side.rows[:, :factors] = 0.1 * normals(random, len(side.rows), factors)
            side.rows += side.mean
            side.prior_rate = prior_rate(self.users.links, self.items.links)
            side.precision[:] = side.implicit_precision[:] = START_PRECISION
        self.validation_totals = np.zeros((len(data.validation), len(shape.scale) - 1))
        self.validation_sweeps = np.zeros(1, np.int64)
        self.training_state = {
            "validation": self.validation_totals,
            "sweeps": self.validation_sweeps,
        }
        if self.effects.groupings:
            self.sampler = EffectsSampler(self.effects.groupings, ratings)
            self.validation_shifts = RunningShifts(self.sampler, data.validation)
            self.training_state |= self.sampler.state
        self.regressions = {
            owner: bayes_attributes.Regression(side, other, owner, encoded)
            for owner, side, other, encoded in [
                ("user", self.users, self.items, data.user_attributes),
                ("item", self.items, self.users, data.item_attributes),
            ]
            if encoded.matrices
        }
        for owner, regression in self.regressions.items():
            self.training_state |= regression.state
            self.first_ratings.unrated[owner][:] = regression.side.links.norms == 0
        for owner, part in {"user": self.users, "item": self.items, "gap": gaps}.items():
            for name, value in vars(part).items():
                if isinstance(value, np.ndarray):
                    self.training_state[f"{owner}_{name}"] = value

    def _start_users(self, ratings: Ratings, item_count: int) -> None:
        self.users = Side(Links.by_user(ratings, item_count), self.settings.factors)
        self.gaps = Gaps(self.users.links.pairs.counts, len(self.shape.scale))
        self.latents = np.zeros(max(len(ratings), 1), np.float32)

    def train_epoch(self, epoch: int, threads: int) -> None:
        settings, users, items = self.settings, self.users, self.items
        random, after = self.random(1, epoch), epoch - settings.burn_in_sweeps
        noise = partial(normals, random, threads=threads)
        span = settings.epochs - settings.burn_in_sweeps
        weight = (0 <= after < span) / span
        likelihood = self._draw_users(items.rows, random, after < 0, weight, threads)
        items.draw_rows(users.rows, self.latents, noise(len(items.rows), items.size), threads)
        for side, other in [(users, items), (items, users)]:
            row_noise, own_noise = (noise(len(one.rows), side.size) for one in (side, other))
            if side.has_implicit:
                side.draw_implicit(other.links, row_noise, own_noise, threads)
            side.draw_prior(other.links, random)
        for regression in self.regressions.values():
            regression.draw(epoch, random, threads)
        if epoch >= settings.burn_in_sweeps // 4:  # all users start alike, so let them part first
            self.gaps.draw_prior(users.links.norms > 0, random)
        if epoch < settings.epochs:  # a timing may ask for more
            self.trace[epoch] = likelihood / len(self.latents)
            # Each sample ends an equal stretch of the sweeps after the burn-in.
            kept, due = (sweeps * self.count // span for sweeps in (after, after + 1))
            if 0 <= kept < due:
                self._keep(kept)
        if epoch == settings.epochs - 1:
            self._finish(threads)
        if after <= 0:
            self.validation_totals[:], self.validation_sweeps[:] = 0, 0

    def _finish(self, threads: int) -> None:
        latents = self.latents
        if self.sampler:
            self.effects = self.sampler.estimates(threads)
            self.score_variances[:-1] = self.sampler.explained
            latents = latents + self.sampler.shifts
        self.score_variances[-1] = latents.var() - 1  # which is the noise's

    def _draw_users(
        self, items: Array, random: np.random.Generator, adapt: bool, weight: float, threads: int
    ) -> float:
        """The gaps, the latent scores, the effects, and the users' rows.

        `weight` is this sweep's in the effects' posterior means. Returns the log-likelihood.
        """
        settings, users, sampler = self.settings, self.users, self.sampler
        noise = partial(normals, random, len(users.rows), threads=threads)
        likelihoods = _kernels.active.draw_latents(
            users.links.pairs,
            users.rows,
            items,
            settings.factors,
            self.gaps,
            noise(settings.gap_steps, len(self.gaps.root)),
            int(random.integers(2**63)),
            ADAPTATION * adapt / settings.gap_steps,
            self.latents,
            threads,
            *((sampler.shifts, sampler.residuals) if sampler else ()),
        )
        if sampler:
            sampler.draw(self.latents, random, weight, threads)
        users.draw_rows(items, self.latents, noise(users.size), threads)
        return float(likelihoods.sum())

    def _keep(self, number: int) -> None:
        users, gaps, lanes = self.users, self.gaps, slice(self.users.size)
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
            self.samples[name][number] = value
        for owner, regression in self.regressions.items():
            regression.keep(self.samples, number, self._new_row_noise(owner))
            self.first_ratings.shifts[owner] += regression.first_shifts() / self.count

    def _new_row_noise(self, owner: str) -> Array:
        random = self.random(4, owner == "user")
        return bayes_attributes.paired_noise(random, self.count, self.settings.factors + 1)

    def is_sound(self) -> bool:
        return is_bounded(self.users.rows) and is_bounded(self.items.rows)

    def predict(self, query: Query, threads: int) -> Prediction:
        rows, totals = self.rows_of(query), np.zeros((len(query), len(self.shape.scale) - 1))
        kept, add = self.samples, _kernels.active.add_cumulative_probabilities
        shifted: tuple[Array, ...] = ()
        if self.shape.features != NO_FEATURES:
            shifts, variances = self.effects.shifts(query)
            shifted = _shifted(shifts + self.first_ratings.of(query), variances)
        for sample in zip(kept["users"], kept["items"], kept["thresholds"], strict=True):
            add(totals, *sample, self.settings.factors, *rows, threads, *shifted)
        return self._from_cumulative(totals / self.count)

    def predict_validation(self, query: Query, threads: int) -> Prediction:
        """The running average over every sweep since the burn-in, with no thinning."""
        now = self.users.rows, self.items.rows, self.gaps.thresholds, self.settings.factors
        shifted: tuple[Array, ...] = ()
        if self.shape.features != NO_FEATURES:
            shifts, variances = (
                self.validation_shifts.now(threads) if self.sampler else self.effects.shifts(query)
            )
            first = {owner: one.first_shifts() for owner, one in self.regressions.items()}
            shifted = _shifted(shifts + self.first_ratings.of(query, first), variances)
        _kernels.active.add_cumulative_probabilities(
            self.validation_totals, *now, *self.rows_of(query), threads, *shifted
        )
        self.validation_sweeps += 1
        return self._from_cumulative(self.validation_totals / self.validation_sweeps)

    def _from_cumulative(self, at_most: Array) -> Prediction:
        probabilities = np.maximum(np.diff(at_most, axis=1, prepend=0, append=1), LEAST_PROBABILITY)
        return self.from_distribution(probabilities / np.einsum("ns->n", probabilities)[:, None])

    def _resized(self, users: int, items: int) -> Self:
        """A shallow copy, whose samples are still to be resized."""
        twin = copy(self)
        twin.shape = replace(self.shape, users=users, items=items)
        # With other rows, the cap on size would allow another number of samples.
        same_count = {"samples": self.count, "max_megabytes": 1e12}
        twin.settings = self.settings.model_copy(update=same_count)
        return twin

    def extended(self, users: Encoded, items: Encoded) -> Self:
        twin = self._resized(self.shape.users + users.count, self.shape.items + items.count)
        twin.effects = self.effects.with_more_users(users.count)
        twin.first_ratings = self.first_ratings.extended(users.count, items.count)
        for owner, encoded in [("user", users), ("item", items)]:
            noise = self._new_row_noise(owner)
            twin.samples = bayes_attributes.extended(twin.samples, owner, encoded, noise)
        return twin

    def fold_in(self, ratings: Ratings, epochs: int, threads: int) -> Self:
        return self.fold_in_described(ratings, Encoded(ratings.user_count), epochs, threads)

    def fold_in_described(
        self, ratings: Ratings, users: Encoded, epochs: int, threads: int
    ) -> Self:
        """Run the users' part of a sweep a few times under each kept sample in turn."""
        folded = self._resized(ratings.user_count, self.shape.items)
        kept, random = self.samples, self.random(3)
        prior = bayes_attributes.Prior.of(kept, "user", users)
        folded.first_ratings = self.first_ratings.for_new_users(ratings.counts)
        shapes = _sample_shapes(self.settings, folded.shape)
        folded.samples = kept | {
            name: np.zeros((self.count, *shapes[name]), np.float32)
            for name in ("users", "thresholds")
        }
        rated, numbers = np.unique(ratings.items, return_inverse=True)
        folded._start_users(
            Ratings(ratings.offsets, numbers.astype(np.int32), ratings.levels), len(rated)
        )
        side, gaps, lanes = folded.users, folded.gaps, slice(self.settings.factors + 1)
        items = np.zeros_like(side.implicit)
        sampler = NewUsersEffects(self.effects, ratings) if self.effects.groupings else None
        folded.sampler, bias = sampler, self.settings.factors
        gaps.log_gaps[:, gaps.lanes] = kept["gap_mean"][0]
        for n in range(self.count):
            items[:-1, lanes] = kept["items"][n, rated]
            side.implicit[:-1, lanes] = kept["implicit_factors"][n, rated]
            side.mean[lanes] = kept["user_mean"][n]
            side.precision[lanes] = np.exp(kept["user_log_precision"][n].clip(-30, 30))
            gaps.mean[gaps.lanes] = kept["gap_mean"][n]
            gaps.root[:, gaps.lanes] = kept["gap_root"][n]
            if prior:
                prior.apply(n, side)
            side.add_up_implicit(threads)
            if sampler:
                side.precision[bias] /= 1 + side.precision[bias] * sampler.bias_variance
            for sweeps_left in reversed(range(FOLD_IN_SWEEPS if n else FOLD_IN_BURN_IN)):
                weight = (sweeps_left < FOLD_IN_SWEEPS) / (FOLD_IN_SWEEPS * self.count)
                folded._draw_users(items, random, not n, weight, threads)
            folded.samples["users"][n] = side.rows[:, lanes]
            folded.samples["thresholds"][n] = gaps.thresholds
        if sampler:
            folded.effects = sampler.estimates(threads)
        return folded

    def explained(self) -> dict[str, float]:
        *by_grouping, total = self.score_variances.tolist()
        found = bayes_attributes.score_variances(self.samples, self.shape)
        found |= zip((one.title for one in self.effects.groupings), by_grouping, strict=True)
        total = max(total, sum(found.values()), 1e-9)  # of few ratings, it is a rough estimate
        return {title: variance / total for title, variance in found.items()}

    def diagnostics(self) -> dict[str, float]:
        found = {
            "samples": self.count,
            "sample_megabytes": self.count * _sample_bytes(self.settings, self.shape) / 1e6,
        }
        trace = self.trace[self.settings.burn_in_sweeps :]
        return found | ({"split_r_hat": split_r_hat(trace)} if len(trace) >= 8 else {})


def _shifted(shifts: Array, variances: Array) -> tuple[Array, Array]:
    """E Φ(t − y − e) = Φ((t − y − shift)/√(1 + variance)), for e ~ N(shift, variance)"""
    return shifts, 1 / np.sqrt(1 + variances)


def split_r_hat(trace: Array) -> float:
    """Gelman and Rubin's statistic between a chain's halves. It nears 1 as the chain settles."""
    length = len(trace) // 2
    halves = trace[-2 * length :].reshape(2, length)
    within = max(halves.var(axis=1, ddof=1).mean(), 1e-300)
    return float(np.sqrt((length - 1) / length + halves.mean(axis=1).var(ddof=1) / within))
