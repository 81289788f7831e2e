"""Accuracy, or training time, beside myFM and Surprise, on real ratings and the same splits.

    python benchmarks/versus_peers.py movielens-small insteval movietweetings=PATH jester=PATH

With --speed SWEEPS first, it only times myFM and Bayesian OrdRec, in turn, at equal rank.
Every model is fitted on train and validation. Ours are saved and loaded again before they predict.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import myfm
import numpy as np
import pandas as pd
import surprise
from scipy import sparse
from tabulate import tabulate
from timing import shipped_data

import ordrec_cli
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.query import Query
from ordrec_cli.evaluation.metrics import METRICS
from ordrec_cli.experiment.uncertainty import compare
from ordrec_cli.report.table import figure
from ordrec_cli.training.epochs import training_set

THREADS, RANK, SWEEPS = 2, 10, 300
MYFM = f"myFM, rank {RANK}"
OURS = {
    f"Bayesian OrdRec, f = {RANK}": {"model": "bayes-ordrec", "factors": RANK, "epochs": SWEEPS},
    "Bayesian OrdRec, defaults": {"model": "bayes-ordrec"},
    "OrdRec, defaults": {"model": "ordrec"},
}


def fit_ours(data, settings):
    started = time.perf_counter()
    model = ordrec_cli.fit(data, fit_on="train+validation", threads=THREADS, **settings)
    seconds = time.perf_counter() - started
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.h5"))
        return ordrec_cli.load(path).trained.model.predict(Query.of(data.test), THREADS), seconds


def fit_myfm(data, ratings, sweeps=SWEEPS):
    """Each side is its one-hot id and the normalised set of the other side's ids."""
    shape = len(data.users), len(data.items)
    rated = sparse.csr_matrix((np.ones(len(ratings)), ratings.items, ratings.offsets), shape)
    sides = []
    for links in (rated, rated.T.tocsr()):
        norms = sparse.diags(np.maximum(np.diff(links.indptr), 1) ** -0.5)
        sides.append(sparse.hstack([sparse.identity(links.shape[0]), norms @ links], format="csr"))

    def blocks(split):
        return list(map(myfm.RelationBlock, (split.users, split.items), sides))

    started = time.perf_counter()
    model = myfm.MyFMOrderedProbit(rank=RANK).fit(
        None,
        ratings.levels.astype(int),
        X_rel=blocks(ratings),
        n_iter=sweeps,
        n_kept_samples=sweeps - 20,
        group_shapes=[*shape, *reversed(shape)],
    )
    seconds = time.perf_counter() - started
    probabilities = np.maximum(model.predict_proba(None, X_rel=blocks(data.test)), 1e-9)
    return Prediction.of(probabilities, data.scale, data.scale.points), seconds


def fit_surprise(data, ratings, algorithm):
    points = data.scale.points
    frame = pd.DataFrame({"u": ratings.users, "i": ratings.items, "r": points[ratings.levels]})
    reader = surprise.Reader(rating_scale=(points[0], points[-1]))
    trainset = surprise.Dataset.load_from_df(frame, reader).build_full_trainset()
    algorithm.fit(trainset)
    pairs = zip(data.test.users.tolist(), data.test.items.tolist(), strict=True)
    scores = np.array([algorithm.predict(*pair, clip=False).est for pair in pairs])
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
                row[-1] += f" ({side}, p = {pair[title].p_value or pair[MYFM].p_value:.3f})"
    headers = [name, "RMSE (against myFM)", "FCP", "NLL"]
    print(tabulate(rows.values(), headers, tablefmt="github", disable_numparse=True), flush=True)


def accuracy(name, data, ratings):
    runs = {title: fit_ours(data, settings)[0] for title, settings in OURS.items()}
    runs[MYFM] = fit_myfm(data, ratings)[0]
    for title, algorithm in {
        "Surprise SVD, defaults": surprise.SVD(random_state=0),
        "Surprise SVD++, defaults": surprise.SVDpp(random_state=0, cache_ratings=True),
    }.items():
        runs[title] = fit_surprise(data, ratings, algorithm)
    report(name, data, runs)


def speed(name, data, ratings, sweeps):
    ours = fit_ours(data, {"model": "bayes-ordrec", "factors": RANK, "epochs": sweeps})[1]
    theirs = fit_myfm(data, ratings, sweeps)[1]
    print(f"{name}: {ours:.2f} s; myFM takes {theirs / ours:.1f} times as long", flush=True)


if __name__ == "__main__":
    words, measure = sys.argv[1:], accuracy
    if words[:1] == ["--speed"]:
        words, measure = words[2:], partial(speed, sweeps=int(words[1]))
    for word in words or sys.exit(__doc__):
        name, _, path = word.partition("=")
        data = shipped_data(name, Path(path) if path else None)
        measure(name, data, training_set(data, "train+validation").ratings)
