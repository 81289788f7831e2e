import numpy as np
import pytest
from planted import ratings_of
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from ordrec_cli.evaluation.confidence import (
    CLASSIFIERS,
    MISS,
    Confidence,
    assess_confidence,
    auc_sums,
    features,
    kept_rmse,
    log_loss_sums,
)
from ordrec_cli.evaluation.metrics import ratio
from ordrec_cli.experiment.confidence import with_estimates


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
    found = assess_confidence([train], test, probabilities, 30, np.arange(5) / 2)
    result = with_estimates(*found, test.user_count)
    assert result.large_error_rate == np.mean(levels != 2)
    assert len(result.classifiers) == 12 and len(CLASSIFIERS["all"]) == 8
    assert result.classifiers["constant"].auc == 0.5
    assert result.classifiers["constant"].log_likelihood == pytest.approx(np.log(0.5), abs=0.01)
    assert result.classifiers["stdev"].auc > 0.8
    assert result.classifiers["all_traditional"].auc < 0.56
    # Here the true log-odds are the feature, so no other single one fits as well.
    assert result.classifiers[MISS].log_likelihood > result.classifiers["entropy"].log_likelihood
    assert result.classifiers[MISS].auc == pytest.approx(result.classifiers["stdev"].auc)
    errors = result.classifiers[MISS].kept_rmse
    assert errors[0] < 0.4 and errors[-1] == pytest.approx(0.5**0.5, abs=0.03)
    for metric, estimate in result.estimates[MISS].items():
        assert estimate.value == pytest.approx(getattr(result.classifiers[MISS], metric))
        assert estimate.low < estimate.value < estimate.high
        assert result.estimates["user_support"][metric].p_at_floor
    assert result.estimates["constant"]["auc"].low is None


def test_labels_of_one_class_give_no_classifiers():
    test = ratings_of([(0, item, 1) for item in range(9)])
    found = assess_confidence([test], test, np.full((9, 3), 1 / 3), 9, np.arange(3))
    result = with_estimates(*found, test.user_count)
    assert (result.large_error_rate, result.classifiers, result.estimates) == (0, {}, {})


def test_the_sums_give_scikit_learns_figures_and_follow_the_users_weights():
    random = np.random.default_rng(0)
    users, chance = random.integers(50, size=2000), random.integers(1, 20, 2000) / 40  # with ties
    truth = random.random(2000) < chance
    losses, aucs = log_loss_sums(users, truth, chance), auc_sums(users, truth, chance)
    assert ratio(losses.sum(axis=0)) == pytest.approx(log_loss(truth, chance), abs=1e-12)
    assert ratio(aucs.sum(axis=0)) == pytest.approx(roc_auc_score(truth, chance), abs=1e-12)
    weights = 1 + 1e-4 * random.normal(size=50)
    moved = roc_auc_score(truth, chance, sample_weight=weights[users]) - ratio(aucs.sum(axis=0))
    assert ratio(weights @ aucs) - ratio(aucs.sum(axis=0)) == pytest.approx(moved, rel=0.01)


def test_kept_error_takes_the_lowest_chances_first_and_ties_alike():
    errors = kept_rmse(np.array([9.0, 0, 8, 1]), np.array([0.9, 0.5, 0.5, 0.1]))
    assert errors[4::5] == pytest.approx(np.sqrt([1, 5 / 2, 9 / 3, 18 / 4]))


def equal_classifiers(random, user_count):
    """Users differ in their number of ratings, in their errors, and in which classifier suits."""
    users = np.repeat(
        np.arange(user_count), np.ceil(random.lognormal(2, 0.8, user_count)).astype(int)
    )
    odds = -1.2 + random.normal(size=user_count)[users] + 0.7 * random.normal(size=len(users))
    truth, losses, aucs = random.random(len(users)) < expit(odds), {}, {}
    for name in ("stdev", "max_probability", "entropy", "gini"):
        noise = random.normal(size=user_count)[users] + 0.5 * random.normal(size=len(users))
        chance = expit(-0.6 + 0.4 * (odds + noise))
        losses[name] = log_loss_sums(users, truth, chance)
        aucs[name] = auc_sums(users, truth, chance)
    return losses, aucs


def coverage_and_false_alarms(trials, user_count):
    """Each for the log-likelihood and the AUC."""
    random = np.random.default_rng(0)
    losses, aucs = (sum(s.values()).sum(axis=0) for s in equal_classifiers(random, 50_000))
    truths = {"log_likelihood": -ratio(losses), "auc": ratio(aucs)}
    covered, alarms = [], []
    for _ in range(trials):
        sums = equal_classifiers(random, user_count)
        found = with_estimates(Confidence(1, 0, dict.fromkeys(sums[0])), *sums, user_count)
        for metric, truth in truths.items():
            estimates = [row[metric] for row in found.estimates.values()]
            covered.append(np.mean([one.low <= truth <= one.high for one in estimates]))
            alarms.append(any((one.p_value or 1) < 0.05 for one in estimates))
    return np.reshape([covered, alarms], (2, trials, 2)).mean(axis=1)


@pytest.mark.slow
def test_intervals_cover_and_equal_classifiers_are_seldom_told_apart():
    coverage, false_alarms = coverage_and_false_alarms(trials=300, user_count=150)
    assert coverage == pytest.approx(0.95, abs=0.03)
    assert false_alarms == pytest.approx(0.05, abs=0.035)
