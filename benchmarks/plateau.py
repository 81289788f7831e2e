"""Whether training with the defaults stops too soon, on a grid of planted ratings.

    python benchmarks/plateau.py [MODEL...]

A rating is round(3.4 + 0.6·b_i + 0.3·b_u + signal·p_u·q_i + 0.5·noise), clipped to 1 to 5, with
every term standard normal. Each run's validation RMSE is divided by that of `patience=50`.
"""

import itertools
import sys

import numpy as np
from tabulate import tabulate

import ordrec_cli

RANKS = 1, 4, 10
SIGNALS = 0.25, 0.8
SHAPES = (2500, 1000, 0.01), (1000, 700, 0.04), (800, 300, 0.1), (400, 250, 0.3)  # with density
RULES = {"default": {}, "patience=6": {"patience": 6}}


def planted(users, items, density, rank, signal, seed):
    random = np.random.default_rng(seed)
    who, what = np.nonzero(random.random((users, items)) < density)
    p, q = random.normal(size=(users, rank + 1))[who], random.normal(size=(items, rank + 1))[what]
    score = 3.4 + 0.6 * q[:, 0] + 0.3 * p[:, 0] + signal * np.sum(p[:, 1:] * q[:, 1:], axis=1)
    ratings = np.round(score + 0.5 * random.normal(size=len(who))).clip(1, 5)
    return ordrec_cli.load_ratings((who, what, ratings))


def curve(data, **settings):
    return ordrec_cli.fit(data, threads=1, **settings).trained.training.validation


def main(models):
    results = {(model, rule): [] for model in models for rule in RULES}
    for seed, (shape, rank, signal) in enumerate(itertools.product(SHAPES, RANKS, SIGNALS)):
        data = planted(*shape, rank, signal, seed)
        case = f"rank {rank}, density {shape[2]:.0%}, signal {signal}"
        for model in models:
            patient = min(curve(data, model=model, patience=50))
            for rule, settings in RULES.items():
                scores = curve(data, model=model, **settings)
                results[model, rule].append((min(scores) / patient, case, len(scores)))
    rows = []
    for names, runs in results.items():
        ratios, _, epochs = zip(*runs, strict=True)
        behind = f"{sum(ratio > 1.02 for ratio in ratios)} of {len(runs)}"
        rows.append([*names, *max(runs)[:2], behind, round(np.mean(epochs))])
    headers = ["Model", "Rule", "Worst ratio", "Where", "Over 2% behind", "Mean epochs"]
    print(tabulate(rows, headers, tablefmt="github", floatfmt=".3f"))


if __name__ == "__main__":
    main(sys.argv[1:] or ["ordrec", "svdpp"])
