"""A side table that is given to a trained model, and added to the one that it stores."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import MISSING, Column, SideTable
from ordrec_cli.data.ids import IdMap
from ordrec_cli.errors import logger, option
from ordrec_cli.io.attributes import is_present, note_new_categories
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.io.records import is_number
from ordrec_cli.io.roles import place_of_name
from ordrec_cli.io.side_tables import Side, describe_match, read_side_table

log = logger(__name__)


def add_table(
    stored: SideTable | None,
    source: Any,
    side: Side,
    rated: IdMap,
    learned: Mapping[str, Collection[str]],
    encoding: str,
) -> SideTable:
    """Both tables' ids and columns. A filled cell of the later wins.

    `learned` names the columns that the model learned from, each with any categories that it has.
    """
    own, options = stored.columns if stored else {}, ReadOptions(encoding=encoding)
    later, lines = read_side_table(source, side, options, known=rated, attributes=own)
    # Without a stored table, only the rated ids could say what the attributes mean.
    lines.append(describe_match(later, rated, side, all_may_be_new=stored is not None))
    log.info("\n".join(lines))
    if stored is None:
        return later
    columns = _renamed(later, stored)
    if lacking := [repr(name) for name in learned if name not in columns]:
        log.warning(
            f"The model learned from {' and '.join(lacking)}, which {option(f'{side}s')} lacks, so "
            f"that is empty for its new {side}s. Name the columns as in training."
        )
    for name in learned.keys() & columns.keys():
        note_new_categories(name, columns[name], set(learned[name]))
    ids = list(dict.fromkeys([*stored.ids.ids, *later.ids.ids]))
    old_rows, new_rows = stored.ids.numbers(ids), later.ids.numbers(ids)
    merged = {name: column.take_or_empty(old_rows) for name, column in own.items()}
    for name, column in columns.items():
        new = column.take_or_empty(new_rows)
        merged[name] = overlaid(merged[name], new, name) if name in merged else new
    return SideTable(IdMap(ids), merged)


def _renamed(later: SideTable, stored: SideTable) -> dict[str, Column]:
    """The later columns under the stored spelling of their names. `name` may stand for `title`."""
    names, own = list(later.columns), list(stored.columns)
    labels = [name for name in own if stored.columns[name].kind == "label"]
    for n, (name, column) in enumerate(later.columns.items()):
        place = place_of_name(name, own)
        twins = [own[place]] if place is not None else labels * (column.kind == "label")
        names[n] = next((twin for twin in twins if twin not in names), name)
    return dict(zip(names, later.columns.values(), strict=True))


def overlaid(old: Column, new: Column, name: str) -> Column:
    """The stored kind holds, since a few rows may well look like another."""
    if not is_present(old).any():
        return new
    if old.kind == "number":
        numbers = _as_numbers(new, name)
        return Column("number", np.where(np.isnan(numbers), old.values, numbers))
    new = new.as_texts()
    texts = tuple(dict.fromkeys([*old.texts, *new.texts]))
    codes = np.append(IdMap(texts).numbers(new.texts), np.int32(MISSING))[new.values]
    kind = "list" if (old.kind, new.kind) == ("category", "list") else old.kind
    return Column(kind, np.where(codes == MISSING, old.values, codes).astype(np.int32), texts)


def _as_numbers(column: Column, name: str) -> Array:
    if column.kind == "number":
        return column.values
    numbers = np.array([*map(_number, column.texts), np.nan])
    for code in np.flatnonzero(np.isnan(numbers[:-1]))[:1]:
        log.warning(
            f"The model's column {name!r} holds numbers, so a cell such as "
            f"{column.texts[code][:40]!r} counts as empty."
        )
    return np.asarray(numbers[column.values])


def _number(text: str) -> float:
    return float(text) if is_number(text) and "," not in text else np.nan
