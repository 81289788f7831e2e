"""The paper's section 7: how well does each measure of confidence foretell a large error?"""

from dataclasses import dataclass

import numpy as np

from ordrec_cli._kernels.openmp import keeping_cores
from ordrec_cli.data.arrays import Array, chunks
from ordrec_cli.data.prediction import entropy, spread
from ordrec_cli.data.ratings import Ratings

TRADITIONAL = ("user_support", "user_stdev", "item_support", "item_stdev")
DISTRIBUTIONAL = ("stdev", "max_probability", "entropy", "gini")
CLASSIFIERS: dict[str, tuple[str, ...]] = {
    "constant": (),
    **{name: (name,) for name in TRADITIONAL},
    "all_traditional": TRADITIONAL,
    **{name: (name,) for name in DISTRIBUTIONAL},
    "all": TRADITIONAL + DISTRIBUTIONAL,
}
ROC_POINTS = 51


@dataclass(frozen=True)
class ClassifierScore:
    log_likelihood: float
    auc: float
    true_positive_rates: list[float]  # at evenly spaced false positive rates from 0 to 1


@dataclass(frozen=True)
class Confidence:
    margin: float
    large_error_rate: float
    classifiers: dict[str, ClassifierScore]  # empty if the errors are all large or all small


def features(
    fitted: list[Ratings], test: Ratings, probabilities: Array, item_count: int
) -> dict[str, Array]:
    """The eight features of each test rating, with ratings counted in level positions."""
    by_user, by_item = np.zeros((3, test.user_count)), np.zeros((3, item_count))
    for ratings in fitted:
        users = ratings.users
        for part in chunks(len(ratings)):
            for power in range(3):
                weights = ratings.levels[part].astype(np.float64) ** power
                by_user[power] += np.bincount(users[part], weights, test.user_count)
                by_item[power] += np.bincount(ratings.items[part], weights, item_count)
    return {
        "user_support": np.log1p(by_user[0])[test.users],
        "user_stdev": _stdev(by_user)[test.users],
        "item_support": np.log1p(by_item[0])[test.items],
        "item_stdev": _stdev(by_item)[test.items],
        "stdev": spread(probabilities, np.arange(probabilities.shape[1], dtype=np.float64)),
        "max_probability": probabilities.max(axis=1),
        "entropy": entropy(probabilities),
        "gini": 1 - np.square(probabilities).sum(axis=1),
    }


def _stdev(moments: Array) -> Array:
    """From sums of the powers 0, 1 and 2. With under two ratings it is the others' average."""
    counts = np.maximum(moments[0], 1)
    stdev = np.sqrt(np.maximum(moments[2] / counts - (moments[1] / counts) ** 2, 0))
    measured = counts > 1
    return np.where(measured, stdev, stdev[measured].mean() if measured.any() else 0)


def assess_confidence(
    fitted: list[Ratings],
    test: Ratings,
    probabilities: Array,
    item_count: int,
    margin: float = 1,
    seed: int = 0,
) -> Confidence:
    """Fit the eleven classifiers on a random two thirds of the test ratings, and score the rest.

    An error is large when the expected level misses the true one by more than `margin` positions.
    """
    large = np.abs(probabilities @ np.arange(probabilities.shape[1]) - test.levels) > margin
    learning = np.random.default_rng(seed).permutation(len(test)) < 2 * len(test) // 3
    if any(len(np.unique(large[part])) < 2 for part in (learning, ~learning)):
        return Confidence(margin, float(large.mean()), {})
    columns = features(fitted, test, probabilities, item_count)
    scores = {
        name: _classify([columns[feature] for feature in chosen], large, learning)
        for name, chosen in CLASSIFIERS.items()
    }
    return Confidence(margin, float(large.mean()), scores)


def _classify(columns: list[Array], large: Array, learning: Array) -> ClassifierScore:
    # scikit-learn takes a second to import, and only this function needs it.
    with keeping_cores():
        from sklearn.linear_model import LogisticRegression
        from sklearn.metrics import auc, log_loss, roc_curve
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

    truth = large[~learning]
    if columns:
        table = np.stack(columns, axis=1)
        regression = LogisticRegression(max_iter=1000)
        # Almost no penalty. scikit-learn 1.10 replaces C by its inverse.
        weak = {"alpha": 1e-4} if "alpha" in regression.get_params() else {"C": 1e4}
        classifier = make_pipeline(StandardScaler(), regression.set_params(**weak))
        chance = classifier.fit(table[learning], large[learning]).predict_proba(table[~learning])[
            :, 1
        ]
    else:
        chance = np.full(len(truth), large[learning].mean())
    false_rates, true_rates, _ = roc_curve(truth, chance)
    curve = np.interp(np.linspace(0, 1, ROC_POINTS), false_rates, true_rates)
    return ClassifierScore(
        -float(log_loss(truth, chance)), float(auc(false_rates, true_rates)), curve.tolist()
    )
