"""What the choice model counts about each item: its popularity, its trend and its categories."""

import numpy as np

from ordrec_cli.data.arrays import Array, chunks
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.rankers.attributes import for_cold_items, tags_of
from ordrec_cli.rankers.base import RankerData, with_rows
from ordrec_cli.rankers.svd import pair_weights

TREND_HALF_LIFE = 1 / 16  # as a share of all ratings, in the order of their times
TREND_PRIOR = 2  # ratings at an even pace, which shrink a rare item's trend towards 1


def of_items(data: RankerData, liked: int) -> dict[str, Array]:
    popularity, trends = _popularity_and_trends(data.ratings, len(data.items), liked)
    return {"popularity": popularity, "trends": trends, "tags": tags_of(data)}


def with_cold_items(parameters: dict[str, Array], data: RankerData) -> dict[str, Array]:
    count, popularity = len(data.items), parameters["popularity"]
    targets = np.column_stack([parameters["eigenvectors"], popularity])
    cold, has_category, (found, found_tags) = for_cold_items([targets, parameters["tags"]], data)
    if not len(cold):
        return parameters
    own = {name: with_rows(parameters[name], count) for name in ("eigenvectors", "tags")}
    own |= {"popularity": with_rows(popularity, count)}
    # An item with no attribute at all is like no other, and has only the mean popularity.
    own["eigenvectors"][cold] = found[:, :-1] * has_category[:, None]
    least = own["popularity"][data.item_support > 0].min()
    own["popularity"][cold] = np.maximum(found[:, -1], least)
    own["tags"][cold] = found_tags.clip(0, 1)
    return parameters | own | {"trends": with_rows(parameters["trends"], count, 1)}


def _popularity_and_trends(ratings: Ratings, items: int, liked: int) -> tuple[Array, Array]:
    """Popularity and trends. A rating that is not a like counts a little, to order the rest."""
    likes, totals, recent = np.zeros((3, items))
    times = ratings.columns.times
    sample = np.zeros(0) if times is None else times[:: 1 + len(times) // 4096]
    sample = np.sort(sample[~np.isnan(sample)])
    for rows in chunks(len(ratings)):
        weights = pair_weights(ratings.levels[rows], liked)
        likes += np.bincount(ratings.items[rows], weights == 1, items)
        totals += np.bincount(ratings.items[rows], weights, items)
        if times is not None and len(sample):
            later = 1 - np.searchsorted(sample, np.nan_to_num(times[rows]), "right") / len(sample)
            weights = weights * np.exp2(-later / TREND_HALF_LIFE)
        recent += np.bincount(ratings.items[rows], weights, items)
    trends = (recent * totals.sum() / recent.sum() + TREND_PRIOR) / (totals + TREND_PRIOR)
    return (likes + 1e-3 * (totals + 1)) / np.count_nonzero(ratings.counts), trends


def continued_trends(earlier: Array, old: Ratings, new: Ratings, items: int, liked: int) -> Array:
    """The trends once `new` has followed the `old` ratings, whose times are not known."""
    before, added = np.zeros((2, items))
    for totals, ratings in ((before, old), (added, new)):
        for rows in chunks(len(ratings)):
            weights = pair_weights(ratings.levels[rows], liked)
            totals += np.bincount(ratings.items[rows], weights, items)
    trends = np.pad(earlier, (0, items - len(earlier)), constant_values=1)
    recent = np.maximum(trends * (before + TREND_PRIOR) - TREND_PRIOR, 0)
    left = np.exp2(-len(new) / (len(new) + len(old)) / TREND_HALF_LIFE)
    shares = left * recent / recent.sum() + (1 - left) * added / added.sum()
    totals = before + added
    return np.asarray((shares * totals.sum() + TREND_PRIOR) / (totals + TREND_PRIOR))
