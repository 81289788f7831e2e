"""An update against a new fit: accuracy after one update and after ten in a row, and time.

python benchmarks/updating.py accuracy DATA.h5|simulated [validation|test] [MODEL,...]
python benchmarks/updating.py time [SCALE] [MODEL,...]

A twentieth of the users, a twentieth of the items and a tenth of the other training ratings are
held back. The time is for 1% of new ratings, on the simulated Netflix set. All on one thread.
It is also given for the update that finds all of the ranker's eigenvectors again.
"""

import logging
import sys
import time
from dataclasses import replace
from unittest.mock import patch

import numpy as np

import ordrec_cli
from ordrec_cli.data.columns import RatingColumns
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.simulation import simulate_dataset

MODELS = "ordrec,svdpp,multimf,rbm,biases"


def only(data, rows):
    nothing = Ratings.empty(len(data.users))
    return replace(data, train=data.train.where(rows), validation=nothing, test=nothing)


def held_back(data):
    """The update, from 0 to 9, in which each training rating arrives, or else −1."""
    random, train = np.random.default_rng(0), data.train

    def draw(count, share):
        return np.where(random.random(count) < share, random.integers(10, size=count), -1)

    users, items = draw(len(data.users), 0.05), draw(len(data.items), 0.05)
    owners = np.maximum(users[train.users], items[train.items])
    return np.where(owners >= 0, owners, draw(len(train), 0.1))


def accuracy(path, split="test", models=MODELS):
    simulated = path == "simulated"
    data = simulate_dataset("netflix", 0.008) if simulated else ordrec_cli.load_ratings(path)
    turns = held_back(data)
    first = replace(data, train=data.train.where(turns < 0))
    print("model: RMSE and NDCG@10 before, after a new fit, one update and ten updates")
    for name in models.split(","):
        before = stepwise = ordrec_cli.fit(first, name, threads=1)
        for turn in range(10):
            stepwise = stepwise.update(only(data, turns == turn), data=first)
        at_once = before.update(only(data, turns >= 0), data=first)
        scores = [
            model.evaluate(data, split, metrics=["rmse", "ndcg@10"]).values()
            for model in (before, ordrec_cli.fit(data, name, threads=1), at_once, stepwise)
        ]
        print(name, *(f"| {rmse:.4f} {ndcg:.4f}" for rmse, ndcg in scores), flush=True)


def timing(scale="0.05", models="ordrec"):
    data, random = simulate_dataset("netflix", float(scale)), np.random.default_rng(0)
    times = random.integers(10**9, size=len(data.train), dtype=np.uint32)
    data = replace(data, train=replace(data.train, columns=RatingColumns(times)))
    new = random.random(len(data.train)) < 0.01
    first, later = replace(data, train=data.train.where(~new)), only(data, new)
    print(f"SIMULATED netflix, {len(data.train):,} ratings; seconds of processor time")
    for name in models.split(","):
        model, fit = timed(ordrec_cli.fit, first, name, threads=1)
        updated, usual = timed(model.update, later, data=first)
        with patch("ordrec_cli.training.updating.FEW_RATINGS", len(data.train)):
            _, whole = timed(model.update, later, data=first)
        rmse = (one.evaluate(data, metrics="rmse")["rmse"] for one in (model, updated))
        print(
            f"{name}: fit {fit:.1f}, update {usual:.1f} (ratio {usual / fit:.2f}), with all "
            f"eigenvectors {whole:.1f} ({whole / fit:.2f}); "
            f"RMSE {' to '.join(f'{one:.4f}' for one in rmse)}",
            flush=True,
        )


def timed(function, *arguments, **options):
    started = time.process_time()
    return function(*arguments, **options), time.process_time() - started


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # the first model is scored on the whole data, on purpose
    {"accuracy": accuracy, "time": timing}[sys.argv[1]](*sys.argv[2:])
