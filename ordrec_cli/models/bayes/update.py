"""Updating Bayesian OrdRec: a short chain that starts from the earlier model, and their average.

The short chain has seen the new ratings, but its means are noisy. The earlier means are precise,
but stale where ratings have come in. So in the compact form a pair's score becomes

    y = y_short + k_u·k_i·(y_earlier − y_short)

where a row's weight k falls from nearly 1 towards 0 as the share of its ratings that are new rises.
"""

import zlib
from collections.abc import Mapping

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.models.base import blend
from ordrec_cli.models.bayes.chain import Chain
from ordrec_cli.models.bayes.conditionals import Gaps, normals
from ordrec_cli.models.bayes.effects import EffectsSampler
from ordrec_cli.models.bayes.settings import BayesSettings
from ordrec_cli.models.features.effects import Effects
from ordrec_cli.models.protocols import WarmStart
from ordrec_cli.system.blas import one_blas_thread

START_PRECISION = 15  # low, since the rows start as means, which spread less than draws
ATTRIBUTE_DRAWS = 6  # before the implicit factors can take up what attributes explain
SWEEPS_PER_DRAW = 4  # about as many make one independent draw of a row
PRIOR_RATINGS = 10  # that say about as much of a row as its prior does
RIDGE = 0.01  # times the mean eigenvalue
NEGLIGIBLE = 1e-6  # as a singular value of the scores

Sides = Mapping[str, Array]  # an array for "user" and one for "item"


