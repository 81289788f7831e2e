"""The planted model, which draws the ratings of one block of users at a time.

y = b_i + p_u·q_i          P(level ≤ r) = σ(t_r^u − y)
t^u = the user's bias + the shared thresholds, each gap times a log-normal factor of the user's
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ordrec_cli._kernels import simulator
from ordrec_cli.data.arrays import Array, offsets_of
from ordrec_cli.errors import OrdrecError
from ordrec_cli.simulation.profiles import Profile
from ordrec_cli.simulation.tails import item_weights, user_counts

FACTORS = 15  # with the bias, an item's vector is one cache line
BLOCK_RATINGS = 1 << 20
CALIBRATION_RATINGS = 30_000
CALIBRATION_ROUNDS = 8
LARGEST_NETFLIX_USER = 2_649_429


@dataclass(frozen=True)
class Part:
    """A block's ratings in one split, by user and then by time."""

    offsets: Array
    items: Array
    levels: Array
    times: Array  # seconds
    scores: Array  # y, before the noise

    @property
    def users(self) -> Array:
        """Each rating's user, counted from the block's first."""
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))


@dataclass(frozen=True)
class Block:
    first_user: int
    thresholds: Array  # a row for each user
    parts: tuple[Part, ...]  # train, validation, test
    key: int  # for the draws that a layout adds


class PlantedModel:
    def __init__(self, profile: Profile, seed: int) -> None:
        if seed < 0:
            raise OrdrecError(f"The seed must be 0 or more, not {seed}.")
        self.profile, self.seed = profile, seed
        size = profile.size
        random = np.random.default_rng([seed, 0])
        self.counts = user_counts(profile, random)
        self.user_ids: Array = np.arange(size.users)
        self.item_ids: Array = np.arange(size.items)
        if profile.by_movie:
            self.user_ids = 1 + np.sort(random.choice(LARGEST_NETFLIX_USER, size.users, False))
            self.item_ids += 1

        weights = item_weights(profile, random)
        self._alias_probabilities, self._alias = simulator.alias_table(weights)
        self._by_popularity = np.argsort(-weights, kind="stable").astype(np.int32)
        # Each item is reserved for one user's training ratings, so that none goes unrated.
        self._reserved = offsets_of(self.counts[:, 0]) * size.items // size.train

        decay = 1 / np.arange(1, FACTORS + 1)  # of the variances
        spreads = [profile.item_bias, *(profile.interaction * np.sqrt(decay / decay.sum()))]
        self._item_vectors = random.standard_normal((size.items, 1 + FACTORS), dtype=np.float32)
        self._item_vectors *= np.array(spreads, dtype=np.float32)
        self._shared_thresholds = self._calibrate(weights, random)

    def blocks(self) -> Iterator[Block]:
        offsets = offsets_of(self.counts.sum(axis=1))
        edges = np.searchsorted(offsets, np.arange(0, offsets[-1], BLOCK_RATINGS))
        for first, last in pairwise(np.unique([*edges, len(self.counts)]).tolist()):
            yield self._block(first, last)

    def _block(self, first: int, last: int) -> Block:
        random = np.random.default_rng([self.seed, 1, first])
        item_key, level_key, time_key, layout_key = random.integers(2**63, size=4).tolist()
        counts = self.counts[first:last]
        offsets = offsets_of(counts.sum(axis=1))
        reserved = self._reserved[first : last + 1]
        items = simulator.draw_items(
            offsets, reserved, self._alias_probabilities, self._alias, self._by_popularity, item_key
        )
        user_vectors = _user_vectors(len(counts), random)
        scores = simulator.score_items(offsets, items, user_vectors, self._item_vectors)
        thresholds = _thresholds(self._shared_thresholds, *self._user_effects(len(counts), random))
        levels = simulator.draw_levels(offsets, scores, thresholds, level_key)
        times = simulator.draw_times(offsets, self.profile.days, time_key)

        splits = np.repeat(np.tile(np.arange(3, dtype=np.uint8), len(counts)), counts.ravel())
        parts = []
        for split in range(3):
            rows = splits == split
            columns = items[rows], levels[rows], times[rows], scores[rows]
            parts.append(Part(offsets_of(counts[:, split]), *columns))
        return Block(first, thresholds, tuple(parts), layout_key)

    def _user_effects(self, users: int, random: np.random.Generator) -> tuple[Array, Array]:
        """Each user's bias, and the factors on the user's gaps."""
        gaps = len(self.profile.level_shares) - 2
        return (
            random.normal(0, self.profile.user_bias, (users, 1)),
            random.lognormal(0, self.profile.gap_spread, (users, gaps)),
        )

    def _calibrate(self, weights: Array, random: np.random.Generator) -> Array:
        """Shared thresholds under which a sample of ratings has the profile's histogram."""
        count = CALIBRATION_RATINGS
        items = self._item_vectors[random.choice(len(weights), count, p=weights)]
        noisy = (items * _user_vectors(count, random)).sum(axis=1) + random.logistic(size=count)
        user_effects = self._user_effects(count, random)
        cumulative = np.cumsum(self.profile.level_shares)[:-1]
        shared: Array = np.quantile(noisy, cumulative)
        for _ in range(CALIBRATION_ROUNDS):
            margins = noisy[:, None] - _thresholds(shared, *user_effects)
            moves = [np.quantile(margins[:, cut], share) for cut, share in enumerate(cumulative)]
            shared = np.sort(shared + moves)
        return shared


def _user_vectors(users: int, random: np.random.Generator) -> Array:
    vectors = random.standard_normal((users, 1 + FACTORS), dtype=np.float32)
    vectors[:, 0] = 1  # multiplies the item's bias
    return vectors


def _thresholds(shared: Array, biases: Array, gap_factors: Array) -> Array:
    """Each user's thresholds, stretched around their mean so that gaps do not act as a bias."""
    cuts = np.cumsum(np.diff(shared) * gap_factors, axis=1)
    cuts = np.pad(cuts, ((0, 0), (1, 0)))
    return np.ascontiguousarray(cuts - cuts.mean(axis=1, keepdims=True) + shared.mean() + biases)


def planted_losses(part: Part, thresholds: Array) -> Array:
    """The planted model's summed squared error and negative log-likelihood on a part."""
    at_most = 1 / (1 + np.exp(part.scores[:, None] - thresholds[part.users]))
    expected = (1 - at_most).sum(axis=1)
    probabilities = np.diff(at_most, axis=1, prepend=0, append=1)
    observed = probabilities[np.arange(len(probabilities)), part.levels]
    return np.array([np.square(expected - part.levels).sum(), -np.log(observed).sum()])
