"""What a log has in place of ratings: kinds of action, counts, or nothing."""

from dataclasses import replace

import numpy as np

from ordrec_cli.data.arrays import occurring
from ordrec_cli.data.scale import Scale
from ordrec_cli.io.columns.cells import Cells
from ordrec_cli.io.columns.roles import simplified
from ordrec_cli.io.columns.times import read_times

# Shops' usual words, from the least to the most that they say of wanting an item
_ACTIONS = (
    "impression impressions",
    "view views viewed pageview pv browse click clicks clicked detail",
    "removefromcart remove",
    "fav favorite favourite wishlist addtowishlist collect bookmark",
    "cart carts addtocart addcart basket addtobasket",
    "checkout",
    "buy bought purchase purchases purchased order orders transaction",
)
_STEPS = {word: step for step, words in enumerate(_ACTIONS) for word in words.split()}
MOST_RATING_VALUES = 21
_SAMPLE = 100


def used_texts(cells: Cells) -> list[str]:
    return [*filter(None, _used(cells))]


def has_empty(cells: Cells) -> bool:
    return not all(_used(cells))


def _used(cells: Cells) -> list[str]:
    coded = cells.coded
    return [*np.array(coded.texts, object)[occurring(coded.codes, len(coded.texts))]]


def are_actions(words: list[str]) -> bool:
    return bool(words) and all(simplified(word) in _STEPS for word in words)


def scale_of_actions(words: list[str]) -> Scale | None:
    """Their order, if all are usual words. Letter case makes no new level."""
    if not are_actions(words):
        return None
    names = {word.casefold(): word for word in sorted(words)}.values()
    return Scale(tuple(sorted(names, key=lambda word: _STEPS[simplified(word)])))


def are_times(cells: Cells) -> bool:
    """Whether a column begins with dates or Unix times, which no scale has."""
    times = read_times(replace(cells, array=cells.array[:_SAMPLE]))
    return times.dated and bool(2 * np.isnan(times.seconds).sum() < len(times.seconds))


def may_hold_ratings(cells: Cells, beside_counts: bool) -> bool:
    """Whether a column has few values, or small numbers.

    Counts already speak for a log, whose prices and countries are no cause for doubt. There it
    takes both, or letter grades.
    """
    if len(texts := used_texts(cells)) < 2:
        return False
    few = len(texts) <= MOST_RATING_VALUES
    small = bool(np.count_nonzero(np.abs(cells.distinct.numbers()) <= 100) > 0.9 * len(texts))
    if beside_counts:
        return few and (small or all(len(text) <= 2 for text in texts))
    return small or (few and not are_times(cells))
