"""The metrics of top-K lists, whatever made the lists. A hit is a held-out rating that is a like.

Each is a ratio of two sums over users, like the other metrics.

A user's average precision is the sum of the precision at each hit, divided by all their held-out
likes. RecBole divides by min(likes, K), so its MAP is higher where a user has more than K likes.
"""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from ordrec_cli.data.arrays import Array, pair_keys
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale
from ordrec_cli.evaluation.metrics import METRICS, Metric, in_buckets, ratio

Block = tuple[Array, Array, Array]  # users, ranks from 1 and items, by user and then by rank

LIST_METRICS = {
    "ndcg": "NDCG",
    "recall": "Recall",
    "precision": "Precision",
    "map": "MAP",
    "mrr": "MRR",
    "hit": "Hit rate",
    "coverage": "Coverage",
    "novelty": "Novelty",
    "disliked": "Disliked",
}
UNRATED = -1


def parse_list_metric(name: str) -> tuple[str, int] | None:
    """The kind and the K of a name such as ndcg@10, in any letter case."""
    found = re.fullmatch(rf"({'|'.join(LIST_METRICS)})@([1-9][0-9]{{0,8}})", name.lower())
    return (found[1], int(found[2])) if found else None


def metric_named(name: str) -> Metric:
    """A metric of ratings or of lists."""
    if not (parsed := parse_list_metric(name)):
        return METRICS[name]
    kind, depth = parsed
    # Coverage grows with the number of users, so they are no sample from which to estimate it.
    sampled = kind != "coverage"
    return Metric(
        f"{LIST_METRICS[kind]}@{depth}",
        ratio,
        higher_is_better=kind != "disliked",
        at_most_one=kind != "novelty",
        has_interval=sampled,
        has_test=sampled,
    )


def list_sums(
    blocks: Iterable[Block],
    names: Sequence[str],
    truth: Ratings,
    scale: Scale,
    liked: int,
    support: Array,
) -> dict[str, Array]:
    """Each metric's [bucket of users, term], for the lists of the users who have held-out ratings.

    A user's list lies within one block, and a user without a list has only misses. `support` counts
    the training ratings of each item of the catalogue; `truth` may also hold items beyond it.
    """
    metrics = {name: parsed for name in names if (parsed := parse_list_metric(name))}
    totals = {name: np.zeros((2, truth.user_count)) for name in metrics}
    scored, likes = truth.counts > 0, truth.where(truth.levels >= liked).counts
    middle = np.searchsorted(scale.heights, 0.5 - 1e-9)
    novelty = np.log2(max(support.sum(), 1) / np.maximum(support, 1))
    # Distinct items do not add up over users, so each counts for one user who lists it highest.
    first_listing = np.full(len(support), np.iinfo(np.int64).max)
    for block in blocks:
        users, ranks, items = (array[scored[block[0]]] for array in block)
        np.minimum.at(first_listing, items, pair_keys(ranks, users))
        listed, rows = np.unique(users, return_inverse=True)
        levels = _levels_of(truth.of_users(listed), rows, items)
        hits, rated = levels >= liked, levels != UNRATED
        so_far = np.cumsum(hits, dtype=np.int64)
        so_far -= (so_far - hits)[np.searchsorted(rows, rows)]  # within each user's list
        terms = {  # what each row adds to its user's numerator and, for some, denominator
            "ndcg": [hits / np.log2(1 + ranks)],
            "recall": [hits],
            "precision": [hits, np.ones(len(items))],
            "map": [hits * so_far / ranks],
            "mrr": [(hits & (so_far == 1)) / ranks],
            "hit": [hits & (so_far == 1)],
            "coverage": [],
            "novelty": [novelty[items], np.ones(len(items))],
            "disliked": [rated & (levels < middle), rated],
        }
        for name, (kind, depth) in metrics.items():
            for total, term in zip(totals[name], terms[kind], strict=False):
                total[listed] += np.bincount(rows, term * (ranks <= depth), len(listed))
    for name, (kind, depth) in metrics.items():
        if kind == "coverage":
            finders = first_listing[first_listing >> 32 <= depth] & 0xFFFFFFFF
            totals[name][0] = np.bincount(finders, minlength=truth.user_count)
            totals[name][1] = scored * len(support) / scored.sum()
        elif kind not in ("novelty", "disliked"):  # a mean over the users who have a like
            divisor = totals[name][1] if kind == "precision" else _divisor(kind, likes, depth)
            totals[name][0] /= np.maximum(divisor, 1)
            totals[name][1] = likes > 0
    return {name: in_buckets(*total) for name, total in totals.items()}


def _levels_of(truth: Ratings, users: Array, items: Array) -> Array:
    """The level of each pair, or UNRATED."""
    held_out, keys = truth.pair_keys(), pair_keys(users, items)
    rows = np.searchsorted(held_out, keys).clip(max=len(truth) - 1)
    return np.where(held_out[rows] == keys, truth.levels[rows].astype(int), UNRATED)


def _divisor(kind: str, likes: Array, depth: int) -> Array | int:
    """What a user's sum over their list is divided by."""
    if kind == "ndcg":
        ideal = likes.clip(1, depth)
        return np.asarray(np.cumsum(1 / np.log2(2 + np.arange(ideal.max())))[ideal - 1])
    return likes if kind in ("recall", "map") else 1
