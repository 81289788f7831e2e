"""The order of each user's ratings in time."""

import numpy as np

from ordrec_cli.data.arrays import CHUNK, Array
from ordrec_cli.data.ratings import Ratings


def recency_of(ratings: Ratings) -> Array:
    """How many of its user's ratings are later than each rating.

    An unreadable time is the oldest, and every rating whose time is +∞ counts as the latest.
    """
    recency, times = np.zeros(len(ratings), np.uint16), ratings.columns.times
    if times is None or np.isnan(times).all():
        return recency
    for users in ratings.spans(CHUNK):
        offsets = ratings.offsets[users.start : users.stop + 1]
        rows, counts = slice(offsets[0], offsets[-1]), np.diff(offsets)
        starts, counts = (offsets[:-1] - offsets[0])[counts > 0], counts[counts > 0]
        own = np.where(np.isinf(times[rows]), np.nan, times[rows])
        last, first = (np.repeat(one.reduceat(own, starts), counts) for one in (np.fmax, np.fmin))
        ages = np.nan_to_num((last - own) / np.where(last > first, last - first, 1), nan=1)
        # One key sorts several times faster than three. Equal times are scattered by a hash, or
        # the items' numbers would pass for their order in time.
        keys = np.repeat(np.arange(len(counts)) << 40, counts)
        keys |= np.where(np.isinf(times[rows]), 0, 1 + ages * (2**32 - 2)).astype(np.int64) << 8
        keys |= ratings.items[rows].astype(np.uint32) * np.uint32(2654435761) >> 24
        positions = np.arange(len(keys)) - np.repeat(starts, counts)
        recency[rows][np.argsort(keys, kind="stable")] = np.minimum(positions, 2**16 - 1)
    recency[np.isinf(times)] = 0
    return recency
