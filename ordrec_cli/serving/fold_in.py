"""Taking in new users without changing what the model knows of items."""

import logging
from dataclasses import replace
from functools import reduce

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import NO_COLUMNS, RatingColumns
from ordrec_cli.data.dataset import SPLITS
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models.choice import recency_of
from ordrec_cli.models.trained import TrainedModel

log = logging.getLogger(__name__)


def fold_in(
    trained: TrainedModel,
    ids: IdMap,
    users: Array,
    items: Array,
    levels: Array,
    threads: int,
    columns: RatingColumns = NO_COLUMNS,
) -> TrainedModel:
    """A model of the users in `ids` alone, from ratings in the model's items and levels."""
    usable = trained.item_support[items] > 0
    if not usable.all():
        log.warning(f"Passed over {np.sum(~usable):,} rating(s) of items new to the model.")
    # An item that had no training ratings teaches nothing, but must not be recommended back.
    learned, untrained = (
        Ratings.group(users[rows], items[rows], levels[rows], len(ids), columns.take(rows))
        for rows in (usable, ~usable & (items != UNKNOWN))
    )
    model = trained.model.fold_in(learned, trained.history.epochs, threads)
    pairs = dict(zip(SPLITS, (learned, Ratings.empty(len(ids)), untrained), strict=True))
    folded = replace(trained, model=model, users=ids, pairs=pairs, data_fingerprint="")
    if not trained.choice:
        return folded
    fitted = reduce(Ratings.joined, folded.fitted_pairs)
    return replace(folded, choice=trained.choice.for_users(fitted, recency_of(fitted)))
