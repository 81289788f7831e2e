import numpy as np
import pytest
from planted import fit

from ordrec_cli.data.query import Query
from ordrec_cli.models import resolve_settings
from ordrec_cli.models.protocols import HasThresholds, level_probabilities

SCHEMES = [{"thresholds": name} for name in ("global", "user", "item", "product", "sum")]


def trained(data, **settings):
    chosen = resolve_settings({"factors": 3, **settings})
    return fit(data, chosen, epochs=12, choice="none", threads=1).model


@pytest.mark.parametrize(
    "settings", [*SCHEMES, {"model": "bayes-ordrec", "keep_samples": True, "samples": 1}]
)
def test_if_one_item_has_all_the_ratings_the_thresholds_give_its_predictions(data, settings):
    model, users = trained(data, **settings), np.arange(len(data.users))
    thresholds = model.user_thresholds(9 * (np.arange(len(data.items)) == 7))
    predicted = model.predict(Query(users, np.full(len(users), 7)), 1).probabilities
    assert level_probabilities(model, thresholds) == pytest.approx(predicted, abs=1e-4)


@pytest.mark.parametrize("name", ["ordrec", "bayes-ordrec"])
def test_harsh_users_have_high_thresholds(data, name):
    thresholds = trained(data, model=name).user_thresholds(data.train.item_counts(len(data.items)))
    means = np.bincount(data.train.users, data.train.levels) / data.train.counts
    assert np.corrcoef(thresholds.mean(axis=1), means)[0, 1] < -0.7


def test_other_models_have_none(data):
    assert not isinstance(trained(data, model="svdpp"), HasThresholds)
