"""Intervals and tests on planted errors. benchmarks/interval_coverage.py does so with real fits."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import binom

from ordrec_cli.evaluation.lists import LIST_METRICS, metric_named
from ordrec_cli.evaluation.metrics import METRICS
from ordrec_cli.experiment.measures import Measures, estimate_metrics
from ordrec_cli.experiment.uncertainty import compare

USERS, TRUTH = 80, 10


def runs(random, users, folds, seeds, seed_stdev):
    """Each user's error recurs in every fold and seed, and each seed's in every user."""
    errors = users + random.normal(0, 0.3, (seeds, folds, USERS))
    errors += random.normal(0, seed_stdev, (seeds, 1, 1))
    return [
        [Measures({"mae": np.stack([fold, np.ones(USERS)], 1)}) for fold in seed] for seed in errors
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("folds", "seeds", "seed_stdev"), [(1, 1, 0), (5, 1, 0), (2, 5, 0.3)])
def test_intervals_cover_the_truth_and_the_test_keeps_its_level(folds, seeds, seed_stdev):
    random, covered, alarms = np.random.default_rng(0), [], []
    for _ in range(250):
        users = random.normal(TRUTH, 1, USERS)
        cells = {(row, 0): runs(random, users, folds, seeds, seed_stdev) for row in "ab"}
        a, b = (found["mae"] for found in estimate_metrics(cells, ()).values())
        covered.append(a.low <= TRUTH <= a.high)
        alarms.append((a.p_value or b.p_value) < 0.05)
    assert 0.92 <= np.mean(covered) <= 0.98
    assert 0.01 <= np.mean(alarms) <= 0.08


def test_seeds_that_agree_are_no_more_data():
    sums = np.stack([np.random.default_rng(0).gamma(4, 0.25, USERS), np.ones(USERS)], 1)
    once, often = (compare(METRICS["mae"], {"a": np.array([sums] * n)})["a"] for n in (1, 9))
    assert (often.low, often.high) == pytest.approx((once.low, once.high))


def test_a_p_value_says_when_it_is_at_its_floor():
    errors = np.random.default_rng(0).gamma(4, 0.25, USERS)
    models = {"best": [errors] * 3, "worse": [errors + 1], "level": [errors[::-1] + 0.01]}
    sums = {k: np.stack([v, np.ones_like(v)], -1) for k, v in models.items()}
    found = compare(METRICS["mae"], sums)
    assert [one.p_at_floor for one in found.values()] == [False, True, False]
    assert found["worse"].p_value == 1 / 2001


def means(errors, counts=1):
    """By model: sums[seed, user, term], from errors[model, seed, user]."""
    sums = np.stack([errors * counts, np.ones_like(errors) * counts], -1)
    return {str(model): one for model, one in enumerate(sums)}


def marked_worse(found):
    return [name for name, one in found.items() if (one.p_value or 1) < 0.05]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("models", "users", "spread", "seeds"),
    [(2, 8, 0, 1), (5, 60, 0, 1), (12, 20, 0, 1), (5, 60, 2, 1), (5, 30, 0, 3)],
)
def test_the_best_of_equal_models_is_seldom_called_better(models, users, spread, seeds):
    random, repeats, alarms = np.random.default_rng(0), 600, 0
    for _ in range(repeats):
        errors = random.gamma(4, 0.25, users) + random.gamma(4, 0.1, (models, seeds, users))
        errors += random.normal(0, 0.05 * (seeds > 1), (models, seeds, 1))
        counts = np.ceil(random.lognormal(1, spread, users))
        alarms += bool(marked_worse(compare(METRICS["mae"], means(errors, counts))))
    assert alarms <= binom.ppf(0.99, repeats, 0.05)


def test_a_worse_model_is_found_among_a_hundred():
    errors = np.random.default_rng(0).gamma(4, 0.25, (100, 1, USERS))
    errors[7] += 1
    assert compare(METRICS["mae"], means(errors))["7"].p_at_floor


def test_twins_are_level_and_five_users_prove_nothing():
    errors = np.random.default_rng(0).gamma(4, 0.25, (1, 1, USERS))
    assert compare(METRICS["mae"], means(np.vstack([errors, errors])))["1"].p_value == 1
    few = np.vstack([errors, errors + 9])[..., :5]  # all five agree by chance once in 16 times
    assert not marked_worse(compare(METRICS["mae"], means(few)))


@pytest.mark.parametrize("name", ["rmse", "mae", "fcp", "ndcg", *(f"{k}@5" for k in LIST_METRICS)])
def test_an_interval_is_absent_or_holds_the_figure_within_its_range(name):
    random = np.random.default_rng(0)
    for users, seeds, chance in product([1, 2, 6, 40], [1, 2], [0, 0.05, 0.5, 0.95, 1]):
        hits = (random.random((2, seeds, users)) < chance).astype(float)
        for one in compare(metric_named(name), means(hits)).values():
            if one.low is not None:
                assert 0 <= one.low <= one.value <= one.high <= 1
                assert one.low < one.high


def test_hits_get_the_exact_binomial_interval_when_there_are_none():
    (found,) = compare(metric_named("hit@5"), means(np.zeros((1, 1, 30)))).values()
    assert (found.low, found.high) == pytest.approx((0, 1 - 0.025 ** (1 / 30)))


def test_coverage_and_calibration_error_have_no_interval():
    sums = np.random.default_rng(0).random((2, 1, USERS, 30))
    for name, terms in (("coverage@5", 2), ("ece", 30)):
        found = compare(metric_named(name), dict(zip("ab", sums[..., :terms], strict=True)))
        assert {(one.low, one.high) for one in found.values()} == {(None, None)}
        assert any(one.p_value for one in found.values()) == (name == "ece")
