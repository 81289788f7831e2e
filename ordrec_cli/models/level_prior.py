"""Starting values for the models that treat levels as unordered classes.

Adding a·z_r to the log frequency of each level r, where z is the standardised position, moves the
mean of z by about a. That one number per item can be estimated from very few ratings.
"""

import numpy as np

from ordrec_cli.data.arrays import CHUNK, Array
from ordrec_cli.models.base import TrainingSet

PRIOR_RATINGS = 6  # an item's mean is shrunk as if it had this many more average ratings


def standard_positions(data: TrainingSet) -> Array:
    """z_r: the level positions, with mean 0 and variance 1 over the training ratings."""
    positions = np.arange(len(data.level_shares), dtype=np.float64)
    positions -= data.level_shares @ positions
    return np.asarray(positions / np.sqrt(data.level_shares @ positions**2))


def item_tilts(data: TrainingSet) -> Array:
    """Each item's shrunken mean of z, after taking out its raters' own shrunken means."""
    positions, ratings = standard_positions(data), data.ratings
    totals = np.zeros(data.shape.items)
    for span in ratings.spans(CHUNK):
        part = ratings.of_users(np.arange(span.start, span.stop))
        users, values = part.users, positions[part.levels]
        means = np.bincount(users, values, part.user_count) / (part.counts + PRIOR_RATINGS)
        totals += np.bincount(part.items, values - means[users], len(totals))
    return np.asarray(totals / (data.item_counts + PRIOR_RATINGS))
