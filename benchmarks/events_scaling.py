"""Time and peak memory of `ordrec convert` and `ordrec train` on a simulated log, and on a tenth.

    python benchmarks/events_scaling.py [--events 20000000] [--items 200000]

The smaller log has a tenth of the events, of the users and of the items. Both commands have their
defaults. The files take 1 GB of the temporary folder.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv
from tabulate import tabulate
from timing import run_ordrec

EVENTS_A_USER = 40  # the mean; the median is about half of it
FOLLOWS, REPEATS = 0.5, 0.2  # the chances that an event follows from the last, or repeats an item
BASKET = 3  # the mean number of events at one time
START, YEAR = 1_700_000_000, 365 * 86400


def simulate_log(events: int, items: int) -> pa.Table:
    """A year of a shop's log, oldest first, with log-normal activity and Zipf popularity."""
    random, rows = np.random.default_rng(0), np.arange(events)
    activity = random.lognormal(0, 1.2, events // EVENTS_A_USER)
    counts = random.multinomial(events, activity / activity.sum())
    users = np.repeat(np.arange(len(counts)), counts)
    firsts = (np.cumsum(counts) - counts)[users]

    def run_starts(chance: float) -> np.ndarray:
        """The first row of each row's run. A run goes on with this chance, within one user."""
        return np.maximum.accumulate(np.where(random.random(events) < chance, firsts, rows))

    # A run starts at an item drawn by popularity, and walks on by short steps, so order matters.
    popularity = 1 / (20 + random.permutation(items))
    drawn = random.permutation(
        np.repeat(np.arange(items), random.multinomial(events, popularity / popularity.sum()))
    )
    starts, steps = run_starts(FOLLOWS), np.cumsum(random.geometric(0.3, events))
    chosen = (drawn[starts] + steps - steps[starts]) % items
    earlier = firsts + (random.random(events) * (rows - firsts)).astype(int)
    chosen = np.where(random.random(events) < REPEATS, chosen[earlier], chosen)

    moments = np.sort(users * YEAR + random.integers(YEAR, size=events)) % YEAR
    times = START + moments[run_starts(1 - 1 / BASKET)]
    order = np.sort(times << 32 | rows) & 0xFFFFFFFF  # a stable argsort, but much quicker
    names = random.permutation(items)  # so that an id says nothing of its neighbours
    return pa.table({"user": users[order], "item": names[chosen[order]], "timestamp": times[order]})


def costs(events: int, items: int) -> np.ndarray:
    """[convert, train or both; seconds or peak GB]"""
    with tempfile.TemporaryDirectory() as folder:
        log, data, model = (Path(folder, name) for name in ("log.csv", "data.h5", "model.h5"))
        csv.write_csv(simulate_log(events, items), log)
        runs = np.array(
            [run_ordrec("convert", log, "-o", data), run_ordrec("train", data, "-o", model)]
        )
    return np.vstack([runs, [runs[:, 0].sum(), runs[:, 1].max()]]) / [1, 1e9]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=20_000_000)
    parser.add_argument("--items", type=int, default=200_000)
    arguments = parser.parse_args()
    tenth = costs(arguments.events // 10, arguments.items // 10)
    whole = costs(arguments.events, arguments.items)
    figures = np.stack([tenth, whole, whole / tenth], axis=2).reshape(3, -1)
    rows = [[name, *row] for name, row in zip(("convert", "train", "both"), figures, strict=True)]
    headers = ["", "Seconds, a tenth", "Whole", "Ratio", "Peak GB, a tenth", "Whole", "Ratio"]
    print(f"SIMULATED log of {arguments.events:,} events over {arguments.items:,} items")
    print(tabulate(rows, headers, "github", ["", ".1f", ".1f", ".1f", ".2f", ".2f", ".1f"]))


if __name__ == "__main__":
    main()
