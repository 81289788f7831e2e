"""Which items go together in users' sequences.

Where item j came k events after item i in one user's sequence, their links grow by

    next      0.6^(k − 1), for k from 1 to 6
    previous  the same, for −k
    far       0.93^(|k| − 1), for |k| up to 30, and half of that where j came first
    together  n_u^(−½) for all of the user's events of the two, where n_u counts the user's items

times the two events' weights. Each sum is then divided by √((n_i + 5)(n_j + 5)), where n_i counts
the item's users, and each item keeps its strongest neighbours.
"""

import numpy as np

from ordrec_cli._kernels import active as kernels
from ordrec_cli.data.arrays import Array, einsum, offsets_of
from ordrec_cli.data.events import Events
from ordrec_cli.data.ratings import Ratings, sort_pairs
from ordrec_cli.rankers import linear_algebra as algebra

LINKS = ("next", "previous", "far", "together")
MIX = np.array([1, 0.5, 1, 1], np.float32)  # of the links, in a neighbour's strength
SHRINKAGE = 5
# The neighbours of an item, and the events to either side that count as together, shrink within
# these bounds to keep to the totals, so that time and memory grow no faster than the log.
NEIGHBOURS, ALL_NEIGHBOURS = (32, 300), 20_000_000
WINDOW, ALL_WINDOWS = (30, 250), 500_000_000
EMBEDDING_RANK, POWER_STEPS = 128, 2


def neighbour_count(item_count: int) -> int:
    return min(int(np.clip(ALL_NEIGHBOURS // item_count, *NEIGHBOURS)), item_count)


def find_neighbours(
    events: Events, weights: Array, shares: Array, item_count: int, ordered: bool, threads: int
) -> tuple[Array, Array]:
    """[item, n] of neighbours, padded with −1, and [item, n, link] in bfloat16.

    `shares` is 1 over the number of events of each event's pair.
    """
    window = int(np.clip(ALL_WINDOWS // len(events), *WINDOW))
    after = np.arange(-window, window + 1)
    steps = np.abs(after) - 1.0
    near, far = 0.6**steps * (steps < 6), 0.93**steps * (steps < 30)
    by_distance = [near * (after > 0), near * (after < 0), far * np.where(after > 0, 1, 0.5)]
    own_items = np.bincount(events.users, shares, events.user_count).clip(1, window)
    together = weights * shares * (own_items**-0.25).astype(np.float32)[events.users]
    numbers = np.arange(len(events), dtype=np.int32)
    by_item = Ratings(*sort_pairs(events.items, numbers, item_count, events.levels))
    scales = ((np.bincount(events.items, shares, item_count) + SHRINKAGE) ** -0.5).astype("f4")
    both = np.column_stack([weights, together])
    both *= scales[events.items, None]
    decays = np.array([*(ordered * one for one in by_distance), np.ones(len(after))], "f4").T.copy()
    count = neighbour_count(item_count)
    return kernels.find_neighbours(events, by_item, both, decays, MIX, count, threads)


def as_floats(links: Array) -> Array:
    """bfloat16 is the upper half of a float32."""
    return np.asarray((links.astype(np.uint32) << 16).view(np.float32))


def embedding(neighbours: Array, links: Array, random: np.random.Generator, threads: int) -> Array:
    """Unit rows from a randomised SVD of the far and together links, in float16.

    They also join items that only share neighbours. The axes of negative eigenvalues are left out,
    since they push linked items apart. BLAS must be held to one thread.
    """
    count, found = len(neighbours), neighbours >= 0
    if not found.any():
        return np.zeros((count, 0), np.float16)
    strengths = as_floats(links[..., 2][found]) + as_floats(links[..., 3][found]) / 4
    matrix = algebra.Sparse(offsets_of(found.sum(axis=1)), neighbours[found], strengths)
    image = algebra.random_matrix(count, min(EMBEDDING_RANK, count), random)
    for step in range(POWER_STEPS + 1):
        basis = algebra.orthonormal(image, threads) if step else image
        matrix.add_transposed_times(image := matrix.times(basis, threads), basis, threads)
    values, axes = np.linalg.eigh(algebra.cross_product(basis, image, threads))
    kept = values > 1e-6 * np.abs(values).max()
    rows = algebra.times(image, axes[:, kept] / np.sqrt(values[kept]), threads)
    rows /= np.sqrt(einsum("ik,ik->i", rows, rows)).clip(1e-9)[:, None]
    return algebra.in_halves(rows, threads)
