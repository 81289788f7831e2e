"""What rankers learn from the side tables.

Users and items with no ratings get their vectors and popularity from a ridge regression on the
attributes of those that have some, so that each competes as a typical one of its kind.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import SideTable
from ordrec_cli.data.ids import IdMap
from ordrec_cli.models.features.attributes import attributes_of, encode
from ordrec_cli.rankers.base import RankerData, Users
from ordrec_cli.system.blas import one_blas_thread
from ordrec_cli.system.late import sparse

MAX_TAGS = 64
PENALTY = 10  # a category with this many members gets half of their difference from the mean
MOST_EXAMPLES = 50_000  # users or items from which a regression learns


def tags_of(data: RankerData) -> Array:
    """The commonest categories of the items, with rarer ones weighing more, as unit rows."""
    table, ids = data.item_table, data.items
    attributes = [one for one in attributes_of(table, ids, data.item_support) if one.texts]
    if not attributes:
        return np.zeros((len(ids), 0), np.float16)
    matrix = sparse.hstack(encode(attributes, table, ids.ids).matrices, format="csc")
    counts = np.diff(matrix.indptr)
    kept = np.argsort(-counts, kind="stable")[:MAX_TAGS]
    tags = (matrix[:, kept].toarray() > 0) * np.sqrt(np.log(len(ids) / counts[kept]), dtype="f4")
    return np.asarray(tags / np.linalg.norm(tags, axis=1, keepdims=True).clip(1e-6), np.float16)


def for_cold_items(tables: Sequence[Array], data: RankerData) -> tuple[Array, Array, list[Array]]:
    """The items with attributes and no ratings, whether each has a category, and their rows.

    Each table is [item, column].
    """
    support = data.item_support
    cold = np.flatnonzero(data.described_items[:-1] & (support == 0))
    if not len(cold):
        return cold, cold, [table[:0] for table in tables]
    rated, design = _examples(support), _design(data.item_table, data.items, support)
    rows = [
        design[cold] @ _ridge(design[rated], table[rated]) if table.size else table[:1]
        for table in tables
    ]
    return cold, np.diff(design.indptr)[cold] > 1, rows


def cold_users(
    vectors_of: Callable[[Users], Array], data: RankerData
) -> tuple["sparse.csr_array", Array] | None:
    """[user + 1, category] and [category, factor], whose product gives those users' vectors."""
    support = data.histories.counts(data.splits)[:-1]
    if not (data.described_users[:-1] & (support == 0)).any() or not support.any():
        return None
    rated, design = _examples(support), _design(data.user_table, data.users, support)
    coefficients = _ridge(design[rated], vectors_of(data.block(rated)))
    cold = (support == 0) & (np.diff(design.indptr) > 1)
    design.data *= np.repeat(cold, np.diff(design.indptr))
    design.resize(len(cold) + 1, design.shape[1])
    return design, coefficients


def _examples(support: Array) -> Array:
    rated = np.flatnonzero(support)
    return rated[:: 1 + len(rated) // MOST_EXAMPLES]


def _design(table: SideTable | None, ids: IdMap, support: Array) -> "sparse.csr_array":
    """[id, column]: a column of ones, and then the categories of every attribute."""
    matrices = encode(attributes_of(table, ids, support), table, ids.ids).matrices
    ones = sparse.csr_array(np.ones((len(ids), 1), np.float32))
    return sparse.csr_array(sparse.hstack([ones, *matrices], format="csr"))


def _ridge(design: "sparse.csr_array", targets: Array) -> Array:
    """[column, target] of coefficients. Conjugate gradients, as there may be many categories."""
    from scipy.sparse.linalg import LinearOperator, cg  # slow to import, and seldom needed

    gram = sparse.csr_array(design.T @ design, dtype=float)
    penalties = np.append(0, np.full(design.shape[1] - 1, PENALTY))[:, None]
    right, diagonal = design.T @ targets.astype(float), gram.diagonal()[:, None] + penalties

    def multiply(flat: Array) -> Array:
        block = flat.reshape(right.shape)
        return np.asarray(gram @ block + penalties * block).ravel()

    def precondition(flat: Array) -> Array:
        return np.asarray(flat.reshape(right.shape) / diagonal).ravel()

    system, inverse = (
        LinearOperator((right.size, right.size), one, dtype=float)
        for one in (multiply, precondition)
    )
    with one_blas_thread():
        solution, _ = cg(system, right.ravel(), atol=0, maxiter=50, M=inverse)
    return np.asarray(solution.reshape(right.shape), np.float32)
