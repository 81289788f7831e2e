"""Bayesian OrdRec: the paper's per-user thresholds, sampled instead of optimised.

    y = a_u + c_i + p_u·q_i        P(rating ≤ r) = Φ(t_r^u − y)        t_{r+1} = t_r + exp(β_r)

    (p_u, a_u) ~ N(m + |R(u)|^(-1/2)·Σ_{j in R(u)} x_j, diagonal), and (q_i, c_i) likewise
    β_u ~ N(shared mean, shared covariance), and every user's middle threshold is 0

Time and context add their effects to y, as in models/bayes/effects.py. Attributes add to the prior
means, as in models/bayes/attributes.py.

An epoch is one sweep of the sampler in models/bayes/chain.py. Some sweeps are samples. The model
keeps their compact form, as in models/bayes/compact.py, or else the samples themselves, and
averages their distributions.
"""

from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np

from ordrec_cli import _kernels
from ordrec_cli.data.arrays import Array, einsum
from ordrec_cli.data.columns import NO_COLUMNS, RatingColumns
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import logger, setting
from ordrec_cli.models.base import (
    Fill,
    Model,
    Shape,
    Sizes,
    TrainingSet,
    is_bounded,
    row_bytes,
    shares_of,
)
from ordrec_cli.models.bayes import attributes as bayes_attributes
from ordrec_cli.models.bayes.chain import Chain
from ordrec_cli.models.bayes.compact import Summary
from ordrec_cli.models.bayes.effects import effects_memory
from ordrec_cli.models.bayes.first_ratings import FirstRatings
from ordrec_cli.models.bayes.fold_in import FoldIn
from ordrec_cli.models.bayes.mixing import LEAST_SWEEPS, TracedRatings, split_r_hat
from ordrec_cli.models.bayes.settings import (
    BayesSettings,
    bytes_of,
    kept_shapes,
    sample_count,
    sample_shapes,
    zeros,
)
from ordrec_cli.models.bayes.update import ShortChain
from ordrec_cli.models.features import NO_FEATURES
from ordrec_cli.models.features.attributes import Encoded
from ordrec_cli.models.features.effects import Effects
from ordrec_cli.models.protocols import (
    AveragesEpochs,
    HasDiagnostics,
    HasFactors,
    HasThresholds,
    ScoresItemGroups,
    Settles,
    Updatable,
    UsesFeatures,
    WarmStart,
)
from ordrec_cli.system.blas import inner_products
from ordrec_cli.system.late import special

LEAST_PROBABILITY = 1e-9  # about the error of the kernels' Φ

log = logger(__name__)


