"""How often `reproduce`'s 95% intervals hold the truth, and its paired test raises a false alarm.

    python benchmarks/interval_coverage.py [REPEATS]

Each repeat draws new users for one planted catalogue, and goes through the folds, fits and
estimates that `reproduce` uses. The truth is the mean figure of all the other repeats.

The two models of a paired test are equally good. With seeds, they are one model with two sets of
seeds. Otherwise they are one model's predictions, with independent noise added to each.
"""

import sys

import numpy as np
from tabulate import tabulate

from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.folds import fold_of
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale
from ordrec_cli.evaluation.metrics import METRICS
from ordrec_cli.experiment.measures import Measures, estimate_metrics
from ordrec_cli.models import resolve_settings
from ordrec_cli.training.fitting import fit_and_score

USERS, ITEMS, LEVELS = 300, 60, 5
SHOWN = ("rmse", "fcp")
BIASES = {"model": "biases"}
SVDPP = {"model": "svdpp", "factors": 2, "epochs": 3}  # stopped while its seed still matters
DESIGNS = {  # the model, folds and seeds
    "One split": (BIASES, 1, 1),
    "5 folds": (BIASES, 5, 1),
    "5 seeds": (SVDPP, 1, 5),
    "3 folds, 3 seeds": (SVDPP, 3, 3),
}


def planted(random):
    """Users who differ in their tastes, their scales, their noise and how much they rate."""
    catalogue = np.random.default_rng(0).normal(0, (1.5, 0.8, 0.8), (ITEMS, 3))
    tastes = np.column_stack([np.ones(USERS), random.normal(0, 0.8, (USERS, 2))])
    users, items = np.nonzero(random.random((USERS, ITEMS)) < random.uniform(0.2, 0.8, (USERS, 1)))
    noise = random.logistic(size=len(users)) * random.lognormal(0, 0.4, USERS)[users]
    felt = (tastes @ catalogue.T)[users, items] + random.normal(size=USERS)[users] + noise
    ratings = Ratings.group(users, items, np.digitize(felt, [-2.1, -0.7, 0.7, 2.1]), USERS)
    ids = (IdMap(list(map(str, range(count)))) for count in (USERS, ITEMS))
    empty = Ratings.empty(USERS)
    return Dataset(*ids, Scale.of_numbers(range(1, LEVELS + 1)), ratings, empty, empty)


def predicted(data, model, seed):
    settings = resolve_settings(model | {"seed": seed})
    fit = fit_and_score(
        data, settings, epochs=settings.epochs, fit_on="train+validation", split="test", threads=1
    )
    return fit.evaluation.prediction


def measured(data, prediction):
    return Measures({name: METRICS[name].sums(data.test, prediction, data.scale) for name in SHOWN})


def repeat(number, model, folds, seeds):
    """By metric: the first model's estimate, and the p value of its test against the second."""
    random = np.random.default_rng(number + 1)
    data = planted(random)
    parts = [fold_of(data, folds if folds > 1 else 5, fold + 1, number) for fold in range(folds)]
    if seeds > 1:
        drawn = random.integers(1 << 30, size=(2, seeds)).tolist()
        rows = [[[predicted(one, model, s) for one in parts] for s in own] for own in drawn]
    else:
        plain = [predicted(one, model, 0).expected for one in parts]
        noisy = [[one + random.normal(0, 0.1, len(one)) for one in plain] for _ in range(2)]
        rows = [[[Prediction(one, one) for one in row]] for row in noisy]
    cells = {
        (name, 0): [list(map(measured, parts, run)) for run in row]
        for name, row in zip("ab", rows, strict=True)
    }
    first, second = estimate_metrics(cells, ()).values()
    return {name: (first[name], first[name].p_value or second[name].p_value) for name in SHOWN}


def rates(repeats, *design):
    """By metric: the shares of intervals that hold the truth, and of tests with p below 0.05."""
    runs, found = [repeat(number, *design) for number in range(repeats)], {}
    for name in SHOWN:
        value, low, high, p = np.array(
            [(one.value, one.low, one.high, p) for one, p in (run[name] for run in runs)]
        ).T
        truth = (value.sum() - value) / (repeats - 1)
        found[name] = np.mean((low <= truth) & (truth <= high)), np.mean(p < 0.05)
    return found


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if sys.argv[1:] else 1000
    lines = [
        [title, *(f"{share:.1%}" for pair in rates(repeats, *design).values() for share in pair)]
        for title, design in DESIGNS.items()
    ]
    headers = [f"{METRICS[n].title}: {what}" for n in SHOWN for what in ("covered", "false alarms")]
    print(tabulate(lines, [f"{repeats} repeats", *headers], "github"))
