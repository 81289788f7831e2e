"""Scoring another tool's lists with the metrics that score a model's."""

from collections.abc import Sequence

import numpy as np

from ordrec_cli.data.arrays import pair_keys
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.events import SPLITS
from ordrec_cli.data.histories import Histories, LeaveOut
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.errors import OrdrecError
from ordrec_cli.evaluation.lists import list_sums, parse_list_metric
from ordrec_cli.evaluation.names import metric_key
from ordrec_cli.evaluation.result import Evaluation, ListSetup
from ordrec_cli.evaluation.scoring import LOG_METRICS
from ordrec_cli.io.readers.ranked_lists import Lists


def metrics_of_lists(names: Sequence[str]) -> list[str]:
    for name in [name for name in map(metric_key, names) if not parse_list_metric(name)]:
        raise OrdrecError(f"Lists have no {name}. Name a metric of lists, such as ndcg@10.")
    return [*map(metric_key, names or LOG_METRICS)]


def evaluate_outside_lists(
    lists: Lists,
    data: Dataset,
    metrics: Sequence[str],
    split: str,
    fitted: Sequence[str],
    liked: int,
    leave_out: LeaveOut,
) -> Evaluation:
    """The items that `leave_out` forbids are taken off the lists, and the later ones move up."""
    truth, count, everyone = data.outcomes(split), len(lists.catalogue), np.arange(len(data.users))
    histories = Histories.of(data, ())
    support = histories.joined(fitted).item_counts(count)
    for name in metrics:
        if name.lower().startswith(("novelty", "coverage")) and not support.any():
            raise OrdrecError(
                f"{name} needs the training data, and a table of held-out rows has none. Give "
                "the data file that has all the splits."
            )
    # As for a model: in a log, a user's history is all that came before.
    known = fitted if data.events is None else SPLITS[: SPLITS.index(split)] or fitted
    never = [histories.left_out(known, everyone, leave_out, liked).pair_keys()]
    if leave_out == "rated":
        never.append(pair_keys(*data.seen.among(data.users.array, lists.catalogue)))
    kept = ~np.isin(pair_keys(lists.users, lists.items), np.concatenate(never))
    users, items = lists.users[kept], lists.items[kept]
    ranks = 1 + np.arange(len(users)) - np.searchsorted(users, users)
    return Evaluation(
        truth,
        Prediction(np.zeros(0), np.zeros(0)),
        list_sums([(users, ranks, items)], metrics, truth, data.scale, liked, support),
        unknown_users=int(np.sum(histories.counts(fitted)[truth.users] == 0)),
        unknown_items=int(np.sum(support[truth.items] == 0)),
        trained_on=len(truth) if split in fitted else 0,
        lists=ListSetup(None, liked, count, leave_out),
    )
