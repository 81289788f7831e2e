"""The arguments `max_per`, `diversity` and `boost`, as the rules for a list."""

import math
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ordrec_cli.api.arguments import as_ids, is_single
from ordrec_cli.api.filters import conditions
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.catalogue import Catalogue
from ordrec_cli.data.conditions import Condition
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.serving.rules import NO_RULES, Rules, diversity_vectors
from ordrec_cli.system.late import sparse
from ordrec_cli.trained import TrainedModel

MaxPer = Mapping[str, int] | Iterable[str] | None
Boost = Mapping[str, Any] | Iterable[str] | None

MOST_BOOSTS, LARGEST_FACTOR = 20, 1e6
MOST_FACTORS = 32  # that items have between them, since each costs a search
LONGEST_DIVERSE = 1000  # the time grows with the square of the length


def rules_of(
    trained: TrainedModel, top: int, max_per: MaxPer, diversity: float | None, boost: Boost
) -> Rules:
    if not (max_per or diversity or boost):
        return NO_RULES
    catalogue, weight = trained.catalogue, _number(diversity or 0)
    if not 0 <= weight <= 1:
        raise OrdrecError(f"{option('diversity')} runs from 0 to 1, so it cannot be {diversity!r}.")
    if weight and min(top, len(catalogue.ids)) > LONGEST_DIVERSE:
        raise OrdrecError(
            f"{option('diversity')} is for lists of up to {LONGEST_DIVERSE:,} items. "
            f"Lower {option('top')}."
        )
    boosts, caps = _boosts(catalogue, boost), _caps(catalogue, max_per)
    groups = catalogue.cached(("boost", boosts), partial(_groups, catalogue, boosts))
    values, limits = catalogue.cached(("max_per", caps), partial(_capped, catalogue, caps))
    return Rules(groups, values, limits, weight, diversity_vectors(trained) if weight else None)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _pairs(given: MaxPer | Boost, name: str, separator: str) -> list[tuple[str, Any]]:
    if isinstance(given, Mapping):
        return [(str(key), value) for key, value in given.items()]
    parts = [text.rpartition(separator) for text in as_ids(given or [], name)]
    return [(left, right) if found else (right, "") for left, found, right in parts]


def _caps(catalogue: Catalogue, max_per: MaxPer) -> tuple[tuple[str, int], ...]:
    caps: dict[str, int] = {}
    for name, most in _pairs(max_per, "max_per", "="):
        if not (_number(most) >= 1 and _number(most).is_integer()):
            raise OrdrecError(
                f"{option('max_per')} takes COLUMN=N with a whole number from 1, such as brand=2, "
                f"but {name[:60]!r} has {str(most)[:60]!r}."
            )
        name = catalogue.column_name(name.strip(), "max_per")
        caps[name] = min(int(_number(most)), caps.get(name, len(catalogue.ids)))
    return tuple(caps.items())


def _capped(
    catalogue: Catalogue, caps: tuple[tuple[str, int], ...]
) -> "tuple[sparse.csr_array | None, Array | None]":
    if not caps:
        return None, None
    parts = [catalogue.columns[name].indicators() for name, _ in caps]
    limits = np.repeat([most for _, most in caps], [part.shape[1] for part in parts])
    return sparse.hstack(parts, format="csr"), limits


def _boosts(catalogue: Catalogue, boost: Boost) -> tuple[tuple[Condition, float], ...]:
    given: list[tuple[str, Any]] = []
    for key, factor in _pairs(boost, "boost", ":"):
        nested = isinstance(factor, Mapping)
        given += [(f"{key}={one}", factor[one]) for one in factor] if nested else [(key, factor)]
    if len(given) > MOST_BOOSTS:
        raise OrdrecError(f"{option('boost')} takes up to {MOST_BOOSTS} conditions.")
    for text, factor in given:
        if not (is_single(factor) and 1 / LARGEST_FACTOR <= _number(factor) <= LARGEST_FACTOR):
            raise OrdrecError(
                f"{option('boost')} takes COLUMN=VALUE:FACTOR, such as genres=Comedy:1.5, with a "
                f"factor from {1 / LARGEST_FACTOR:f} to {LARGEST_FACTOR:,.0f}, but {text[:60]!r} "
                f"has {str(factor)[:60]!r}."
            )
    found = conditions(catalogue, [text for text, _ in given], "boost")
    return tuple(zip(found, [_number(factor) for _, factor in given], strict=True))


def _groups(
    catalogue: Catalogue, boosts: tuple[tuple[Condition, float], ...]
) -> list[tuple[float, Array]]:
    """The items by the product of their factors."""
    if not boosts:
        return []
    factors = np.ones(len(catalogue.ids))
    for condition, factor in boosts:
        factors[catalogue.matching(condition)] *= factor
    if len(distinct := np.unique(factors)) > MOST_FACTORS:
        raise OrdrecError(
            f"The conditions of {option('boost')} overlap to give {len(distinct):,} different "
            f"factors, and the limit is {MOST_FACTORS}. Give fewer, or give some the same factor."
        )
    return [(float(factor), factors == factor) for factor in distinct]
