"""A made-up shop's log, in which users walk along the shelves and buy some of what they see."""

from pathlib import Path

import numpy as np

START = 1_600_000_000


def shop_rows(users=80, items=40, seed=0):
    """Rows of user, item, action and time, in the order of their times."""
    random, rows = np.random.default_rng(seed), []
    for user in range(users):
        item, seen = int(random.integers(items)), []
        for step in range(random.integers(8, 16)):
            time = START + 86_400 * step + 60 * user
            if seen and random.random() < 0.45:
                action = str(random.choice(["cart", "buy", "buy"]))
                rows.append((f"u{user}", f"i{random.choice(seen[-3:])}", action, time))
            else:
                seen.append(item := (item + int(random.choice([1, 1, 2, 7]))) % items)
                rows.append((f"u{user}", f"i{item}", "view", time))
    return sorted(rows, key=lambda row: row[3])


def write(name, header, rows, delimiter=","):
    lines = [header] * bool(header) + [delimiter.join(map(str, row)) for row in rows]
    Path(name).write_text("\n".join(lines) + "\n")
    return name


def events_of(known, users, items):
    """What a data set or a model's histories hold, by user and whatever the numbering."""
    events, found = known.events, {}
    for row, user in enumerate(events.users):
        more = [one[row] for one in (events.times, events.amounts) if one is not None]
        event = (items.ids[events.items[row]], events.levels[row], *more)
        found.setdefault(users.ids[user], []).append(event)
    return found
