"""Accuracy, or training time, beside myFM and Surprise, on real ratings and the same splits.

    python benchmarks/versus_peers.py movielens-small insteval movietweetings=PATH jester=PATH

With --speed SWEEPS first, it only times myFM and Bayesian OrdRec, in turn, at equal rank and on
one thread each.
Every model is fitted on train and validation. Ours are saved and loaded again before they predict.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import surprise
from fits import fit_myfm, fit_ours
from tabulate import tabulate
from threadpoolctl import threadpool_limits
from timing import shipped_data

from ordrec_cli.data.prediction import Prediction
from ordrec_cli.evaluation.metrics import METRICS
from ordrec_cli.experiment.uncertainty import compare
from ordrec_cli.report.table import figure
from ordrec_cli.training.epochs import training_set

THREADS, RANK, SWEEPS = 1, 10, 300
MYFM = f"myFM, rank {RANK}"
BAYES = {"model": "bayes-ordrec", "use": "none", "choice": "none"}  # as the peers, ratings alone
OURS = {
    f"Bayesian OrdRec, f = {RANK}": BAYES | {"factors": RANK, "epochs": SWEEPS},
    "Bayesian OrdRec, defaults": BAYES,
    "OrdRec, defaults": {"model": "ordrec", "choice": "none"},
}


def fit_surprise(data, ratings, algorithm):
    """Surprise's default rates suit ratings from 1 to 5, so a wider scale is mapped onto those."""
    points = data.scale.points
    unit = (points[-1] - points[0]) / 4 if points[-1] - points[0] > 5 else 1
    shift = points[0] - unit if unit > 1 else 0
    mapped = (points - shift) / unit
    frame = pd.DataFrame({"u": ratings.users, "i": ratings.items, "r": mapped[ratings.levels]})
    reader = surprise.Reader(rating_scale=(mapped[0], mapped[-1]))
    algorithm.fit(surprise.Dataset.load_from_df(frame, reader).build_full_trainset())
    pairs = zip(data.test.users.tolist(), data.test.items.tolist(), strict=True)
    scores = shift + unit * np.array([algorithm.predict(*pair, clip=False).est for pair in pairs])
    return Prediction(scores.clip(points[0], points[-1]), scores)


def report(name, data, runs):
    rows = {title: [title] for title in runs}
    for key in ("rmse", "fcp", "nll"):
        metric = METRICS[key]
        sums = {
            title: metric.sums(data.test, prediction, data.scale)[None]
            for title, prediction in runs.items()
            if prediction.probabilities is not None or not metric.needs_distribution
        }
        for title, row in rows.items():
            row.append(figure(key, metric.value(sums[title].sum((0, 1)))) if title in sums else "")
            if title in OURS:
                pair = compare(metric, {one: sums[one] for one in (title, MYFM)})
                side = "better" if pair[title].best else "worse"
                row[-1] += f" ({side}, p = {pair[title].p_value or pair[MYFM].p_value:.4f})"
    headers = [name, "RMSE (against myFM)", "FCP", "NLL"]
    print(tabulate(rows.values(), headers, tablefmt="github", disable_numparse=True), flush=True)


def accuracy(name, data, ratings):
    fits = {title: fit_ours(data, settings, THREADS) for title, settings in OURS.items()}
    fits[MYFM] = fit_myfm(data, ratings, RANK, SWEEPS)
    print("Processor seconds:", "; ".join(f"{title} {fit[1]:.1f}" for title, fit in fits.items()))
    runs = {title: fit[0] for title, fit in fits.items()}
    for title, algorithm in {
        "Surprise SVD, defaults": surprise.SVD(random_state=0),
        "Surprise SVD++, defaults": surprise.SVDpp(random_state=0, cache_ratings=True),
    }.items():
        runs[title] = fit_surprise(data, ratings, algorithm)
    report(name, data, runs)


def speed(name, data, ratings, sweeps):
    settings = BAYES | {"factors": RANK, "epochs": sweeps}
    with threadpool_limits(1):
        ours = fit_ours(data, settings, threads=1)[1]
        theirs = fit_myfm(data, ratings, RANK, sweeps)[1]
    print(f"{name}: {ours:.2f} s; myFM takes {theirs / ours:.1f} times as long", flush=True)


if __name__ == "__main__":
    words, measure = sys.argv[1:], accuracy
    if words[:1] == ["--speed"]:
        words, measure = words[2:], partial(speed, sweeps=int(words[1]))
    for word in words or sys.exit(__doc__):
        name, _, path = word.partition("=")
        data = shipped_data(name, Path(path) if path else None)
        measure(name, data, training_set(data, "train+validation").ratings)
