"""Fitting time and context effects to what a trained model leaves unexplained.

Each rating has the gradient g of its log-likelihood in its score, and the Fisher weight w. One
grouping at a time, each group's effect e takes the Newton step that solves

    Σ g = λ·e        and then        g −= w·(the change in e)

λ is the noise's variance over the effects', by MacKay's rule as in `biases.py`. The users' biases
are solved again among the effects, since a user's only sitting cannot be told from their bias.

Users come in spans, each of which is visited once, so memory does not grow with the ratings. A
group that users share starts from the sums that the earlier spans left.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.query import Query
from ordrec_cli.models.features.effects import Effects
from ordrec_cli.models.features.groupings import NO_GROUP, Grouping

FIRST_PENALTY = 50.0  # in ratings of average weight, as are the next two
MAX_PENALTY = 1000.0  # past this, a grouping explains too little to be worth storing
MIN_PENALTY = 0.01
ESTIMATING_PASSES = 25
PASSES = 4  # once the penalties are known
MIN_NOISE = 1e-3
TINY = 1e-12


@dataclass
class Sums:
    """Σ w and Σ (g + w·e) for each group, over the spans so far."""

    keys: Array
    weights: Array
    totals: Array

    def positions(self, keys: Array) -> Array:
        """Where these rising keys are, once any new ones have been added."""
        positions = np.searchsorted(self.keys, keys)
        new = np.append(self.keys, NO_GROUP - 1)[positions] != keys
        self.keys = np.insert(self.keys, positions[new], keys[new])
        self.weights = np.insert(self.weights, positions[new], 0)
        self.totals = np.insert(self.totals, positions[new], 0)
        return np.asarray(positions + np.cumsum(new) - new)


class Term:
    """One grouping's effects on one span of ratings."""

    def __init__(self, keys: Array, weights: Array, penalty: float) -> None:
        self.starts: Array | None = None
        if (keys[1:] >= keys[:-1]).all():  # as a user's periods are, which is much quicker
            self.starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
            self.keys, counts = keys[self.starts], np.diff(self.starts, append=len(keys))
            self.groups = np.repeat(np.arange(len(counts)), counts)
        else:
            self.keys, self.groups = np.unique(keys, return_inverse=True)
        self.penalty = penalty
        self.weights = self.sum(weights)
        self.values = np.zeros(len(self.keys))
        self.earlier_weights, self.earlier_totals = np.zeros((2, len(self.keys)))

    @property
    def shifts(self) -> Array:
        return self.values.take(self.groups)

    @property
    def freedom(self) -> float:
        return float(np.sum(self.weights / (self.weights + self.penalty)))

    def sum(self, values: Array) -> Array:
        runs = self.starts
        sums = np.bincount(self.groups, values) if runs is None else np.add.reduceat(values, runs)
        return np.asarray(sums * (self.keys != NO_GROUP))

    def totals(self, gradients: Array) -> Array:
        return np.asarray(self.earlier_totals + self.sum(gradients) + self.weights * self.values)

    def step(self, gradients: Array, weights: Array) -> None:
        values = self.totals(gradients) / (self.earlier_weights + self.weights + self.penalty)
        changes = (values - self.values).take(self.groups, mode="clip")  # skips a check
        gradients -= np.multiply(changes, weights, changes)
        self.values = values


