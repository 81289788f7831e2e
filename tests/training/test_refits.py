"""A refit or an update starts as the fit did that chose its epochs."""

from dataclasses import replace

import numpy as np
import pytest
from planted import fit

import ordrec_cli
from ordrec_cli.models import resolve_settings
from ordrec_cli.store.model import save_model
from ordrec_cli.training import fitting
from ordrec_cli.training.epochs import started_model


def invented():
    """Biases and noise. The train split alone is too sparse to learn the biases in time."""
    random = np.random.default_rng(0)
    who, what = np.nonzero(random.random((100, 100)) < 0.8)
    felt = 0.5 * (random.normal(size=100)[who] + random.normal(size=100)[what])
    ratings = np.round(3 + felt + 0.7 * random.normal(size=len(who))).clip(1, 5)
    return ordrec_cli.load_ratings((who, what, ratings), split="random:0.75,0.1")


DATA = invented()
WHOLE = replace(DATA, train=DATA.train.joined(DATA.validation))


@pytest.fixture(params=["ordrec", "svdpp"])
def settings(request):
    settings = resolve_settings({"model": request.param, "factors": 2, "max_epochs": 3})
    assert has_start(started_model(DATA, settings))
    assert not has_start(started_model(WHOLE, settings))
    return settings


def has_start(model):
    return model.parameters["item_bias"].any()


@pytest.mark.parametrize("options", [{}, {"epochs": 2}, {"curve": [1.1, 1.0]}])
@pytest.mark.parametrize("fit_on", ["train+validation", "all"])
def test_a_refit_keeps_the_start_of_the_biases(settings, fit_on, options):
    starts = []

    def observe(run):
        if not run.epoch:
            starts.append(has_start(run.model))

    fit(DATA, settings, fit_on=fit_on, observe=observe, threads=1, **options)
    assert starts and all(starts)


def test_an_update_of_a_stored_model_is_the_refit_if_it_repeats_every_epoch(settings, tmp_path):
    save_model(fit(DATA, settings, threads=1), tmp_path / "model.h5")
    nothing = DATA.test.where(np.zeros(len(DATA.test), bool))
    later = replace(DATA, train=DATA.validation, validation=nothing, test=nothing)
    updated = ordrec_cli.load(tmp_path / "model.h5", threads=1).update(later, data=DATA).trained
    refitted = fit(DATA, settings, fit_on="train+validation", threads=1)
    assert updated.model.settings.bias_start
    assert np.array_equal(*(one.model.parameters["item_bias"] for one in (updated, refitted)))


def test_level_weights_are_learned_from_all_the_fitted_ratings(monkeypatch):
    counts = []
    monkeypatch.setattr(fitting, "learn_weights", lambda _, given, __: counts.append(len(given)))
    fit(DATA, resolve_settings({"factors": 2}), epochs=1, fit_on="train+validation")
    assert counts == [len(WHOLE.train)]
