"""The compiled kernels against the NumPy oracles."""

from dataclasses import replace

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from planted import fit, planted_data, ratings_of, rows_of
from scipy import special

from ordrec_cli import _kernels
from ordrec_cli.data.query import Query
from ordrec_cli.models import MODELS, resolve_settings
from ordrec_cli.models.base import RateAndPenalty
from ordrec_cli.training.epochs import started_model

FACTOR_MODELS = list(oracles.LOSSES)
ALL_MODELS = [*FACTOR_MODELS, "rbm"]
OTHER_BUILDS = [name for name in _kernels.available() if _kernels.load(name) is not _kernels.active]
# With its bias, a row of 15 factors fills one vector exactly, and a row of 16 spills over.
# So do 16 and 17 levels.
sizes = pytest.mark.parametrize(("factors", "levels"), [(0, 5), (15, 2), (16, 16), (40, 17)])


def uneven_data(levels):
    """User 0 and item 0 have no training ratings, and user 1 has at most three."""
    data = planted_data(users=11, items=50, per_user=36, levels=levels)
    rows = [(u, i, r) for u, i, r in rows_of(data.train) if u and i and (u > 1 or i < 4)]
    return replace(data, train=ratings_of(rows, len(data.users)))


def started(name, data, **values):
    """A model ready to train, in which no two types of parameter share a rate or a penalty."""
    steps = {
        kind: {"rate": 0.02 + 0.007 * n, "penalty": 0.25 - 0.03 * n}
        for n, kind in enumerate(resolve_settings({"model": name}).rates)
    }
    if name in FACTOR_MODELS:
        values = {"scale_to_data": False} | values
    settings = resolve_settings(
        {"model": name, "decay": 0.8, "initial_stdev": 0.2} | steps | values
    )
    return started_model(data, settings)


def trained(name, data, **values):
    model = started(name, data, batch_users=4, stripes=2, **values)
    for epoch in range(2):
        model.train_epoch(epoch, threads=1)
    model.refresh(threads=1)
    return model


def gap_interval(name, ratings):
    return {"ratings_per_gap_step": ratings} if name == "ordrec" else {}


def assert_parameters(model, theta):
    for name in theta.keys() - {"user_vectors"}:  # which the tests of prediction cover
        assert_allclose(model.parameters[name], theta[name], rtol=1e-5, atol=1e-5, err_msg=name)


def assert_follows(oracle, model, splits):
    theta = oracles.parameters_of(model)
    for epoch in range(2):
        model.train_epoch(epoch, threads=1)
        oracle(model, theta, splits, epoch)
        assert_parameters(model, theta)


@sizes
@pytest.mark.parametrize("name", FACTOR_MODELS)
def test_one_user_at_a_time_equals_the_naive_update(name, factors, levels):
    data = uneven_data(levels)
    serial = {"ratings_per_step": 1, "batch_users": 1, "stripes": 1} | gap_interval(name, 1)
    model = started(name, data, factors=factors, held_out_pairs=False, **serial)
    assert_follows(oracles.naive_epoch, model, [data.train])


@sizes
@pytest.mark.parametrize("name", FACTOR_MODELS)
@pytest.mark.parametrize(
    ("batch_users", "stripes", "per_step", "held_out"),
    [(4, 1, 16, False), (6, 4, 3, True), (3, 8, 8, False), (100, 2, 7, True)],
)
def test_batches_follow_the_schedule(
    name, factors, levels, batch_users, stripes, per_step, held_out
):
    data = uneven_data(levels)
    values = {"batch_users": batch_users, "stripes": stripes, "ratings_per_step": per_step}
    values |= gap_interval(name, 5)
    model = started(name, data, factors=factors, held_out_pairs=held_out, **values)
    splits = list(data.splits.values()) if held_out else [data.train]
    assert_follows(oracles.scheduled_epoch, model, splits)


