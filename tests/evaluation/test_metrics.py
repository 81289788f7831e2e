"""The metrics, against brute force and worked values."""

from functools import partial
from itertools import permutations
from math import log, sqrt

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from planted import planted_data, ratings_of
from sklearn.metrics import brier_score_loss, roc_auc_score

import ordrec_cli
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.scale import Scale
from ordrec_cli.evaluation import metrics, scoring
from ordrec_cli.evaluation.metrics import METRICS, metric_title, ordered_pairs, rating_sums
from ordrec_cli.evaluation.slices import support_slices

SCALE = Scale.of_numbers([1, 2, 4, 8])


def fcp_case(users):
    """The ratings and their FCP, from each user's list of (level, score)."""
    rows = [(u, i, level) for u, own in enumerate(users) for i, (level, _) in enumerate(own)]
    scores = np.array([score for own in users for _, score in own], dtype=float)
    truth = ratings_of(rows, len(users))
    return truth, METRICS["fcp"](truth, Prediction(scores.clip(1, 8), scores), SCALE)


rated = st.tuples(st.integers(0, 3), st.sampled_from([-1.0, -0.0, 0.0, 2.5, 9.0, 10.0]))


@pytest.mark.slow
@settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.lists(rated, max_size=8), min_size=1, max_size=4))
def test_fcp_equals_a_count_over_all_pairs(users):
    right = [a[1] > b[1] for own in users for a, b in permutations(own, 2) if a[0] > b[0]]
    truth, fcp = fcp_case(users)
    assert ordered_pairs(truth) == len(right)
    assert fcp == (sum(right) / len(right) if right else None)


@pytest.mark.parametrize(
    ("users", "wanted"),
    [
        ([[(0, 1), (1, 2)]] * 3 + [[(0, 2), (1, 1)]], 0.75),
        ([[(0, 1), (1, 2), (2, 3)], [(0, 2), (1, 1)]], 0.75),
        ([[(0, 3), (1, 3)], [(1, 3), (0, 3)]], 0),
        ([[(2, 1), (2, 5)], [(0, 3)]], None),
    ],
    ids=["pooled", "not a mean over users", "ties are wrong", "no ordered pairs"],
)
def test_fcp_worked_examples(users, wanted):
    assert fcp_case(users)[1] == wanted


@pytest.mark.parametrize(
    ("name", "scale", "wanted"),
    [
        ("rmse", SCALE, sqrt((1 + 0 + 25) / 3)),
        ("mse", SCALE, (1 + 0 + 25) / 3),
        ("mae", SCALE, (1 + 0 + 5) / 3),
        ("mae", Scale(("bad", "fair", "good", "great")), (1 + 1 + 1) / 3),
        ("nll", SCALE, (log(2) + log(4) + log(8)) / 3),
        # In eighths, P(rating ≤ r) is off by 4, 2, 1; by 2, 4, 2; and by 3, 5, 7.
        ("rps", SCALE, (21 + 24 + 83) / 64 / 3 / 3),
        ("rps", Scale(("bad", "fair", "good", "great")), (21 + 24 + 83) / 64 / 3 / 3),
    ],
)
def test_errors_worked_examples(name, scale, wanted):
    truth = ratings_of([(0, 0, 0), (0, 1, 2), (1, 0, 3)])
    probabilities = np.array([[4, 2, 1, 1], [2, 2, 2, 2], [3, 2, 2, 1]]) / 8
    prediction = Prediction(np.array([2.0, 4.0, 3.0]), np.zeros(3), probabilities)
    assert METRICS[name](truth, prediction, scale) == pytest.approx(wanted)


@pytest.mark.parametrize("name", METRICS)
def test_sums_over_buckets_of_users_give_the_same_value(name, monkeypatch):
    truth, metric = planted_data(levels=4).test, METRICS[name]
    probabilities = np.random.default_rng(0).dirichlet(np.ones(4), len(truth))
    prediction = Prediction(
        probabilities @ SCALE.points, probabilities @ SCALE.points, probabilities
    )
    with_a_bucket_for_each_user = metric(truth, prediction, SCALE)
    monkeypatch.setattr(metrics, "BUCKETS", 7)
    sums = metric.sums(truth, prediction, SCALE)
    assert len(sums) == 7
    assert metric.value(sums.sum(axis=0)) == pytest.approx(with_a_bucket_for_each_user)


def test_errors_on_a_named_scale_are_labelled():
    assert metric_title("rmse", numeric=False) == "RMSE (level positions)"
    assert metric_title("rmse", numeric=True) == "RMSE"
    assert metric_title("fcp", numeric=False) == "FCP"


def test_ndcg_worked_example():
    # The second user has one level only, so no order is better than another.
    truth = ratings_of([(0, 0, 3), (0, 1, 0), (0, 2, 1), (1, 0, 2), (1, 1, 2)])
    scores = np.array([2.0, 3.0, 1.0, 0.0, 1.0])
    wanted = (0 + 3 / np.log2(3) + 1 / 2) / (3 + 1 / np.log2(3))
    assert METRICS["ndcg"](truth, Prediction(scores, scores), SCALE) == pytest.approx(wanted)