class BayesOrdRec(
    Model[BayesSettings],
    AveragesEpochs,
    Updatable,
    Settles,
    UsesFeatures,
    HasFactors,
    HasThresholds,
    ScoresItemGroups,
    HasDiagnostics,
):
    title = "Bayesian OrdRec"
    settings_class = BayesSettings
    chooses_epochs = False
    fixed_factors = True

    def __init__(self, settings: BayesSettings, shape: Shape) -> None:
        super().__init__(settings, shape)
        self.count = sample_count(settings, shape)
        self.samples = zeros(kept_shapes(settings, shape))  # or their compact form
        self.trace = np.zeros(settings.epochs)  # each sweep's mean log-likelihood in training
        self.r_hats = np.zeros(2)  # of predictions: the median, and the 95th percentile
        self.first_ratings = FirstRatings(shape)
        groupings = shape.features.groupings
        self.effects = Effects.empty(groupings, shape.users)  # until the last sweep
        self.score_variances = np.zeros(len(groupings) + 1)  # from each grouping, then in all

    @classmethod
    def load(cls, settings: BayesSettings, shape: Shape, sizes: Sizes, fill: Fill) -> Self:
        model = cls(settings, shape)
        model.effects = Effects.sized_as(shape.features.groupings, shape.users, sizes)
        fill(model.stored)
        return model

    @property
    def parameters(self) -> dict[str, Array]:
        found = self.samples | {"trace": self.trace} | self.effects.parameters
        found |= self.first_ratings.parameters | {"r_hats": self.r_hats}
        if self.shape.features != NO_FEATURES:
            found["score_variances"] = self.score_variances
        return found

    @classmethod
    def memory(cls, settings: BayesSettings, shape: Shape, ratings: int) -> int:
        rows = 8 * row_bytes(settings.factors + 1) * (shape.users + shape.items)
        gaps = 4 * (settings.gap_steps + 6) * len(shape.scale) * shape.users
        samples = bytes_of(kept_shapes(settings, shape))
        if ratings and not settings.keep_samples:  # the sketch, and its copies while it is cut
            samples *= 5
        rows += bayes_attributes.memory(shape, settings.factors)
        effects = effects_memory(shape.features.groupings, ratings)
        return samples + rows + gaps + effects + 28 * ratings

    def initialise(self, data: TrainingSet) -> None:
        self.chain = Chain(self.settings, data)
        self.short_chain: ShortChain | None = None  # after a warm start
        for entity, regression in self.chain.regressions.items():
            self.first_ratings.unrated[entity][:] = regression.side.links.norms == 0
        self._start_keeping()

    def _start_keeping(self) -> None:
        """Make room for the samples that the chain's settings ask for."""
        chain, settings = self.chain, self.chain.settings
        count = sample_count(settings, self.shape)
        self.traced = TracedRatings(chain, settings.kept_sweeps)
        self.training_state = chain.state | {"traced": self.traced.moments}
        self.summary: Summary | None = None
        if not settings.keep_samples:
            counts = {
                "user": chain.users.links.pairs.counts,
                "item": chain.items.links.pairs.counts,
            }
            sample = zeros(sample_shapes(self.shape, settings.factors))
            self.summary = Summary(sample, counts, settings.kept_factors, count)
            self.training_state |= self.summary.state
        elif count < settings.wanted_samples:
            log.warning(
                f"max_megabytes = {settings.max_megabytes:g} has room for {count} of the "
                f"{settings.wanted_samples} samples, which costs accuracy. Raise it, or use "
                f"{setting('keep_samples', False)} for a small model made from all of them."
            )

    def warm_start(self, earlier: Self, start: WarmStart, data: TrainingSet, threads: int) -> bool:
        self.short_chain = ShortChain(self.chain, earlier.samples, earlier.effects, start)
        self._start_keeping()
        self.short_chain.initialise(threads)
        return True

    def settle(self, earlier: Self, start: WarmStart, threads: int) -> None:
        """The diagnostics stay the first chain's, as a short one says little about mixing."""
        assert self.short_chain
        if self.summary:
            self.short_chain.average(self.samples, self.effects)
        self.trace, self.r_hats, self.short_chain = earlier.trace, earlier.r_hats, None

    def train_epoch(self, epoch: int, threads: int) -> None:
        if self.short_chain:
            epoch = self.short_chain.start.repeated.index(epoch)
        likelihood, settings = self.chain.sweep(epoch, threads), self.chain.settings
        if epoch < settings.epochs:  # a timing may ask for more
            after, count = epoch - settings.burn_in_sweeps, sample_count(settings, self.shape)
            self.trace[epoch] = likelihood
            self.traced.add(after, self.chain.items.rows)
            # Each sample ends an equal stretch of the sweeps after the burn-in.
            kept, due = (sweeps * count // settings.kept_sweeps for sweeps in (after, after + 1))
            if 0 <= kept < due:
                self._keep(kept, count)
        if epoch == settings.epochs - 1:
            self._finish(threads)

    def _finish(self, threads: int) -> None:
        latents = self.chain.latents
        self.r_hats[:] = self.traced.r_hats()
        if sampler := self.chain.sampler:
            self.effects = sampler.estimates(threads)
            self.score_variances[:-1] = sampler.explained
            latents = latents + sampler.shifts
        self.score_variances[-1] = latents.var() - 1  # which is the noise's
        if self.summary:
            for name, value in self.summary.compact_form().items():
                self.samples[name][0] = value
            for entity, regression in self.chain.regressions.items():  # as if they were added later
                prior = bayes_attributes.Prior(self.samples, entity, *regression.unrated_design)
                self.samples[f"{entity}_variances"][0, regression.unrated] = prior.score_variances()
                self.samples[f"{entity}s"][0, regression.unrated] = prior.rows(0, np.zeros(1))

    def _keep(self, number: int, count: int) -> None:
        chain, sample = self.chain, self.chain.sample()
        for entity, regression in chain.regressions.items():
            noise = _new_row_noise(chain.settings, entity, count, chain.users.size)
            regression.keep(sample, noise[number])
            self.first_ratings.shifts[entity] += regression.first_shifts() / count
        if self.summary:
            self.summary.add(sample, number)
        else:
            for name, value in sample.items():
                self.samples[name][number] = value

    def is_sound(self) -> bool:
        return is_bounded(self.chain.users.rows) and is_bounded(self.chain.items.rows)

    def predict(self, query: Query, threads: int) -> Prediction:
        rows, totals = self.shape.rows_of(query), np.zeros((len(query), len(self.shape.scale) - 1))
        kept, add = self.samples, _kernels.active.add_cumulative_probabilities
        shifted: tuple[Array, ...] = ()
        if self.shape.features != NO_FEATURES or not self.settings.keep_samples:
            shifted = _shifted(*self._shifts(query))
        for sample in zip(kept["users"], kept["items"], kept["thresholds"], strict=True):
            add(totals, *sample, self.settings.kept_factors, *rows, threads, *shifted)
        return self._from_cumulative(totals / len(kept["users"]))

    def _shifts(self, query: Query) -> tuple[Array, Array]:
        """The mean and the variance of what the kept rows leave out of each pair's score."""
        shifts, variances = self.effects.shifts(query)
        if not self.settings.keep_samples:
            # Rounding leaves few kinds of item, and within each kind the score gives the order.
            own = self.samples["item_variances"][0, query.items].round(1)
            variances += (own + self.samples["user_variances"][0, query.users]).clip(0)
        return shifts + self.first_ratings.of(query), variances

    def ranking_scores(self, users: Array) -> Array | None:
        if self.settings.keep_samples:
            return None
        rows, items = self.samples["users"][0, users], self.samples["items"][0, :-1]
        rows[:, -1] = 1
        scores = inner_products(rows, items)
        if self.effects.groupings:
            scores += self.effects.shifts(self._items_now())[0]
        self.first_ratings.add_to(scores, users)
        return np.asarray(scores)

    def all_factors(self) -> tuple[Array, Array]:
        """Samples cannot be averaged, so they lie side by side, and the product is their mean."""
        users, items = (
            np.hstack(list(self.samples[name][:, :-1, :-1])) / len(self.samples[name]) ** 0.5
            for name in ("users", "items")
        )
        return users, items

    def user_thresholds(self, item_counts: Array) -> Array:
        """The mean over the samples."""
        users, items = self.samples["users"][:, :-1], self.samples["items"][:, :-1]
        shares = item_counts[: self.shape.items] / item_counts.sum()
        average = einsum("i,nif->nf", shares, items)
        item_bias, average[:, -1] = average[:, -1].mean(), 1
        scores = einsum("nuf,nf->u", users, average) / len(users) + item_bias
        return np.asarray(self.samples["thresholds"][:, :-1].mean(axis=0) - scores[:, None])

    def noise_cdf(self, distances: Array) -> Array:
        return np.asarray(special.ndtr(distances))

    def ranking_groups(self) -> Array:
        """Items whose scores are equally uncertain."""
        own = self.samples["item_variances"][0, :-1].round(1)
        return np.asarray(own + self.effects.shifts(self._items_now())[1])

    def _items_now(self) -> Query:
        count, now = self.shape.items, self.shape.features.now
        columns = NO_COLUMNS if now is None else RatingColumns(np.full(count, now))
        return Query(np.full(count, UNKNOWN), np.arange(count), columns)

    def predict_validation(self, query: Query, threads: int) -> Prediction:
        """The running average over every sweep since the burn-in, with no thinning."""
        chain = self.chain
        now = chain.users.rows, chain.items.rows, chain.gaps.thresholds, self.settings.factors
        shifted: tuple[Array, ...] = ()
        if self.shape.features != NO_FEATURES:
            running = chain.validation_shifts
            shifts, variances = running.now(threads) if running else self.effects.shifts(query)
            first = {entity: one.first_shifts() for entity, one in chain.regressions.items()}
            shifted = _shifted(shifts + self.first_ratings.of(query, first), variances)
        _kernels.active.add_cumulative_probabilities(
            chain.validation_totals, *now, *self.shape.rows_of(query), threads, *shifted
        )
        chain.validation_sweeps += 1
        return self._from_cumulative(chain.validation_totals / chain.validation_sweeps)

    def _from_cumulative(self, at_most: Array) -> Prediction:
        probabilities = np.maximum(np.diff(at_most, axis=1, prepend=0, append=1), LEAST_PROBABILITY)
        return self.from_distribution(probabilities / einsum("ns->n", probabilities)[:, None])

    def _resized(self, users: int, items: int) -> Self:
        """A shallow copy, whose samples are still to be resized."""
        twin = copy(self)
        twin.shape = replace(self.shape, users=users, items=items)
        # With other rows, the cap on size would allow another number of samples.
        same_count = {"samples": self.count, "max_megabytes": 1e12}
        twin.settings = self.settings.model_copy(update=same_count)
        return twin

    def of_users(self, kept: Array) -> Self:
        twin = copy(self)
        if self.settings.keep_samples:  # with fewer rows, the cap on size would allow more of them
            twin.settings = self.settings.model_copy(update={"samples": self.count})
        return super(BayesOrdRec, twin).of_users(kept)

    def extended(self, users: Encoded, items: Encoded) -> Self:
        twin = self._resized(self.shape.users + users.count, self.shape.items + items.count)
        twin.effects = self.effects.with_more_users(users.count)
        twin.first_ratings = self.first_ratings.extended(users.count, items.count)
        for entity, encoded in [("user", users), ("item", items)]:
            noise = _new_row_noise(self.settings, entity, *self.samples["user_mean"].shape)
            twin.samples = bayes_attributes.extended(twin.samples, entity, encoded, noise)
        return twin

    def fold_in(self, ratings: Ratings, epochs: int, threads: int) -> Self:
        return self.fold_in_described(ratings, Encoded(ratings.user_count), epochs, threads)

    def fold_in_described(
        self, ratings: Ratings, users: Encoded, epochs: int, threads: int
    ) -> Self:
        folded = self._resized(ratings.user_count, self.shape.items)
        folded.first_ratings = self.first_ratings.for_new_users(ratings.counts)
        chain = FoldIn(self.samples, self.effects, ratings, users, self.settings.gap_steps)
        run = chain.samples if self.settings.keep_samples else chain.compact_form
        drawn = run(self.random(3), threads)
        # A user with no ratings is a stranger, whom the model knows better than a short chain does.
        last = {name: kept[:, -1:] for name, kept in self.samples.items() if name in drawn}
        noise = _new_row_noise(self.settings, "user", *self.samples["user_mean"].shape)
        strangers = bayes_attributes.extended(self.samples | last, "user", users, noise)
        unrated = np.append(ratings.counts == 0, True)
        for name, array in drawn.items():
            array[:, unrated] = strangers[name][:, unrated]
        folded.samples = self.samples | drawn
        if chain.sampler:
            folded.effects = chain.sampler.estimates(threads)
        return folded

    def explained(self) -> dict[str, float]:
        *by_grouping, total = self.score_variances.tolist()
        found = bayes_attributes.score_variances(self.samples, self.shape)
        found |= zip((one.title for one in self.effects.groupings), by_grouping, strict=True)
        return shares_of(found, total)

    def diagnostics(self) -> dict[str, float]:
        found = {
            "samples": self.count,
            "sample_megabytes": sum(one.nbytes for one in self.samples.values()) / 1e6,
        }
        trace = self.trace[self.settings.burn_in_sweeps :]
        if len(trace) >= LEAST_SWEEPS:
            found["split_r_hat"] = split_r_hat(trace)
        if self.r_hats.any():
            found["prediction_r_hat"], found["prediction_r_hat_95"] = self.r_hats.tolist()
        return found


def _new_row_noise(settings: BayesSettings, entity: str, samples: int, size: int) -> Array:
    return bayes_attributes.paired_noise(settings.random(4, entity == "user"), samples, size)


def _shifted(shifts: Array, variances: Array) -> tuple[Array, Array]:
    """E Φ(t − y − e) = Φ((t − y − shift)/√(1 + variance)), for e ~ N(shift, variance)"""
    return shifts, 1 / np.sqrt(1 + variances)
