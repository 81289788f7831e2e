"""Validation is flat once the biases are learned, and the factors take off only later."""

from dataclasses import replace

import numpy as np
import pytest
from planted import fit

import ordrec_cli
from ordrec_cli.experiment import checkpoints
from ordrec_cli.experiment.cache import RunCache
from ordrec_cli.experiment.tasks import DataFile, TrialTask
from ordrec_cli.models import resolve_settings


@pytest.fixture(scope="module")
def plateau():
    random = np.random.default_rng(1)
    who, what = np.nonzero(random.random((1000, 300)) < 0.1)
    p, q = random.normal(size=(1000, 3))[who], random.normal(size=(300, 4))[what]
    score = 3.4 + 0.6 * q[:, 3] + 0.5 * np.sum(p * q[:, :3], axis=1)
    ratings = np.round(score + 0.5 * random.normal(size=len(who))).clip(1, 5)
    return ordrec_cli.load_ratings((who, what, ratings))


def curve(data, threads=1, observe=lambda run: None, **values):
    return fit(data, resolve_settings(values), threads=threads, observe=observe).training.validation


@pytest.mark.slow
@pytest.mark.parametrize("model", ["ordrec", "svdpp"])
def test_the_default_waits_out_a_plateau_and_a_given_patience_does_not(plateau, model):
    patient = min(curve(plateau, model=model, patience=50))
    assert min(curve(plateau, model=model)) < 1.02 * patient
    assert min(curve(plateau, model=model, patience=6)) > 1.2 * patient


def test_a_run_without_factors_does_not_wait(plateau):
    assert curve(plateau, factors=0) == curve(plateau, factors=0, patience=6)


@pytest.mark.slow
def test_a_run_resumed_on_the_plateau_with_other_threads_goes_on(plateau, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    checkpoint = checkpoints.Checkpoint(tmp_path / "checkpoint.h5")
    impatient = len(curve(plateau, patience=6))

    def interrupt(run):
        checkpoint(run)
        if run.epoch == impatient:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        curve(plateau, observe=interrupt, max_epochs=25)
    resumed = curve(plateau, threads=2, observe=checkpoint, max_epochs=25)
    assert resumed == curve(plateau, max_epochs=25)
    assert len(resumed) == 25


@pytest.mark.slow
def test_a_better_trial_is_not_discarded_for_a_higher_plateau(plateau, tmp_path):
    file, cache = DataFile.of(plateau, tmp_path / "data.h5"), RunCache.inside(tmp_path)
    usual = TrialTask(data=file, settings=resolve_settings({}), cache=cache)
    baseline = usual.run(1).scores
    settings = resolve_settings({"first_threshold": {"rate": 0.05}, "decay": 0.98})
    trial = replace(usual, settings=settings, baseline=tuple(baseline)).run(1)
    assert trial.status == "finished"
    assert min(trial.scores) < min(baseline)