@pytest.mark.parametrize("factors", [50, 70, 200])
@pytest.mark.parametrize("name", FACTOR_MODELS)
def test_long_rows_are_updated_in_slabs(name, factors):
    data = uneven_data(5)
    values = {"batch_users": 4, "stripes": 2, "initial_stdev": 0.05}
    model = started(name, data, factors=factors, **values)
    assert_follows(oracles.scheduled_epoch, model, [data.train])


@sizes
@pytest.mark.parametrize("scheme", ["global", "item", "product", "sum"])
def test_threshold_schemes_follow_their_equations(scheme, factors, levels):
    data = uneven_data(levels)
    values = {"batch_users": 4, "stripes": 2, "ratings_per_gap_step": 1}
    model = started("ordrec", data, factors=factors, thresholds=scheme, **values)
    assert_follows(oracles.scheduled_epoch, model, [data.train])
    model.refresh(threads=1)
    theta = oracles.parameters_of(model)
    wanted = [oracles.predict(model, theta, [data.train], u, i) for u, i, _ in rows_of(data.test)]
    found = model.predict(Query.of(data.test), 1).probabilities
    assert_allclose(found, wanted, rtol=1e-4)


@sizes
@pytest.mark.parametrize("per_step", [3, 16])
@pytest.mark.parametrize("name", FACTOR_MODELS)
def test_folding_in_repeats_the_users_steps(name, per_step, factors, levels):
    data = uneven_data(levels)
    values = {"ratings_per_step": per_step, "shrunk_biases": False} | gap_interval(name, 5)
    model = trained(name, data, factors=factors, **values)
    folded = model.fold_in(data.train, epochs=2, threads=2)
    # The oracle's epoch 1 then has half the rates, and 2·(1 + 0.8) passes round to 4.
    still = dict.fromkeys(["item_factors", "item_bias"], RateAndPenalty(rate=0, penalty=0))
    model.settings = model.settings.model_copy(update=still | {"decay": 0.5})
    start = oracles.parameters_of(model)
    own = start.keys() & {"user_factors", "user_bias", "first_threshold", "gaps"}
    for user in range(len(data.users)):
        theta = {name: one * (name not in own) for name, one in start.items()}
        items, given = oracles.ratings_by(data.train, user)
        for _ in range(4 if len(items) else 0):
            state = oracles.UserState(model, theta, user, items, epoch=1)
            for at in range(0, len(items), per_step):
                state.step([*zip(items, given.tolist(), strict=True)][at : at + per_step])
            state.write_back(theta, overshoot=0)
        wanted = {name: theta[name][user] for name in own}
        wanted["user_vectors"] = oracles.user_vector(theta, user, items)
        for kind, value in wanted.items():
            assert_allclose(folded.parameters[kind][user], value, 1e-5, 1e-5, err_msg=kind)


@pytest.mark.slow
def test_a_large_batch_of_like_users_learns_as_well_as_single_users():
    data = planted_data(users=600, items=60, per_user=50)
    values = {"factors": 4, "implicit_factors": {"rate": 0.05}, "max_epochs": 100}
    alone, together = (
        min(fit(data, resolve_settings(values | {"batch_users": size})).training.validation)
        for size in (1, 100)
    )
    assert together == pytest.approx(alone, abs=0.01)


@pytest.mark.parametrize(("batch_users", "stripes"), [(1, 1), (4, 4), (100, 64)])
def test_a_plan_visits_every_rating_once(batch_users, stripes):
    data = uneven_data(5)
    plan = oracles.plan_of(started("ordrec", data, batch_users=batch_users, stripes=stripes), 0)
    batches = [np.concatenate(groups) for groups in oracles.batches(plan)]
    visited = [
        (user, *pair)
        for user in np.concatenate(batches)
        for stripe in range(stripes)
        for pair in oracles.cell_ratings(plan, data.train, user, stripe)
    ]
    assert sorted(visited) == rows_of(data.train)
    assert max(map(len, batches)) == plan.schedule.batch_users <= batch_users


