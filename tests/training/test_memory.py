"""The memory check, against the bytes that NumPy hands out, which are the same in every run."""

import tracemalloc

import pytest
from planted import fit, planted_data

from ordrec_cli.errors import OrdrecError
from ordrec_cli.experiment.forecast import choice_forecast, forecast
from ordrec_cli.experiment.resources import Resources
from ordrec_cli.models import resolve_settings
from ordrec_cli.rankers import svd
from ordrec_cli.system import machine
from ordrec_cli.system.progress import no_progress
from ordrec_cli.training.checks import training_memory
from ordrec_cli.training.ranking import with_held_out_ranker

SMALL = planted_data()


def peak_of(data, settings, **options):
    def train(data):
        with_held_out_ranker(fit(data, settings, threads=1, **options), 1, no_progress)

    train(SMALL)  # so that late imports are not counted
    tracemalloc.start()
    try:
        train(data)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def wide():
    return planted_data(users=400, items=12_000, per_user=60)


@pytest.mark.parametrize("model", ["ordrec", "svdpp", "multimf", "rbm", "bayes-ordrec"])
def test_the_estimate_is_near_the_peak(wide, model):
    settings = resolve_settings({"model": model, "factors": 30, "max_epochs": 2, "epochs": 4})
    assert training_memory(wide, settings) == pytest.approx(peak_of(wide, settings), rel=0.25)


@pytest.mark.slow
def test_the_estimate_counts_the_choice_model(wide, monkeypatch):
    monkeypatch.setattr(svd, "MAX_FLOATS", 0)  # the least rank, for speed
    settings = resolve_settings({"model": "biases"})
    expected = training_memory(wide, settings, "train", "all", threads=1)
    assert expected == pytest.approx(peak_of(wide, settings, choice="auto"), rel=0.25)


def test_a_fit_is_refused_at_once_if_only_its_choice_model_is_too_large(wide, monkeypatch):
    settings = resolve_settings({"factors": 2})
    monkeypatch.setattr(machine, "free_memory", lambda: 2 * training_memory(wide, settings))
    with pytest.raises(OrdrecError, match="and a ranker needs"):
        fit(wide, settings, choice="auto", observe=lambda run: pytest.fail("training started"))


def test_a_dry_run_counts_the_choice_models(wide):
    settings, resources = resolve_settings({"factors": 2}), Resources(workers=1, threads=1)
    plain, listing = (
        forecast("", wide, settings, (1, 1), resources, "train", choice).bytes_per_run
        for choice in (False, True)
    )
    assert listing - plain > 4 * 4 * len(wide.items) * svd.rank_for(len(wide.items))
    found = choice_forecast(SMALL, 3, resources, "train+validation")
    assert found.runs == (3, 3) and found.seconds[0] > 0
