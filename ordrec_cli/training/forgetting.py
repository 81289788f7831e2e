"""Removing users from a trained model. What they taught its shared parameters stays."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace

import numpy as np

from ordrec_cli.data import forgetting
from ordrec_cli.data.columns import LIST_SEPARATOR, Column
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models.features import Features
from ordrec_cli.models.features.attributes import Attribute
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
    result = trained.changed(
        users=users,
        histories=histories,
        item_support=support,
        whole_support=whole,
        added=added,
        sample=forgetting.seen_without(trained.sample, gone),
        user_table=forgetting.table_without(trained.user_table, gone),
        origin=forgetting.origin_without(trained.origin, gone),
    )
    model = copy(trained.model)
    model.shape = replace(model.shape, features=_features_without(trained, result))
    return replace(result, model=model.of_users(kept[kept < model.shape.users]))


def _features_without(before: TrainedModel, after: TrainedModel) -> Features:
    """A category that only those users had, such as a device's id, keeps its place unnamed."""

    def unnamed(
        attribute: Attribute, columns: Callable[[TrainedModel, str], list[Column]]
    ) -> Attribute:
        had, have = (
            {
                entry
                for column in columns(trained, attribute.name)
                for text in forgetting.used_texts(column)
                for entry in (text, *text.split(LIST_SEPARATOR))
            }
            for trained in (before, after)
        )
        lost = had - have
        texts = (f"~forgotten {n}" if one in lost else one for n, one in enumerate(attribute.texts))
        return replace(attribute, texts=tuple(texts))

    features = before.model.shape.features
    return replace(
        features,
        user_attributes=tuple(unnamed(one, _of_users) for one in features.user_attributes),
        groupings=tuple(
            one if isinstance(one.by, str) else replace(one, by=unnamed(one.by, _of_context))
            for one in features.groupings
        ),
    )


def _of_users(trained: TrainedModel, name: str) -> list[Column]:
    columns = trained.user_table.columns if trained.user_table else {}
    return [columns[name]] if name in columns else []


def _of_context(trained: TrainedModel, name: str) -> list[Column]:
    contexts = (split.columns.context for split in trained.histories.splits.values())
    return [context[name] for context in contexts if name in context]
