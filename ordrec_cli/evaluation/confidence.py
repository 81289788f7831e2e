"""The paper's section 7: how well does each measure of confidence foretell a large error?"""

from dataclasses import dataclass

import numpy as np

from ordrec_cli._kernels.openmp import keeping_cores
from ordrec_cli.data.arrays import Array, chunks
from ordrec_cli.data.prediction import entropy, miss_probability, spread
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.evaluation.metrics import in_buckets
from ordrec_cli.system.late import special

TRADITIONAL = ("user_support", "user_stdev", "item_support", "item_stdev")
DISTRIBUTIONAL = ("stdev", "max_probability", "entropy", "gini")
MISS = "miss_probability"  # the one classifier beyond the paper
CLASSIFIERS: dict[str, tuple[str, ...]] = {
    "constant": (),
    **{name: (name,) for name in TRADITIONAL},
    "all_traditional": TRADITIONAL,
    **{name: (name,) for name in DISTRIBUTIONAL},
    "all": TRADITIONAL + DISTRIBUTIONAL,
    MISS: (MISS,),
}
ROC_POINTS = 51
KEPT_SHARES = np.linspace(0.05, 1, 20)
EPSILON = np.finfo(np.float64).eps  # keeps a probability from 0 and 1, so that its log is finite

Sums = dict[str, Array]  # by classifier: [bucket of users, numerator and denominator]


@dataclass(frozen=True)
class ClassifierScore:
    log_likelihood: float
    auc: float
    true_positive_rates: list[float]  # at evenly spaced false positive rates from 0 to 1
    kept_rmse: list[float]  # of the most confident predictions, at each of KEPT_SHARES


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
    points: Array,
    margin: float = 1,
    seed: int = 0,
) -> tuple[Confidence, Sums, Sums]:
    """Fit the classifiers on a random two thirds of the test ratings, and score the rest.

    An error is large when the expected level misses the true one by more than `margin` positions.
    The RMSE is in the scale's `points`. The sums are those of the log loss and of the AUC.
    """
    positions = np.arange(probabilities.shape[1])
    expected = probabilities @ positions
    large = np.abs(expected - test.levels) > margin
    learning = np.random.default_rng(seed).permutation(len(test)) < 2 * len(test) // 3
    if any(len(np.unique(large[part])) < 2 for part in (learning, ~learning)):
        return Confidence(margin, float(large.mean()), {}), {}, {}
    columns = features(fitted, test, probabilities, item_count)
    miss = miss_probability(probabilities, positions, expected, margin)
    columns[MISS] = special.logit(miss.clip(EPSILON, 1 - EPSILON))
    users, truth = test.users[~learning], large[~learning]
    squared_errors = np.square(probabilities @ points - points[test.levels])[~learning]
    scores, losses, aucs = {}, {}, {}
    for name, chosen in CLASSIFIERS.items():
        chance = _classify([columns[feature] for feature in chosen], large, learning)
        losses[name] = log_loss_sums(users, truth, chance)
        aucs[name] = auc_sums(users, truth, chance)
        scores[name] = ClassifierScore(
            -_value(losses[name]),
            _value(aucs[name]),
            _true_positive_rates(truth, chance),
            kept_rmse(squared_errors, chance),
        )
    return Confidence(margin, float(large.mean()), scores), losses, aucs


def _classify(columns: list[Array], large: Array, learning: Array) -> Array:
    """The chance of a large error, for each rating that is not learned from."""
    # scikit-learn takes a second to import, and only this function needs it.
    with keeping_cores():
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

    if not columns:
        return np.full(np.count_nonzero(~learning), large[learning].mean())
    table = np.stack(columns, axis=1)
    regression = LogisticRegression(max_iter=1000)
    # Almost no penalty. scikit-learn 1.10 replaces C by its inverse.
    weak = {"alpha": 1e-4} if "alpha" in regression.get_params() else {"C": 1e4}
    classifier = make_pipeline(StandardScaler(), regression.set_params(**weak))
    classifier.fit(table[learning], large[learning])
    return np.asarray(classifier.predict_proba(table[~learning])[:, 1])


def log_loss_sums(users: Array, truth: Array, chance: Array) -> Array:
    losses = -np.log(np.where(truth, chance, 1 - chance).clip(EPSILON, 1 - EPSILON))
    return in_buckets(np.bincount(users, losses), np.bincount(users))


def auc_sums(users: Array, truth: Array, chance: Array) -> Array:
    """The AUC as a weighted mean over ratings, which is right to first order in users' weights.

    A rating's placement V (DeLong's) is the share of the other class that it is rightly ordered
    against, with a tie as half. The AUC is the mean of V in either class, and a resample moves it
    by the sum of what it moves the two means. So it is the mean of 2V − AUC, where each class has
    half of the weight.
    """
    ranks, positives, negatives = _classes_by_chance(truth, chance)
    below = (negatives.cumsum() - negatives / 2) / negatives.sum()
    above = 1 - (positives.cumsum() - positives / 2) / positives.sum()
    placements = np.where(truth, below[ranks], above[ranks])
    weights = np.where(truth, 1 / positives.sum(), 1 / negatives.sum())
    terms = weights * (2 * placements - placements[truth].mean())
    return in_buckets(np.bincount(users, terms), np.bincount(users, weights))


def kept_rmse(squared_errors: Array, chance: Array) -> list[float]:
    """At each of KEPT_SHARES, lowest chance first. Tied predictions are each kept in part."""
    _, ranks, counts = np.unique(chance, return_inverse=True, return_counts=True)
    kept = KEPT_SHARES * len(chance)
    totals = np.interp(kept, _running(counts), _running(np.bincount(ranks, squared_errors)))
    return list(np.sqrt(totals / kept).tolist())


def _true_positive_rates(truth: Array, chance: Array) -> list[float]:
    _, *classes = _classes_by_chance(truth, chance)
    true_rates, false_rates = (_running(counts[::-1]) / counts.sum() for counts in classes)
    return list(np.interp(np.linspace(0, 1, ROC_POINTS), false_rates, true_rates).tolist())


def _classes_by_chance(truth: Array, chance: Array) -> tuple[Array, Array, Array]:
    """Each rating's rank among the distinct chances, and each rank's large and small errors."""
    ranks = np.unique(chance, return_inverse=True)[1]
    return ranks, np.bincount(ranks, truth), np.bincount(ranks, ~truth)


def _running(values: Array) -> Array:
    return np.concatenate([[0], values.cumsum()])


def _value(sums: Array) -> float:
    numerator, denominator = sums.sum(axis=0)
    return float(numerator / denominator)
