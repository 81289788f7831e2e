"""The leading eigenvectors of XᵀX for a low-rank EASE, without ever forming that matrix.

X holds ½ for a rated pair and 1 for a liked one.

Where there are times, X also has a row for each run of SESSION consecutive ratings of one user,
since items that are picked at about the same time have more in common than a lifetime's items.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from ordrec_cli._kernels import active as kernels
from ordrec_cli.data.arrays import Array, offsets_of
from ordrec_cli.data.events import Events
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.rankers import linear_algebra as algebra
from ordrec_cli.rankers.base import RankerData, with_rows
from ordrec_cli.system.blas import one_blas_thread

MAX_FLOATS = 4_700_000  # in the eigenvectors: rank 512 for 9,000 items, and 256 for 18,000
LEAST_RANK, MOST_RANK = 128, 512  # for larger and for smaller catalogues
EXACT_ITEMS = 1200  # up to this many, every eigenvector is kept
SESSION, SESSION_WEIGHT = 40, 1.25
BLOCK_RATINGS = 1 << 20
POWER_STEPS = 2
POWER_RATINGS = 16_000_000  # the power steps take a sample of about this many


def pair_weights(levels: Array, liked: int) -> Array:
    """X_uj"""
    return np.asarray((levels >= liked).astype(np.float32) / 2 + 0.5)


def rank_for(items: int) -> int:
    rank = min(max(LEAST_RANK, MAX_FLOATS // items // 16 * 16), MOST_RANK)
    return items if items <= EXACT_ITEMS else rank


def eigenvector_memory(items: int, ratings: int, threads: int) -> int:
    """The bytes that `leading_eigenvectors` takes at its peak."""
    rank = rank_for(items)
    sparse = (18 * threads + rank // 4) * min(ratings, BLOCK_RATINGS)
    # Q, G·Q and their successor; each block's product in doubles; and LAPACK's work space
    return sparse + (14 * items + 60 * rank) * rank


def seconds_per_rating(ratings: Ratings, item_count: int, threads: int) -> float:
    """Of one pass of `leading_eigenvectors`, timed on these ratings."""
    basis = kernels.aligned_zeros(item_count, rank_for(item_count))
    blocks, started = _blocks([ratings], np.arange(ratings.user_count)), time.perf_counter()
    _gram_product([ratings], blocks, 0, basis, threads)
    return (time.perf_counter() - started) / len(ratings)


def ratings_read(ratings: int, item_count: int) -> int:
    """In all the passes of `leading_eigenvectors`."""
    steps = POWER_STEPS * (rank_for(item_count) < item_count)
    return ratings + steps * ratings // (1 + ratings // POWER_RATINGS)


def eigenpairs(
    data: RankerData,
    liked: int,
    earlier: Mapping[str, Array] | None = None,
    changed: Array | None = None,
) -> dict[str, Array]:
    """From scratch, or from the `earlier` ones, of which only the `changed` items may move."""
    count = 1 + int(np.flatnonzero(data.item_support)[-1])  # later items must change nothing
    start = earlier["eigenvectors"][:count] if earlier else None
    splits = [data.histories.splits[name] for name in data.splits]
    with one_blas_thread():
        if earlier and start is not None and changed is not None and rank_for(count) < count:
            values, vectors = with_items_placed(
                earlier["eigenvalues"], start, splits, liked, changed, data.threads
            )
        else:
            progress = partial(data.progress, "Finding the items' factors")
            values, vectors = leading_eigenvectors(
                splits, count, liked, data.random(4), data.threads, progress, start
            )
    # float16 halves the file, and moves no list
    vectors = with_rows(algebra.in_halves(vectors, data.threads), len(data.items))
    return {"eigenvalues": values, "eigenvectors": vectors}


def leading_eigenvectors(
    splits: Sequence[Ratings],
    item_count: int,
    liked: int,
    random: np.random.Generator,
    threads: int,
    progress: Callable[[int, int], None],
    start: Array | None = None,
) -> tuple[Array, Array]:
    """Eigenvalues and [item, rank] eigenvectors, by Nyström's method after some power steps.

    With G = XᵀX, G ≈ GQ·(QᵀGQ)⁻¹·(GQ)ᵀ. Q is the identity if the catalogue is small enough, and
    the result is then exact. BLAS must be held to one thread, or its threads would change the bits.
    `start`, the eigenvectors from before some ratings and items were added, saves the power steps.
    """
    rank, blocks = rank_for(item_count), _blocks(splits, np.arange(splits[0].user_count))
    if rank == item_count:
        identity = kernels.aligned_zeros(rank, rank)
        np.fill_diagonal(identity, 1)
        gram = _gram_product(splits, blocks, liked, identity, threads, progress)
        return algebra.positive_eigenpairs(gram[:, :rank].astype(float), 1e-6)
    basis = algebra.random_matrix(item_count, rank, random)
    if start is not None:
        basis *= 0.1 / np.sqrt(item_count)  # little, but no new item's row may be zero
        basis[: len(start), : start.shape[1]] = start[:, :rank]
    sample = blocks[:: 1 + sum(map(len, splits)) // POWER_RATINGS]
    for _ in range(POWER_STEPS if start is None else 0):
        basis = algebra.orthonormal(_gram_product(splits, sample, liked, basis, threads), threads)
    image = _gram_product(splits, blocks, liked, basis, threads, progress)
    values, vectors = algebra.positive_eigenpairs(
        algebra.cross_product(basis, image, threads), 1e-6
    )
    del basis
    return algebra.principal_axes(image, vectors / np.sqrt(values), threads)


def with_items_placed(
    values: Array,
    vectors: Array,
    splits: Sequence[Ratings],
    liked: int,
    placed: Array,
    threads: int,
) -> tuple[Array, Array]:
    """The earlier eigenpairs, with new rows for the items of the mask `placed`.

    G ≈ A·Aᵀ for A = V·√s, and Nyström's extension gives item i the row (G·V)_i/√s. That needs only
    the users who rated it.
    """
    basis, rank = kernels.aligned_zeros(len(placed), len(values)), len(values)
    basis[: len(vectors), :rank] = vectors
    found = (one.offsets.searchsorted(np.flatnonzero(placed[one.items]), "right") for one in splits)
    if not len(raters := np.unique(np.concatenate([*found])) - 1):
        return values, basis[:, :rank]
    image = _gram_product(splits, _blocks(splits, raters), liked, basis, threads)
    basis[placed, :rank] = image[placed, :rank] / values
    return algebra.principal_axes(basis, np.diag(np.sqrt(values)), threads)


def _blocks(splits: Sequence[Ratings], users: Array) -> list[Array]:
    """Each user counts as at least a session, which takes a row of products."""
    sizes = np.maximum(np.sum([one.counts[users] for one in splits], axis=0), SESSION)
    return np.split(users, np.flatnonzero(np.diff(sizes.cumsum() // BLOCK_RATINGS)) + 1)


def _gram_product(
    splits: Sequence[Ratings],
    blocks: Sequence[Array],
    liked: int,
    basis: Array,
    threads: int,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Array:
    """Xᵀ·X·basis, for the rows of some blocks of users. The basis must cover their items."""
    timed = any(one.columns.times is not None and len(one) for one in splits)
    image, rows_of = kernels.aligned_zeros(*basis.shape), partial(_rows, splits, timed, liked)
    with ThreadPoolExecutor(threads) as pool:
        for first in range(0, len(blocks), threads):  # so that few blocks wait in memory
            for rows, owners in [*pool.map(rows_of, blocks[first : first + threads])]:
                products = rows.times(basis, threads)
                if timed:  # a user's row is the sum of their sessions', so one pass serves both
                    wholes = owners.times(products, threads)
                    products *= SESSION_WEIGHT**2
                    owners.add_transposed_times(products, wholes, threads)
                rows.add_transposed_times(image, products, threads)
            progress(min(first + threads, len(blocks)), len(blocks))
    return image


def _rows(
    splits: Sequence[Ratings], timed: bool, liked: int, users: Array
) -> tuple[algebra.Sparse, algebra.Sparse]:
    """[session, item] and [user, session]. Without times, each user has one session."""
    events = Events.of_splits(splits, users, in_order=timed)
    counts = -(-events.counts // SESSION) if timed else np.ones(len(users), int)
    firsts = offsets_of(counts)
    later = np.repeat(firsts[1:] - 1, counts) - np.arange(firsts[-1])  # sessions of the same user
    ends = np.repeat(events.offsets[1:], counts) - SESSION * later
    return (
        algebra.Sparse(np.append(0, ends), events.items, pair_weights(events.levels, liked)),
        algebra.Sparse(firsts, np.arange(len(ends), dtype=np.int32), np.ones(len(ends), "f4")),
    )
