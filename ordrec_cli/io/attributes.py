"""What kind of attribute a column holds: a number, a category, a list of categories or a label."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import LIST_SEPARATOR, MISSING, Column, Kind
from ordrec_cli.errors import logger
from ordrec_cli.io.cells import Cells, Coded
from ordrec_cli.io.records import is_number
from ordrec_cli.io.roles import simplified

log = logger(__name__)

_LABEL_NAMES = ("title", "name")
_NO_NUMBER = {"", "na", "n/a", "nan", "null", "none", "\\n", "#n/a"}  # gaps among numbers
_CODE = re.compile(r"-?0\d|\+\d+$|.*_")  # zip codes, telephone numbers and 1_2 are not quantities
_LARGEST_EXACT = 2**53

Rows = tuple[Cells, Array | slice]  # a table's column, and which of its rows count


def is_label(name: str) -> bool:
    return simplified(name) in _LABEL_NAMES


def read_column(parts: Sequence[Rows], *, label: bool = False) -> Column:
    """One column from its parts in several tables."""
    if not label and all(map(_holds_numbers, parts)):
        return Column("number", np.concatenate([cells.numbers()[rows] for cells, rows in parts]))
    coded = Coded.concatenate([cells.coded.take(rows) for cells, rows in parts])
    kind: Kind = "label" if label else "category"
    if not label and any(LIST_SEPARATOR in text for text in coded.texts):
        kind = "list"
        coded = Coded.concatenate([Coded.of(coded.codes, [*map(_tidy_list, coded.texts)])])
    if coded.texts[:1] == [""]:  # the shortest text has the code 0, and MISSING is -1
        return Column(kind, coded.codes + np.int32(MISSING), tuple(coded.texts[1:]))
    return Column(kind, coded.codes, tuple(coded.texts))


def _holds_numbers(part: Rows) -> bool:
    """Whether nothing is lost by reading the cells as numbers."""
    cells, rows = part
    if cells.categorical or cells.floats:
        return not cells.categorical
    numbers = cells.distinct.numbers()
    return all(
        _is_quantity(cells.coded.texts[code], numbers[code])
        for code in np.unique(cells.coded.codes[rows]).tolist()
    )


def _is_quantity(text: str, number: float) -> bool:
    if np.isnan(number):
        return text.lower() in _NO_NUMBER
    inexact = abs(number) >= _LARGEST_EXACT and text.lstrip("-").isdecimal()
    return not (inexact or _CODE.match(text))


def _tidy_list(text: str) -> str:
    entries = (entry.strip() for entry in text.split(LIST_SEPARATOR))
    return LIST_SEPARATOR.join(dict.fromkeys(filter(None, entries)))


def is_present(column: Column) -> Array:
    return (
        ~np.isnan(column.values)
        if column.kind == "number"
        else np.not_equal(column.values, MISSING)
    )


def note_new_categories(name: str, column: Column, learned: Collection[str]) -> None:
    """They count as unknown, which is right for a new category and wrong for a misspelled one."""
    entries = {
        one for text in column.texts if text not in learned for one in text.split(LIST_SEPARATOR)
    }
    if learned and (new := entries.difference(learned)):
        log.info(
            f"The model learned nothing about {len(new):,} value(s) of {name!r}, such as "
            f"{min(new)[:40]!r}. It knows values such as {min(learned)[:40]!r}."
        )


def described(columns: Mapping[str, Column]) -> str:
    """What was made of each column, so that a wrong guess is seen."""
    return "; ".join(f"{name!r} is {_described(column)}" for name, column in columns.items())


def _described(column: Column) -> str:
    present = is_present(column)
    if not present.any():
        return "empty"
    details = []
    if column.kind == "number":
        details.append(f"{np.nanmin(column.values):.12g} to {np.nanmax(column.values):.12g}")
    elif column.kind == "category":
        details.append(f"{len(column.texts):,} values")
        others = [text for text in column.texts if not is_number(text) or _CODE.match(text)]
        if 0 < 2 * len(others) <= len(column.texts):  # the user may well expect a number
            details.append(f"not numbers because of {others[0][:40]!r}")
    elif column.kind == "list":
        entries = {entry for text in column.texts for entry in text.split(LIST_SEPARATOR)}
        details.append(f"{len(entries):,} categories")
    if gaps := np.count_nonzero(~present):
        details.append(f"{gaps:,} empty")
    return f"a {column.kind}" + (f" ({', '.join(details)})" if details else "")