@sizes
@pytest.mark.parametrize("chains", [(1, 1, 1, 1), (1, 2, 3, 3)])
@pytest.mark.parametrize("shrunk_biases", [True, False])
def test_rbm_follows_contrastive_divergence(factors, levels, chains, shrunk_biases):
    data = uneven_data(levels)
    values = {"epochs_per_gibbs_step": 1, "max_gibbs_steps": chains[-1], "momentum": 0.6}
    values["shrunk_biases"] = shrunk_biases
    model = started("rbm", data, factors=factors, batch_users=4, stripes=3, **values)
    theta = oracles.parameters_of(model)
    velocity = {name: np.zeros_like(array) for name, array in theta.items()}
    for epoch, gibbs_steps in enumerate(chains):
        model.train_epoch(epoch, threads=1)
        oracles.rbm_epoch(model, theta, velocity, data.train, epoch, gibbs_steps)
        assert_parameters(model, theta)


@pytest.mark.parametrize("factors", [5, 50])
def test_rbm_merges_batches_where_an_epoch_keeps_enough_steps(factors, monkeypatch):
    monkeypatch.setattr("ordrec_cli.models.sgd.rbm.BATCH_USERS", 12)
    monkeypatch.setattr("ordrec_cli.models.sgd.rbm.LEAST_STEPS", 2)
    data = planted_data(users=100, items=12, per_user=10)  # so one item can fill a vector
    assert started("rbm", data, batch_users=12).merged == 1
    model = started("rbm", data, factors=factors)
    assert (model.merged, model.schedule.batch_users) == (4, 48)
    theta = oracles.parameters_of(model)
    velocity = {name: np.zeros_like(array) for name, array in theta.items()}
    model.train_epoch(0, threads=2)
    oracles.rbm_epoch(model, theta, velocity, data.train, 0, 1)
    assert_parameters(model, theta)


@pytest.mark.parametrize("levels", [2, 5, 11])
@pytest.mark.parametrize(
    ("name", "values"),
    [(name, {}) for name in FACTOR_MODELS]
    + [("ordrec", {"thresholds": scheme}) for scheme in ("global", "item", "product", "sum")],
)
def test_oracle_gradients_match_finite_differences(name, values, levels):
    model = trained(name, uneven_data(levels), factors=2, **values)
    theta = oracles.parameters_of(model)
    loss, user, item, seen = oracles.loss_of(model, theta), 3, 5, np.array([2, 5, 9])
    random = np.random.default_rng(0)

    def objective(level):
        vector = oracles.user_vector(theta, user, seen)
        return loss.objective(user, item, oracles.item_score(theta, item, vector), level)

    for level in range(levels):
        gradients = oracles.rating_gradients(loss, theta, user, seen, item, level)
        assert {kind.replace("item_gaps", "gaps") for kind, _, _ in gradients} >= set(
            model.settings.rates
        )
        for kind, rows, gradient in gradients:
            base, direction = theta[kind], random.normal(size=theta[kind].shape)
            theta[kind] = base + 1e-5 * direction
            above = objective(level)
            theta[kind] = base - 1e-5 * direction
            slope = (above - objective(level)) / 2e-5
            theta[kind] = base
            assert slope == pytest.approx(np.sum(gradient * direction[rows]), abs=1e-6), kind


@sizes
@pytest.mark.parametrize("name", ALL_MODELS)
@pytest.mark.parametrize("build", OTHER_BUILDS)
def test_every_build_gives_the_same_model(build, name, factors, levels, monkeypatch):
    data = uneven_data(levels)
    reference = trained(name, data, factors=factors)
    wanted = reference.predict(Query.of(data.test), 1)
    monkeypatch.setattr(_kernels, "active", _kernels.load(build))
    model = trained(name, data, factors=factors)
    assert_parameters(model, reference.parameters)
    assert_allclose(model.predict(Query.of(data.test), 1).score, wanted.score, atol=1e-4)


@pytest.mark.skipif(_kernels.available()[-2:] != ["avx2", "avx512"], reason="needs both builds")
@pytest.mark.parametrize("name", MODELS)
def test_the_two_vector_builds_agree_bit_for_bit(name, monkeypatch):
    found = []
    for build in ("avx2", "avx512"):
        monkeypatch.setattr(_kernels, "active", _kernels.load(build))
        settings = resolve_settings({"model": name, "factors": 20})
        found.append(fit(uneven_data(11), settings, epochs=4, threads=1).model.parameters)
    np.testing.assert_equal(*found)


