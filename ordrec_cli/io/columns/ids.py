"""A column of users or items."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from ordrec_cli.data.ids import IdMap
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.io.columns.cells import Cells, Coded, trimmed
from ordrec_cli.io.sources.arrow import cell_text
from ordrec_cli.io.sources.frames import to_arrow

log = logger(__name__)

ENOUGH_ROWS = 12  # fewer can look like anything by chance
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d\d").fullmatch
# How programs spell a float with more digits than it can hold. R's 1e+05 is exact.
_INEXACT = re.compile(
    r"-?\d(\.\d{4,}e\+0[7-9]|\.\d{4,}e\+1[0-5]|(\.\d+)?e\+(1[6-9]|[2-9]\d))"
).fullmatch


def read_ids(cells: Cells, where: str, known: IdMap | None = None) -> Coded:
    """`where` is like "user ids in r.csv". An id that `known` has takes its spelling there."""
    ids = cells.coded
    refuse_inexact(ids.texts, where)
    return Coded.of(ids.codes, known.spelled(ids.texts, new_too=True)) if known else ids


def as_text(values: Any, name: str) -> list[str]:
    """Ids in memory, each as a table's reader spells it."""
    if isinstance(values, list | tuple):  # often very few, for which Arrow is slower
        texts = [trimmed(cell_text(one)) for one in values]
    else:
        texts = Cells(to_arrow(values, name)).coded.strings()
    refuse_inexact(texts, name)
    return texts


def refuse_inexact(ids: Sequence[str], where: str) -> None:
    if "e+" in "".join(ids) and (found := next(filter(_INEXACT, ids), None)):
        raise OrdrecError(
            f"The {where} are stored as floats, such as {found}, and are too long for that. Digits "
            "are lost, so different ids may have merged. Store them as text or integers, starting "
            "from the original data."
        )


def warn_of_single_ratings(ids: Coded, side: str) -> None:
    if len(ids.codes) == len(ids.texts) >= ENOUGH_ROWS:
        log.warning(
            f"Every {side} has one rating, as if the {side}s ({', '.join(map(repr, ids.texts[:3]))}"
            f", …) were row numbers. If the wrong column was taken, choose another with "
            f"{option('columns')}."
        )


def float_spellings(ids: Sequence[str], side: str) -> list[str]:
    """A line that points out ids such as 196.0, which exports make of 196 in a column with gaps."""
    if "." not in "".join(ids):
        return []
    example = min(filter(re.compile(r"\d+\.0+").fullmatch, ids), default=None)
    if example is None:
        return []
    return [f"Ids are text: {side} {example!r} is not the same as {example.partition('.')[0]!r}."]


def warn_of_spoiled_ids(ids: Sequence[str], side: str) -> None:
    if (joined := "".join(ids)).isascii() and "+" not in joined:
        return
    if rounded := [one for one in ids if "+" in one and _ROUNDED(one)]:
        log.warning(
            f"{len(rounded):,} {side} id(s), such as {rounded[0]!r}, look like long numbers that a "
            f"spreadsheet has rounded, so different {side}s may now share an id. They are kept as "
            "written. Export the table again with that column as text."
        )
    spellings: dict[str, str] = {}
    for one in ids:
        if one.isascii():
            continue
        if (other := spellings.setdefault(unicodedata.normalize("NFC", one), one)) != one:
            log.warning(
                f"The {side} ids {other!a} and {one!a} both look like {one!r}, but Unicode spells "
                f"one composed and one decomposed, so they count as two {side}s. If they are one, "
                "normalise the ids to NFC."
            )
            break
