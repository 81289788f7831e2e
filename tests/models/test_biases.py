"""The baseline: its solution, its shrinkage, its row in experiments, and the warning."""

from dataclasses import replace

import numpy as np
import odd_shapes
import pytest
from numpy.testing import assert_allclose
from planted import fit, planted_data, ratings_of, scale_of

import ordrec_cli
from ordrec_cli.experiment.config import Experiment
from ordrec_cli.models import biases, resolve_settings

BEHIND = "worse on validation than user and item biases"
STILL = {"factors": 0, "user_bias": {"rate": 0}, "max_epochs": 10}


def fitted(data, **values):
    return fit(data, resolve_settings({"model": "biases", **values}), threads=1).model


@pytest.mark.parametrize("numeric", [True, False])
def test_it_solves_the_ridge_regression(numeric, monkeypatch):
    monkeypatch.setattr(biases, "CHUNK", 100)
    data = planted_data(numeric=numeric)
    model, train = fitted(data, epochs=60), data.train
    design = np.c_[np.ones(len(train)), np.eye(60)[train.users], np.eye(40)[train.items]]
    penalties = np.diag(np.repeat([0, *model.penalties], [1, 60, 40]))
    wanted = np.linalg.solve(design.T @ design + penalties, design.T @ (train.levels + 1.0))
    found = np.r_[model.mean, model.user_bias[:-1], model.item_bias[:-1]]
    assert_allclose(found, wanted, atol=1e-6)


def test_the_penalties_are_the_ratios_of_the_variances():
    data, random = planted_data(600, 400, 40, validation=0, test=0), np.random.default_rng(0)
    users, items = data.train.users, data.train.items
    values = random.normal(0, 2, 600)[users] + random.normal(0, 6, 400)[items]
    levels = np.round(random.normal(50 + values, 8)).clip(0, 100)
    data = replace(data, scale=scale_of(101), train=ratings_of(np.c_[users, items, levels]))
    assert_allclose(fitted(data).penalties, [64 / 4, 64 / 36], rtol=0.2)


def test_the_baseline_row_is_this_model_and_refuses_the_keys_of_svdpp():
    settings = Experiment(title="").settings("biases", 50)
    assert (settings.model, settings.factors) == ("biases", 0)
    rows = {"biases": {"user_bias": {"rate": 0.01}}}
    with pytest.raises(ValueError, match="user_bias"):
        Experiment(title="", models=rows).settings("biases", 50)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [({}, "ordrec tune"), ({"epochs": 10}, "Leave out `epochs`"), ({"fit_on": "all"}, "tune")],
)
def test_a_model_behind_the_biases_warns(data, caplog, options, remedy):
    ordrec_cli.fit(data, "svdpp", **STILL, **options)
    assert BEHIND in caplog.text
    assert remedy in caplog.text


def test_a_model_chosen_by_likelihood_is_compared_in_positions(data, caplog):
    lettered = replace(data, scale=scale_of(5, numeric=False))
    ordrec_cli.fit(lettered, "multimf", shrunk_biases=False, **STILL)
    assert f"{BEHIND} alone: RMSE (level positions)" in caplog.text


def test_a_difference_within_noise_is_quiet(caplog):
    data = odd_shapes.one_rating_each(400, 40)
    ours, theirs = (
        ordrec_cli.fit(data, name, epochs=3).trained.training.validation[-1]
        for name in ("svdpp", "biases")
    )
    assert ours > 1.005 * theirs
    assert not caplog.text
