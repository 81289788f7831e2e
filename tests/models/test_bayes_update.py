"""Updating Bayesian OrdRec by a short chain."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from planted import labelled_rows, planted_data

import ordrec_cli
from ordrec_cli.models.bayes.update import average_scores, leading_factors

DATA = planted_data(200, 60, 30)
COUNTS = {"user": np.arange(30), "item": np.arange(20)}


def random_rows(seed, factors):
    random = np.random.default_rng(seed)
    return {entity: random.normal(size=(len(n), factors + 1)) for entity, n in COUNTS.items()}


def widened(rows, seed):
    """The same scores from two more factors, in another frame."""
    size = rows["user"].shape[1] + 1
    turn = np.linalg.qr(np.random.default_rng(seed).normal(size=(size, size)))[0]
    return {
        entity: np.column_stack([own[:, :-1] @ turn[:-2], own[:, -1]])
        for entity, own in rows.items()
    }


def scores(rows):
    users, items = rows["user"], rows["item"]
    return users[:, :-1] @ items[:, :-1].T + users[:, -1:] + items[:, -1]


def only(rows):
    nothing = DATA.train.where(np.zeros(len(DATA.train), bool))
    return replace(DATA, train=DATA.train.where(rows), validation=nothing, test=nothing)


def fit(data, **values):
    return ordrec_cli.fit(data, "bayes-ordrec", **{"factors": 3, "choice": "none", **values})


def test_leading_factors_keep_scores_of_that_rank():
    rows = random_rows(0, 3)
    assert_allclose(scores(leading_factors(widened(rows, 1), COUNTS, 3)), scores(rows), atol=1e-4)


@pytest.mark.parametrize("weight", [0, 1])
def test_the_weights_choose_between_the_two_models(weight):
    rows, change = random_rows(0, 3), random_rows(1, 3)
    earlier = {entity: own + 0.2 * change[entity] for entity, own in rows.items()}
    distance = np.std(scores(earlier) - scores(rows))
    wanted = scores(earlier if weight else rows)
    weights = {entity: np.full(len(own), weight) for entity, own in COUNTS.items()}
    average_scores(rows, earlier, weights, COUNTS)
    assert np.std(scores(rows) - wanted) <= weight * 0.1 * distance + 1e-6


@pytest.mark.slow
def test_few_new_ratings_change_less_than_another_seed_but_a_new_taste_counts():
    model, items = fit(DATA), list(DATA.items.ids)
    updated = model.update([("u0", item, 1) for item in items], data=DATA)
    pairs = [
        *zip(*(row[:2] for row in labelled_rows(DATA, DATA.test) if row[0] != "u0"), strict=True)
    ]
    moved, noise = (
        np.std(one.predict(*map(list, pairs)) - model.predict(*map(list, pairs)))
        for one in (updated, fit(DATA, seed=1))
    )
    assert moved < 1.5 * noise
    assert updated.predict(["u0"] * 60, items).mean() < 1.3 < model.predict("u0", "i0")[0]
    assert updated.trained.model.settings == model.trained.model.settings


@pytest.mark.slow
@pytest.mark.parametrize("values", [{}, {"keep_samples": True}, {"factors": 0}])
def test_it_comes_near_a_new_fit_and_can_be_saved(values, tmp_path, caplog):
    new, errors = DATA.train.users < 50, []
    first = replace(DATA, train=DATA.train.where(~new))
    for seed in range(3):  # one short chain's luck moves the RMSE by up to 0.01
        before, fresh = (fit(one, seed=seed, **values) for one in (first, DATA))
        before.update(only(new), data=first).save(tmp_path / "model.h5")
        models = before, ordrec_cli.load(tmp_path / "model.h5"), fresh
        errors.append([model.evaluate(DATA)["rmse"] for model in models])
    assert "trained again" not in caplog.text
    before, updated, fresh = np.mean(errors, axis=0)
    assert updated < fresh + 0.01 < before


@pytest.mark.slow
def test_time_context_and_attributes_are_kept_with_any_number_of_threads(caplog):
    random = np.random.default_rng(0)
    users, items = np.divmod(random.permutation(100 * 50)[:3000], 50)
    days, devices = random.integers(30, size=3000), random.integers(2, size=3000)
    latent = (days % 2) + devices + (items % 2) + random.normal(1.5, 0.5, 3000)
    table = {"user": users, "item": items, "rating": latent.round().clip(1, 5)}
    table |= {"time": 10**9 + 86_400 * days, "device": np.array(["tv", "phone"])[devices]}
    old, new, test = (
        {name: column[rows] for name, column in table.items()}
        for rows in (slice(2400), slice(2400, 2450), slice(2450, None))
    )
    films = {"item": np.arange(50), "genre": ["a", "b"] * 25}
    first = ordrec_cli.load_ratings(old, context="device", items=films, split="none")
    model = fit(first, threads=1)
    one, two = (replace(model, threads=n).update(new, data=first) for n in (1, 2))
    assert "trained again" not in caplog.text
    assert one.evaluate(test)["rmse"] < model.evaluate(test)["rmse"] + 0.005 < 0.65
    assert_equal(one.trained.model.parameters, two.trained.model.parameters)


def test_a_direction_in_which_users_hardly_differ_does_not_inflate_the_items():
    rows, earlier = random_rows(0, 3), random_rows(1, 3)
    rows["user"][:, 0] *= 0.003
    weights = {entity: np.full(len(own), 0.9) for entity, own in COUNTS.items()}
    average_scores(rows, earlier, weights, COUNTS)
    assert np.abs(rows["item"]).max() < 5  # or a user folded in later would get extreme scores
