"""Metrics of ratings and of lists, by the names that users give."""

from ordrec_cli.errors import OrdrecError
from ordrec_cli.evaluation.lists import LIST_METRICS, metric_named, parse_list_metric
from ordrec_cli.evaluation.metrics import METRICS, metric_title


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


def title_of(name: str, numeric: bool) -> str:
    """`numeric` says whether the scale's levels are numbers."""
    return metric_title(name, numeric) if name in METRICS else metric_named(name).title
