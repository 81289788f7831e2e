"""How often `reproduce`'s 95% intervals hold the truth, and its tests raise a false alarm.

    python benchmarks/interval_coverage.py [REPEATS]

Each repeat draws new users for one planted catalogue, and measures equally good models on them with
the code that `reproduce` uses. A false alarm is a column in which any model is marked as worse than
the best. The truth is the mean figure of all the other repeats. Real fits get a quarter of them.
"""

import sys
from collections import defaultdict
from functools import partial

import numpy as np
from scipy.special import expit
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.folds import fold_of
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale
from ordrec_cli.evaluation.lists import LIST_METRICS, list_sums
from ordrec_cli.evaluation.metrics import METRICS
from ordrec_cli.evaluation.scoring import evaluate
from ordrec_cli.evaluation.slices import sums_on
from ordrec_cli.experiment.measures import Measures, estimate_metrics
from ordrec_cli.models import resolve_settings
from ordrec_cli.training.fitting import fit_model

ITEMS, TOP, LIKED = 200, 5, 3
SCALE, THRESHOLDS = Scale.of_numbers(range(1, 6)), np.array([-2.1, -0.7, 0.7, 2.1])
CATALOGUE = np.random.default_rng(0).normal(0, (1.5, 0.8, 0.8), (ITEMS, 3))
LISTS = [f"{kind}@{TOP}" for kind in LIST_METRICS]
BIASES = {"model": "biases"}


def planted(random, count, spread=0.7, usual=10):
    """Ratings, and every pair's true score. The users' numbers of ratings are log-normal."""
    tastes = np.column_stack([np.ones(count), random.normal(0, 0.8, (count, 2))])
    scores = tastes @ CATALOGUE.T + random.normal(size=(count, 1))
    activity = usual * random.lognormal(0, spread, (count, 1))
    users, items = np.nonzero(random.random((count, ITEMS)) < activity / ITEMS)
    noise = random.logistic(size=len(users)) * random.lognormal(0, 0.4, count)[users]
    levels = np.digitize(scores[users, items] + noise, THRESHOLDS)
    return Ratings.group(users, items, levels, count), scores


def guessed(random, scores, luck):
    """A model's scores, with errors by pair and by user. A seed's `luck` scales them all."""
    errors = random.normal(0, 0.7, scores.shape) + random.normal(0, 0.3, (len(scores), 1))
    return scores + errors * random.lognormal(0, luck)


def of_ratings(truth, scores, sliced=False):
    own = scores[truth.users, truth.items]
    probabilities = np.diff(expit(THRESHOLDS - own[:, None]), prepend=0, append=1)
    prediction = Prediction(probabilities @ SCALE.points, own, probabilities)
    if sliced:  # a tenth of the items, as in a slice of cold ones
        return sums_on(truth.items < ITEMS // 10, truth, prediction, SCALE, [*METRICS])
    return {name: metric.sums(truth, prediction, SCALE) for name, metric in METRICS.items()}


def of_lists(truth, scores):
    users, ranks = np.divmod(np.arange(len(scores) * TOP), TOP)
    block = users, ranks + 1, np.argsort(-scores)[:, :TOP].ravel()
    return list_sums([block], LISTS, truth, SCALE, LIKED, np.arange(ITEMS))


def guessing(random, measure, users, models, spread=0.7, seeds=1):
    """[model][seed][fold] of models that know the true scores, but for their own errors."""
    truth, scores = planted(random, users, spread)
    return [
        [[measure(truth, guessed(random, scores, 0.1 * (seeds > 1)))] for _ in range(seeds)]
        for _ in range(models)
    ]


def fitting(random, users, models, folds, seeds=1, epochs=15):
    """The same from real fits. Models differ in their seeds or, with one seed, in added noise."""
    ids = (IdMap(list(map(str, range(count)))) for count in (users, ITEMS))
    empty = Ratings.empty(users)
    data = Dataset(*ids, SCALE, planted(random, users, usual=60)[0], empty, empty)
    parts = [fold_of(data, folds, fold + 1, 0) for fold in range(folds)]

    def fitted(part, model):
        settings = resolve_settings(model | {"seed": int(random.integers(1 << 30))})
        options = {"epochs": settings.epochs, "fit_on": "train+validation"}
        return evaluate(fit_model(part, settings, **options, threads=1), part, threads=1)

    def noisy(part, plain):
        scores = plain + random.normal(0, 0.1, len(plain))
        prediction = Prediction(scores, scores)
        return {name: METRICS[name].sums(part.test, prediction, SCALE) for name in ("rmse", "fcp")}

    if seeds > 1:
        svdpp = {"model": "svdpp", "factors": 2, "epochs": epochs}
        return [
            [[fitted(part, svdpp).sums for part in parts] for _ in range(seeds)]
            for _ in range(models)
        ]
    plain = [fitted(part, BIASES).prediction.expected for part in parts]
    return [[list(map(noisy, parts, plain))] for _ in range(models)]


accuracy, lists = partial(guessing, measure=of_ratings), partial(guessing, measure=of_lists)
slices = partial(guessing, measure=partial(of_ratings, sliced=True))
DESIGNS = {
    "Accuracy": partial(accuracy, users=300, models=2),
    "Accuracy, many models": partial(accuracy, users=100, models=12),
    "Accuracy, few users": partial(accuracy, users=15, models=5),
    "Accuracy, a few very active users": partial(accuracy, users=100, models=5, spread=1.5),
    "A slice": partial(slices, users=100, models=5),
    "Top-K lists": partial(lists, users=200, models=5),
    "Top-K lists, few users": partial(lists, users=30, models=5),
    "2 seeds": partial(accuracy, users=100, models=3, seeds=2),
    "5 seeds": partial(accuracy, users=100, models=3, seeds=5),
    "5 folds, real fits": partial(fitting, users=150, models=5, folds=5),
    "2 folds and 2 seeds, real fits": partial(fitting, users=100, models=3, folds=2, seeds=2),
    "The same, barely trained": partial(fitting, users=100, models=3, folds=2, seeds=2, epochs=3),
}


def rates(design, repeats):
    """By metric: the shares of false alarms, and of intervals that hold the truth."""
    columns, alarms, covered = defaultdict(list), {}, {}
    for number in range(repeats // 4 if design.func is fitting else repeats):
        cells = {
            (str(row), 0): [list(map(Measures, folds)) for folds in runs]
            for row, runs in enumerate(design(np.random.default_rng(number + 1)))
        }
        rows = list(estimate_metrics(cells, LISTS).values())
        for name in rows[0]:
            columns[name].append([row[name] for row in rows if name in row])
    for name, found in columns.items():
        tests = [[one.p_value for one in column if one.p_value] for column in found]
        if any(tests):
            alarms[name] = np.mean([min(column, default=1) < 0.05 for column in tests])
        value, low, high = np.array([(one.value, one.low, one.high) for one, *_ in found], float).T
        truth = (value.sum() - value) / (len(value) - 1)
        if (given := ~np.isnan(low)).any():
            covered[name] = np.mean(((low <= truth) & (truth <= high))[given])
    return alarms, covered


def summary(by_metric):
    shares = 100 * np.array(list(by_metric.values()))
    return f"{shares.mean():.1f}% ({shares.min():.1f}–{shares.max():.1f})"


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if sys.argv[1:] else 400
    with threadpool_limits(1):
        lines = [
            [
                title,
                one.keywords["users"],
                one.keywords["models"],
                *map(summary, rates(one, repeats)),
            ]
            for title, one in DESIGNS.items()
        ]
    print(tabulate(lines, ["Table", "Users", "Models", "False alarms", "Covered"], "github"))
