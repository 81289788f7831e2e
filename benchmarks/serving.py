"""Top-10 lists beside a bare matrix product and `argpartition`, for every user.

OrdRec with f = 50, on 100,000 simulated users and Netflix's 17,770 items.
"""

import tempfile
from pathlib import Path

import numpy as np
from timing import ratios, run_ordrec, spread, take_turns, timed

import ordrec_cli
from ordrec_cli.simulation import simulate_dataset

USERS, TOP, BLOCK, ROUNDS = 100_000, 10, 256, 3


def main() -> None:
    data = simulate_dataset("netflix", USERS / 480_189, items=17_770)
    model = ordrec_cli.fit(data, epochs=20)
    parameters = model.trained.model.parameters
    users, items = (parameters[name].copy() for name in ("user_vectors", "item_factors"))

    def bare() -> None:
        for first in range(0, len(users), BLOCK):
            np.argpartition(users[first : first + BLOCK] @ items.T, -TOP)[:, -TOP:]

    def lists(rank: str):
        return timed(lambda: sum(1 for _ in model.recommend_blocks(top=TOP, rank=rank)))

    contenders = {"bare": timed(bare), "expected": lists("expected"), "best": lists("best")}
    seconds = take_turns(contenders, ROUNDS)
    for rank, other in (("expected", "bare"), ("best", "expected")):
        print(f"{len(users):,} SIMULATED users, by {rank}: {spread(seconds[rank], 1)} s")
        print(f"÷ {other}: {spread(ratios(seconds[rank], seconds[other]), 2)}")

    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.h5"))
        whole, peak = run_ordrec("recommend", path, "--all", "-o", Path(folder, "top.csv"))
    print(f"The whole command, with loading and CSV: {whole:.1f} s and {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
