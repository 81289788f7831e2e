"""Which column of a table holds the user, the item and so on."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.io.options import listed
from ordrec_cli.io.sources.layout import first_numbered

# Column names as `simplified` leaves them. Where a table has several, the earliest here wins.
_USUAL_NAMES = {
    "user": "userid user uid reviewerid customerid customer memberid raterid rater "
    "visitorid clientid sessionid session",
    "item": "itemid item iid movieid parentasin asin productid businessid bookid isbn songid "
    "trackid animeid jokeid movie product book song track const "
    "sku stockcode articleid artistid artist",
    "rank": "rank position",
    "score": "score prediction predicted estimate est",
    "prediction": "prediction predictions predicted predictedrating pred ypred estimate est score",
    "rating": "rating ratings overall stars starrating bookrating myrating yourrating grade score",
    "time": "timestamp unixreviewtime time datetime date daterated ratedat createdat ts "
    "eventtime invoicedate orderdate",
    "action": "action actiontype event eventtype behavior behaviortype behaviour interactiontype",
    "count": "count counts quantity qty plays playcount listens",
}
_BY_NAME = ("action", "count")  # roles that have no usual position
_TOTAL = re.compile(r"(grand|sub)?totals?|sum|mean|average|avg|summe|gesamt")

KnownColumns = tuple[tuple[str, str | int], ...]  # where a model's own ratings had each role


def usual_names(role: str, known: KnownColumns = ()) -> list[str]:
    """The name in a model's own ratings comes first."""
    own = dict(known).get(role, "none")
    first = [simplified(own)] if isinstance(own, str) and own != "none" else []
    return [*filter(None, first), *_USUAL_NAMES[role].split()]


def named_ids(known: KnownColumns) -> KnownColumns:
    """What holds of these in a table of another kind."""
    return tuple((r, name) for r, name in known if r in ("user", "item") and isinstance(name, str))


def is_total(label: str) -> bool:
    return _TOTAL.fullmatch(simplified(label)) is not None


