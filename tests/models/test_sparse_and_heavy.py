"""SVD++ and OrdRec where users have too few ratings for small steps, or too many."""

from pathlib import Path

import numpy as np
import pytest

import ordrec_cli
from ordrec_cli.evaluation.scoring import evaluate
from ordrec_cli.models import resolve_settings
from ordrec_cli.training.epochs import started_model
from ordrec_cli.training.fitting import fit_model


def biased(counts, items, stdev=0.5, in_order=False):
    """Ratings from biases and noise. `in_order` sorts the first user's by level."""
    random = np.random.default_rng(0)
    who = np.repeat(np.arange(len(counts)), counts)
    what = np.concatenate([np.sort(random.choice(items, n, replace=False)) for n in counts])
    biases = random.normal(size=len(counts))[who] + random.normal(size=items)[what]
    ratings = np.round(3.2 + stdev * biases + 0.7 * random.normal(size=len(who))).clip(1, 5)
    if in_order:
        ratings[: counts[0]].sort()
    return ordrec_cli.load_ratings((who, what, ratings))


def metrics(data, epochs=None, **values):
    settings = resolve_settings(values)
    trained = fit_model(data, settings, epochs=epochs, threads=1)
    return evaluate(trained, data, split="validation", threads=1).metrics


SHAPES = {
    "six ratings each": lambda: biased([6] * 1500, 1500, stdev=0.7),
    "one rating each": lambda: biased([1] * 8000, 1600, stdev=0.8),
    "a heavy user in order": lambda: biased([8000], 8000, in_order=True),
    "three heavy users": lambda: biased([6000] * 3, 6000),
    "a heavy user among others": lambda: biased([8000] + [20] * 200, 8000),
}


@pytest.mark.parametrize("model", ["ordrec", "svdpp"])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_defaults_keep_up_with_biases(shape, model):
    data = SHAPES[shape]()
    assert metrics(data, model=model)["rmse"] < 1.01 * metrics(data, model="biases")["rmse"]


@pytest.mark.slow
@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize("thresholds", ["user", "global", "product", "sum"])
def test_a_heavy_user_is_predicted_as_well_as_by_their_frequencies(thresholds, in_order):
    data = biased([8000], 8000, in_order=in_order)
    shares = data.train.level_counts(5) / len(data.train)
    guess = -np.log(shares[data.validation.levels]).mean()
    assert metrics(data, epochs=60, thresholds=thresholds)["nll"] < 1.01 * guess


@pytest.mark.parametrize("model", ["ordrec", "svdpp"])
def test_biases_start_from_zero_unless_they_need_and_may_have_a_start(model):
    def starts(data, **values):
        settings = resolve_settings({"model": model, **values})
        return started_model(data, settings).parameters["item_bias"].any()

    sparse = SHAPES["six ratings each"]()
    assert starts(sparse)
    assert not starts(sparse, shrunk_biases=False)
    assert not starts(sparse, item_bias={"rate": 0})
    assert not starts(biased([100] * 200, 150))


@pytest.mark.parametrize("model", ["ordrec", "svdpp"])
def test_the_settings_of_a_format_1_file_keep_their_meaning(model):
    path = Path(__file__).parents[1] / "fixtures" / "format-1" / f"{model}.h5"
    settings = ordrec_cli.load(path).trained.model.settings
    assert (settings.shrunk_biases, settings.patience) == (False, 6)
