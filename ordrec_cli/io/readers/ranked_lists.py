"""Another tool's lists: user, item and rank."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ordrec_cli.data.arrays import Array, pair_keys
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.errors import OrdrecError, logger
from ordrec_cli.io.columns.roles import Roles, named_ids
from ordrec_cli.io.columns.tables import Problem, empty, load_table, open_table, unreadable
from ordrec_cli.io.options import DEFAULTS, ReadOptions
from ordrec_cli.io.readers.predictions import id_numbers

log = logger(__name__)


@dataclass(frozen=True)
class Lists:
    """By user, and then from the best item down."""

    users: Array  # the data's numbers
    items: Array  # numbers in `catalogue`
    catalogue: IdMap  # the data's items, then the others that its side table or the lists have


def read_lists(source: Any, data: Dataset, split: str, options: ReadOptions = DEFAULTS) -> Lists:
    """From a file or a table in memory. Only the ranks' order counts, so they may start at 0."""
    roles = Roles(("user", "item", "rank"), (), options.columns, named_ids(data.rules.columns))
    with open_table(source, "lists", roles, options) as (opened, found):
        table = load_table(opened, found.values())
    cells = {role: table.cells[position] for role, position in found.items()}
    ranks = cells["rank"].numbers()
    ranks = np.where((ranks >= 0) & (ranks < 2**31) & (ranks == np.floor(ranks)), ranks, np.nan)
    problems = [empty(column, role) for role, column in cells.items()]
    table.refuse([*problems, unreadable(cells["rank"], ranks, "rank", "is not 0, 1, 2 or so on")])
    table.require_rows(len(ranks), "lists")
    who, what = table.ids(found["user"], "user"), table.ids(found["item"], "item")
    users, items = id_numbers(data.users, who), id_numbers(data.items, what)
    tested = data.outcomes(split).counts > 0
    known = (users != UNKNOWN) & tested[users]
    for role, matches in {"users": known, "items": items != UNKNOWN}.items():
        if not matches.any():
            raise OrdrecError(
                f"None of the {role} in {table.name} is among those tested. Are these lists for "
                "this data, with the ids spelled as they are there?"
            )
    catalogue = data.items.extended(data.item_table.ids.ids if data.item_table else ())
    others = np.unique(what.codes[id_numbers(catalogue, what) == UNKNOWN])
    catalogue = catalogue.extended(what.texts[code] for code in others)
    items, ranks = id_numbers(catalogue, what), ranks.astype(np.int32)
    table.refuse([_twice(users, items, known, "item"), _twice(users, ranks, known, "rank")])
    if lacking := np.count_nonzero(tested) - len(np.unique(users[known])):
        log.warning(f"{table.name} has no list for {lacking:,} tested user(s), who get no hits.")
    rows = np.flatnonzero(known)[np.lexsort((ranks[known], users[known]))]
    return Lists(users[rows], items[rows], catalogue)


def _twice(users: Array, values: Array, known: Array, role: str) -> Problem:
    again = known.copy()
    again[np.unique(pair_keys(users.clip(0), values) * 2 + known, return_index=True)[1]] = False
    return Problem(again, lambda row: f"this user's list has this {role} twice")