@pytest.mark.parametrize(("rank", "wanted"), [(10, 1 / np.log2(11)), (11, 0)])
def test_ndcg_looks_at_the_first_ten_items(rank, wanted):
    truth = ratings_of([(0, item, item == rank) for item in range(1, 13)])
    scores = -np.arange(12.0)
    assert METRICS["ndcg"](truth, Prediction(scores, scores), SCALE) == pytest.approx(wanted)


def test_calibration_error_worked_example():
    # Forecasts of P(rating ≤ 1): 0.25 twice, true once; 0.85 twice, true both times.
    truth = ratings_of([(0, 0, 0), (0, 1, 1), (1, 0, 0), (1, 1, 0)])
    probabilities = np.array([[0.25, 0.75]] * 2 + [[0.85, 0.15]] * 2)
    prediction = Prediction(np.zeros(4), np.zeros(4), probabilities)
    assert METRICS["ece"](truth, prediction, Scale.of_numbers([1, 2])) == pytest.approx(0.2)


def test_rps_on_two_levels_is_the_brier_score():
    truth, scale = planted_data(levels=2).test, Scale(("no", "yes"))
    yes = np.random.default_rng(0).random(len(truth))
    prediction = Prediction(yes, yes, np.stack([1 - yes, yes], axis=1))
    assert METRICS["rps"](truth, prediction, scale) == pytest.approx(
        brier_score_loss(truth.levels, yes)
    )
    assert METRICS["auc"](truth, prediction, scale) == pytest.approx(
        roc_auc_score(truth.levels, yes)
    )


def auc_of(truth, score, liked):
    return rating_sums(truth, Prediction(score, score), SCALE, ["auc"], liked)["auc"]


@pytest.mark.parametrize("liked", [1, 3])
@pytest.mark.parametrize(
    "squash",
    [np.positive, np.round, np.zeros_like, lambda x: x * 1e-200, lambda x: 1 - 1e-15 * np.exp(-x)],
    ids=["spread", "tied", "all tied", "near 0", "near 1"],
)
def test_auc_is_scikit_learns(liked, squash):
    truth = planted_data(levels=4).test
    score = squash(truth.levels + np.random.default_rng(0).normal(size=len(truth)))
    found = METRICS["auc"].value(auc_of(truth, score, liked).sum(axis=0))
    assert found == pytest.approx(roc_auc_score(truth.levels >= liked, score), abs=1e-12)


@pytest.mark.parametrize("liked", [0, 3])
def test_one_class_has_no_auc(liked):
    truth = ratings_of([(0, 0, 1), (0, 1, 2), (1, 0, 0)])
    assert METRICS["auc"].value(auc_of(truth, np.arange(3.0), liked).sum(axis=0)) is None


def test_a_users_weight_moves_the_auc_as_it_moves_scikit_learns():
    """Intervals and tests rest on this."""
    truth, step = planted_data(levels=4).test, 1e-5
    score = np.round(truth.levels + np.random.default_rng(0).normal(size=len(truth)))
    sums, value = auc_of(truth, score, 2), METRICS["auc"].value
    totals = sums.sum(axis=0)
    for user in range(5):
        weights = 1 + step * (truth.users == user)
        moved = roc_auc_score(truth.levels >= 2, score, sample_weight=weights) - value(totals)
        ours = value(totals + step * sums[user]) - value(totals)
        assert ours / step == pytest.approx(moved / step, rel=1e-3, abs=1e-9)


@pytest.mark.parametrize("name", ["ordrec", "svdpp"])
def test_a_model_and_its_predictions_have_the_auc_of_the_liked_level(data, name):
    model, test = ordrec_cli.fit(data, name, epochs=3, factors=2, choice="none"), data.test
    prediction = model.trained.model.predict(model.trained.query(test.users, test.items), 1)
    table = {"user": data.users.array[test.users], "item": data.items.array[test.items]}
    table |= {"prediction": prediction.expected, "score": (score := prediction.score)}
    if name == "ordrec":
        table |= {f"p_{n + 1}": one for n, one in enumerate(prediction.probabilities.T)}
        score = prediction.probabilities[:, 2:].sum(axis=1)
    wanted = pytest.approx(roc_auc_score(test.levels >= 2, score))
    for evaluate in (model.evaluate, partial(ordrec_cli.evaluate_predictions, table)):
        found = evaluate(data, liked=3, by="user-support")
        assert found["auc"] == wanted
        by_slice = {one["slice"]: one["auc"] for one in found["slices"]}
        for label, kept in support_slices(data.train.counts[test.users]).items():
            if kept.any():
                own = roc_auc_score(test.levels[kept] >= 2, score[kept])
                assert by_slice[label] == pytest.approx(own)
        assert {one["auc"] for one in evaluate(data, by="level")["slices"]} == {None}


def test_scoring_in_blocks_changes_no_metric(data, monkeypatch):
    trained = ordrec_cli.fit(data, "bayes-ordrec", epochs=4).trained
    whole, predict, sizes = scoring.evaluate(trained, data).metrics, trained.model.predict, []
    monkeypatch.setattr(scoring, "BLOCK_FLOATS", 5 * 37)
    trained.model.predict = lambda query, threads: sizes.append(len(query)) or predict(query, 1)
    assert scoring.evaluate(trained, data).metrics == pytest.approx(whole, rel=1e-12)
    assert max(sizes) == 37
