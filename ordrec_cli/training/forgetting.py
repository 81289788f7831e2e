"""Removing users from a trained model. What they taught its shared parameters stays."""

from dataclasses import replace

import numpy as np

from ordrec_cli.data import forgetting
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.trained import TrainedModel


def named_users(trained: TrainedModel) -> IdMap:
    seen = trained.histories.seen, trained.sample
    return forgetting.all_users(trained.users, trained.user_table, *seen)


def model_without(trained: TrainedModel, gone: IdMap) -> TrainedModel:
    users, kept = forgetting.others(trained.users, gone)
    past, count = trained.histories, len(trained.items)
    *splits, added = forgetting.ratings_of(
        [*past.splits.values(), trained.added or Ratings.empty(len(trained.users))], kept
    )
    histories = replace(
        past,
        splits=dict(zip(past.splits, splits, strict=True)),
        seen=forgetting.seen_without(past.seen, gone),
        events=None if past.events is None else past.events.of_users(kept),
    )
    support, whole = trained.item_support, trained.whole_support
    if trained.data_fingerprint:  # the counts of a model of folded-in users are of other people
        lost = {
            name: split.item_counts(count) - histories.splits[name].item_counts(count)
            for name, split in past.splits.items()
        }
        support = support - np.append(np.sum([lost[name] for name in trained.fitted], axis=0), 0)
        whole = None if whole is None else whole - sum(lost.values())
    return trained.changed(
        model=trained.model.of_users(kept[kept < trained.model.shape.users]),
        users=users,
        histories=histories,
        item_support=support,
        whole_support=whole,
        added=added,
        sample=forgetting.seen_without(trained.sample, gone),
        user_table=forgetting.table_without(trained.user_table, gone),
        origin=forgetting.origin_without(trained.origin, gone),
    )
