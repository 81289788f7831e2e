"""What the blend counts about each item."""

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.events import Events
from ordrec_cli.rankers.blend.settings import BlendSettings

PRIOR_EVENTS = 2  # ordinary ones, which shrink a rare item's ratios towards the usual
HALF_LIVES = (1 / 8, 1 / 64)  # as shares of all events, in the order of their times


def item_statistics(
    events: Events, shares: Array, item_count: int, settings: BlendSettings
) -> dict[str, Array]:
    """The signals that are the same for every user, and each item's popularity now, up to 1.

    They are the logarithms of an item's users, of its events per user, and of how far its events
    lean to each kind of action, to the ends of users' histories, and to recent times.
    """

    def total(weights: Array | None) -> Array:
        return np.asarray(np.bincount(events.items, weights, item_count))

    counts, users, later = total(None) + PRIOR_EVENTS, total(shares), _later_shares(events)
    leanings = [*settings.masks_by_kind(events), 0.7 ** events.basket_ages.astype(np.float32)]
    leanings += [np.exp2(-later / np.float32(half_life)) for half_life in HALF_LIVES]
    ratios = [users + 1, counts / (users + PRIOR_EVENTS)]
    ratios += [(total(one) / max(one.mean(), 1e-9) + PRIOR_EVENTS) / counts for one in leanings]
    # An event that is no like counts a little, to order the items that nobody likes.
    likes = total(shares * np.maximum(events.levels >= settings.liked, 0.01) * leanings[-2])
    return {
        "statistics": np.log(np.column_stack(ratios), dtype=np.float32),
        "popularity": (likes / likes.max()).astype(np.float32),
    }


def statistic_count(settings: BlendSettings) -> int:
    return 3 + len(HALF_LIVES) + settings.kind_count


def _later_shares(events: Events) -> Array:
    """The share of all events that are later than each. A log without times has no such order."""
    if events.times is None:
        return np.zeros(len(events), np.float32)
    sample = np.sort(events.times[:: 1 + len(events) // 4096])
    return np.asarray(1 - np.searchsorted(sample, events.times, "right") / len(sample), np.float32)
