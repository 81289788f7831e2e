"""Ratings or events as read, from a file or from memory, before they are split."""

from dataclasses import dataclass, replace
from typing import Self

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import NO_COLUMNS, RatingColumns, SideTable
from ordrec_cli.data.dataset import DEFAULT_RULES, ReadRules
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.scale import Scale
from ordrec_cli.data.seen import NOTHING_SEEN, Seen


@dataclass(frozen=True, eq=False)
class Interactions:
    """Parallel arrays in the source's order. A user may still have rated an item twice."""

    user_ids: IdMap
    item_ids: IdMap
    scale: Scale
    users: Array  # int32
    items: Array  # int32
    levels: Array  # uint8
    columns: RatingColumns = NO_COLUMNS
    parts: Array | None = None  # uint8 positions in SPLITS, where the source is already split
    time_problem: str = ""  # why some times are NaN, which matters only if they are used
    user_table: SideTable | None = None
    item_table: SideTable | None = None
    summary: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()  # those lines of the summary that count rows left out
    caveats: tuple[str, ...] = ()  # how `parts` departs from the paper's protocol
    seen: Seen = NOTHING_SEEN
    rules: ReadRules = DEFAULT_RULES
    amounts: Array | None = None  # float32, from a log's column of counts

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: Array) -> Self:
        return replace(
            self,
            users=self.users[rows],
            items=self.items[rows],
            levels=self.levels[rows],
            columns=self.columns.take(rows),
            parts=None if self.parts is None else self.parts[rows],
            amounts=None if self.amounts is None else self.amounts[rows],
        )

    def after_dropping(self, line: str) -> Self:
        return replace(self, summary=(*self.summary, line), dropped=(*self.dropped, line))
