"""Each item's nearest items, a block of items at a time.

similarity(i, j) = cos(v_i, v_j) · n_j / (n_j + SHRINKAGE)

where n_j counts j's ratings. Without that factor, an item that shares its one rater with
i would come before those that share hundreds. An item known only by its attributes counts as having
the median number.
"""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from ordrec_cli.data.arrays import Array, einsum
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.models.protocols import HasFactorRows
from ordrec_cli.rankers.base import HasItemVectors, Scored
from ordrec_cli.serving.columns import Columns
from ordrec_cli.serving.rules import Rules, listed
from ordrec_cli.system.blas import inner_products
from ordrec_cli.trained import TrainedModel

log = logger(__name__)

SHRINKAGE = 20
BLOCK_FLOATS = 1 << 22
ROUNDING = 1e-5  # items this near the cut are scored again, without BLAS, whose rounding varies


# Working these out takes far longer than one item's list.
_indexes: "WeakKeyDictionary[object, tuple[Array, Array, Array, Array]]" = WeakKeyDictionary()


def _index(trained: TrainedModel) -> tuple[Array, Array, Array, Array]:
    """Each item's unit vector, its shrinkage factor, its ratings, and whether it has a vector."""
    by_ranker = isinstance(trained.ranker, HasItemVectors)
    support = trained.ranker_item_support if by_ranker else trained.item_support[:-1]
    vectors = _item_vectors(trained)
    vectors = np.pad(vectors, ((0, len(support) - len(vectors)), (0, 0)))
    lengths = np.linalg.norm(vectors, axis=1)
    cold = trained.described_items[:-1] & (support == 0) & by_ranker
    placed = ((support > 0) | cold) & (lengths > 0)
    counts = np.where(cold, np.median(support[support > 0]), support)
    weights = (counts / (counts + SHRINKAGE)).astype(np.float32)
    return vectors / np.where(placed, lengths, 1)[:, None], weights, support, placed


def similar_blocks(
    trained: TrainedModel, items: Array, top: int, allowed: Array, rules: Rules
) -> Iterator[Columns]:
    """Always at least one block, which may be empty."""
    # A change of stock makes a new model with the same ranker.
    by_ranker = isinstance(trained.ranker, HasItemVectors)
    whole = by_ranker and trained.ranker and trained.ranker.item_count == len(trained.items)
    if (key := trained.ranker if whole else trained) not in _indexes:
        _indexes[key] = _index(trained)
    catalogue, (vectors, weights, support, placed) = trained.catalogue, _indexes[key]
    if len(unplaced := catalogue.ids.array[items[~placed[items]]]):
        log.warning(
            f"{len(unplaced):,} item(s), such as {unplaced[0]!r}, get no list, since the model "
            "learned nothing about them."
        )
    if not allowed.any():
        log.warning("No item meets the conditions, so every list is empty.")
    items, count = items[placed[items]], len(support)

    def best(block: Array, allowed: Array, top: int) -> Scored:
        keys, last = inner_products(vectors[block], vectors) * weights, count - top
        keys[:, np.flatnonzero(~allowed)] = keys[np.arange(len(block)), block] = -np.inf
        cut = np.maximum(np.partition(keys, last)[:, last] - ROUNDING, -2)
        rows, others = np.divmod(np.flatnonzero(keys >= cut[:, None]), count)
        return rows, others, _cosines(vectors, block[rows], others) * weights[others]

    size = max(1, BLOCK_FLOATS // count)
    for first in range(0, max(len(items), 1), size):
        block = items[first : first + size]
        rows, ranks, others, scores = listed(best, block, allowed & placed, top, rules)
        asked = block[rows]
        columns = {
            "item": catalogue.ids.array[asked],
            "rank": ranks,
            "similar_item": catalogue.ids.array[others],
            "score": scores,
            "support": support[others],
        }
        if (titles := catalogue.titles) is not None:
            columns |= {"title": titles[asked], "similar_title": titles[others]}
        yield columns


def fewest_rows(trained: TrainedModel, items: list[str] | None, top: int, min_support: int) -> int:
    """How long these items' lists are together, at the least, found without comparing any."""
    rated = trained.item_support > 0
    asked = rated if items is None else rated[trained.items.numbers(items)]
    others = int(np.count_nonzero(trained.item_support >= max(min_support, 1))) - 1
    return int(np.count_nonzero(asked)) * min(top, max(others, 0))


def _cosines(vectors: Array, items: Array, others: Array) -> Array:
    cosines = np.empty(len(items))
    for start in range(0, len(items), 4096):  # each pair gathers two whole vectors
        part = slice(start, start + 4096)
        cosines[part] = einsum("nk,nk->n", vectors[items[part]], vectors[others[part]])
    return cosines


def _item_vectors(trained: TrainedModel) -> Array:
    if isinstance(trained.ranker, HasItemVectors):
        return trained.ranker.item_vectors()
    count = len(trained.items)
    query = trained.query(np.zeros(0, int), np.arange(count))
    model = trained.model
    factors = (
        model.factor_rows(query.users, query.items) if isinstance(model, HasFactorRows) else None
    )
    if factors is None or not factors[1].size:
        raise OrdrecError(
            f"This model has no ranker that compares items, and {model.title} has no one set of "
            f"item factors in its place. Train it again with {option('choice', 'auto')}."
        )
    log.info(
        "This model has no ranker that compares items, so their factors for ratings are compared. "
        f"Training it again with {option('choice', 'auto')} gives better lists."
    )
    return factors[1].reshape(count, -1)
