"""Each item's nearest items, a block of items at a time.

similarity(i, j) = cos(v_i, v_j) · n_j / (n_j + SHRINKAGE)

where n_j counts j's ratings. Without that factor, an item that shares its one rater with
i would come before those that share hundreds. An item known only by its attributes counts as having
the median number.

A quick search with a bounded error finds the items that may be on a list, and those are scored
again, so the list does not depend on the search.
"""

from collections.abc import Iterator
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from ordrec_cli._kernels import active as kernels
from ordrec_cli.data.arrays import Array, chunks, einsum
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
FEW = 32  # items, up to which reading the vectors takes longer than multiplying them
ROUNDING = 1e-5  # of a cosine in 32 bits, which varies with BLAS
ROW_STEPS, QUERY_STEPS = 127, 32767  # on each side of 0, in 8 and in 16 bits


class _Index:
    """Each item's unit vector, its shrinkage factor, its ratings, and whether it has a vector."""

    def __init__(self, trained: TrainedModel) -> None:
        by_ranker = isinstance(trained.ranker, HasItemVectors)
        support = trained.ranker_item_support if by_ranker else trained.item_support[:-1]
        vectors = _item_vectors(trained)
        vectors = np.pad(vectors, ((0, len(support) - len(vectors)), (0, 0)))
        lengths = np.linalg.norm(vectors, axis=1)
        cold = trained.described_items[:-1] & (support == 0) & by_ranker
        counts = np.where(cold, np.median(support[support > 0]), support)
        self.support, self.placed = support, ((support > 0) | cold) & (lengths > 0)
        self.weights = (counts / (counts + SHRINKAGE)).astype(np.float32)
        self.vectors = vectors / np.where(self.placed, lengths, 1)[:, None]

    def best(self, block: Array, allowed: Array, top: int) -> Scored:
        search = self._near_each if 0 < len(block) <= FEW else self._near_all
        rows, others = search(block, allowed, top)
        return rows, others, _cosines(self.vectors, block[rows], others) * self.weights[others]

    def _near_all(self, block: Array, allowed: Array, top: int) -> tuple[Array, Array]:
        keys = inner_products(self.vectors[block], self.vectors) * self.weights
        keys[:, np.flatnonzero(~allowed)] = keys[np.arange(len(block)), block] = -np.inf
        cut = np.maximum(np.partition(keys, -top)[:, -top] - ROUNDING, -2)
        return np.divmod(np.flatnonzero(keys >= cut[:, None]), len(allowed))

    def _near_each(self, block: Array, allowed: Array, top: int) -> tuple[Array, Array]:
        queries = np.rint(self.vectors[block] * QUERY_STEPS).astype(np.int16)
        near = [
            kernels.near_items(*self._rounded, query, allowed.view(np.uint8), item, top)
            for item, query in zip(block.tolist(), queries, strict=True)
        ]
        return np.arange(len(block)).repeat([len(one) for one in near]), np.concatenate(near)

    @cached_property
    def _rounded(self) -> tuple[Array, Array, Array]:
        """The vectors in 8 bits, the bounds that `near_items` takes, and the items of these rows.

        If rounding moves the unit vectors v_j by e_j and v_i by d, their product moves by at most
        ‖e_j‖ + ‖d‖·(1 + ‖e_j‖). No similarity exceeds j's shrinkage factor, so the rows are in
        falling order of that, and a search seldom reads the rarely rated items.
        """
        items = np.argsort(-self.weights, kind="stable")
        items = items[self.placed[items]].astype(np.int32)
        width = self.vectors.shape[1]
        codes = np.empty((len(items), width), np.int8)
        steps, errors = np.empty((2, len(items)))
        for part in chunks(len(items), 4096):
            vectors = self.vectors[items[part]]
            step = np.abs(vectors).max(axis=1, keepdims=True) / ROW_STEPS
            codes[part], steps[part] = np.rint(vectors / step), step[:, 0]
            errors[part] = np.linalg.norm(vectors - step * codes[part], axis=1)
        errors += np.sqrt(width) / (2 * QUERY_STEPS) * (1 + errors)
        weights = self.weights[items]
        bounds = weights * steps / QUERY_STEPS, weights * errors + ROUNDING, weights + ROUNDING
        return codes, np.stack(bounds, axis=1, dtype=np.float32), items


# Working one out takes far longer than one item's list.
_indexes: WeakKeyDictionary[object, _Index] = WeakKeyDictionary()


def similar_blocks(
    trained: TrainedModel, items: Array, top: int, allowed: Array, rules: Rules
) -> Iterator[Columns]:
    """Always at least one block, which may be empty."""
    # A change of stock makes a new model with the same ranker.
    by_ranker = isinstance(trained.ranker, HasItemVectors)
    whole = by_ranker and trained.ranker and trained.ranker.item_count == len(trained.items)
    if (key := trained.ranker if whole else trained) not in _indexes:
        _indexes[key] = _Index(trained)
    catalogue, index = trained.catalogue, _indexes[key]
    placed = index.placed
    if len(unplaced := catalogue.ids.array[items[~placed[items]]]):
        log.warning(
            f"{len(unplaced):,} item(s), such as {unplaced[0]!r}, get no list, since the model "
            "learned nothing about them."
        )
    if not allowed.any():
        log.warning("No item meets the conditions, so every list is empty.")
    items, size = items[placed[items]], max(1, BLOCK_FLOATS // len(placed))
    for first in range(0, max(len(items), 1), size):
        block = items[first : first + size]
        rows, ranks, others, scores = listed(index.best, block, allowed & placed, top, rules)
        asked = block[rows]
        columns = {
            "item": catalogue.ids.array[asked],
            "rank": ranks,
            "similar_item": catalogue.ids.array[others],
            "score": scores,
            "support": index.support[others],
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
    for part in chunks(len(items), 4096):  # each pair gathers two whole vectors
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
