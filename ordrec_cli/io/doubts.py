"""Warnings about a table that can be read, but perhaps not as its owner meant."""

import re
import unicodedata
from collections.abc import Sequence

from ordrec_cli.errors import logger, option
from ordrec_cli.io.cells import Coded

log = logger(__name__)

ENOUGH_ROWS = 12  # fewer can look like anything by chance
_SCIENTIFIC = re.compile(r"\d([.,]\d+)?[eE]\+\d\d")


def warn_of_single_ratings(ids: Coded, side: str) -> None:
    if len(ids.codes) == len(ids.texts) >= ENOUGH_ROWS:
        log.warning(
            f"Every {side} has one rating, as if the {side}s ({', '.join(map(repr, ids.texts[:3]))}"
            f", …) were row numbers. If the wrong column was taken, choose another with "
            f"{option('columns')}."
        )


def warn_of_spoiled_ids(ids: Sequence[str], side: str) -> None:
    if rounded := [one for one in ids if "+" in one and _SCIENTIFIC.fullmatch(one)]:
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
