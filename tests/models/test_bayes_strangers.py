"""The compact Bayesian model against its samples, for users and items with no ratings."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted import fit
from scipy.special import ndtri

import ordrec_cli
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models import resolve_settings
from ordrec_cli.models.bayes.compact import MeanThresholds
from ordrec_cli.models.features.attributes import encode
from ordrec_cli.rankers.by_rating import ByRating
from ordrec_cli.training.updating import update

USERS, ITEMS, UNRATED = 120, 50, 10  # the last users and items have only test ratings
# The root mean square, in levels of 1 to 5. A stranger's mean over 130 samples is no more exact.
TOLERANCE = 0.1


def invented():
    """The users' gaps differ widely, as when only some of them give half stars."""
    random = np.random.default_rng(0)
    gaps = np.exp(random.normal(-0.5, 1.8, (USERS, 3)))
    thresholds = np.pad(gaps, ((0, 0), (1, 0))).cumsum(axis=1)
    thresholds -= thresholds[:, [1]]
    club = np.arange(USERS) % 2
    felt = random.normal(0, 1.2, ITEMS) + 0.5 * club[:, None] + random.normal(size=(USERS, ITEMS))
    levels = 1 + np.sum(felt[..., None] > thresholds[:, None], axis=2)
    users, items = np.nonzero(levels)
    rated = (users < USERS - UNRATED) & (items < ITEMS - UNRATED)
    train, test = (
        {"user": users[rows], "item": items[rows], "rating": levels.ravel()[rows]}
        for rows in (rated, ~rated)
    )
    tables = {
        "users": {"user": np.arange(USERS), "club": club},
        "items": {"item": np.arange(ITEMS), "shelf": np.arange(ITEMS) % 3},
    }
    return ordrec_cli.load_ratings(train, test=test, split="none", **tables)


DATA = invented()


@pytest.fixture(scope="module", params=["none", "attributes"])
def both(request):
    values = {"model": "bayes-ordrec", "factors": 2, "epochs": 170, "use": request.param}
    return [
        fit(DATA, resolve_settings(values | {"keep_samples": keep}), threads=1)
        for keep in (False, True)
    ]


def scores(model, users, items=range(UNKNOWN, ITEMS)):
    pairs = np.repeat(users, len(items)), np.tile(items, len(users))
    return model.predict(Query(*pairs), 1).score.reshape(len(users), -1)


def strangers(trained):
    return [*np.flatnonzero(trained.user_support[:-1] == 0), UNKNOWN]


def test_users_with_no_ratings_are_predicted_as_from_the_samples(both):
    found, wanted = (scores(one.model, strangers(one)) for one in both)
    assert np.ptp(wanted, axis=1).min() > 1.5
    assert np.sqrt(np.mean((found - wanted) ** 2, axis=1)).max() < TOLERANCE


def test_items_with_no_ratings_are_predicted_as_from_the_samples(both):
    items = [*np.flatnonzero(both[0].item_support[:-1] == 0), UNKNOWN]
    found, wanted = (scores(one.model, np.arange(USERS), items) for one in both)
    assert np.sqrt(np.mean((found - wanted) ** 2, axis=1)).max() < TOLERANCE


def test_folding_in_no_ratings_changes_nothing(both):
    for model in (one.model for one in both):
        table, described = DATA.user_table, model.shape.features.user_attributes
        users, items = encode(described, table, ["0", "1"]), encode((), None, [])
        folded = model.fold_in_described(Ratings.empty(2), users, 1, 1)
        wanted = scores(model.extended(users, items), [USERS, USERS + 1, UNKNOWN])
        assert_allclose(scores(folded, [0, 1, UNKNOWN]), wanted, atol=1e-5)


def test_an_update_keeps_the_strangers_range_of_scores(both):
    row = DATA.train.of_users(np.arange(1)).padded(USERS)
    later = replace(DATA, train=row, test=Ratings.empty(USERS))
    updated = update(both[0], later, 1, lambda *_: None).trained
    found, wanted = (np.ptp(scores(one.model, [UNKNOWN])) for one in (updated, both[1]))
    assert found == pytest.approx(wanted, rel=0.25)  # the short chain has only 20 draws


def test_the_variance_of_normal_thresholds_is_their_own_and_a_far_draw_adds_little():
    def variance(draws):
        thresholds, zero = MeanThresholds(1, 2), np.zeros(1)
        for one in draws:
            thresholds.add(one[None].astype("f4"), zero, zero + 0.5, 1 / len(draws))
        return thresholds.variances[0]

    draws = ndtri((np.arange(200) + 0.5) / 200)[:, None] * 0.8 + [-0.5, 1]
    assert variance(draws) == pytest.approx(0.64, abs=0.01)
    assert variance(np.vstack([draws, [0, 300]])) == pytest.approx(0.64, abs=0.05)


def test_only_a_model_whose_items_are_equally_uncertain_has_one_order(both):
    assert not any(ByRating(one.predictor(1), "expected").has_one_order for one in both)
    plain = fit(DATA, resolve_settings({"factors": 2}), epochs=1)
    assert ByRating(plain.predictor(1), "expected").has_one_order
