"""With default settings, no model falls behind the biases, even on ratings of an odd shape."""

from dataclasses import replace

import numpy as np
import odd_shapes
import pytest
from numpy.testing import assert_allclose
from planted import fit, planted_data

from ordrec_cli.data.query import Query
from ordrec_cli.evaluation.scoring import evaluate
from ordrec_cli.experiment.config import find_config, load_experiment
from ordrec_cli.models import resolve_settings


def trained(data, model, **values):
    return fit(data, resolve_settings({"model": model, **values}), threads=1)


def over_biases(data, model, **values):
    ours, theirs = (
        evaluate(one, data, ["rmse"], threads=1).metrics["rmse"]
        for one in (trained(data, model, **values), trained(data, "biases"))
    )
    return ours / theirs


@pytest.mark.slow
@pytest.mark.parametrize("model", ["rbm", "multimf"])
def test_nearly_every_rating_at_the_top_level(model):
    assert over_biases(odd_shapes.nearly_all_top(1500, 1000, 8), model) < 1.01


@pytest.mark.slow
def test_the_rbm_keeps_up_where_users_differ_in_generosity():
    data = planted_data(300, 150, 40)
    assert over_biases(data, "rbm") < 1.01 < over_biases(data, "rbm", shrunk_biases=False)


@pytest.mark.slow
def test_bayes_with_one_rating_for_each_user():
    assert over_biases(odd_shapes.one_rating_each(3000, 60), "bayes-ordrec", epochs=100) < 1.01


@pytest.mark.slow
def test_bayes_with_a_hundred_sparse_levels():
    data = odd_shapes.round_values(600, 300, 6)
    data = replace(data, test=data.test.joined(data.validation), validation=data.test)
    assert over_biases(data, "bayes-ordrec") < 1.007


@pytest.mark.parametrize("model", ["rbm", "multimf", "biases"])
def test_folding_in_recovers_a_users_generosity(model, data):
    whole = trained(data, model)
    folded = whole.model.fold_in(data.train, whole.training.epochs, 1)
    ours, theirs = (one.predict(Query.of(data.test), 1).expected for one in (folded, whole.model))
    assert np.abs(ours - theirs).mean() < 0.1


@pytest.mark.parametrize("name", ["netflix", "ymusic1", "ymusic2"])
def test_the_papers_experiments_use_its_rbm(name):
    assert not load_experiment(find_config(name)).settings("rbm", 50).shrunk_biases


def test_tilts_match_each_users_mean_rating_up_to_the_penalty(data):
    tilts, train = trained(data, "rbm", max_epochs=1).model.tilts, data.train
    odds = np.exp(
        tilts.level_bias + np.outer(tilts.users[train.users] + tilts.items[train.items], tilts.z)
    )
    errors = tilts.z[train.levels] - odds @ tilts.z / odds.sum(axis=1)
    assert_allclose(
        np.bincount(train.users, errors), tilts.penalties[0] * tilts.users[:-1], atol=0.03
    )
