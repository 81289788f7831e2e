"""The time of folding in one user, for Bayesian OrdRec beside OrdRec, on one thread.

python benchmarks/folding_in.py DATA.h5 [FACTORS]

It times the whole call, from a dict and from a pandas frame with any times, for 100 users and for
the one with the most ratings. Training is cut short, which does not change that time.
"""

import logging
import statistics
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
from timing import take_turns

import ordrec_cli

USERS, ROUNDS = 100, 3


def milliseconds(work, given):
    started = time.process_time()
    work(given)
    return 1000 * (time.process_time() - started)


def frame_of(data, user):
    own = data.train.of_users(np.array([user]))
    columns = {"item": data.items.array[own.items], "rating": data.scale.points[own.levels]}
    times = {} if own.columns.times is None else {"time": own.columns.times}
    return pd.DataFrame({"user": "new", **columns, **times})


def main(path, factors="30"):
    data = ordrec_cli.load_ratings(path)
    counts = data.train.counts
    users = [*np.random.default_rng(0).choice(np.flatnonzero(counts), USERS), counts.argmax()]
    models = {
        name: ordrec_cli.fit(data, name, factors=int(factors), epochs=20, threads=1)
        for name in ("bayes-ordrec", "ordrec")
    }
    found = {}
    for user in users:
        frame, contenders = frame_of(data, user), {}
        pairs = dict(zip(frame["item"], frame["rating"], strict=True))
        for name, model in models.items():
            contenders[f"{name}, dict"] = partial(milliseconds, model.fold_in_user, pairs)
            contenders[f"{name}, frame"] = partial(milliseconds, model.fold_in, frame)
        for name, times in take_turns(contenders, ROUNDS).items():
            found.setdefault(name, []).append(statistics.median(times))
    print(f"Processor time in ms: the median user, the 95th centile, and {counts.max():,} ratings")
    for name, (*usual, heaviest) in found.items():
        print(f"{name}: {np.median(usual):.1f}, {np.quantile(usual, 0.95):.1f}, {heaviest:.1f}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main(*sys.argv[1:])
