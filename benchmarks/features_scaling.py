"""What time and attributes add to OrdRec's training, on simulated ratings shaped like Netflix's.

    python benchmarks/features_scaling.py [SCALE]

The times and attributes are invented, and explain nothing. Every grouping is kept all the same,
which is the most that they can cost. The figures are processor time on one thread.
"""

import sys
import time
import tracemalloc
from dataclasses import replace

import numpy as np
from timing import ratios, spread, take_turns

from ordrec_cli.data.columns import Column, RatingColumns, SideTable
from ordrec_cli.models import model_class, resolve_settings
from ordrec_cli.models.features import backfitting
from ordrec_cli.simulation import simulate_dataset
from ordrec_cli.training.epochs import training_set

DAY = 86_400


def with_features(data):
    """Each user rates on 30 days of one year in six, and each item has a year and a genre."""
    random, users = np.random.default_rng(0), data.train.users
    days = random.integers(1800, size=len(data.users))[users]
    days += 12 * random.integers(30, size=len(users))
    columns = RatingColumns((10**9 + DAY * days).astype(np.uint32))
    years, genres = random.integers([1930, 0], [2005, 20], (len(data.items), 2), np.int32).T
    table = {
        "year": Column("number", years.astype(float)),
        "genre": Column("category", genres, tuple(map(str, range(20)))),
    }
    train = replace(data.train, columns=columns)
    return replace(data, train=train, item_table=SideTable(data.items, table))


def processor_seconds(work):
    def contender():
        started = time.process_time()
        work()
        return time.process_time() - started

    return contender


def main(scale: str = "0.05") -> None:
    data = with_features(simulate_dataset("netflix", float(scale)))
    backfitting.MAX_PENALTY = np.inf

    def started(use):
        settings = resolve_settings({"use": use})
        seen = training_set(data, "train", settings.uses)
        return model_class("ordrec").start(settings, seen), seen

    (plain, _), (model, seen) = started("none"), started("time,attributes")
    contenders = {
        "off": processor_seconds(lambda: plain.train_epoch(0, 1)),
        "on": processor_seconds(lambda: model.train_epoch(0, 1)),
    }
    seconds = take_turns(contenders, 5)
    model.refresh(1)
    tracemalloc.start()
    last = processor_seconds(lambda: model.finish(seen, 1))()
    print(f"SIMULATED netflix, {len(data.train):,} ratings")
    print(f"An epoch takes {spread(seconds['off'])} s")
    print(f"With features ÷ without: {spread(ratios(seconds['on'], seconds['off']), 2)}")
    print(f"The fit after them: {last:.1f} s, or {last / np.median(seconds['off']):.0f} epochs")
    print(f"Its peak memory: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
