"""Intervals and tests on planted errors. benchmarks/interval_coverage.py does so with real fits."""

import numpy as np
import pytest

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
    assert found["worse"].p_value == 2 * 2 / 2001  # two sides, and two comparisons
