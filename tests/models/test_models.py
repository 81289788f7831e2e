"""What our own models do beyond the contract: on odd scales, at sizes that threads share."""

import re
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import fit, plant, planted_data, ratings_of, rows_of, scrambled

from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.query import Query
from ordrec_cli.errors import DivergedError
from ordrec_cli.evaluation.scoring import evaluate
from ordrec_cli.models import MODELS, resolve_settings
from ordrec_cli.store.model import load_model, save_model
from ordrec_cli.system.settings import merged

DATA = planted_data()
STEPS = [(name, kind) for name in MODELS for kind in resolve_settings({"model": name}).rates]


@pytest.fixture(params=MODELS)
def name(request):
    return request.param


def has_setting(name, key):
    return key in MODELS[name].settings_class.model_fields


def need_distribution(name):
    if not MODELS[name].has_distribution:
        pytest.skip("predicts no distribution")


def train(name, data=DATA, *, epochs=3, fit_on="train", threads=1, **values):
    settings = resolve_settings({"model": name, "factors": 4, "max_epochs": 30} | values)
    return fit(data, settings, epochs=epochs, fit_on=fit_on, threads=threads)


def bits(trained):
    return {kind: array.tobytes() for kind, array in trained.model.parameters.items()}


def predict_all(trained):
    """Every pair of a user and an item, UNKNOWN among them."""
    users, items = np.mgrid[UNKNOWN : len(trained.users), UNKNOWN : len(trained.items)]
    return trained.model.predict(Query(users.ravel(), items.ravel()), 1)


def assert_same_prediction(first, second):
    for part, values in vars(first).items():
        assert_array_equal(values, getattr(second, part), err_msg=part)


@pytest.mark.slow
def test_a_saved_model_of_two_levels_and_no_factors_predicts_the_same(name, tmp_path):
    trained = train(name, planted_data(levels=2), epochs=None, factors=0)
    save_model(trained, tmp_path / "model.h5")
    loaded = load_model(tmp_path / "model.h5")
    assert_same_prediction(predict_all(loaded), predict_all(trained))
    assert loaded.model.settings == trained.model.settings
    assert (loaded.users, loaded.items, loaded.scale) == (DATA.users, DATA.items, trained.scale)
    assert loaded.training == trained.training


@pytest.mark.parametrize(("levels", "numeric"), [(2, True), (5, False), (101, True)])
def test_probabilities_sum_to_one(name, levels, numeric):
    need_distribution(name)
    prediction = predict_all(train(name, planted_data(levels=levels, numeric=numeric)))
    assert prediction.probabilities.min() > 0
    assert_allclose(prediction.probabilities.sum(axis=1), 1, rtol=1e-6)
    assert_allclose(prediction.expected, prediction.probabilities @ np.arange(1, levels + 1))


@pytest.mark.parametrize("threads", [2, 4, 5])
def test_threads_change_no_bit(name, threads):
    # A kernel gives a small job to one thread. This many users and factors make every job large.
    data, parallel = planted_data(300, 60, 45), {"factors": 126, "stripes": 8, "batch_users": 30}
    values = {key: value for key, value in parallel.items() if has_setting(name, key)}
    many, one = (train(name, data, epochs=2, threads=count, **values) for count in (threads, 1))
    assert bits(many) == bits(one)


def test_the_seed_decides_the_result(name):
    if name == "biases":
        pytest.skip("draws no random numbers")
    assert bits(train(name, seed=1)) == bits(train(name, seed=1)) != bits(train(name, seed=2))


def test_unknown_ids_are_predicted_and_counted(name):
    renamed = replace(
        DATA,
        users=IdMap(["ann", "bob", *DATA.users.ids[2:]]),
        items=IdMap(["new", *DATA.items.ids[1:]]),
    )
    trained = train(name)
    result = evaluate(trained, renamed, threads=1)
    assert result.unknown_users == np.sum(DATA.test.users < 2) > 0
    assert result.unknown_items == np.sum(DATA.test.items == 0) > 0
    assert np.isfinite(list(result.metrics.values())).all()
    prediction = predict_all(trained)
    assert np.isfinite(prediction.score).all()
    assert 2 < prediction.expected[0] < 4  # with both ids unknown, near the mean of about 3


