"""Users and items that have no ratings, and are known only by their rows in the side tables.

The rating model and the ranker each place them by what they learned of attributes, or else take
them as average.
"""

from dataclasses import replace

import numpy as np

from ordrec_cli.data.columns import SideTable
from ordrec_cli.data.ids import IdMap
from ordrec_cli.models.features.attributes import encode
from ordrec_cli.models.protocols import UsesFeatures
from ordrec_cli.trained import TrainedModel


def extended(trained: TrainedModel) -> TrainedModel:
    """The model with the ids that only its side tables have, numbered after its own."""
    if trained.is_extended or not (trained.user_table or trained.item_table):
        return trained
    model, features, seen = trained.model, trained.model.shape.features, trained.histories.seen
    users = _with_table_ids(trained.users, trained.user_table, seen.dropped_users)
    items = _with_table_ids(trained.items, trained.item_table, seen.dropped_items)
    new_users = users.ids[model.shape.users :] if features.user_attributes else []
    new_items = items.ids[model.shape.items :] if features.item_attributes else []
    if (new_users or new_items) and isinstance(model, UsesFeatures):
        model = model.extended(
            encode(features.user_attributes, trained.user_table, new_users),
            encode(features.item_attributes, trained.item_table, new_items),
        )
    trained = replace(
        trained,
        model=model,
        users=users,
        items=items,
        histories=trained.histories.padded(len(users)),
        item_support=np.pad(trained.item_support, (0, len(items) - len(trained.items))),
        is_extended=True,
    )
    if (whole := trained.whole_support) is not None:
        trained = replace(trained, whole_support=np.pad(whole, (0, len(items) - len(whole))))
    ranker, fitted = trained.ranker, trained.fitted_ranker
    return replace(
        trained,
        ranker=ranker and ranker.extended(trained.ranker_data(1)),
        fitted_ranker=fitted and fitted.extended(trained.without_held_out().ranker_data(1)),
    )


def _with_table_ids(ids: IdMap, table: SideTable | None, dropped: frozenset[str]) -> IdMap:
    return ids.extended(one for one in (table.ids.ids if table else ()) if one not in dropped)
