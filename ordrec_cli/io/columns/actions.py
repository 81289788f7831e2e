"""What a log has in place of ratings: kinds of action, counts, or nothing."""

import numpy as np

from ordrec_cli.data.arrays import Array, occurring
from ordrec_cli.data.scale import Scale
from ordrec_cli.io.columns.cells import Cells
from ordrec_cli.io.columns.roles import simplified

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


def used_texts(cells: Cells) -> list[str]:
    coded = cells.coded
    used = np.array(coded.texts, object)[occurring(coded.codes, len(coded.texts))]
    return [*filter(None, used)]


def scale_of_actions(words: list[str]) -> Scale | None:
    """Their order, if all are usual words. Spellings of one word are one level."""
    names = {word.casefold(): word for word in sorted(words)}.values()
    if len(names) < 2 or not all(simplified(word) in _STEPS for word in names):
        return None
    return Scale(tuple(sorted(names, key=lambda word: _STEPS[simplified(word)])))


def may_hold_ratings(cells: Cells) -> bool:
    """Whether a column has only a few small numbers, or letter grades."""
    if not 2 <= len(texts := used_texts(cells)) <= MOST_RATING_VALUES:
        return False
    numbers: Array = cells.distinct.numbers()
    return all(len(text) <= 2 for text in texts) or bool(
        np.count_nonzero(np.abs(numbers) <= 100) >= len(texts)
    )
