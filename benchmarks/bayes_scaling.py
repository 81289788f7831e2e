"""Bayesian OrdRec's cost per rating and peak memory, on 1 and 10 million simulated ratings.

    python benchmarks/bayes_scaling.py [THREADS]

Sweeps are timed on the ratings alone, and with invented times, context and item attributes.
The compact form's size does not depend on the sweeps, so a short run's memory is a full run's.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from features_scaling import with_features
from timing import epochs_of, ratios, run_ordrec, spread, started_model, take_turns

from ordrec_cli.data.columns import Column, RatingColumns
from ordrec_cli.simulation import simulate_dataset
from ordrec_cli.store.data import save_data

WARM_UP, ROUNDS = 20, 9
USES = {"ratings alone": "none", "everything": "time,attributes,context"}


def with_everything(data):
    """A day's ratings spread over a quarter of an hour, and each has one of three devices."""
    data, random = with_features(data), np.random.default_rng(1)
    times = data.train.columns.times + random.integers(900, size=len(data.train), dtype=np.uint32)
    device = Column("category", random.integers(3, size=len(times), dtype=np.int32), tuple("abc"))
    return replace(
        data, train=replace(data.train, columns=RatingColumns(times, {"device": device}))
    )


def main(threads: str = "2") -> None:
    sets = [simulate_dataset("netflix", scale) for scale in (0.0101, 0.101)]
    sweeps = {
        (name, len(data.train)): epochs_of(
            started_model(data, model="bayes-ordrec", use=use), int(threads)
        )
        for data in map(with_everything, sets)
        for name, use in USES.items()
    }
    take_turns(sweeps, WARM_UP)
    seconds = take_turns(sweeps, ROUNDS)
    sizes = [len(data.train) for data in sets]
    for name in USES:
        small, large = ([1e9 * t / size for t in seconds[name, size]] for size in sizes)
        print(f"With {name}, ns per rating and sweep:")
        print(f"  {spread(small, 0)} at 1 million, {spread(large, 0)} at 10")
        print(f"  Their ratio: {spread(ratios(large, small), 2)}")
    for size in sizes:
        ratio = ratios(seconds["everything", size], seconds["ratings alone", size])
        print(f"Everything ÷ ratings alone, on {size:,} ratings: {spread(ratio, 2)}")
    del sweeps
    with tempfile.TemporaryDirectory() as folder:
        save_data(sets[1], path := Path(folder, "data.h5"))
        short = ("--model", "bayes-ordrec", "--epochs", 130, "--set", "burn_in=0")
        whole, peak = run_ordrec("train", path, "-o", Path(folder, "model.h5"), *short)
    print(
        f"`train` on {len(sets[1].train):,} ratings, 130 sweeps: {whole:.0f} s, {peak / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