@sizes
@pytest.mark.parametrize(
    ("name", "values"),
    [("rbm", {}), ("rbm", {"shrunk_biases": False})]
    + [
        (name, {"held_out_pairs": held_out}) for name in FACTOR_MODELS for held_out in (False, True)
    ],
)
def test_predictions_match_numpy(name, values, factors, levels):
    data = uneven_data(levels)
    model, points = trained(name, data, factors=factors, **values), data.scale.points
    splits = list(data.splits.values()) if values.get("held_out_pairs") else [data.train]
    theta = oracles.parameters_of(model)
    wanted = np.array(
        [oracles.predict(model, theta, splits, u, i) for u, i, _ in rows_of(data.test)]
    )
    prediction = model.predict(Query.of(data.test), 1)
    if model.has_distribution:
        assert_allclose(prediction.probabilities, wanted, rtol=1e-4)
        wanted = wanted @ points
    assert_allclose(prediction.score, wanted, atol=1e-4)
    assert_allclose(prediction.expected, wanted.clip(points[0], points[-1]), atol=1e-4)


@pytest.mark.parametrize("size", [30, 900])
@pytest.mark.parametrize("name", ALL_MODELS)
def test_predictions_are_sound_far_in_the_tails(name, size):
    data = uneven_data(11)
    model, random = trained(name, data, factors=7), np.random.default_rng(0)
    for kind in model.settings.rates:
        model.parameters[kind][...] = random.uniform(-size, size, model.parameters[kind].shape)
    model.refresh(threads=1)
    prediction = model.predict(Query.of(data.train), 1)
    assert np.isfinite(prediction.score).all()
    assert 1 <= prediction.expected.min() < prediction.expected.max() <= 11
    if model.has_distribution:
        assert prediction.probabilities.min() > 0
        assert_allclose(prediction.probabilities.sum(axis=1), 1, rtol=1e-9)


@pytest.mark.parametrize("score", [-100, 100])
def test_ordinal_tails_keep_their_digits(score):
    """Far from the thresholds 0, 1 and 2, the logistic tail is an exponential."""
    users, log_gaps, terms = np.zeros(1, np.int32), np.zeros(2), np.zeros((1, 3), np.float32)
    probabilities = _kernels.active.ordinal_probabilities(
        np.array([score], float), users, 0, log_gaps, terms, 1
    )
    tail = np.diff([0, *np.sort(np.exp(-np.abs(score - np.arange(3.0)))), 1])
    assert_allclose(probabilities[0], tail if score > 0 else tail[::-1], rtol=1e-9)


def test_dense_data_scales_item_side_rates_and_factor_penalties():
    data = planted_data(100, 100, 100, validation=0, test=0)  # sparsity 2.5·(0.1 + 0.1)
    scaled = started("ordrec", data, scale_to_data=True)
    steps = {kind: step.model_dump() for kind, step in scaled.settings.rates.items()}
    for kind in ("item_factors", "implicit_factors", "item_bias"):
        steps[kind]["rate"] *= 0.5
    for kind in ("item_factors", "implicit_factors", "user_factors"):
        steps[kind]["penalty"] *= 0.5
    by_hand = started("ordrec", data, **steps)
    for model in (scaled, by_hand):
        model.train_epoch(0, threads=1)
    for name in scaled.settings.rates:
        assert_allclose(scaled.parameters[name], by_hand.parameters[name], atol=1e-6)


def test_entropy_terms_and_the_logistic_are_scipys():
    chances = np.append(np.random.default_rng(0).random(97), [0, 1, 1e-300]).reshape(20, 5)
    assert np.array_equal(_kernels.active.entropy_terms(chances), special.entr(chances))
    values = 6400 * (chances.ravel() - 0.5) ** 3
    assert np.array_equal(_kernels.active.logistic(values), special.expit(values))