class ShortChain:
    """Takes a new chain through an update from an earlier model's compact form, or last sample."""

    def __init__(
        self, chain: Chain, samples: Mapping[str, Array], effects: Effects, start: WarmStart
    ) -> None:
        self.chain, self.earlier_effects, self.start, self.whole = (
            chain,
            effects,
            start,
            chain.settings,
        )
        self.sample = {name: kept[-1] for name, kept in samples.items()}
        chain.settings = self._short_settings()
        self.sides = {"user": chain.users, "item": chain.items}
        self.counts = {entity: side.links.pairs.counts for entity, side in self.sides.items()}
        # Each row's number in the earlier model
        self.numbers = {entity: np.full(len(own), UNKNOWN) for entity, own in self.counts.items()}
        for entity, rated in [("user", start.users), ("item", start.items)]:
            self.numbers[entity][rated] = rated

    def _short_settings(self) -> BayesSettings:
        """Another seed makes this chain's noise independent of the last one's."""
        whole, sweeps, burn_in = self.whole, len(self.start.repeated), self.whole.update_burn_in
        short = {"epochs": sweeps, "burn_in": burn_in, "seed": zlib.crc32(self.sample["items"])}
        if not whole.keep_samples:
            short["samples"] = max(
                1, whole.wanted_samples * (sweeps - burn_in) // whole.kept_sweeps
            )
        return whole.model_copy(update=short)

    def _earlier(self, entity: str, name: str = "") -> Array:
        """A copy of a side's rows, or of another of its arrays, in the present numbering."""
        return np.asarray(self.sample[name or f"{entity}s"][self.numbers[entity]])

    def initialise(self, threads: int) -> None:
        """Set the rows, gaps and effects, and draw the terms of the priors given those."""
        chain, random = self.chain, self.chain.settings.random(5)
        rows = {entity: self._earlier(entity) for entity in self.sides}
        if not self.whole.keep_samples and self.whole.factors:
            with one_blas_thread():
                rows = leading_factors(rows, self.counts, self.whole.factors)
        rows["user"][:, -1] -= self._start_gaps(chain.gaps)
        for entity, other in [("user", chain.items), ("item", chain.users)]:
            side, lanes = self.sides[entity], slice(other.size)
            side.rows[:, lanes] = rows[entity]
            side.mean[lanes] = rows[entity][self.counts[entity] > 0].mean(axis=0)
            side.precision[:] = side.implicit_precision[:] = START_PRECISION
            for sweep in range(ATTRIBUTE_DRAWS if entity in chain.regressions else 0):
                chain.regressions[entity].draw(sweep, random, threads)
            if side.has_implicit:
                noise = [normals(random, len(one.rows), side.size) for one in (side, other)]
                side.draw_implicit(other.links, noise[0], noise[1], threads)
        if chain.sampler:
            _start_effects(chain.sampler, self.earlier_effects)

    def _start_gaps(self, gaps: Gaps) -> Array:
        """Returns the users' middle thresholds, which the chain holds at 0."""
        thresholds = self._earlier("user", "thresholds")
        log_gaps = np.log(np.diff(thresholds).clip(1e-4))
        # The compact form's thresholds are wider than the draws that they stand for.
        log_gaps += self.sample["gap_mean"] - log_gaps[self.counts["user"] > 0].mean(axis=0)
        gaps.log_gaps[:, gaps.lanes], gaps.mean[gaps.lanes] = log_gaps, self.sample["gap_mean"]
        gaps.set_root(self.sample["gap_root"])
        return thresholds[:, (thresholds.shape[1] - 1) // 2]

    def _weights(self, entity: str) -> Array:
        """k weighs the two by their squared errors, as shares of the row's posterior variance."""
        new, counts = self.start.new, self.counts[entity]
        fresh = new.counts if entity == "user" else new.item_counts(len(counts) - 1)
        stale = np.append(fresh, 0) / (counts + PRIOR_RATINGS)
        error = stale / SWEEPS_PER_DRAW + 0.5 / self.whole.kept_sweeps
        known = self.numbers[entity] != UNKNOWN
        if entity not in self.chain.regressions:  # all unrated rows are then like the unknown one
            known |= counts == 0
        return np.asarray(known / (1 + self.chain.settings.kept_sweeps * error), np.float32)

    def average(self, samples: Mapping[str, Array], effects: Effects) -> None:
        """Move the short chain's compact form, and its effects, towards the earlier ones."""
        short = {name: kept[0] for name, kept in samples.items()}
        weights = {entity: self._weights(entity) for entity in self.sides}
        rows = {entity: short[f"{entity}s"] for entity in self.sides}
        with one_blas_thread():
            average_scores(rows, {one: self._earlier(one) for one in rows}, weights, self.counts)
        # What belongs to one side alone takes the mean weight of that row's pairs.
        user, item = (np.average(weights[one], weights=self.counts[one]) for one in self.sides)
        shares: dict[str | None, Array] = {
            "user": weights["user"] * item,
            "item": weights["item"] * user,
            None: np.array([user * item]),
        }
        for entity, name in [
            ("user", "thresholds"),
            ("user", "user_variances"),
            ("item", "item_variances"),
        ]:
            short[name] += (shares[entity] * (self._earlier(entity, name) - short[name]).T).T
        own, old = effects, self.earlier_effects
        for grouping, keys, values in zip(own.groupings, own.keys, own.values, strict=True):
            if grouping in old.groupings:
                found, before = _stored(old, old.groupings.index(grouping), keys)
                blend(values, found, before, shares[grouping.entity][keys[found] >> 32])
        for source, means in zip(own.sources, own.user_means, strict=True):
            if source in old.sources:
                before = old.user_means[old.sources.index(source), self.numbers["user"]]
                means += shares["user"] * (before - means)


def _start_effects(sampler: EffectsSampler, earlier: Effects) -> None:
    for number, groups in enumerate(sampler.groups):
        if groups.grouping in earlier.groupings:
            old = earlier.groupings.index(groups.grouping)
            found, values = _stored(earlier, old, groups.keys)
            groups.effects[found], sampler.stdevs[number] = values, earlier.variances[old] ** 0.5
            sampler.shifts += np.append(groups.effects, 0)[groups.numbers]


def _stored(effects: Effects, number: int, keys: Array) -> tuple[Array, Array]:
    """Which of these groups have a stored effect in that grouping, and those effects."""
    _, stored, found = np.intersect1d(effects.keys[number], keys, True, return_indices=True)
    return found, effects.values[number][stored]


def leading_factors(rows: Sides, counts: Sides, rank: int) -> dict[str, Array]:
    """Rows with `rank` factors and a bias, by a weighted SVD of the centred scores."""
    rows, roots = {entity: own.copy() for entity, own in rows.items()}, {}
    for entity, other in [("user", "item"), ("item", "user")]:
        factors, weights = rows[entity][:, :-1], np.sqrt(counts[entity], dtype=np.float32)
        weights /= weights.sum()
        centre = weights @ factors
        factors -= centre
        rows[other][:, -1] += rows[other][:, :-1] @ centre
        values, vectors = np.linalg.eigh(factors.T * weights @ factors)
        roots[entity] = vectors * np.sqrt(values.clip(0))
    left, values, right = np.linalg.svd(roots["user"].T @ roots["item"])
    scales = np.maximum(values[:rank], NEGLIGIBLE) ** -0.5
    maps = {"user": roots["item"] @ right[:rank].T, "item": roots["user"] @ left[:, :rank]}
    return {
        entity: np.column_stack([own[:, :-1] @ (maps[entity] * scales), own[:, -1]])
        for entity, own in rows.items()
    }


def average_scores(rows: Sides, earlier: Sides, weights: Sides, counts: Sides) -> None:
    """Fit `rows` to the averaged scores by one step of alternating least squares.

    That leaves them in their own frame, to which the priors of new users and items belong. A ridge
    on the change holds the lanes in which the other side hardly varies.
    """
    terms = {}  # the averaged scores are terms["user"] @ terms["item"].T
    for entity, sign in [("user", -1), ("item", 1)]:
        own, old = (_with_ones(one, entity) for one in (rows, earlier))
        weight = weights[entity][:, None]
        terms[entity] = np.hstack([own, weight * old, sign * weight * own])
    for entity, other in [("item", "user"), ("user", "item")]:
        design = rows[other].copy()
        design[:, -1] = 1
        weighted = design.T * np.sqrt(counts[other] + 1, dtype=np.float32)
        gram = weighted @ design
        errors = terms[entity] @ (weighted @ terms[other]).T
        errors -= _with_ones(rows, entity) @ (weighted @ _with_ones(rows, other)).T
        gram += np.eye(len(gram)) * RIDGE * np.trace(gram) / len(gram)
        rows[entity][:] += errors @ np.linalg.inv(gram)


def _with_ones(rows: Sides, entity: str) -> Array:
    """With a lane that meets the other side's bias, so that a score is a plain product."""
    return np.insert(rows[entity], rows[entity].shape[1] - (entity == "item"), 1, axis=1)
