"""The counts that describe a data set: the paper's Table 1 and Figure 1."""

from dataclasses import dataclass

from ordrec_cli.data.dataset import Dataset, Origin
from ordrec_cli.evaluation.metrics import ordered_pairs


@dataclass(frozen=True)
class Statistics:
    users: int
    items: int
    levels: list[float | str]
    ratings: dict[str, int]
    ordered_test_pairs: int
    level_counts: list[int]  # in the train split
    numeric: bool
    fingerprint: str
    origin: Origin


def describe(data: Dataset) -> Statistics:
    return Statistics(
        users=len(data.users),
        items=len(data.items),
        levels=list(data.scale.values or data.scale.labels),
        ratings={name: len(split) for name, split in data.splits.items()},
        ordered_test_pairs=ordered_pairs(data.test),
        level_counts=data.train.level_counts(len(data.scale)).tolist(),
        numeric=data.scale.numeric,
        fingerprint=data.fingerprint,
        origin=data.origin,
    )
