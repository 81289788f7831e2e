"""Time, context and attributes for OrdRec and SVD++, as biases that are fitted after the epochs.

The epochs never see them. `backfitting.py` then fits the effects of time and context, and
`bias_prior.py` moves the users' and items' biases towards what their attributes say.
"""

from abc import abstractmethod
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import ClassVar, Self, TypeVar

import numpy as np

from ordrec_cli.data.arrays import Array, einsum, pair_keys
from ordrec_cli.data.columns import RatingColumns
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models.base import Fill, Shape, Sizes, TrainingSet, shares_of
from ordrec_cli.models.features import NO_FEATURES, Use
from ordrec_cli.models.features.attributes import Encoded
from ordrec_cli.models.features.backfitting import Backfitting, Residuals
from ordrec_cli.models.features.bias_prior import BiasPrior
from ordrec_cli.models.features.effects import Effects
from ordrec_cli.models.protocols import Finishes, ScoresItems, UsesFeatures
from ordrec_cli.models.sgd.factor_model import FactorModel, Factors, FactorSettings

SAMPLE = 1 << 19  # ratings from which the variances are estimated
SPAN = 1 << 18  # ratings that are fitted together
BLOCK = 1 << 15  # ratings whose distributions are held at once
SPAN_BYTES, EFFECT_BYTES = 200, 12  # roughly, for each rating in hand and each rating in all


class FeatureSettings(FactorSettings):
    use: Use = ()


FeatureSettingsT = TypeVar("FeatureSettingsT", bound=FeatureSettings)


