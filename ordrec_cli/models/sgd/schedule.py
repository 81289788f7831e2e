"""The order of an epoch's work, which depends on the data and the seed but never on threads.

Users are shuffled and taken in batches. Items are cut into K stripes, and each batch into K groups
of users, both of about equal ratings. Tasks that run together share no group and no stripe.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from ordrec_cli import _kernels
from ordrec_cli._kernels.limits import MAX_STRIPES
from ordrec_cli.data.arrays import CHUNK, Array
from ordrec_cli.data.ratings import Ratings

if TYPE_CHECKING:
    Stripes = int
else:
    Stripes = Literal[tuple(2**n for n in range(MAX_STRIPES.bit_length()))]

MAX_BATCH_USERS = 65_536
USUAL_STRIPES, USUAL_BATCH_USERS = 8, 2048  # the most that are chosen for data that is not large
LARGE_RATINGS, LARGE_BATCH_USERS = 10_000_000, 8192
GROUP_USERS = 256  # that each group must have for there to be more than the usual stripes


@dataclass(frozen=True)
class Plan:
    """One epoch's schedule, as the kernels read it."""

    schedule: "Schedule"
    key: int  # of the epoch's random streams
    order: Array  # the users who have ratings
    pair_offsets: Array  # the number of pairs before each place in the order
    group_edges: Array  # places in the order: K groups for each batch, then the end
    batch_pairs: int  # in the largest batch


class Schedule:
    def __init__(
        self, rated: Ratings, unrated: Ratings, item_counts: Array, batch_users: int, stripes: int
    ) -> None:
        self.rated, self.unrated = rated, unrated  # the unrated pairs count in R(u) only
        self.users = np.flatnonzero(rated.counts).astype(np.int32)
        self.pairs = rated.counts + unrated.counts
        self.batch_users = min(batch_users, len(self.users))
        self.stripes = stripes
        # The cosine between each user's set of items and the items' popularity
        lengths = np.sqrt(np.maximum(self.pairs, 1))
        self.popularity = (_popularity_sums(rated, item_counts) / lengths).astype(np.float32)
        self.item_edges = _cut_items(item_counts, stripes)
        self.rated_cuts = _kernels.active.split_points(rated, self.item_edges)
        self.unrated_cuts = _kernels.active.split_points(unrated, self.item_edges)
        # A thread takes neighbouring stripes. Item numbers often follow popularity, and rare items
        # are slower to load, so neighbours are ranges from far apart (in bit-reversed order).
        spread = sorted(range(stripes), key=lambda stripe: f"{stripe:b}"[::-1])
        self.stripe_ranges = np.array(spread, dtype=np.int32)

    def plan(self, random: np.random.Generator) -> Plan:
        order = random.permutation(self.users)
        offsets = np.concatenate([[0], np.cumsum(self.pairs[order])])
        batch_edges = np.append(np.arange(0, len(order), self.batch_users), len(order))
        sizes = np.diff(offsets[batch_edges])
        # A user joins the group in which the middle of their ratings falls.
        starts = (
            offsets[batch_edges[:-1], None]
            + np.outer(sizes, np.arange(self.stripes)) / self.stripes
        )
        edges = np.searchsorted((offsets[:-1] + offsets[1:]) / 2, starts.ravel())
        return Plan(
            schedule=self,
            key=int(random.integers(2**63)),
            order=order,
            pair_offsets=offsets,
            group_edges=np.append(edges, len(order)).astype(np.int64),
            batch_pairs=int(sizes.max()),
        )


def memory(users: int, stripes: int, batch_users: int, row_bytes: int) -> int:
    """The bytes of a schedule, and of the kernels' rows for one batch."""
    return users * (4 * stripes + 64) + min(batch_users, users) * (stripes + 3) * row_bytes


def _popularity_sums(ratings: Ratings, item_counts: Array) -> Array:
    """For each user, the sum over their items of the counts, scaled to a vector of length one."""
    popularity = item_counts / np.sqrt(np.square(item_counts, dtype=float).sum())
    totals = np.zeros(ratings.user_count)
    for users in ratings.spans(CHUNK):
        offsets = ratings.offsets[users.start : users.stop + 1]
        sums = np.append(0, np.cumsum(popularity[ratings.items[offsets[0] : offsets[-1]]]))
        totals[users] = np.diff(sums[offsets - offsets[0]])
    return totals


def _cut_items(item_counts: Array, stripes: int) -> Array:
    """The edges of ranges of items that have about equal ratings."""
    ends = np.cumsum(item_counts)
    cuts = np.searchsorted(ends - item_counts / 2, ends[-1] * np.arange(1, stripes) / stripes)
    return np.concatenate([[0], cuts, [len(item_counts)]]).astype(np.int32)


def overlap(ratings: Ratings) -> float:
    """The mean cosine between two users' sets of items, from a sample of the users."""
    users = np.flatnonzero(ratings.counts)
    sample = ratings.of_users(users[:: 1 + len(users) // 4000])
    if sample.user_count < 2:
        return 1.0
    totals = np.bincount(sample.items, np.repeat(sample.counts**-0.5, sample.counts))
    pairs = sample.user_count * (sample.user_count - 1)
    return float((np.square(totals).sum() - sample.user_count) / pairs)


def largest_batch(users: int, ratings: int) -> int:
    """A small part of the users, so that x still changes many times in an epoch.

    Large data gets larger batches. They use an item's rows more often for each time that memory
    delivers them, and have work for more threads.
    """
    if ratings >= LARGE_RATINGS:
        return max(min(users // 16, LARGE_BATCH_USERS), 1)
    return max(min(users // 64, USUAL_BATCH_USERS), 1)


def choose_batch(ratings: Ratings) -> int:
    """As many users as can share stale implicit factors without loss.

    Users of one batch correct the same error in x at once, in proportion to their overlap. The
    kernel removes the largest part of that overshoot.
    """
    largest = largest_batch(int(np.count_nonzero(ratings.counts)), len(ratings))
    return int(np.clip(160 / max(overlap(ratings), 1e-6), 1, largest))


def choose_stripes(per_user: float, batch_users: int) -> int:
    """As many as leave a user a few ratings in each stripe, and a task more than its barrier costs.

    Each stripe makes a user's steps shorter, which costs time on any number of threads. So there
    are more than 8 only in a batch that is large enough to win that time back.
    """
    few = min(max(per_user / 10, 2), batch_users / 4, np.sqrt(per_user * batch_users / 100))
    many = min(per_user / 3, batch_users / GROUP_USERS, 64)
    stripes = 1
    while 2 * stripes <= (few if stripes < USUAL_STRIPES else many):
        stripes *= 2
    return stripes
