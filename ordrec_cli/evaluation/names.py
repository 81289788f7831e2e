"""Metrics of ratings and of lists, by the names that users give."""

from collections.abc import Sequence

from ordrec_cli.data.scale import Scale
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.evaluation.lists import LIST_METRICS, metric_named, parse_list_metric
from ordrec_cli.evaluation.metrics import METRICS, metric_title
from ordrec_cli.models.liking import liked_level


def metric_key(name: str) -> str:
    """The metric's key: a list metric's name as it was given, and any other in lower case."""
    if parse_list_metric(name := str(name)):
        return name
    if name.lower() not in METRICS:
        raise OrdrecError(
            f"There is no metric {name!r}. Choose from {', '.join(METRICS)} or, for lists of K "
            f"items, {', '.join(f'{kind}@K' for kind in LIST_METRICS)}. K is a whole number from "
            "1, as in ndcg@10."
        )
    return name.lower()


def applicable_metrics(distribution: bool) -> list[str]:
    return [
        name for name, metric in METRICS.items() if distribution or not metric.needs_distribution
    ]


def liked_for(metrics: Sequence[str], scale: Scale, liked: str | float | None) -> int | None:
    """The position of the lowest liked level, or None if none of the metrics depends on it."""
    if any(name == "auc" or name not in METRICS for name in metrics):
        return liked_level(scale, liked)
    if liked is not None:
        raise OrdrecError(
            f"{option('liked')} applies only to auc and the metrics of lists. Name one of them."
        )
    return None


def title_of(name: str, numeric: bool) -> str:
    """`numeric` says whether the scale's levels are numbers."""
    return metric_title(name, numeric) if name in METRICS else metric_named(name).title
