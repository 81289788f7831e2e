"""What kind of attribute a column holds: a number, a category, a list of categories or a label."""

import ast
import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import LIST_SEPARATOR, MISSING, Column, Kind, spelled_as
from ordrec_cli.errors import logger
from ordrec_cli.io.columns.cells import Cells, Coded
from ordrec_cli.io.columns.quantities import is_code, is_error, is_gap, quantities
from ordrec_cli.io.columns.roles import simplified
from ordrec_cli.io.sources.records import is_number

log = logger(__name__)

_TITLE = re.compile(r"(?!job|sub).*title|(item|movie|film|book|product|song|track|game)name")
_LIST_NAMES = ("genre", "genres", "tags", "categories", "keywords")
_MANY_NUMBERS = 20  # distinct ones; fewer may be sizes or versions, of which some are words

Selection = tuple[Cells, Array | slice]  # a table's column, and which of its rows count


def label_names(names: Collection[str]) -> list[str]:
    """Of a table's columns: `title` and `name`, or else the first such as `Book-Title`."""
    plain = [name for name in names if simplified(name) in ("title", "name")]
    return plain or [name for name in names if _TITLE.fullmatch(simplified(name))][:1]


def read_column(
    name: str,
    parts: Sequence[Selection],
    locate: Callable[[int], str],
    kind: Kind | None = None,
    known: Collection[str] = (),
) -> Column:
    """One column from its parts in several tables.

    A `kind` that an earlier table settled holds, since a few rows may well look like another.
    Categories that are `known` from there keep that spelling.
    """
    may_be_number = kind == "number" or not (kind or any(cells.categorical for cells, _ in parts))
    if may_be_number and all(cells.numeric for cells, _ in parts):
        values = np.concatenate([cells.numbers()[rows] for cells, rows in parts])
        if not (np.abs(values) >= 2**53).any() or parts[0][0].array.type == "double":
            return Column("number", values)
    coded = Coded.concatenate([cells.coded.take(rows) for cells, rows in parts])
    if may_be_number:
        numbers = quantities(coded.texts, parts[0][0].decimal_commas)
        if _are_numbers(name, coded, numbers, locate, settled=kind == "number"):
            return Column("number", numbers[coded.codes])
    texts = coded.texts
    if kind != "label":
        texts = ["" if is_error(text) else text for text in texts]
        lists = _lists(name, texts, known, guess=kind != "category")
        kind = "category" if lists is None else "list"
        texts = spelled_as(texts if lists is None else [*map(_joined, lists)], known)
        coded = Coded.concatenate([Coded.of(coded.codes, texts)])
    if coded.texts[:1] == [""]:  # the shortest text has the code 0, and MISSING is -1
        return Column(kind, coded.codes + np.int32(MISSING), tuple(coded.texts[1:]))
    return Column(kind, coded.codes, tuple(coded.texts))


def _are_numbers(
    name: str, coded: Coded, numbers: Array, locate: Callable[[int], str], settled: bool
) -> bool:
    """Whether the column holds quantities. Names the first cell that makes this unclear."""
    if not settled and any(map(is_code, coded.texts)):
        return False
    odd = np.isnan(numbers) & ~np.array([*map(is_gap, coded.texts)], bool)
    if not odd.any():
        return True
    rows, distinct = np.flatnonzero(odd[coded.codes]), np.count_nonzero(~np.isnan(numbers))
    few = 10 * len(rows) <= np.count_nonzero(~np.isnan(numbers[coded.codes]))
    holds = settled or bool(few and distinct > _MANY_NUMBERS)
    cell = f"{locate(rows[0])}: {coded.texts[coded.codes[rows[0]]][:40]!r}"
    if holds:
        log.warning(
            f"{cell} counts as empty, since the column {name!r} holds numbers ({len(rows):,} such "
            "cell(s) in all)."
        )
    elif distinct > np.count_nonzero(odd):
        log.info(f"{cell} is no clear number, so the column {name!r} holds categories.")
    return holds


def _lists(
    name: str, texts: Sequence[str], known: Collection[str], guess: bool
) -> list[list[str]] | None:
    """Each cell's entries, if the column holds lists. Spaces and commas need a `guess`."""
    if any(texts) and all(_array(text) is not None for text in texts):
        return [_array(text) or [] for text in texts]
    if any(LIST_SEPARATOR in text for text in texts):
        return [text.split(LIST_SEPARATOR) for text in texts]
    if not guess:
        return None
    if name.endswith(":token_seq"):  # RecBole's
        return [text.split() for text in texts]
    entries = {one for text in known for one in text.split(LIST_SEPARATOR)}
    for mark in ";,":
        lists = [[text] if text in entries else re.split(f" *{mark} *", text) for text in texts]
        if parts := [entry for one in lists if one[1:] for entry in one]:
            # A list's entries can stand anywhere, unlike the parts of "Washington, D.C.".
            free = {one[0] for one in lists} & {one[-1] for one in lists} | entries
            if simplified(name) in _LIST_NAMES or 2 * sum(n in free for n in parts) > len(parts):
                return lists
    return None


def _array(text: str) -> list[str] | None:
    """The entries of an array as JSON or Python writes it."""
    for parse in (json.loads, ast.literal_eval) if text.startswith("[") else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return [str(entry) for entry in parse(text) if entry is not None]
    return None if text else []


def _joined(entries: Sequence[str]) -> str:
    return LIST_SEPARATOR.join(dict.fromkeys(filter(None, map(str.strip, entries))))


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
    present = column.present()
    if not present.any():
        return "empty"
    details = []
    if column.kind == "number":
        details.append(f"{np.nanmin(column.values):.12g} to {np.nanmax(column.values):.12g}")
    elif column.kind == "category":
        details.append(f"{len(column.texts):,} values")
        others = [text for text in column.texts if not is_number(text) or is_code(text)]
        if 0 < 2 * len(others) <= len(column.texts):  # the user may well expect a number
            details.append(f"not numbers because of {others[0][:40]!r}")
    elif column.kind == "list":
        entries = {entry for text in column.texts for entry in text.split(LIST_SEPARATOR)}
        details.append(f"{len(entries):,} categories")
    if gaps := np.count_nonzero(~present):
        details.append(f"{gaps:,} empty")
    return f"a {column.kind}" + (f" ({', '.join(details)})" if details else "")
