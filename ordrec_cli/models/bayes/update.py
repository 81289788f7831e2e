"""Updating Bayesian OrdRec: a short chain that starts from the earlier model, and their average.

The short chain has seen the new ratings, but its means are noisy. The earlier means are precise,
but stale where ratings have come in. So in the compact form a pair's score becomes

    y = y_short + k_u·k_i·(y_earlier − y_short)

where a row's weight k falls from nearly 1 towards 0 as the share of its ratings that are new rises.
"""

import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.models.base import WarmStart, blend
from ordrec_cli.models.bayes.conditionals import Gaps, normals
from ordrec_cli.models.bayes.effects import EffectsSampler
from ordrec_cli.models.bayes.settings import BayesSettings
from ordrec_cli.models.features.effects import Effects
from ordrec_cli.system.blas import one_blas_thread

if TYPE_CHECKING:
    from ordrec_cli.models.bayes.model import BayesOrdRec

LEAST_SWEEPS, BURN_IN = 0.15, 0.25  # as shares of a fit's
START_PRECISION = 15  # low, since the rows start as means, which spread less than draws
ATTRIBUTE_DRAWS = 6  # before the implicit factors can take up what attributes explain
SWEEPS_PER_DRAW = 4  # about as many make one independent draw of a row
PRIOR_RATINGS = 10  # that say about as much of a row as its prior does
RIDGE = 0.01  # times the mean eigenvalue
NEGLIGIBLE = 1e-6  # as a singular value of the scores

Sides = Mapping[str, Array]  # an array for "user" and one for "item"


def least_sweeps(settings: BayesSettings) -> int:
    if settings.keep_samples:  # they are all drawn anew
        return _burn_in(settings) + settings.wanted_samples
    return max(round(LEAST_SWEEPS * settings.epochs), 2 * _burn_in(settings), 2)


def _burn_in(settings: BayesSettings) -> int:
    return int(BURN_IN * settings.burn_in_sweeps)


