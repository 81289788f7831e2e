"""What an evaluation found."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.histories import LeaveOut
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.evaluation.lists import metric_named
from ordrec_cli.evaluation.slices import Slices
from ordrec_cli.serving.ranking import Rank


@dataclass(frozen=True)
class ListSetup:
    rank: Rank | None  # None for another tool's lists
    liked: int  # the lowest level that is a hit
    items: int  # that are ranked
    leave_out: LeaveOut


@dataclass(frozen=True)
class Evaluation:
    truth: Ratings  # with levels on the model's scale
    prediction: Prediction  # without the probabilities
    sums: dict[str, Array]  # by metric: [bucket of users, term], from which intervals are made
    # Counts of ratings: whose user, or item, the model never trained on; that it did train on.
    unknown_users: int
    unknown_items: int
    trained_on: int
    lists: ListSetup | None = None  # if a list metric was measured
    liked: int | None = None  # the lowest liked level, if a metric of ratings depends on it
    by: str | None = None  # what the ratings were sliced by
    slices: list[dict[str, Any]] = field(default_factory=list)  # from `breakdown`

    @property
    def metrics(self) -> dict[str, float | None]:
        return _values(self.sums)

    @property
    def figures(self) -> dict[str, Any]:
        """The metrics, with the slices if there are any."""
        return self.metrics | ({"by": self.by, "slices": self.slices} if self.by else {})


def breakdown(
    slices: Slices,
    truth: Ratings,
    metrics: Sequence[str],
    sums_of: Callable[[Array], Mapping[str, Array]],
) -> list[dict[str, Any]]:
    """Each slice's label, counts and metrics. `sums_of` measures the ratings that a mask keeps."""
    users = truth.users
    return [
        {"slice": label, "ratings": int(mask.sum()), "users": len(np.unique(users[mask]))}
        | dict.fromkeys(metrics)
        | (_values(sums_of(mask)) if mask.any() else {})
        for label, mask in slices.items()
    ]


def _values(sums: Mapping[str, Array]) -> dict[str, float | None]:
    return {name: metric_named(name).value(one.sum(axis=0)) for name, one in sums.items()}
