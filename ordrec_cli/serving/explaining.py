"""Why each item is listed: the user's own items with the largest terms in its score."""

from itertools import pairwise

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.rankers.base import Explains
from ordrec_cli.serving.columns import Columns
from ordrec_cli.trained import TrainedModel

REASONS = 3
ITEMS_AT_ONCE = 256  # each has a term for every item that the user rated


def reason_columns(trained: TrainedModel, users: Array, items: Array) -> Columns:
    """For pairs that are grouped by user. A cell is empty once no positive term is left."""
    ranker, catalogue, data = trained.ranker, trained.catalogue, trained.ranker_data(1)
    assert isinstance(ranker, Explains)
    reasons = np.full((REASONS, len(items)), UNKNOWN)
    changes = np.flatnonzero(np.diff(users)) + 1
    edges = np.union1d(changes, [*range(0, len(items), ITEMS_AT_ONCE), len(items)])
    for start, stop in pairwise(edges.tolist()):
        own, terms = ranker.contributions(data.block(users[[start]]), items[start:stop])
        largest = np.argsort(-terms, axis=1, kind="stable")[:, :REASONS]
        found = np.where(np.take_along_axis(terms, largest, 1) > 0, own[largest], UNKNOWN)
        reasons[: found.shape[1], start:stop] = found.T
    spellings = {"": catalogue.names(reasons), "_item": catalogue.ids.array[reasons]}
    return {
        f"because_{n + 1}{ending}": np.where(reasons[n] == UNKNOWN, "", texts[n])
        for ending, texts in spellings.items()
        for n in range(REASONS)
    }
