"""Warnings about a table that can be read, but perhaps not as its owner meant."""

import logging
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from ordrec_cli.data.arrays import Array, count_values
from ordrec_cli.data.scale import Scale
from ordrec_cli.errors import option
from ordrec_cli.io.cells import Coded

log = logging.getLogger(__name__)

_ENOUGH_ROWS = 12  # fewer can look like anything by chance
_SCIENTIFIC = re.compile(r"\d([.,]\d+)?[eE]\+\d\d")


def warn_of_odd_levels(scale: Scale, levels: Array) -> None:
    """About a scale that was not declared, and may hold a code for "not rated" or be a counter."""
    if _is_counter(scale, levels):
        log.warning(
            f"The ratings run from {scale.labels[0]} to {scale.labels[-1]} like a counter. If the "
            f"wrong column was taken, choose another with {option('columns')}."
        )
        return
    shares = count_values(levels, len(scale)) / len(levels)
    if not (odd := _odd_levels(scale.points, shares)):
        return
    usual = [label for level, label in enumerate(scale.labels) if level not in odd]
    shown = " and ".join(f"{scale.labels[n]} ({100 * shares[n]:.3g}% of them)" for n in odd)
    log.warning(
        f"The ratings include {shown} beside {usual[0]} to {usual[-1]}. If that means "
        f'"not rated", pass {option("missing", ",".join(scale.labels[n] for n in odd))}. '
        f"If it is a true rating, list the scale with {option('levels')}."
    )


def _is_counter(scale: Scale, levels: Array) -> bool:
    if len(scale) < _ENOUGH_ROWS or (scale.points % 1).any():
        return False
    rises = np.diff(levels[:10_000].astype(int)) == 1
    return len(scale) == len(levels) or bool(rises.mean() > 0.9)


def _odd_levels(points: Array, shares: Array) -> list[int]:
    """A few levels at the ends that do not belong with the others."""
    negative, positive = np.count_nonzero(points < 0), np.count_nonzero(points > 0)
    low, high = int(negative) if negative <= 2 <= positive - negative else 0, len(points)
    for top in range(max(low + 2, high - 3), high):
        gaps = np.diff(points[low : top + 1])
        if gaps[-1] >= gaps[:-1].sum() and gaps[-1] > 3 * gaps[:-1].max():
            high = top
            break
    # Scales that end at 5 or 7 nearly always begin above 0, unlike those that end at 4 or 10.
    if points[low] == 0 and high - low > 3:
        low += bool(points[high - 1] in (5, 7) or (shares[low] > 0.5 and high - low > 5))
    return [*range(low), *range(high, len(points))]


def warn_of_single_ratings(ids: Coded, side: str) -> None:
    if len(ids.codes) == len(ids.texts) >= _ENOUGH_ROWS:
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