@dataclass
class Residuals:
    """Some users' ratings, in order of user and time."""

    query: Query
    gradients: Array
    weights: Array

    def terms(self, groupings: Sequence[Grouping], penalties: Array, biases: Array) -> list[Term]:
        """One for the users' biases, which the scores already hold, and one for each grouping."""
        terms = [Term(self.query.users, self.weights, penalties[0])]
        terms[0].values = biases[terms[0].keys].astype(float)
        for grouping, penalty in zip(groupings, penalties[1:], strict=True):
            terms.append(Term(grouping.keys(self.query), self.weights, penalty))
        return terms

    def backfit(self, terms: Sequence[Term], passes: int) -> None:
        for term in [*terms] * passes:
            term.step(self.gradients, self.weights)

    def estimate(
        self, groupings: Sequence[Grouping], biases: Array, random: np.random.Generator
    ) -> tuple[float, Array]:
        """The noise's variance, and λ for the users' biases and each grouping: 0 to drop it.

        A user's groups overlap, so counting each grouping's freedom alone would count it many
        times over. It is measured as the part of pure noise that the grouping fits (Girard, 1989).
        """
        unit, count = self.weights.mean(), len(self.query)
        terms = self.terms(groupings, np.full(1 + len(groupings), FIRST_PENALTY * unit), biases)
        terms[0].penalty /= 10
        nested = [terms[0], *compress(terms[1:], (one.entity == "user" for one in groupings))]
        probe = replace(self, gradients=np.sqrt(self.weights) * random.choice([-1, 1], count))
        twins = {term: copy(term) for term in nested}
        sums = {term: term.sum(probe.gradients) for term in nested}
        for twin in twins.values():
            twin.values = np.zeros(len(twin.keys))
        noise = max(np.mean(self.gradients**2) / unit, MIN_NOISE)
        for number in range(ESTIMATING_PASSES if groupings else 0):
            self.backfit(terms, 1 if number else PASSES)
            probe.backfit([*twins.values()], 1 if number else PASSES)
            freedoms = {term: term.freedom for term in terms}
            for term, twin in twins.items():
                found = np.sum(sums[term] * twin.values)
                freedoms[term] = np.clip(found, term.freedom / 10, term.freedom)
            left = max(count - sum(freedoms.values()), count / 2)
            noise = max(np.sum(self.gradients**2) / unit / left, MIN_NOISE)
            for term, freedom in freedoms.items():
                found = noise * freedom / (np.sum(term.values**2) + TINY)
                term.penalty = np.clip(found or np.inf, MIN_PENALTY * unit, unit / TINY)
                twins.get(term, term).penalty = term.penalty
        penalties = np.array([term.penalty for term in terms])
        penalties[1:] *= penalties[1:] < MAX_PENALTY * unit
        return float(noise), np.minimum(penalties, MAX_PENALTY * unit)


class Backfitting:
    """Gathers the effects of the groupings with a penalty, as it is given the spans in order."""

    def __init__(self, effects: Effects, penalties: Array, biases: Array) -> None:
        self.effects, self.biases = effects, biases
        self.numbers = np.flatnonzero(penalties[1:]).tolist()
        self.groupings = [effects.groupings[number] for number in self.numbers]
        self.penalties = np.append(penalties[0], penalties[1:][self.numbers])
        self.sums = [Sums(np.zeros(0, np.int64), np.zeros(0), np.zeros(0)) for _ in self.numbers]
        self.pieces: list[list[tuple[Array, Array]]] = [[] for _ in self.numbers]
        self.squares = np.zeros(len(effects.groupings))  # of each one's shifts, about their mean
        self.count = 0

    def add(self, span: Residuals) -> dict[str | None, Array]:
        """Gives each rating's shift from the effects of each entity."""
        by_entity: dict[str | None, Array] = {}
        if not self.groupings:
            return by_entity
        users, *terms = span.terms(self.groupings, self.penalties, self.biases)
        shared = [
            (term, sums, sums.positions(term.keys))
            for term, sums, grouping in zip(terms, self.sums, self.groupings, strict=True)
            if grouping.entity != "user"
        ]
        for term, sums, positions in shared:
            term.earlier_weights, term.earlier_totals = (
                sums.weights[positions],
                sums.totals[positions],
            )
        span.backfit([users, *terms], PASSES)
        for term, sums, positions in shared:
            sums.weights[positions] += term.weights
            sums.totals[positions] = term.totals(span.gradients)
        self.biases[users.keys] = users.values
        by_source = np.zeros((len(self.effects.sources), len(span.query)))
        for term, number, pieces in zip(terms, self.numbers, self.pieces, strict=True):
            grouping, shifts = self.effects.groupings[number], term.shifts
            by_source[self.effects.sources.index(grouping.source)] += shifts
            by_entity[grouping.entity] = by_entity.get(grouping.entity, 0) + shifts
            self.squares[number] += len(shifts) * shifts.var()
            if grouping.entity == "user":
                pieces.append((term.keys, term.values.astype(np.float32)))
        # As Effects.summarise would, but without looking up every rating's groups again.
        for source, shifts in enumerate(by_source):
            means = users.sum(shifts) / np.bincount(users.groups)
            self.effects.user_means[source, users.keys] += means
            self.effects.spreads[source] += np.sum((shifts - means[users.groups]) ** 2)
        self.count += len(span.query)
        return by_entity

    def store(self) -> None:
        self.effects.spreads /= max(self.count, 1)
        for number, sums, pieces, penalty in zip(
            self.numbers, self.sums, self.pieces, self.penalties[1:], strict=True
        ):
            pieces.append((sums.keys, (sums.totals / (sums.weights + penalty)).astype(np.float32)))
            keys, values = map(np.concatenate, zip(*pieces, strict=True))
            pieces.clear()
            self.effects.keys[number] = keys[keys != NO_GROUP]
            self.effects.values[number] = values[keys != NO_GROUP]