class ShortChain:
    """Takes a started model through an update from `earlier`, or from its last sample."""

    def __init__(self, model: "BayesOrdRec", earlier: "BayesOrdRec", start: WarmStart) -> None:
        self.model, self.earlier, self.start, self.whole = model, earlier, start, model.settings
        self.sample = {name: kept[-1] for name, kept in earlier.samples.items()}
        self.sides = {"user": model.users, "item": model.items}
        self.counts = {owner: side.links.pairs.counts for owner, side in self.sides.items()}
        # Each row's number in the earlier model
        self.places = {owner: np.full(len(own), UNKNOWN) for owner, own in self.counts.items()}
        for owner, rated in [("user", start.users), ("item", start.items)]:
            self.places[owner][rated] = rated

    @property
    def settings(self) -> BayesSettings:
        """Another seed makes this chain's noise independent of the last one's."""
        whole, sweeps, burn_in = self.whole, len(self.start.repeated), _burn_in(self.whole)
        short = {"epochs": sweeps, "burn_in": burn_in, "seed": zlib.crc32(self.sample["items"])}
        if not whole.keep_samples:
            short["samples"] = max(
                1, whole.wanted_samples * (sweeps - burn_in) // whole.kept_sweeps
            )
        return whole.model_copy(update=short)

    def _earlier(self, owner: str, name: str = "") -> Array:
        """A copy of a side's rows, or of another of its arrays, in the present numbering."""
        return np.asarray(self.sample[name or f"{owner}s"][self.places[owner]])

    def place(self, threads: int) -> None:
        """Set the rows, gaps and effects, and draw the terms of the priors given those."""
        model, random = self.model, self.model.random(5)
        rows = {owner: self._earlier(owner) for owner in self.sides}
        if not self.whole.keep_samples and self.whole.factors:
            with one_blas_thread():
                rows = leading_factors(rows, self.counts, self.whole.factors)
        rows["user"][:, -1] -= self._place_gaps(model.gaps)
        for owner, other in [("user", model.items), ("item", model.users)]:
            side, lanes = self.sides[owner], slice(other.size)
            side.rows[:, lanes] = rows[owner]
            side.mean[lanes] = rows[owner][self.counts[owner] > 0].mean(axis=0)
            side.precision[:] = side.implicit_precision[:] = START_PRECISION
            for sweep in range(ATTRIBUTE_DRAWS if owner in model.regressions else 0):
                model.regressions[owner].draw(sweep, random, threads)
            if side.has_implicit:
                noise = [normals(random, len(one.rows), side.size) for one in (side, other)]
                side.draw_implicit(other.links, noise[0], noise[1], threads)
        if model.sampler:
            _place_effects(model.sampler, self.earlier.effects)

    def _place_gaps(self, gaps: Gaps) -> Array:
        """Returns the users' middle thresholds, which the chain holds at 0."""
        thresholds = self._earlier("user", "thresholds")
        log_gaps = np.log(np.diff(thresholds).clip(1e-4))
        # The compact form's thresholds are wider than the draws that they stand for.
        log_gaps += self.sample["gap_mean"] - log_gaps[self.counts["user"] > 0].mean(axis=0)
        gaps.log_gaps[:, gaps.lanes], gaps.mean[gaps.lanes] = log_gaps, self.sample["gap_mean"]
        gaps.set_root(self.sample["gap_root"])
        return thresholds[:, (thresholds.shape[1] - 1) // 2]

    def _weights(self, owner: str) -> Array:
        """k weighs the two by their squared errors, as shares of the row's posterior variance."""
        new, counts = self.start.new, self.counts[owner]
        fresh = new.counts if owner == "user" else new.item_counts(len(counts) - 1)
        stale = np.append(fresh, 0) / (counts + PRIOR_RATINGS)
        error = stale / SWEEPS_PER_DRAW + 0.5 / self.whole.kept_sweeps
        known = self.places[owner] != UNKNOWN
        if owner not in self.model.regressions:  # all unrated rows are then like the unknown one
            known |= counts == 0
        return np.asarray(known / (1 + self.settings.kept_sweeps * error), np.float32)

    def average(self) -> None:
        """Move the model's compact form, and its effects, towards the earlier ones."""
        short = {name: kept[0] for name, kept in self.model.samples.items()}
        weights = {owner: self._weights(owner) for owner in self.sides}
        rows = {owner: short[f"{owner}s"] for owner in self.sides}
        with one_blas_thread():
            average_scores(rows, {one: self._earlier(one) for one in rows}, weights, self.counts)
        # What belongs to one side alone takes the mean weight of that row's pairs.
        user, item = (np.average(weights[one], weights=self.counts[one]) for one in self.sides)
        shares: dict[str | None, Array] = {
            "user": weights["user"] * item,
            "item": weights["item"] * user,
            None: np.array([user * item]),
        }
        for owner, name in [
            ("user", "thresholds"),
            ("user", "user_variances"),
            ("item", "item_variances"),
        ]:
            short[name] += (shares[owner] * (self._earlier(owner, name) - short[name]).T).T
        own, old = self.model.effects, self.earlier.effects
        for grouping, keys, values in zip(own.groupings, own.keys, own.values, strict=True):
            if grouping in old.groupings:
                found, before = _stored(old, old.groupings.index(grouping), keys)
                blend(values, found, before, shares[grouping.owner][keys[found] >> 32])
        for source, means in zip(own.sources, own.user_means, strict=True):
            if source in old.sources:
                before = old.user_means[old.sources.index(source), self.places["user"]]
                means += shares["user"] * (before - means)


def _place_effects(sampler: EffectsSampler, earlier: Effects) -> None:
    for number, groups in enumerate(sampler.groups):
        if groups.grouping in earlier.groupings:
            old = earlier.groupings.index(groups.grouping)
            found, values = _stored(earlier, old, groups.keys)
            groups.effects[found], sampler.stdevs[number] = values, earlier.variances[old] ** 0.5
            sampler.shifts += np.append(groups.effects, 0)[groups.numbers]


def _stored(effects: Effects, number: int, keys: Array) -> tuple[Array, Array]:
    """Which of these groups have a stored effect in that grouping, and those effects."""
    _, places, found = np.intersect1d(effects.keys[number], keys, True, return_indices=True)
    return found, effects.values[number][places]


def leading_factors(rows: Sides, counts: Sides, rank: int) -> dict[str, Array]:
    """Rows with `rank` factors and a bias, by a weighted SVD of the centred scores."""
    rows, roots = {owner: own.copy() for owner, own in rows.items()}, {}
    for owner, other in [("user", "item"), ("item", "user")]:
        factors, weights = rows[owner][:, :-1], np.sqrt(counts[owner], dtype=np.float32)
        weights /= weights.sum()
        centre = weights @ factors
        factors -= centre
        rows[other][:, -1] += rows[other][:, :-1] @ centre
        values, vectors = np.linalg.eigh(factors.T * weights @ factors)
        roots[owner] = vectors * np.sqrt(values.clip(0))
    left, values, right = np.linalg.svd(roots["user"].T @ roots["item"])
    scales = np.maximum(values[:rank], NEGLIGIBLE) ** -0.5
    maps = {"user": roots["item"] @ right[:rank].T, "item": roots["user"] @ left[:, :rank]}
    return {
        owner: np.column_stack([own[:, :-1] @ (maps[owner] * scales), own[:, -1]])
        for owner, own in rows.items()
    }


def average_scores(rows: Sides, earlier: Sides, weights: Sides, counts: Sides) -> None:
    """Fit `rows` to the averaged scores by one step of alternating least squares.

    That leaves them in their own frame, to which the priors of new users and items belong. A ridge
    on the change holds the lanes in which the other side hardly varies.
    """
    terms = {}  # the averaged scores are terms["user"] @ terms["item"].T
    for owner, sign in [("user", -1), ("item", 1)]:
        own, old = (_with_ones(one, owner) for one in (rows, earlier))
        weight = weights[owner][:, None]
        terms[owner] = np.hstack([own, weight * old, sign * weight * own])
    for owner, other in [("item", "user"), ("user", "item")]:
        design = rows[other].copy()
        design[:, -1] = 1
        weighted = design.T * np.sqrt(counts[other] + 1, dtype=np.float32)
        gram = weighted @ design
        errors = terms[owner] @ (weighted @ terms[other]).T
        errors -= _with_ones(rows, owner) @ (weighted @ _with_ones(rows, other)).T
        gram += np.eye(len(gram)) * RIDGE * np.trace(gram) / len(gram)
        rows[owner][:] += errors @ np.linalg.inv(gram)


def _with_ones(rows: Sides, owner: str) -> Array:
    """With a lane that meets the other side's bias, so that a score is a plain product."""
    return np.insert(rows[owner], rows[owner].shape[1] - (owner == "item"), 1, axis=1)
