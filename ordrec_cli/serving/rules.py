"""From scores to lists, under boosts, caps and diversity.

A boost f turns a score s into s·f, or into s/f if s is negative, so f > 1 never lowers an item.

Under caps and diversity d, a list is filled one item at a time from a pool of the best. The next
is the one that breaks no cap and has the highest marginal relevance (Carbonell and Goldstein, 1998)

    (1 − d) · (1 − ln r_i / ln POOL) − d · max(0, max_j cos(v_i, v_j))

where j runs over the list so far. Relevance comes from i's rank r_i in the pool, since scorers have
scales of their own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ordrec_cli.data.arrays import Array, einsum
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.rankers.base import HasItemVectors, Scored, in_list_order
from ordrec_cli.system.late import sparse
from ordrec_cli.trained import TrainedModel

POOL = 250

# Pairs among which are the best, given the lists' numbers, the allowed items and how many are
# wanted for each list. The pairs' rows are positions among those numbers.
Best = Callable[[Array, Array, int], Scored]
Listed = tuple[Array, Array, Array, Array]  # rows, ranks from 1, items and scores, in order

_vectors: WeakKeyDictionary[HasItemVectors, Array] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Rules:
    """What changes a list beyond the items that it may hold."""

    boosts: Sequence[tuple[float, Array]] = ()  # factors, whose masks hold each item just once
    values: "sparse.csr_array | None" = None  # [item, value] of the capped columns
    caps: Array | None = None  # by value
    diversity: float = 0
    vectors: Any = None  # [item, factor] of unit length, dense or sparse

    @property
    def reorder(self) -> bool:
        return self.values is not None or self.diversity > 0

    def depth(self, top: int, item_count: int) -> int:
        """How many of the best items are looked at."""
        return min(max(POOL, 2 * top) if self.reorder else top, item_count)


NO_RULES = Rules()


def diversity_vectors(trained: TrainedModel) -> Any:
    """The ranker's vectors, or else the items' categories."""
    if isinstance(ranker := trained.ranker, HasItemVectors):
        if ranker not in _vectors:
            own = ranker.item_vectors()
            own = np.pad(own, ((0, len(trained.items) - len(own)), (0, 0)))
            _vectors[ranker] = own / np.linalg.norm(own, axis=1, keepdims=True).clip(1e-9)
        return _vectors[ranker]
    if trained.catalogue.category_vectors is None:
        raise OrdrecError(
            f"{option('diversity')} compares items, and this model has neither a ranker that does "
            f"so nor categories. Give a table of those with {option('items')}."
        )
    return trained.catalogue.category_vectors


def listed(best: Best, lists: Array, allowed: Array, top: int, rules: Rules) -> Listed:
    """The rows are positions in `lists`."""
    depth = rules.depth(top, len(allowed))
    rows, _, items, scores = pools = _pools(best, lists, allowed, depth, rules)
    if not rules.reorder or not len(rows):
        return pools
    found, starts = [], np.searchsorted(rows, np.arange(len(lists) + 1))
    for row in range(len(lists)):
        pool = items[starts[row] : starts[row + 1]], scores[starts[row] : starts[row + 1]]
        one = _List(rules, top)
        one.take_from(*pool)
        # The caps have used up the pool, so the next one comes from the items that still fit.
        while len(one.items) < top and len(pool[0]) == depth:
            pool = _pools(best, lists[[row]], allowed & one.fitting(), depth, rules)[2:]
            one.take_from(*pool)
        count = len(one.items)
        found.append(
            (np.full(count, row), 1 + np.arange(count), np.array(one.items, int), one.scores)
        )
    rows, ranks, items, scores = map(np.concatenate, zip(*found, strict=True))
    return rows, ranks, items, scores


def _pools(best: Best, lists: Array, allowed: Array, depth: int, rules: Rules) -> Listed:
    """The best by boosted score. Items with one factor keep their order, so each such group is
    searched alone, and a scorer's shortlist cannot hide a boosted item."""
    if rules.boosts:
        parts = []
        for factor, mask in rules.boosts:
            rows, items, scores = best(lists, allowed & mask, depth)
            parts.append((rows, items, np.where(scores < 0, scores / factor, scores * factor)))
        rows, items, scores = map(np.concatenate, zip(*parts, strict=True))
    else:
        rows, items, scores = best(lists, allowed, depth)
    order, ranks = in_list_order(rows, items, scores)
    if len(order) > depth:
        order, ranks = order[ranks <= depth], ranks[ranks <= depth]
    return rows[order], ranks, items[order], scores[order]


class _List:
    """One list while it is filled."""

    def __init__(self, rules: Rules, top: int) -> None:
        self.rules, self.top = rules, top
        self.items: list[int] = []
        self.scores: list[float] = []
        self.room = np.zeros(0, int) if rules.caps is None else rules.caps.copy()

    def take_from(self, items: Array, scores: Array) -> None:
        """From a pool of items that fit, best first."""
        rules, diversity = self.rules, self.rules.diversity
        gains = (1 - diversity) * (1 - np.log1p(np.arange(len(items))) / np.log(POOL))
        vectors = rules.vectors[items] if diversity else None
        values = None if rules.values is None else rules.values[items]
        nearest, compared = np.zeros(len(items)), 0
        while len(self.items) < self.top and gains.max(initial=-np.inf) > -np.inf:
            for item in self.items[compared:] if diversity else ():
                nearest = np.maximum(nearest, self._cosines(vectors, item))
            compared = len(self.items)
            pick = int(np.argmax(gains - diversity * nearest))
            self.items.append(int(items[pick]))
            self.scores.append(scores[pick])
            gains[pick] = -np.inf
            if values is not None:
                own = values.indices[values.indptr[pick] : values.indptr[pick + 1]]
                self.room[own] -= 1
                for value in own[self.room[own] == 0]:
                    cells = np.flatnonzero(values.indices == value)
                    gains[np.searchsorted(values.indptr, cells, "right") - 1] = -np.inf

    def fitting(self) -> Array:
        """Whether each item could still be added."""
        assert self.rules.values is not None, "without caps, the first pool fills the list"
        fits = self.rules.values @ (self.room == 0) == 0
        fits[self.items] = False
        return np.asarray(fits)

    def _cosines(self, vectors: Any, item: int) -> Array:
        if isinstance(vectors, np.ndarray):  # not by BLAS, whose rounding varies
            return einsum("ik,k->i", vectors, self.rules.vectors[item])
        return np.asarray(vectors @ self.rules.vectors[[item]].toarray()[0])
