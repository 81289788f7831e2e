"""Time, context and attributes in OrdRec and SVD++."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import fit, scale_of, scrambled

from ordrec_cli.data.columns import Column, RatingColumns, SideTable
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.prediction import spread
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.experiment import checkpoints
from ordrec_cli.models import resolve_settings
from ordrec_cli.models.features.attributes import Encoded, encode
from ordrec_cli.models.features.backfitting import Backfitting, Residuals
from ordrec_cli.models.features.effects import Effects
from ordrec_cli.models.features.groupings import Grouping
from ordrec_cli.models.sgd import feature_model
from ordrec_cli.store.model import load_model, save_model

USERS, ITEMS, EACH, DAY = 200, 600, 40, 86_400
ALL = "time,attributes,context"
KINDS = tuple("abcd")
KIND_EFFECTS = np.array([-1.2, -0.4, 0.4, 1.2])


def described(prefix, kinds):
    ids = IdMap([f"{prefix}{n}" for n in range(len(kinds))])
    return SideTable(ids, {f"{prefix} kind": Column("category", kinds.astype(np.int32), KINDS)})


def invented():
    """Users have four sittings with moods of their own, and a device that matters a little."""
    random = np.random.default_rng(0)
    who = np.repeat(np.arange(USERS), EACH)
    what = np.concatenate([random.choice(ITEMS, EACH, replace=False) for _ in range(USERS)])
    sitting, device = who * 4 + random.integers(4, size=len(who)), random.integers(2, size=len(who))
    times = 1e9 + DAY * random.integers(400, size=4 * USERS)[sitting]
    times[::97] = np.nan
    tables = described("u", np.arange(USERS) % 4), described("i", np.arange(ITEMS) % 4)
    drift = random.normal(0, 0.6, (ITEMS, 2))[what, (times > 1e9 + 200 * DAY).astype(int)]
    felt = KIND_EFFECTS[who % 4] + KIND_EFFECTS[what % 4] + device - 0.5 + drift
    felt += random.normal(0, 1, 4 * USERS)[sitting] + random.logistic(size=len(who))
    levels = np.digitize(felt, [-3, -1, 1, 3])
    context = {"device": Column("category", device.astype(np.int32), ("phone", "desk"))}
    columns, split = RatingColumns(times, context), np.digitize(random.random(len(who)), [0.7, 0.9])
    splits = (
        Ratings.group(who[rows], what[rows], levels[rows], USERS, columns.take(rows))
        for rows in (split == 0, split == 1, split == 2)
    )
    data = Dataset(tables[0].ids, tables[1].ids, scale_of(5), *splits)
    return replace(data, user_table=tables[0], item_table=tables[1])


DATA = invented()
QUERY = Query.of(DATA.validation)
BARE = Query(QUERY.users, QUERY.items)


@pytest.fixture(params=["ordrec", "svdpp"])
def name(request):
    return request.param


def train(name, use, data=DATA, threads=1, **options):
    settings = resolve_settings({"model": name, "factors": 2, "use": use, "max_epochs": 12})
    return fit(data, settings, threads=threads, **options)


trained = cache(train)


def rmse(model, query=QUERY):
    errors = model.predict(query, 1).expected - DATA.scale.points[DATA.validation.levels]
    return np.sqrt(np.mean(errors**2))


def bits(model):
    return {kind: array.tobytes() for kind, array in model.parameters.items()}


@pytest.mark.parametrize("use", ["time", "attributes", "context"])
def test_each_part_gains_and_the_reported_score_is_the_final_one(name, use):
    fitted = trained(name, use)
    assert rmse(fitted.model) < rmse(trained(name, "none").model) - 0.01
    assert fitted.training.validation[fitted.training.epochs - 1] == pytest.approx(
        rmse(fitted.model)
    )


def test_data_without_features_trains_as_if_none_were_asked_for(name):
    data = replace(DATA, train=replace(DATA.train, columns=RatingColumns()))
    assert bits(train(name, "time,context", data).model) == bits(trained(name, "none").model)


@pytest.mark.slow
def test_threads_and_test_ratings_change_nothing(name):
    assert bits(train(name, ALL, scrambled(DATA), 3).model) == bits(trained(name, ALL).model)


@pytest.mark.slow
def test_a_refit_takes_the_epochs_that_validation_chose(name):
    refitted = train(name, ALL, fit_on="train+validation")
    assert refitted.training.epochs == trained(name, ALL).training.epochs
    assert rmse(refitted.model) < rmse(trained(name, ALL).model)


def test_a_saved_model_answers_alike(name, tmp_path):
    fitted = trained(name, ALL)
    save_model(fitted, tmp_path / "model.h5")
    loaded = load_model(tmp_path / "model.h5").model
    assert loaded.explained() == fitted.model.explained()
    for query in (QUERY, BARE):
        assert_array_equal(loaded.predict(query, 1).score, fitted.model.predict(query, 1).score)


@pytest.mark.slow
def test_a_model_of_users_who_do_not_differ_can_be_loaded(name, tmp_path):
    levels = (DATA.train.items % 5).astype(np.uint8)
    fitted = train(name, ALL, replace(DATA, train=replace(DATA.train, levels=levels)), epochs=3)
    save_model(fitted, tmp_path / "model.h5")
    assert bits(load_model(tmp_path / "model.h5").model) == bits(fitted.model)


@pytest.mark.slow
def test_a_run_resumed_from_a_checkpoint_ends_alike(name, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    for _ in range(2):  # the first run leaves the checkpoint of its last epoch but one
        model = train(name, ALL, observe=checkpoints.Checkpoint(tmp_path / "run.h5")).model
        assert (tmp_path / "run.h5").exists()
        assert bits(model) == bits(trained(name, ALL).model)


def test_without_times_it_is_as_good_as_a_model_that_had_none(name):
    assert rmse(trained(name, "time").model, BARE) < rmse(trained(name, "none").model) + 0.003


def test_a_missing_or_unseen_time_widens_the_distribution():
    model = trained("ordrec", "time").model
    later = replace(QUERY, columns=RatingColumns(np.full(len(QUERY), 2e9)))
    known, missing, unseen = (
        spread(model.predict(query, 1).probabilities, DATA.scale.points).mean()
        for query in (QUERY, BARE, later)
    )
    assert known < min(missing, unseen)


def test_a_useless_attribute_costs_nothing(name):
    kinds = np.random.default_rng(1).integers(4, size=ITEMS)
    data = replace(DATA, user_table=None, item_table=described("i", kinds))
    model = train(name, "attributes", data).model
    assert rmse(model) == pytest.approx(rmse(trained(name, "none").model), abs=0.002)
    assert model.explained()["i kind"] < 0.01 < trained(name, ALL).model.explained()["i kind"]


def test_new_users_and_items_start_from_their_attributes(name):
    model, tables = trained(name, ALL).model, [described(one, np.arange(4)) for one in "ui"]
    features = model.shape.features
    wider = model.extended(
        encode(features.user_attributes, tables[0], [*tables[0].ids.ids, "stranger"]),
        encode(features.item_attributes, tables[1], [*tables[1].ids.ids, "stranger"]),
    )
    assert_array_equal(wider.predict(QUERY, 1).score, model.predict(QUERY, 1).score)
    unknown, new = np.full(5, UNKNOWN), np.arange(5)
    for query in (Query(USERS + new, unknown), Query(unknown, ITEMS + new)):
        scores = wider.predict(query, 1).score
        assert (np.diff(scores[:4]) > 0.1).all()
        assert scores[4] == model.predict(Query(unknown, unknown), 1).score[0]


def test_users_attributes_are_not_lost_to_their_gaps():
    model = trained("ordrec", ALL).model  # both sides were given the same effects
    assert np.ptp(model.user_prior.weights) > 0.85 * np.ptp(model.item_prior.weights)


def test_folded_users_get_effects_of_their_own(name):
    fitted = trained(name, ALL)
    backwards = np.arange(USERS)[::-1]
    folded = fitted.model.fold_in(DATA.train.of_users(backwards), fitted.training.epochs, 1)
    assert rmse(folded, replace(QUERY, users=backwards[QUERY.users])) < rmse(fitted.model) + 0.02


def test_folded_users_without_ratings_are_what_their_attributes_say(name):
    model, table = trained(name, ALL).model, described("u", np.arange(4))
    users = encode(model.shape.features.user_attributes, table, table.ids.ids)
    folded = model.fold_in_described(Ratings.empty(4), users, 5, 1)
    query = Query(np.arange(4), np.zeros(4, int))
    wanted = model.extended(users, Encoded(0)).predict(replace(query, users=USERS + query.users), 1)
    assert_allclose(folded.predict(query, 1).score, wanted.score, rtol=1e-6)


def test_ranking_scores_give_the_order_at_the_end_of_the_data(name):
    model = trained(name, ALL).model
    assert model.items_drift
    scores = model.ranking_scores(np.array([3]))
    if name == "ordrec":
        assert scores is None
        return
    now = RatingColumns(np.full(ITEMS, model.shape.features.now))
    predicted = model.predict(Query(np.full(ITEMS, 3), np.arange(ITEMS), now), 1).score
    assert np.diff(predicted[np.argsort(scores[0])]).min() > -1e-5


def test_many_spans_do_nearly_as_well_as_one(name, monkeypatch):
    whole = rmse(trained(name, ALL).model)
    for constant, size in {"SPAN": 1000, "SAMPLE": 3000, "BLOCK": 300}.items():
        monkeypatch.setattr(feature_model, constant, size)
    assert rmse(train(name, ALL).model) < whole + 0.01


def planted_effects():
    """Effects of variance 0.25 for a user's day and 0.09 for a day, in noise of variance 1."""
    random = np.random.default_rng(0)
    users = np.repeat(np.arange(300), 100)
    sittings = np.arange(len(users)) // 10
    days = random.integers(200, size=3000)[sittings]
    biases, daily = random.normal(0, 0.5, 300), random.normal(0, 0.3, 200)
    errors = random.normal(0, 0.5, 3000)[sittings] + daily[days] + random.normal(size=len(users))
    query = Query(users, random.integers(50, size=len(users)), RatingColumns(days * float(DAY)))
    return Residuals(query, errors, np.ones(len(users))), biases, daily


def test_planted_effects_and_their_variances_are_recovered():
    groupings = [Grouping("user", "day"), Grouping(None, "day"), Grouping("item", "quarter")]
    residuals, biases, daily = planted_effects()
    noise, penalties = residuals.estimate(groupings, biases, np.random.default_rng(0))
    assert_allclose(noise / penalties[1:3], [0.25, 0.09], rtol=0.2)
    assert penalties[3] == 0

    effects = Effects.empty(groupings, 300)
    fitting = Backfitting(effects, penalties, biases)
    fitting.add(planted_effects()[0])
    fitting.store()
    assert np.corrcoef(effects.values[1], daily)[0, 1] > 0.8
    means, spreads = effects.user_means.copy(), effects.spreads.copy()
    effects.summarise(residuals.query)
    assert_allclose(means, effects.user_means, atol=1e-5)
    assert_allclose(spreads, effects.spreads, rtol=1e-4)


def test_shares_of_the_variance_add_up_to_at_most_one(name):
    """After one epoch the attributes explain more than the biases have yet learned."""
    shares = train(name, "attributes", epochs=1).model.explained().values()
    assert min(shares) >= 0 and 0.5 < sum(shares) <= 1 + 1e-9