@lru_cache(1024)
def simplified(name: str) -> str:
    """A name without letter case, punctuation or the type that RecBole appends."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().casefold())


def position_of_name(name: str, names: Sequence[str]) -> int | None:
    """Of the same name or else of the first that differs only in case and punctuation."""
    if name in names:
        return names.index(name)
    plain = simplified(name)
    return next((n for n, one in enumerate(names) if plain and simplified(one) == plain), None)


@dataclass(frozen=True)
class Roles:
    """The columns a command needs, in the order that a table without a header has them."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    columns: str | Mapping[str, str] | Sequence[str] | None = None  # the option of that name
    known: KnownColumns = ()
    one_user: bool = False  # whether one person's table may lack the user

    @property
    def least_width(self) -> int:
        """The width that a delimiter should give, lest ratings split wrongly pass for a log."""
        return len(self.required) + ("rating" in self.optional)

    @property
    def chosen(self) -> dict[str, str]:
        """The name or position that `columns` gives each role."""
        roles, chosen = self.required + self.optional, {}
        if isinstance(self.columns, Mapping):
            entries = [f"{role}={column}" for role, column in self.columns.items()]
        else:
            entries = listed(self.columns or None)
        if not isinstance(self.columns, str) and not any("=" in entry for entry in entries):
            entries = [f"{role}={column}" for role, column in zip(roles, entries, strict=False)]
        for entry in entries:
            role, _, column = (part.strip() for part in entry.partition("="))
            if role not in roles or not column or role in chosen:
                raise OrdrecError(
                    f"Cannot use {entry!r} in {option('columns')}. Write ROLE=COLUMN once for each "
                    f"role ({', '.join(roles)}), where COLUMN is a name or a position from 1."
                )
            chosen[role] = column
        return chosen

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether a row names at least two of the columns."""
        known = {n for role in _USUAL_NAMES for n in usual_names(role)}
        known |= {simplified(name) for name in self.chosen.values() if not name.isdecimal()}
        known |= {simplified(name) for _, name in self.known if isinstance(name, str)}
        return len(known & {simplified(cell) for cell in cells}) >= 2

    def accepts_header(self, cells: Sequence[str], above_numbers: bool) -> bool:
        return above_numbers

    def find(self, table: str, names: Sequence[str] | None, width: int) -> dict[str, int]:
        """Each role's position from 0. `names` is None for a table without a header."""
        chosen, roles = self.chosen, self.required + self.optional
        if self.one_user and self._is_personal(names, width):
            columns = {role: column for role, column in chosen.items() if role != "user"}
            known = tuple(one for one in self.known if isinstance(one[1], str))
            return Roles(self.required[1:], self.optional, columns, known).find(table, names, width)
        ignored = [role for role in self.optional if chosen.get(role) == "none"]
        found = {
            role: position_of(column, table, names, width, "columns")
            for role, column in chosen.items()
            if role not in ignored
        }
        if len(set(found.values())) < len(found):
            raise OrdrecError(f"{option('columns', self.columns)} gives one column two roles.")
        start = 0 if names is None else first_numbered(names)
        for usual_position, role in enumerate(roles, start or 0):
            own = dict(self.known).get(role)
            if role in chosen or own == "none":
                continue
            if names is None and isinstance(own, int):
                candidates = [own - 1] if own <= width else []
            elif start is not None:
                fits = usual_position < width <= start + len(set(roles) - set(_BY_NAME))
                candidates = [usual_position] if fits else []
            else:
                candidates = [
                    position
                    for usual in usual_names(role, self.known)
                    for position in _named(usual, table, names or ())
                ]
            if free := [position for position in candidates if position not in found.values()]:
                found[role] = free[0]
        if missing := [role for role in self.required if role not in found]:
            raise self.lacking(missing, table, names, width)
        return {role: found[role] for role in roles if role in found}

    def lacking(
        self, missing: Sequence[str], table: str, names: Sequence[str] | None, width: int
    ) -> OrdrecError:
        shown = dict.fromkeys([*self.required, *["rating"] * ("rating" in self.optional)])
        example = ",".join(f"{role}={n}" for n, role in enumerate(shown, 1))
        of_logs = " A log may have an action, a count and a time." * ("action" in self.optional)
        return OrdrecError(
            f"Cannot tell which column of {table} holds the {' or the '.join(missing)}. "
            f"{_described(names, width)} Give names or positions, as in "
            f"{option('columns', example)}, or use {option('delimiter')} if the columns "
            f"were split wrongly.{of_logs}"
        )

    def _is_personal(self, names: Sequence[str] | None, width: int) -> bool:
        """Whether no column can hold the user, as in an export from Goodreads or IMDb."""
        if "user" in self.chosen or names is None:
            short = width == 2 and "rating" in self.required  # and not a log's user and item
            return self.chosen.get("user", "none" if short else "") == "none"
        plain = {*map(simplified, names)} - {*map(simplified, self.chosen.values())}
        if plain.intersection(usual_names("user", self.known)):
            return False
        others = plain - {"title", "year"}
        for role in ("item", "rating", "time", *_BY_NAME):
            others -= set(usual_names(role, self.known))
        return not others or bool(plain & {"myrating", "yourrating"})


def _named(wanted: str, table: str, names: Sequence[str]) -> list[int]:
    """The one position, if any, that has this name."""
    matches = [n for n, name in enumerate(names) if simplified(name) == simplified(wanted)]
    if len(matches) > 1:
        raise OrdrecError(
            f"{table} has {len(matches)} columns named {names[matches[0]]!r}. "
            f"Choose one by its position with {option('columns')}."
        )
    return matches


def position_of(column: str, table: str, names: Sequence[str] | None, width: int, key: str) -> int:
    """From 0, for a name or a position from 1 that the option `key` gives."""
    if column.isdecimal() and 1 <= int(column) <= width:
        return int(column) - 1
    if names and names.count(column) == 1:
        return names.index(column)
    if matches := _named(column, table, names or []):
        return matches[0]
    raise OrdrecError(
        f"{table} has no column {column!r}. {_described(names, width)} Correct {option(key)}."
    )


def _described(names: Sequence[str] | None, width: int) -> str:
    if names is None:
        return f"It has {width} column(s) and no header."
    return f"Its columns are {', '.join(repr(name[:40]) for name in names[:20])}."
