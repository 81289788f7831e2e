"""Bayesian OrdRec's compact form, against the samples that it stands for."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import fit, planted_data
from scipy.special import ndtr

from ordrec_cli.data.query import Query
from ordrec_cli.models import resolve_settings
from ordrec_cli.models.bayes.compact import MeanThresholds
from ordrec_cli.models.bayes.model import BayesOrdRec
from ordrec_cli.models.bayes.sketch import Stack, truncate
from ordrec_cli.serving.ranking import Request, ranked
from ordrec_cli.training.epochs import training_set

DATA = planted_data(users=80, items=60, per_user=25, validation=0, test=0.3)


def settings_of(**values):
    return resolve_settings({"model": "bayes-ordrec", "factors": 3, "epochs": 140, **values})


@pytest.fixture(scope="module")
def both():
    return [fit(DATA, settings_of(keep_samples=keep), threads=1) for keep in (False, True)]


def probabilities(model):
    return model.predict(Query.of(DATA.test), 1).probabilities


def mean_scores(model):
    users, items = model.samples["users"], model.samples["items"]
    products = users[..., :-1] @ items[..., :-1].transpose(0, 2, 1)
    return (products + users[..., -1:] + items[:, None, :, -1]).mean(axis=0)


@pytest.mark.parametrize("rank", [2, 8])
def test_truncating_is_a_weighted_svd(rank):
    random, stacks = np.random.default_rng(0), []
    for rows in (20, 5):
        stacks.append(Stack({"own": rows}, random.integers(50, size=rows), 8))
        stacks[-1].put("own", 0, random.normal(size=(rows, 8)), np.zeros(rows))

    def weighted_product():
        users, items = (one.rows("own", 8) * one.weights[:, None] for one in stacks)
        return users @ items.T

    left, values, right = np.linalg.svd(weighted_product(), full_matrices=False)
    truncate(*stacks, rank)
    assert_allclose(weighted_product(), left[:, :rank] * values[:rank] @ right[:rank], atol=1e-3)


def test_with_rank_to_spare_the_mean_score_is_exact():
    data = planted_data(users=12, items=30, per_user=15, validation=0, test=0.1)
    compact, kept = (
        fit(data, settings_of(epochs=30, keep_samples=keep), threads=1).model
        for keep in (False, True)
    )
    assert_allclose(mean_scores(compact), mean_scores(kept), atol=2e-3)


def test_it_predicts_as_the_samples_do_from_a_part_of_their_size(both):
    compact, kept = (one.model for one in both)
    found, wanted = probabilities(compact), probabilities(kept)
    assert np.sum(wanted * np.log(wanted / found), axis=1).mean() < 0.005
    sizes = [one.diagnostics()["sample_megabytes"] for one in (compact, kept)]
    assert sizes[0] < sizes[1] / 20


def test_folded_in_users_are_predicted_as_from_the_samples(both):
    found, wanted = (probabilities(one.model.fold_in(DATA.train, 1, 1)) for one in both)
    assert np.sum(wanted * np.log(wanted / found), axis=1).mean() < 0.03


def test_uncertain_thresholds_keep_the_chance_of_rare_levels():
    drawn = np.exp(np.random.default_rng(0).normal(1, 0.6, (500, 1, 1))) * [-1, 0, 1]
    thresholds, zero = MeanThresholds(1, 3), np.zeros(1)
    for one in drawn:
        thresholds.add(one.astype("f4"), zero, zero, 1 / 500)
    assert_allclose(ndtr(thresholds.matched(zero, zero)), ndtr(drawn).mean(axis=0))


@pytest.mark.parametrize("rank", ["expected", "safe", "daring"])
def test_quick_lists_are_those_of_predicting_every_pair(both, rank, monkeypatch):
    model = both[0].model.for_users(len(DATA.users))
    uneven = np.random.default_rng(0).choice(np.float32([0, 0.5, 3]), (1, len(DATA.items) + 1))
    model.samples = model.samples | {"item_variances": uneven}

    def lists():
        trained, allowed = replace(both[0], model=model), np.ones(len(DATA.items), bool)
        return next(ranked(trained, Request(DATA.users.array, 3, rank, allowed), 1)).items

    quick = lists()
    monkeypatch.setattr(BayesOrdRec, "ranking_scores", lambda *_: None)
    assert_array_equal(quick, lists())


def test_the_cap_leaves_it_all_its_samples():
    model = fit(DATA, settings_of(epochs=20, max_megabytes=1e-6), threads=1).model
    assert model.diagnostics()["samples"] == 10


def test_a_run_resumed_between_truncations_changes_no_bit():
    settings, seen = settings_of(epochs=30), training_set(DATA, "train")
    whole, resumed = (BayesOrdRec.start(settings, seen) for _ in range(2))
    for epoch in range(23):
        whole.train_epoch(epoch, 1)
    for part in ("training_state", "parameters"):
        for name, array in getattr(whole, part).items():
            getattr(resumed, part)[name][...] = array
    for epoch in range(23, 30):
        whole.train_epoch(epoch, 1)
        resumed.train_epoch(epoch, 2)
    for name, array in whole.parameters.items():
        assert_array_equal(resumed.parameters[name], array)


def test_train_suggests_it_only_if_no_model_is_named(ordrec, data_file):
    quick = ("train", data_file, "--epochs", 1, "--choice", "none")
    assert "--model bayes-ordrec" in ordrec(*quick).stderr.splitlines()[-1]
    assert "bayes" not in ordrec(*quick, "--model", "ordrec").stderr
