"""The leading eigenvectors of XᵀX for a low-rank EASE, without ever forming that matrix.

X holds ½ for a rated pair and 1 for a liked one.

Where there are times, X also has a row for each run of SESSION consecutive ratings of one user,
since items that are picked at about the same time have more in common than a lifetime's items.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from ordrec_cli.data.arrays import Array, offsets_of
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.recency import recency_of
from ordrec_cli.rankers.base import RankerData, with_rows
from ordrec_cli.system.blas import one_blas_thread
from ordrec_cli.system.late import sparse

MAX_FLOATS = 4_700_000  # in the eigenvectors: rank 512 for 9,000 items, and 256 for 18,000
LEAST_RANK, MOST_RANK = 128, 512  # for larger and for smaller catalogues
EXACT_ITEMS = 1200  # up to this many, every eigenvector is kept
SESSION, SESSION_WEIGHT = 40, 1.25
BLOCK_RATINGS = 1 << 21
BLOCK_FLOATS = 1 << 25  # of X·Q at a time
CROSS_ROWS = 1 << 14  # that are converted to doubles at a time
POWER_STEPS = 2
POWER_RATINGS = 16_000_000  # the power steps take a sample of about this many


def pair_weights(levels: Array, liked: int) -> Array:
    """X_uj"""
    return np.asarray(np.add(levels >= liked, 1, dtype=np.float32) / 2)


def rank_for(items: int) -> int:
    rank = min(max(LEAST_RANK, MAX_FLOATS // items // 16 * 16), MOST_RANK)
    return items if items <= EXACT_ITEMS else rank


def eigenvector_memory(users: int, items: int, ratings: int, timed: bool, threads: int) -> int:
    """The bytes that `leading_eigenvectors` takes at its peak."""
    rank, blocks = rank_for(items), -(-ratings // BLOCK_RATINGS)
    at_once, in_hand = min(threads, blocks), min(ratings, threads * BLOCK_RATINGS)
    rows = (users + timed * (users + ratings // SESSION)) * in_hand // ratings
    sparse = (30 if timed else 12) * in_hand + 4 * min(rows * rank, at_once * BLOCK_FLOATS)
    # Q, G·Q and each thread's products; two blocks of them in doubles; and LAPACK's work space
    dense = (16 + 6 * at_once) * items + 16 * min(items, CROSS_ROWS) + 36 * rank
    return sparse + dense * rank


def seconds_per_rating(ratings: Ratings, item_count: int, threads: int) -> float:
    """Of one pass of `leading_eigenvectors`, timed on these ratings."""
    basis = np.ones((item_count, rank_for(item_count)), np.float32)
    recency, spans = recency_of(ratings), ratings.spans(1 + len(ratings) // threads)
    started = time.perf_counter()
    sum(_gram_products(ratings, recency, 0, spans, basis, threads))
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
    with one_blas_thread():
        if earlier and start is not None and changed is not None and rank_for(count) < count:
            values, vectors = with_items_placed(
                earlier["eigenvalues"], start, data.ratings, liked, changed, data.threads
            )
        else:
            progress = partial(data.progress, "Finding the items' factors")
            values, vectors = leading_eigenvectors(
                data.ratings, count, liked, data.random(4), data.threads, progress, start
            )
    # float16 halves the file, and moves no list
    vectors = with_rows(vectors.astype(np.float16), len(data.items))
    return {"eigenvalues": values, "eigenvectors": vectors}


def leading_eigenvectors(
    ratings: Ratings,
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
    rank, spans, recency = rank_for(item_count), ratings.spans(BLOCK_RATINGS), recency_of(ratings)
    sample = spans[:: 1 + len(ratings) // POWER_RATINGS]
    passes = [sample] * (POWER_STEPS if rank < item_count and start is None else 0) + [spans]
    if rank < item_count:
        image = random.standard_normal((item_count, rank), dtype=np.float32)
        if start is not None:
            image *= 0.1 / np.sqrt(item_count)  # little, but no new item's row may be zero
            image[: len(start), : start.shape[1]] = start[:, :rank]
    else:
        image = np.eye(item_count, dtype=np.float32)
    done = 0
    for blocks in passes:
        basis = principal_axes(image)[1] if done else image
        image = np.zeros_like(basis)
        for product in _gram_products(ratings, recency, liked, blocks, basis, threads):
            image += product
            progress(done := done + 1, sum(map(len, passes)))
    values, vectors = _positive_eigenpairs(cross_product(basis, image))
    return principal_axes(image @ (vectors / np.sqrt(values)).astype(np.float32))


def with_items_placed(
    values: Array, vectors: Array, ratings: Ratings, liked: int, placed: Array, threads: int
) -> tuple[Array, Array]:
    """The earlier eigenpairs, with new rows for the items of the mask `placed`.

    G ≈ A·Aᵀ for A = V·√s, and Nyström's extension gives item i the row (G·V)_i/√s. That needs only
    the users who rated it.
    """
    basis = np.pad(vectors, ((0, len(placed) - len(vectors)), (0, 0))).astype(np.float32)
    raters = np.zeros(ratings.user_count, bool)
    raters[np.searchsorted(ratings.offsets, np.flatnonzero(placed[ratings.items]), "right") - 1] = 1
    if not raters.any():
        return values, basis
    rows = np.repeat(raters, ratings.counts)
    theirs = Ratings(offsets_of(ratings.counts[raters]), ratings.items[rows], ratings.levels[rows])
    spans, timed = theirs.spans(BLOCK_RATINGS), recency_of(ratings)[rows]
    products = _gram_products(theirs, timed, liked, spans, basis, threads)
    basis[placed] = sum(product[placed] for product in products) / values
    return principal_axes(basis * np.sqrt(values, dtype=np.float32))


def _gram_products(
    ratings: Ratings, recency: Array, liked: int, blocks: list[slice], basis: Array, threads: int
) -> Iterator[Array]:
    """Xᵀ·X·basis for the rows of each block of users."""
    order, step = recency if recency.any() else None, max(1, BLOCK_FLOATS // basis.shape[1])

    def product(users: slice) -> Array:
        matrix = _rows(ratings, order, users, len(basis), liked)
        parts = (matrix[first : first + step] for first in range(0, matrix.shape[0], step))
        return np.asarray(sum(part.T @ (part @ basis) for part in parts))

    with ThreadPoolExecutor(threads) as pool:  # SciPy's sparse products release the GIL
        for first in range(0, len(blocks), threads):  # so that few products wait in memory
            yield from pool.map(product, blocks[first : first + threads])


def _rows(
    ratings: Ratings, recency: Array | None, users: slice, item_count: int, liked: int
) -> "sparse.csr_array":
    """The rows of X for some users, and for their sessions."""
    offsets = ratings.offsets[users.start : users.stop + 1]
    rows, counts = slice(offsets[0], offsets[-1]), np.diff(offsets)
    weights, items = pair_weights(ratings.levels[rows], liked), ratings.items[rows]
    ends = (offsets - offsets[0]).astype(np.int32)
    whole = sparse.csr_array((weights, items, ends), shape=(len(counts), item_count))
    if recency is None:
        return whole
    firsts = np.append(0, np.cumsum(-(-counts // SESSION))).astype(np.int32)
    sessions = np.repeat(firsts[:-1], counts) + recency[rows] // SESSION
    shape = firsts[-1], item_count
    return sparse.vstack(
        [whole, sparse.csr_array((SESSION_WEIGHT * weights, (sessions, items)), shape=shape)]
    )


def principal_axes(matrix: Array) -> tuple[Array, Array]:
    """The eigenvalues and orthonormal eigenvectors of matrix·matrixᵀ."""
    values, vectors = _positive_eigenpairs(cross_product(matrix, matrix), 1e-12)
    return values, matrix @ (vectors / np.sqrt(values)).astype(np.float32)


def cross_product(first: Array, second: Array) -> Array:
    """firstᵀ·second in doubles, which a Gram matrix needs, converting a few rows at a time."""
    blocks = (slice(row, row + CROSS_ROWS) for row in range(0, len(first), CROSS_ROWS))
    return np.asarray(sum(first[rows].T.astype(float) @ second[rows] for rows in blocks))


def _positive_eigenpairs(matrix: Array, cut: float = 1e-6) -> tuple[Array, Array]:
    """Largest first, without those that are only rounding error."""
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    kept = np.flatnonzero(values > cut * values[-1])[::-1]
    return values[kept], vectors[:, kept]
