"""Milliseconds for one top-10 list in process, beside a bare product and `argpartition`.

    python benchmarks/latency.py [MODEL...]

Without models, it fits OrdRec and the blend on SIMULATED ratings of 20,000 and of 500,000 items.
Each call is for another user or item, on one thread.
"""

import sys
from collections.abc import Callable, Iterator

import numpy as np
from tabulate import tabulate
from threadpoolctl import threadpool_limits
from timing import timed

import ordrec_cli
from ordrec_cli.simulation import simulate_dataset

CALLS, ROUNDS, TOP, NEW_RATINGS, FACTORS = 500, 5, 10, 10, 50
SHAPES = [("netflix", 0.02, 20_000), ("ymusic2", 0.012, 500_000)]


def models() -> Iterator[ordrec_cli.Recommender]:
    yield from (ordrec_cli.load(path, threads=1) for path in sys.argv[1:])
    for name, scale, items in [] if sys.argv[1:] else SHAPES:
        fitted = ordrec_cli.fit(simulate_dataset(name, scale, items=items), epochs=20)
        yield ordrec_cli.Recommender(fitted.trained, threads=1)


def calls_of(model: ordrec_cli.Recommender) -> dict[str, Callable[[int], object]]:
    trained, random = model.trained, np.random.default_rng(0)
    users = random.choice(trained.users.array, CALLS)
    shares = trained.item_support[:-1] / trained.item_support.sum()
    items = random.choice(trained.items.array, (CALLS, NEW_RATINGS), p=shares).tolist()
    levels = random.choice(model.levels, (CALLS, NEW_RATINGS)).tolist()
    given = [dict(zip(*both, strict=True)) for both in zip(items, levels, strict=True)]
    given = given if len(model.levels) > 1 else items
    factors = random.standard_normal((len(trained.items), FACTORS), np.float32)
    return {
        "bare product": lambda n: np.argpartition(factors @ factors[n % len(factors)], -TOP),
        "known user": lambda n: model.recommend(users[n], TOP),
        "newcomer": lambda n: model.fold_in_user(given[n]).recommend(top=TOP),
        "similar": lambda n: model.similar(items[n][0], TOP),
    }


def main() -> None:
    for model in models():
        calls = calls_of(model)
        seconds = np.empty((ROUNDS + 1, len(calls), CALLS))
        with threadpool_limits(1):
            for turn in seconds:
                for row, call in zip(turn, calls.values(), strict=True):
                    row[:] = [timed(lambda n=n, call=call: call(n))() for n in range(CALLS)]
        times = 1000 * seconds[1:]  # the first round fills the caches
        medians, tails = np.median(times, axis=2), np.percentile(times, 99, axis=(0, 2))
        middle = np.median(medians, axis=0)
        columns = calls, middle, medians.min(axis=0), medians.max(axis=0), tails, middle / middle[0]
        headers = ["", "Median ms", "Best round", "Worst round", "99th percentile", "÷ bare"]
        print(model, tabulate(zip(*columns, strict=True), headers, "github", ".2f"), sep="\n")


if __name__ == "__main__":
    main()
