"""Test accuracy of learned level weights, fold-in and calibration, on real ratings.

python benchmarks/distributions.py [EXPERIMENT...]      default: movielens-small insteval
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import surprise
from scipy.optimize import minimize
from scipy.special import ndtr
from timing import shipped_data

import ordrec_cli
from ordrec_cli.data.prediction import Prediction, weighted
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale
from ordrec_cli.evaluation.metrics import METRICS

MODELS = ("ordrec", "multimf", "rbm")
FOLDS = 10


def frame(data, split):
    ids = {"user": data.users.array[split.users], "item": data.items.array[split.items]}
    return pd.DataFrame(ids | {"rating": data.scale.points[split.levels]})


def level_weights(data):
    lettered = replace(data, scale=Scale(tuple("ABCDEFGHIJK"[: len(data.scale)])))
    for name in MODELS:
        model = ordrec_cli.fit(lettered, name)
        probabilities = model.trained.model.predict(Query.of(data.test), 1).probabilities
        expected = weighted(probabilities, data.scale.points)
        by_rating = METRICS["fcp"](data.test, Prediction(expected, expected), data.scale)
        by_weights = model.evaluate(lettered)["fcp"]
        print(f"  {name}: FCP {by_weights:.2%} by weights, {by_rating:.2%} by rating")


def fold_in(data):
    """Each tenth of the users is left out of training in turn, and then folded in."""
    known, test = frame(data, data.train), frame(data, data.test)
    for name in (*MODELS, "svdpp"):
        whole, folded = ordrec_cli.fit(data, name), np.zeros(len(test))
        for fold in range(FOLDS):
            kept, asked = data.train.users % FOLDS != fold, data.test.users % FOLDS == fold
            rows = (
                column[kept] for column in (data.train.users, data.train.items, data.train.levels)
            )
            others = replace(data, train=Ratings.group(*rows, len(data.users)))
            model = ordrec_cli.fit(others, name, epochs=whole.trained.training.epochs)
            folded[asked] = model.fold_in(known[~kept]).predict(test.user[asked], test.item[asked])
        errors = folded - test.rating, whole.predict(test.user, test.item) - test.rating
        print(
            "  {}: RMSE {:.4f} folded in, {:.4f} trained in".format(
                name, *np.sqrt(np.mean(np.square(errors), 1))
            )
        )


def calibration(data):
    """Surprise trains on train. Both wrappers learn from its scores on validation."""
    points, (known, held_out, test) = (
        data.scale.points,
        (frame(data, s) for s in data.splits.values()),
    )
    reader = surprise.Reader(rating_scale=(points[0], points[-1]))
    svd = surprise.SVD(random_state=0).fit(
        surprise.Dataset.load_from_df(known, reader).build_full_trainset()
    )
    for table in (held_out, test):
        table["score"] = [
            svd.predict(*pair).est for pair in zip(table.user, table.item, strict=True)
        ]
    probabilities = ordrec_cli.calibrate(held_out).predict_proba(test.user, test.score)
    calibrated = -np.log(probabilities[np.arange(len(test)), data.test.levels]).mean()
    edges = np.concatenate([[-np.inf], (points[1:] + points[:-1]) / 2, [np.inf]])

    def gaussian(fitted, table, levels):
        """A fitted shift, slope and width, with each level taking the mass nearest to it."""
        low, high = (
            ndtr((edges[levels + n] - fitted[0] - fitted[1] * table.score) / fitted[2])
            for n in (0, 1)
        )
        return -np.log(np.maximum(high - low, 1e-12)).mean()

    best = minimize(gaussian, [0, 1, 1], (held_out, data.validation.levels), "Nelder-Mead").x
    around = gaussian(best, test, data.test.levels)
    print(f"  Surprise SVD: NLL {calibrated:.4f} calibrated, {around:.4f} Gaussian")


if __name__ == "__main__":
    for experiment in sys.argv[1:] or ("movielens-small", "insteval"):
        print(experiment)
        for measure in (level_weights, fold_in, calibration):
            measure(shipped_data(experiment))
