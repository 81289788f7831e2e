"""Users and items that have no ratings, and are known only by their rows in the side tables.

The rating model places them by what it learned of attributes, or else takes them as average. The
choice model gets their vectors and popularity from a ridge regression on the attributes of those
that have ratings, so that each competes as a typical one of its kind.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, hstack

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import SideTable
from ordrec_cli.data.ids import IdMap
from ordrec_cli.models.attributes import attributes_of, encode
from ordrec_cli.models.choice import ChoiceModel
from ordrec_cli.models.trained import TrainedModel
from ordrec_cli.system.blas import one_blas_thread

PENALTY = 10  # a category with this many members gets half of their difference from the mean
MOST_EXAMPLES = 50_000  # users or items from which a regression learns


def grown(trained: TrainedModel) -> TrainedModel:
    """The model with the ids that only its side tables have, numbered after its own."""
    if trained.is_grown or not (trained.user_table or trained.item_table):
        return trained
    model, features, seen = trained.model, trained.model.shape.features, trained.histories.seen
    users = _with_table_ids(trained.users, trained.user_table, seen.dropped_users)
    items = _with_table_ids(trained.items, trained.item_table, seen.dropped_items)
    new_users = users.ids[model.shape.users :] if features.user_attributes else []
    new_items = items.ids[model.shape.items :] if features.item_attributes else []
    if new_users or new_items:
        model = model.extended(
            encode(features.user_attributes, trained.user_table, new_users),
            encode(features.item_attributes, trained.item_table, new_items),
        )
    trained = replace(
        trained,
        model=model,
        users=users,
        items=items,
        histories=trained.histories.padded(len(users)),
        item_support=np.pad(trained.item_support, (0, len(items) - len(trained.items))),
        is_grown=True,
    )
    choice, fitted_choice = (
        one and _with_cold_users(_with_cold_items(one, trained), trained)
        for one in (trained.choice, trained.fitted_choice)
    )
    return replace(trained, choice=choice, fitted_choice=fitted_choice)


def _with_table_ids(ids: IdMap, table: SideTable | None, dropped: frozenset[str]) -> IdMap:
    return ids.extended(one for one in (table.ids.ids if table else ()) if one not in dropped)


def _with_cold_items(choice: ChoiceModel, trained: TrainedModel) -> ChoiceModel:
    more = len(trained.items) - len(choice.support)
    support = np.pad(choice.support, (0, more))
    cold = np.flatnonzero(trained.described_items[:-1] & (support == 0))
    if not len(cold):
        return choice
    rated, design = _examples(support), _design(trained.item_table, trained.items, support)
    targets = np.column_stack([choice.eigenvectors[rated], choice.popularity[rated]])
    found = design[cold] @ _ridge(design[rated], targets)
    vectors = np.pad(choice.eigenvectors, ((0, more), (0, 0)))
    popularity = np.pad(choice.popularity, (0, more))
    # An item with no attribute at all is like no other, and has only the mean popularity.
    vectors[cold] = found[:, :-1] * (np.diff(design.indptr)[cold, None] > 1)
    popularity[cold] = np.maximum(found[:, -1], targets[:, -1].min())
    trends = np.pad(choice.trends, (0, more), constant_values=1)
    tags = np.pad(choice.tags, ((0, more), (0, 0)))
    if tags.size:
        tags[cold] = (design[cold] @ _ridge(design[rated], tags[rated])).clip(0, 1)
    return replace(
        choice,
        eigenvectors=vectors,
        popularity=popularity,
        trends=trends,
        tags=tags,
        support=support,
    )


def _with_cold_users(choice: ChoiceModel, trained: TrainedModel) -> ChoiceModel:
    support = trained.histories.counts(choice.splits)[:-1]
    if not (trained.described_users[:-1] & (support == 0)).any() or not support.any():
        return choice
    rated, design = _examples(support), _design(trained.user_table, trained.users, support)
    coefficients = _ridge(design[rated], choice.user_vectors(trained.histories, rated))
    cold = (support == 0) & (np.diff(design.indptr) > 1)
    design.data *= np.repeat(cold, np.diff(design.indptr))
    design.resize(len(cold) + 1, design.shape[1])
    return replace(choice, cold_users=(design, coefficients))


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
