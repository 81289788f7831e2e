"""The choice model for users and items that are known only by their attributes.

Their vectors and popularity come from a ridge regression on the attributes of those that have
ratings, so that each competes as a typical one of its kind.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array, hstack

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import SideTable
from ordrec_cli.data.ids import IdMap
from ordrec_cli.models.features.attributes import attributes_of, encode
from ordrec_cli.rankers.base import RankerData, Users
from ordrec_cli.system.blas import one_blas_thread

PENALTY = 10  # a category with this many members gets half of their difference from the mean
MOST_EXAMPLES = 50_000  # users or items from which a regression learns


def with_cold_items(parameters: dict[str, Array], data: RankerData) -> dict[str, Array]:
    support = data.item_support
    cold = np.flatnonzero(data.described_items[:-1] & (support == 0))
    if not len(cold):
        return parameters
    more = len(support) - len(parameters["trends"])
    vectors, tags = (np.pad(parameters[n], ((0, more), (0, 0))) for n in ("eigenvectors", "tags"))
    popularity = np.pad(parameters["popularity"], (0, more))
    rated, design = _examples(support), _design(data.item_table, data.items, support)
    targets = np.column_stack([vectors[rated], popularity[rated]])
    found = design[cold] @ _ridge(design[rated], targets)
    # An item with no attribute at all is like no other, and has only the mean popularity.
    vectors[cold] = found[:, :-1] * (np.diff(design.indptr)[cold, None] > 1)
    popularity[cold] = np.maximum(found[:, -1], targets[:, -1].min())
    if tags.size:
        tags[cold] = (design[cold] @ _ridge(design[rated], tags[rated])).clip(0, 1)
    trends = np.pad(parameters["trends"], (0, more), constant_values=1)
    more_rows = {"eigenvectors": vectors, "popularity": popularity, "trends": trends, "tags": tags}
    return parameters | more_rows


def cold_users(
    vectors_of: Callable[[Users], Array], data: RankerData
) -> tuple["csr_array", Array] | None:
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


def _design(table: SideTable | None, ids: IdMap, support: Array) -> "csr_array":
    """[id, column]: a column of ones, and then the categories of every attribute."""
    matrices = encode(attributes_of(table, ids, support), table, ids.ids).matrices
    ones = csr_array(np.ones((len(ids), 1), np.float32))
    return csr_array(hstack([ones, *matrices], format="csr"))


def _ridge(design: "csr_array", targets: Array) -> Array:
    """[column, target] of coefficients. Conjugate gradients, as there may be many categories."""
    from scipy.sparse.linalg import LinearOperator, cg  # slow to import, and seldom needed

    gram = csr_array(design.T @ design, dtype=float)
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