class FeatureModel(FactorModel[FeatureSettingsT], Finishes, UsesFeatures, ScoresItems):
    user_bias_sign: ClassVar[int] = 1  # with which a user's first term acts as their bias

    def __init__(self, settings: FeatureSettingsT, shape: Shape) -> None:
        super().__init__(settings, shape)
        features = shape.features
        self.effects = Effects.empty((), shape.users)  # until the epochs are over
        self.user_prior = BiasPrior("user", features.user_attributes)
        self.item_prior = BiasPrior("item", features.item_attributes)
        self.noise = np.ones(1)  # the variance of a gradient, for each unit of its weight
        self.penalties = np.zeros(1 + len(features.groupings))  # of user biases, then groupings
        self.shares = np.zeros(len(features.titles))
        # What `finish` added to the biases, which an update takes off before it goes on
        self.user_moves, self.item_moves = np.zeros(shape.users, "f4"), np.zeros(shape.items, "f4")

    @property
    def parameters(self) -> dict[str, Array]:
        parameters = super().parameters
        if self.shape.features != NO_FEATURES:
            parameters |= {"noise": self.noise, "penalties": self.penalties, "shares": self.shares}
            parameters |= {"user_bias_moves": self.user_moves, "item_bias_moves": self.item_moves}
            for part in (self.effects, self.user_prior, self.item_prior):
                parameters |= part.parameters
        return parameters

    @classmethod
    def memory(cls, settings: FeatureSettingsT, shape: Shape, ratings: int) -> int:
        grouped = bool({"time", "context"} & set(settings.uses))
        effects = SPAN_BYTES * min(ratings, SAMPLE) + EFFECT_BYTES * ratings
        return super().memory(settings, shape, ratings) + grouped * effects

    @classmethod
    def load(cls, settings: FeatureSettingsT, shape: Shape, sizes: Sizes, fill: Fill) -> Self:
        model = cls(settings, shape)
        model.effects = Effects.sized_as(shape.features.groupings, shape.users, sizes)
        fill(model.stored)
        return model

    def explained(self) -> dict[str, float]:
        return shares_of(
            dict(zip(self.shape.features.titles, self.shares.tolist(), strict=True)), 1
        )

    @abstractmethod
    def gradients(
        self, query: Query, scores: Array, levels: Array, threads: int
    ) -> tuple[Array, Array]:
        """Each rating's gradient of the log-likelihood in its score, and its Fisher weight."""

    def whole_user_bias(self) -> Array:
        """Each user's bias, with what their other terms hold of it."""
        return self._user_bias

    def scores(self, query: Query, threads: int) -> tuple[Array, Array | None]:
        """b_i + q_i·v_u with the effects, and the variance of the unknown ones if there are any."""
        scores = self.pair_scores(*self.shape.rows_of(query), threads)[:, 0]
        if not self.effects.groupings:
            return scores, None
        shifts, variances = self.effects.shifts(query)
        return scores + shifts, variances

    @property
    def items_drift(self) -> bool:
        """Whether items have effects of time."""
        pairs = zip(self.effects.groupings, self.effects.keys, strict=True)
        return any(one.entity == "item" and one.source is None and len(keys) for one, keys in pairs)

    def scores_now(self, users: Array) -> Array:
        """[user, item] at the end of the data, leaving out what a user's items all share."""
        scores, count = self.all_scores(users), self.shape.items
        if self.items_drift:
            now = RatingColumns(np.full(count, self.shape.features.now))
            scores += self.effects.shifts(Query(np.full(count, UNKNOWN), np.arange(count), now))[0]
        return scores

    def epoch_factors(self) -> Factors:
        if self.shape.features == NO_FEATURES:
            return self.factors
        factors = copy(self.factors)
        factors.user_terms, factors.items = factors.user_terms.copy(), factors.items.copy()
        factors.user_terms[:-1, 0] -= self.user_moves
        factors.items[:-1, 0, factors.count] -= self.item_moves
        return factors

    def finish(self, data: TrainingSet, threads: int) -> None:
        features, ratings = self.shape.features, data.ratings
        if features == NO_FEATURES:
            return
        before = self.factors.user_terms[:-1, 0].copy()
        raters = np.flatnonzero(ratings.counts)
        sample = self._residuals(ratings, raters[:: 1 + len(ratings) // SAMPLE], threads)
        self.noise[0], self.penalties[:] = sample.estimate(
            features.groupings, self._user_bias, self.random(3)
        )

        effects = Effects.empty(features.groupings, self.shape.users)
        np.divide(self.noise, self.penalties[1:], effects.variances, where=self.penalties[1:] > 0)
        by_user, by_item = np.zeros((2, self.shape.users)), np.zeros((2, self.shape.items))
        sums = {"user": by_user, "item": by_item}
        variances = self._backfit(ratings, effects, self.penalties, sums, threads)

        # The factors hold a part of each bias: their product with the other side's mean.
        count, users, items = self.factors.count, self.factors.vectors, self.factors.items[:, 0]
        sides = [
            (self.user_prior, data.user_attributes, self.whole_user_bias(), by_user, users),
            (self.item_prior, data.item_attributes, items[:, count], by_item, items),
        ]
        others = items[sample.query.items[::16]], users[sample.query.users[::16]]
        shifts, spreads = [], []
        for (prior, encoded, bias, (totals, weights), rows), other in zip(
            sides, others, strict=True
        ):
            mean = other[:, :count].mean(axis=0)
            held = einsum("nf,f->n", rows[:-1, :count], mean)
            unshrunk = bias[:-1] + held + totals / np.maximum(weights, 1e-9)
            prior.fit(encoded, unshrunk, weights / self.noise)
            shifts.append(prior.shifts(encoded, weights / self.noise))
            spreads += [np.cov(part, aweights=weights, ddof=0) for part in prior.parts(encoded)]
        self.factors.user_terms[:-1, 0] += self.user_bias_sign * shifts[0]
        items[:-1, count] += shifts[1]
        self.user_moves[:], self.item_moves[:] = self.factors.user_terms[:-1, 0] - before, shifts[1]
        scores = self.scores(sample.query, threads)[0] + self.whole_user_bias()[sample.query.users]
        self.shares[:] = np.append(spreads, variances) / max(scores.var(), 1e-9)

    def fold_in(self, ratings: Ratings, epochs: int, threads: int) -> Self:
        return self.fold_in_described(ratings, Encoded(ratings.user_count), epochs, threads)

    def fold_in_described(
        self, ratings: Ratings, users: Encoded, epochs: int, threads: int
    ) -> Self:
        """The effects that users share stay as they are, and the new users get their own."""
        folded = super().fold_in(ratings, epochs, threads)
        if self.shape.features == NO_FEATURES:
            return folded
        folded.user_moves = np.zeros(ratings.user_count, "f4")  # such a model is never updated
        effects = folded.effects = self.effects.for_new_users(ratings.user_count)
        own = [True, *(grouping.entity == "user" for grouping in effects.groupings)]
        sums = np.zeros((2, ratings.user_count))
        folded._backfit(ratings, effects, self.penalties * own, {"user": sums}, threads)
        if len(ratings):
            effects.summarise(Query.of(ratings))
        effects.spreads[:] = self.effects.spreads
        shifts = self.user_prior.shifts(users, sums[1] / self.noise)
        folded.factors.user_terms[:-1, 0] += self.user_bias_sign * shifts
        return folded

    def extended(self, users: Encoded, items: Encoded) -> Self:
        twin, old = copy(self), self.shape
        twin.shape = replace(old, users=old.users + users.count, items=old.items + items.count)
        factors = twin.factors = self.factors.extended(users.count, items.count)
        factors.user_terms[old.users : -1, 0] = self.user_bias_sign * self.user_prior.shifts(users)
        factors.items[old.items : -1, 0, factors.count] = self.item_prior.shifts(items)
        twin.user_moves = np.append(self.user_moves, factors.user_terms[old.users : -1, 0])
        twin.item_moves = np.append(
            self.item_moves, factors.items[old.items : -1, 0, factors.count]
        )
        twin.effects = self.effects.with_more_users(users.count)
        return twin

    @property
    def _user_bias(self) -> Array:
        return np.asarray(self.user_bias_sign * self.factors.user_terms[:, 0])

    def _backfit(
        self,
        ratings: Ratings,
        effects: Effects,
        penalties: Array,
        sums: dict[str, Array],
        threads: int,
    ) -> Array:
        """Fill and adopt the effects, and give their variances. `sums` gets Σ g and Σ w by side.

        Each Σ g is as if its entity had no effects, since those hold a part of the entity's bias.
        """
        fitting = Backfitting(effects, penalties, self._user_bias)
        for span in self._spans(ratings, threads):
            shifts = fitting.add(span)
            for side, (totals, weights) in sums.items():
                entities = span.query.users if side == "user" else span.query.items
                np.add.at(totals, entities, span.gradients + span.weights * shifts.get(side, 0))
                np.add.at(weights, entities, span.weights)
        fitting.store()
        self.effects = effects
        self.factors.user_terms[:, 0] = self.user_bias_sign * fitting.biases
        return fitting.squares / max(len(ratings), 1)

    def _spans(self, ratings: Ratings, threads: int) -> Iterator[Residuals]:
        for users in ratings.spans(SPAN):
            if ratings.offsets[users.start] < ratings.offsets[users.stop]:
                yield self._residuals(ratings, np.arange(users.start, users.stop), threads)

    def _residuals(self, ratings: Ratings, users: Array, threads: int) -> Residuals:
        rated = ratings.of_users(users)
        query, levels = Query(users[rated.users], rated.items, rated.columns), rated.levels
        if self.shape.features.now is not None and (times := rated.columns.times) is not None:
            seconds = np.nan_to_num(times).clip(0, 2**32 - 1).astype(np.int64)
            order = np.argsort(pair_keys(query.users, seconds), kind="stable")
            query, levels = query.take(order), levels[order]
        gradients, weights = np.empty((2, len(query)))
        for first in range(0, len(query), BLOCK):
            rows = slice(first, first + BLOCK)
            block = query.take(rows)
            scores = self.scores(block, threads)[0]
            gradients[rows], weights[rows] = self.gradients(block, scores, levels[rows], threads)
        return Residuals(query, gradients, weights)
