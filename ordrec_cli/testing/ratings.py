"""The made-up ratings and events on which the contracts are checked."""

from typing import Any

import numpy as np

USERS, ITEMS, GROUPS, PICKS = 120, 60, 4, 12


def made_up_rows() -> list[tuple[Any, ...]]:
    """User, item, level and time. A user picks from one group of items, and has their own bias."""
    random, rows = np.random.default_rng(0), []
    quality, size = random.normal(size=ITEMS), ITEMS // GROUPS
    for user in range(USERS):
        items = user % GROUPS * size + random.permutation(size)[:PICKS]
        scores = 3 + quality[items] + random.normal(0, 0.5) + random.normal(0, 0.5, PICKS)
        levels = scores.round().clip(1, 5).astype(int)
        for step, (item, level) in enumerate(zip(items, levels, strict=True)):
            rows.append((f"u{user}", f"i{item}", int(level), 1_600_000_000 + 3600 * step + user))
    return rows


def made_up_log() -> dict[str, list[Any]]:
    """Columns of events with no levels. A user keeps coming back to a few items of one group."""
    random, size = np.random.default_rng(0), ITEMS // GROUPS
    users, steps = np.divmod(np.arange(USERS * PICKS), PICKS)
    items = users % GROUPS * size + (users + random.integers(5, size=len(users))) % size
    return {
        "user": [f"u{user}" for user in users],
        "item": [f"i{item}" for item in items],
        "time": (1_600_000_000 + 3600 * steps + users).tolist(),
    }