def test_ids_without_training_ratings_count_as_unknown(name):
    rows = [(user, item, level) for user, item, level in rows_of(DATA.train) if user and item]
    data = replace(DATA, train=ratings_of(rows))
    trained = train(name, data)
    result = evaluate(trained, data, threads=1)
    assert result.unknown_users == data.test.counts[0] > 0
    assert result.unknown_items == np.sum(data.test.items == 0) > 0
    assert np.isfinite(result.prediction.score).all()
    if name != "bayes-ordrec":  # which draws each such row from the prior
        scores = predict_all(trained).score.reshape(len(data.users) + 1, -1)  # UNKNOWN, 0, 1...
        assert_allclose(scores[1], scores[0], atol=1e-6)
        assert_allclose(scores[:, 1], scores[:, 0], atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("fit_on", ["train", "train+validation"])
@pytest.mark.parametrize("values", [{}, {"held_out_pairs": True}], ids=["default", "pairs"])
def test_test_ratings_reach_no_parameter(name, fit_on, values):
    if not all(has_setting(name, key) for key in values):
        pytest.skip("takes no held-out pairs")
    honest, other_test, other_train = (
        bits(train(name, data, epochs=None, fit_on=fit_on, **values))
        for data in (DATA, scrambled(DATA, "test"), scrambled(DATA, "train"))
    )
    assert honest == other_test != other_train


@pytest.mark.parametrize("change", [{"rate": 0.02}, {"penalty": 0.2}], ids=["rate", "penalty"])
@pytest.mark.parametrize(("name", "kind"), STEPS)
def test_every_rate_and_penalty_matters(name, kind, change):
    values = {kind: {"rate": 0.01, "penalty": 0.1}}
    changed = train(name, **merged(values, {kind: change}))
    assert (predict_all(changed).score != predict_all(train(name, **values)).score).any()


@pytest.mark.slow
def test_it_beats_the_level_frequencies(name):
    data = planted_data(users=200, items=50, per_user=40)
    metrics = evaluate(train(name, data, epochs=None), data, threads=1).metrics
    shares, points = data.train.level_counts(5) / len(data.train), data.scale.points
    errors = points[data.test.levels] - shares @ points
    assert metrics["rmse"] < 0.85 * np.sqrt(np.mean(errors**2))
    assert metrics["fcp"] > 0.7
    if MODELS[name].has_distribution:
        assert metrics["nll"] < -np.log(shares[data.test.levels]).mean() - 0.15


def test_training_improves_on_the_first_epoch(name):
    first, later = (
        evaluate(train(name, epochs=n), DATA, split="train", threads=1) for n in (1, 30)
    )
    assert later.metrics["rmse"] < first.metrics["rmse"]


@pytest.mark.parametrize("unused", [0, 2, 4])
def test_an_unused_level_keeps_a_chance(name, unused):
    need_distribution(name)
    data = replace(DATA, train=ratings_of([row for row in rows_of(DATA.train) if row[2] != unused]))
    probabilities = predict_all(train(name, data, epochs=20)).probabilities[:, unused]
    assert probabilities.min() > 0
    assert probabilities.mean() < 0.05


@pytest.mark.parametrize(("name", "kind"), STEPS)
def test_divergence_names_the_absurd_rate(name, kind):
    # Likelihood gradients are bounded, so it is the overshooting penalty that is sure to run away.
    with pytest.raises(DivergedError, match=re.escape(f"Lower {kind}.rate, now 1000")):
        train(name, epochs=20, **{kind: {"rate": 1000, "penalty": 0.05}})


def test_ordrec_recovers_planted_thresholds():
    planted = plant(users=60, items=400, per_user=400, validation=0, test=0)
    kinds = resolve_settings({"model": "ordrec"}).rates
    steps = {kind: {"rate": 0.02, "penalty": 0.002} for kind in kinds}
    trained = train(
        "ordrec", planted.data, epochs=80, factors=2, decay=0.96, initial_stdev=0.1, **steps
    )
    learned = trained.model.parameters
    log_gaps, true_log_gaps = (
        learned["global_gaps"] + learned["gaps"],
        np.log(np.diff(planted.thresholds)),
    )
    assert np.corrcoef(log_gaps.ravel(), true_log_gaps.ravel())[0, 1] > 0.9
    assert np.abs(log_gaps - true_log_gaps).mean() < 0.15

    # Only the distance from score to threshold is determined, so compare that.
    lowest = predict_all(trained).probabilities[:, 0].reshape(61, 401)[1:, 1:]
    first = np.log(lowest / (1 - lowest)).mean(axis=1)
    true_first = planted.thresholds[:, 0] - planted.scores.mean(axis=1)
    assert np.abs(first - true_first).mean() < 0.25
