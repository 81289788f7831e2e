"""Bayesian OrdRec's cost per rating and peak memory, on 1 and 10 million simulated ratings.

A short run keeps as many samples as the default cap allows, so its memory is a full run's.
"""

import tempfile
from pathlib import Path

from timing import epochs_of, ratios, run_ordrec, spread, started_model, take_turns

from ordrec_cli.simulation import simulate_dataset
from ordrec_cli.store.data import save_data

WARM_UP, ROUNDS, THREADS = 20, 9, 2


def main() -> None:
    sets = [simulate_dataset("netflix", scale) for scale in (0.0101, 0.101)]
    sweeps = {
        len(d.train): epochs_of(started_model(d, model="bayes-ordrec"), THREADS) for d in sets
    }
    take_turns(sweeps, WARM_UP)
    seconds = take_turns(sweeps, ROUNDS)
    small, large = ([1e9 * t / count for t in times] for count, times in seconds.items())
    print(f"ns per rating and sweep: {spread(small, 0)} at 1 million, {spread(large, 0)} at 10")
    print(f"Their ratio: {spread(ratios(large, small), 2)}")
    with tempfile.TemporaryDirectory() as folder:
        save_data(sets[1], path := Path(folder, "data.h5"))
        short = ("--model", "bayes-ordrec", "--epochs", 130, "--set", "burn_in=0")
        whole, peak = run_ordrec("train", path, "-o", Path(folder, "model.h5"), *short)
    print(
        f"`train` on {len(sets[1].train):,} ratings, 130 sweeps: {whole:.0f} s, {peak / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    main()
