"""The baseline of list metrics: every user is offered the most rated items that they lack."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from ordrec_cli.data.arrays import Array, offsets_of, pair_keys
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.evaluation.lists import Block, list_sums, parse_list_metric
from ordrec_cli.experiment.config import Experiment
from ordrec_cli.experiment.measures import Measures
from ordrec_cli.models.trained import FITTED_SPLITS
from ordrec_cli.serving.liking import liked_level

BLOCK_USERS = 1024


def measure_popularity(data: Dataset, experiment: Experiment) -> Measures:
    """From the ratings that the models are fitted on, and over the same catalogue."""
    rated = reduce(Ratings.joined, (data.splits[name] for name in FITTED_SPLITS[experiment.fit_on]))
    described = data.item_table.ids.ids if data.item_table else ()
    catalogue = data.items.extended(one for one in described if one not in data.seen.dropped_items)
    support, names = rated.item_counts(len(catalogue)), experiment.metrics
    top = max(parsed[1] for parsed in map(parse_list_metric, names) if parsed)
    liked = liked_level(data.scale, experiment.liked)
    seen = np.append(rated.pair_keys(), pair_keys(*data.seen.among(data.users.array, catalogue)))
    lists = _lists(Ratings.of_keys(seen, len(data.users)), np.argsort(-support, kind="stable"), top)
    return Measures(list_sums(lists, names, data.test, data.scale, liked, support))


def _lists(rated: Ratings, order: Array, top: int) -> Iterator[Block]:
    for users in np.split(np.arange(rated.user_count), range(0, rated.user_count, BLOCK_USERS)[1:]):
        own = rated.of_users(users)
        lengths = np.minimum(top + own.counts, len(order))  # enough, whatever they have rated
        places = np.repeat(np.arange(len(users)), lengths)
        items = order[np.arange(len(places)) - offsets_of(lengths)[places]]
        new = ~np.isin(pair_keys(places, items), own.pair_keys())
        places, items = places[new], items[new]
        ranks = 1 + np.arange(len(places)) - np.searchsorted(places, places)
        yield users[places[ranks <= top]], ranks[ranks <= top], items[ranks <= top]
