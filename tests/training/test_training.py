"""The epoch loop, and what evaluation says about the ratings that it used."""

from dataclasses import replace

import numpy as np
import pytest
from planted import fit, planted_data, ratings_of, rows_of

import ordrec_cli
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError
from ordrec_cli.evaluation.scoring import evaluate
from ordrec_cli.models import resolve_settings
from ordrec_cli.system import machine
from ordrec_cli.training.checks import training_memory

DATA = planted_data()
NOTHING = Ratings.empty(len(DATA.users))
# Fast rates and no penalties, so that validation soon gets worse.
OVERFITTING = {"factors": 8, "initial_stdev": 0.1, "decay": 1, "patience": 3, "max_epochs": 100} | {
    kind: {"rate": 0.04, "penalty": 0} for kind in resolve_settings({}).rates
}


def train(data=DATA, values=None, **options):
    return fit(data, resolve_settings(OVERFITTING | (values or {})), threads=1, **options)


def assert_same_parameters(first, second):
    np.testing.assert_equal(first.model.parameters, second.model.parameters)


@pytest.mark.parametrize(("metric", "best_of"), [("rmse", min), ("nll", min), ("fcp", max)])
def test_the_best_validation_epoch_is_kept(metric, best_of):
    trained = train(values={"metric": metric})
    scores, epochs = trained.training.validation, trained.training.epochs
    assert epochs == scores.index(best_of(scores)) + 1 > 1
    assert len(scores) == epochs + OVERFITTING["patience"]
    assert evaluate(trained, DATA, split="validation").metrics[metric] == best_of(scores)
    assert_same_parameters(trained, train(epochs=epochs))


def test_exact_epochs_keep_the_last_one():
    seen = []
    trained = train(epochs=30, observe=lambda run: seen.append(run.epoch))
    scores = trained.training.validation
    assert seen == list(range(31))
    assert trained.training.epochs == len(scores) == 30
    assert evaluate(trained, DATA, split="validation").metrics["rmse"] == scores[-1] > min(scores)


def test_max_epochs_ends_the_search():
    assert len(train(values={"max_epochs": 2}).training.validation) == 2


def test_without_validation_the_settings_give_the_epochs():
    trained = train(replace(DATA, validation=NOTHING), {"epochs": 4})
    assert (trained.training.epochs, trained.training.validation) == (4, ())
    assert_same_parameters(trained, train(epochs=4))


@pytest.mark.parametrize(("fit_on", "splits"), [("train+validation", 2), ("all", 3)])
def test_fit_on_refits_for_the_chosen_epochs(fit_on, splits):
    chosen, refitted = train().training, train(fit_on=fit_on)
    assert refitted.training.epochs == chosen.epochs
    assert refitted.training.validation == chosen.validation
    rows = [row for split in list(DATA.splits.values())[:splits] for row in rows_of(split)]
    joined = replace(DATA, train=ratings_of(rows), validation=NOTHING, test=NOTHING)
    assert_same_parameters(refitted, train(joined, epochs=chosen.epochs))


@pytest.mark.parametrize(("numeric", "metric"), [(True, "rmse"), (False, "nll")])
def test_the_scale_decides_the_default_metric(numeric, metric):
    assert train(planted_data(numeric=numeric), epochs=1).training.metric == metric


@pytest.mark.parametrize(
    ("fit_on", "split", "seen"),
    [
        ("train", "train", True),
        ("train", "validation", False),
        ("train+validation", "validation", True),
        ("train+validation", "test", False),
        ("all", "test", True),
    ],
)
def test_evaluating_on_trained_ratings_warns(fit_on, split, seen, caplog):
    result = evaluate(train(epochs=1, fit_on=fit_on), DATA, split=split)
    assert result.trained_on == (len(DATA.splits[split]) if seen else 0)
    assert ("TRAINED ON" in caplog.text) == seen


def test_trained_ratings_are_recognised_in_other_data(caplog):
    last = len(DATA.users) - 1
    rows = rows_of(DATA.train)[:25] + rows_of(DATA.test)[:10]
    test = ratings_of([(last - user, item, level) for user, item, level in rows], last + 1)
    other = replace(
        DATA, users=IdMap(DATA.users.ids[::-1]), train=NOTHING, validation=NOTHING, test=test
    )
    assert evaluate(train(epochs=1), other).trained_on == 25
    assert "TRAINED ON 25 of these 35 ratings" in caplog.text


def test_a_model_too_large_for_memory_is_refused_before_it_starts(monkeypatch):
    needed = training_memory(DATA, resolve_settings(OVERFITTING))
    monkeypatch.setattr(machine, "free_memory", lambda: needed)
    assert needed >= sum(array.nbytes for array in train(epochs=1).model.parameters.values())
    monkeypatch.setattr(machine, "free_memory", lambda: needed - 1)
    with pytest.raises(OrdrecError, match=r"OrdRec with 8 factors needs .* of memory"):
        train(observe=lambda run: pytest.fail("training started"))


@pytest.mark.parametrize(
    ("data", "values", "message"),
    [
        (replace(DATA, train=NOTHING), {}, "train split is empty"),
        (planted_data(numeric=False), {"model": "svdpp"}, "needs numbers"),
        (DATA, {"model": "svdpp", "metric": "nll"}, "cannot be nll"),
        (
            replace(DATA, validation=DATA.validation.without_levels()),
            {"metric": "fcp"},
            "cannot be fcp",
        ),
    ],
)
def test_impossible_training_is_refused(data, values, message):
    with pytest.raises(OrdrecError, match=message):
        fit(data, resolve_settings(values))


def test_a_run_that_is_wrecked_but_finite_warns(caplog):
    ordrec_cli.fit(planted_data(), item_bias={"rate": 100}, epochs=20)
    assert "may have diverged. Lower item_bias.rate" in caplog.text


def test_data_that_was_split_again_is_scored_only_on_what_the_model_never_learned():
    empty, test = Ratings.empty(len(DATA.users)), DATA.train.joined(DATA.test)
    swapped = replace(DATA, train=DATA.validation, validation=empty, test=test)
    model = train(epochs=1)
    assert evaluate(model, swapped).metrics == pytest.approx(evaluate(model, DATA).metrics)
