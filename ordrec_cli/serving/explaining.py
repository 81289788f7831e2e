"""Why each item is listed: an earlier event of it, the user's own items, or its popularity."""

from itertools import pairwise

import numpy as np

from ordrec_cli.data.arrays import Array, find_keys
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.rankers.base import Explains, Users
from ordrec_cli.serving.columns import Columns
from ordrec_cli.trained import TrainedModel

REASONS = 3
ITEMS_AT_ONCE = 256  # each has a term for every item that the user rated


def reason_columns(trained: TrainedModel, users: Array, items: Array) -> Columns:
    """For pairs that are grouped by user. A cell is empty once no positive term is left."""
    ranker, catalogue, data = trained.ranker, trained.catalogue, trained.ranker_data(1)
    assert isinstance(ranker, Explains)
    reasons = np.full((REASONS, len(items)), UNKNOWN)
    levels = np.empty(len(items), int)
    changes = np.flatnonzero(np.diff(users)) + 1
    edges = np.union1d(changes, [*range(0, len(items), ITEMS_AT_ONCE), len(items)])
    for start, stop in pairwise(edges.tolist()):
        user = data.block(users[[start]])
        own, terms = ranker.contributions(user, items[start:stop])
        terms = np.where(own == items[start:stop, None], 0, terms)
        levels[start:stop] = _own_levels(user, items[start:stop])
        largest = np.argsort(-terms, axis=1, kind="stable")[:, :REASONS]
        found = np.where(np.take_along_axis(terms, largest, 1) > 0, own[largest], UNKNOWN)
        reasons[: found.shape[1], start:stop] = found.T
    met = levels != UNKNOWN
    reasons[:, met] = np.vstack([items, reasons[:-1]])[:, met]
    names = np.where(reasons == UNKNOWN, "", catalogue.names(reasons))
    names[0, met] = _before(trained)[levels[met]]
    names[0, (reasons[0] == UNKNOWN) & (data.item_support[items] > 0)] = ranker.other_reason
    ids = np.where(reasons == UNKNOWN, "", catalogue.ids.array[reasons])
    spellings = {"": names, "_item": ids}
    return {
        f"because_{n + 1}{end}": one[n] for end, one in spellings.items() for n in range(REASONS)
    }


def _own_levels(user: Users, items: Array) -> Array:
    """The user's highest level of each item, or UNKNOWN."""
    own = user.events.pairs()
    positions, found = find_keys(own.items, items)
    levels = np.full(len(items), UNKNOWN)
    levels[found] = own.levels[positions[found]]
    return levels


def _before(trained: TrainedModel) -> Array:
    """The reason for listing an item that the user has had at each level."""
    scale = trained.scale
    if scale.numeric or trained.histories.events is None:
        return np.full(len(scale), "rated before", object)
    return np.where(scale.heights == 1, "bought before", "seen before")
