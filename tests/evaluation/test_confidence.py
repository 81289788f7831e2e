import numpy as np
import pytest
from planted import ratings_of

from ordrec_cli.evaluation.confidence import assess_confidence, features


def test_features_on_a_worked_case():
    train = ratings_of([(0, 0, 0), (0, 1, 2), (1, 0, 1), (1, 1, 1), (2, 0, 2)])
    test = ratings_of([(0, 2, 1), (2, 1, 0)])
    found = features([train], test, np.array([[0.5, 0, 0.5], [0, 1.0, 0]]), item_count=3)
    item_stdevs = [np.std([0, 1, 2]), 0.5]
    expected = {
        "user_support": np.log([3, 2]),
        "user_stdev": [1, 0.5],  # one rating has no spread, so user 2 gets the average
        "item_support": np.log([1, 3]),
        "item_stdev": [np.mean(item_stdevs), 0.5],
        "stdev": [1, 0],
        "max_probability": [0.5, 1],
        "entropy": [np.log(2), 0],
        "gini": [0.5, 0],
    }
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert found[name] == pytest.approx(values), name


def test_a_true_distribution_foretells_large_errors_and_noise_does_not():
    random = np.random.default_rng(0)
    extreme = random.uniform(0.01, 0.49, 3000)
    probabilities = np.stack([extreme, 0 * extreme, 1 - 2 * extreme, 0 * extreme, extreme], axis=1)
    levels = (random.random((3000, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    test = ratings_of([(n // 30, n % 30, level) for n, level in enumerate(levels)])
    train = ratings_of([(n // 9, random.integers(30), random.integers(5)) for n in range(900)])
    result = assess_confidence([train], test, probabilities, item_count=30)
    assert result.large_error_rate == np.mean(levels != 2)
    assert len(result.classifiers) == 11
    assert result.classifiers["constant"].auc == 0.5
    assert result.classifiers["constant"].log_likelihood == pytest.approx(np.log(0.5), abs=0.01)
    assert result.classifiers["stdev"].auc > 0.8
    assert result.classifiers["all_traditional"].auc < 0.56


def test_labels_of_one_class_give_no_classifiers():
    test = ratings_of([(0, item, 1) for item in range(9)])
    result = assess_confidence([test], test, np.full((9, 3), 1 / 3), item_count=9)
    assert (result.large_error_rate, result.classifiers) == (0, {})
