"""Attributes in Bayesian OrdRec: the conditionals against NumPy, and the whole on planted data."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import ratings_of

import ordrec_cli
from ordrec_cli.data.columns import SideTable
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.data.query import Query
from ordrec_cli.models import resolve_settings
from ordrec_cli.models.bayes import attributes as bayes_attributes
from ordrec_cli.models.bayes.model import BayesOrdRec
from ordrec_cli.models.features.attributes import Encoded, encode
from ordrec_cli.training.epochs import training_set

USERS, ITEMS, RATED_ITEMS, SHELVES = 200, 440, 400, 20


@pytest.fixture(scope="module")
def planted():
    """Shelves shift items' biases. A user's club and an item's flag set the one factor."""
    random = np.random.default_rng(0)
    shelf, flag = np.arange(ITEMS) % SHELVES, random.integers(2, size=ITEMS)
    club, effects = np.arange(USERS) % 2, random.normal(0, 0.6, SHELVES)
    biases = effects[shelf] + random.normal(0, 0.3, ITEMS)
    scores = biases + np.outer(2 * club - 1, flag - 0.5) + random.normal(0, 0.3, (USERS, 1))
    levels = np.digitize(scores + random.normal(size=scores.shape), [-1.2, -0.4, 0.4, 1.2])
    users, items = np.nonzero(random.random(scores.shape) < 0.12)
    train, test = (
        {"user": users[part], "item": items[part], "rating": levels[users, items][part] + 1}
        for part in (items < RATED_ITEMS, items >= RATED_ITEMS)
    )
    item_table = {
        "item": np.arange(ITEMS),
        "shelf": [f"s{one:02}" for one in shelf],
        "flag": flag,
        "tags": ["|".join(random.choice(list("abcdef"), 1 + n % 3)) for n in range(ITEMS)],
        "serial": random.permutation(ITEMS),
    }
    user_table = {"user": np.arange(USERS), "club": club}
    data = ordrec_cli.load_ratings(
        train, test=test, split="none", users=user_table, items=item_table
    )
    return SimpleNamespace(data=data, effects=effects)


def trained(data, threads=1, **values):
    settings = resolve_settings({"model": "bayes-ordrec", "factors": 2, "epochs": 120, **values})
    model = BayesOrdRec.start(settings, training_set(data, "train", settings.uses))
    for epoch in range(settings.epochs):
        model.train_epoch(epoch, threads)
    return model


@pytest.fixture(scope="module", params=[False, True], ids=["compact", "samples"])
def model(planted, request):
    return trained(planted.data, keep_samples=request.param)


def described(model, data, entity, ids):
    attributes = getattr(model.shape.features, f"{entity}_attributes")
    return encode(attributes, getattr(data, f"{entity}_table"), [*map(str, ids)])


def probabilities(model, users, items):
    users, items = (one.ravel().astype(np.int32) for one in np.meshgrid(users, items))
    return model.predict(Query(users, items), 1).probabilities


def log_loss(model, ratings):
    found = model.predict(Query.of(ratings), 1).probabilities
    return -np.log(found[np.arange(len(found)), ratings.levels]).mean()


@pytest.mark.parametrize("gram", [True, False])
@pytest.mark.parametrize("name", ["values", "scales"])
def test_weights_are_drawn_from_their_regression(planted, name, gram, monkeypatch):
    monkeypatch.setattr(bayes_attributes, "TOLERANCE", 1e-6)
    monkeypatch.setattr(bayes_attributes, "MAX_STEPS", 200)
    model, random = trained(planted.data, epochs=3), np.random.default_rng(1)
    regression, side = model.chain.regressions["item"], model.chain.items
    assert regression.gram is not None
    if not gram:
        regression.gram = None
    rated = side.links.norms > 0
    matrices = described(model, planted.data, "item", planted.data.items.ids).matrices
    design = np.hstack([one.toarray() for one in matrices])[rated[:-1]] * regression.active
    design -= design.mean(axis=0)
    member = np.eye(len(matrices))[regression.attribute]
    values, scales = regression.values.copy(), regression.scales.copy()
    rows = random.normal(size=(len(design), values.shape[1]))  # with their injected noise
    noise = random.normal(size=getattr(regression, name).shape)
    targets = design.T @ (rows - design @ regression.weights)
    getattr(regression, f"draw_{name}")(targets, noise)
    for lane in range(side.size):
        if name == "values":
            inputs = design * (member @ scales[:, lane])
            prior = member @ regression.value_precisions[:, lane]
        else:
            inputs = design * values[:, lane] @ member
            prior = np.full(len(matrices), regression.scale_precision[lane])
        expected = np.linalg.solve(
            side.precision[lane] * inputs.T @ inputs + np.diag(prior),
            side.precision[lane] * inputs.T @ rows[:, lane] + np.sqrt(prior) * noise[:, lane],
        )
        assert_allclose(getattr(regression, name)[:, lane], expected, rtol=1e-3, atol=1e-3)


@pytest.mark.slow
def test_a_flags_weight_follows_its_exact_posterior(planted):
    """With the rows held fixed, the posterior is an integral over τ and the half-Cauchy."""
    model, random = trained(planted.data, epochs=1, factors=13), np.random.default_rng(2)
    regression, side = model.chain.regressions["user"], model.chain.users
    flag = regression.design[:, np.flatnonzero(regression.active)].toarray()[:-1]
    flag -= flag.mean()
    side.rows[:-1, :14] = (side.sums - side.shifts + side.mean)[:-1, :14] + 0.3 * flag
    side.precision[:] = 1
    draws = []
    for sweep in range(1200):
        regression.draw(sweep, random, 1)
        draws.append(regression.weights[regression.active, :14])
    # s is a normal over the root of a χ²(1), which is Cauchy, and so is v.
    prior = bayes_attributes.TYPICAL_SCALE * random.standard_cauchy((2, 500_000)).prod(axis=0)
    likelihood = np.exp(-np.sum(flag**2) * (prior - 0.3) ** 2 / 2)
    moments = [np.average(prior**power, weights=likelihood) for power in (1, 2)]
    assert_allclose([np.mean(draws), np.mean(np.square(draws))], moments, rtol=0.08)


def test_planted_effects_and_their_variances_are_recovered(planted, model):
    shelf = model.shape.features.item_attributes[0]
    effects = planted.effects[[int(text[1:]) for text in shelf.texts]]
    found = model.samples["item_attribute_weights"][:, :SHELVES, -1].mean(axis=0)
    assert np.std(found - effects) < 0.12
    variances = bayes_attributes.score_variances(model.samples, model.shape)
    assert variances["shelf"] == pytest.approx(effects.var(), rel=0.2)
    assert [variances["flag"], variances["club"]] == pytest.approx([0.25, 0.25], rel=0.3)
    assert variances["tags"] + variances["serial"] < 0.01


def test_items_with_no_ratings_gain_from_their_attributes(planted, model):
    alone = trained(planted.data, use="none")
    assert log_loss(model, planted.data.test) < log_loss(alone, planted.data.test) - 0.12


def test_an_item_added_later_is_predicted_like_one_that_training_knew(planted, model):
    data, ids = planted.data, range(RATED_ITEMS, ITEMS)
    larger = model.extended(Encoded(0), described(model, data, "item", ids))
    expected = probabilities(model, [0, 1, UNKNOWN], [*data.items.numbers(ids), 3, UNKNOWN])
    found = probabilities(larger, [0, 1, UNKNOWN], [*range(ITEMS, ITEMS + len(ids)), 3, UNKNOWN])
    assert_allclose(found, expected, atol=1e-6)


def test_a_new_row_has_the_priors_mean_and_spread(planted, model):
    larger = model.extended(Encoded(0), described(model, planted.data, "item", [0, "absent"]))
    known, absent = larger.samples["items"][:, -3:-1, -1].T
    assert known.mean() - absent.mean() == pytest.approx(
        planted.effects[0] - planted.effects.mean(), abs=0.2
    )
    assert absent.mean() == pytest.approx(
        model.samples["item_attribute_new_mean"][:, -1].mean(), abs=0.01
    )
    between = np.hypot(0.3, planted.effects.std())
    if model.settings.keep_samples:
        assert [known.std(), absent.std()] == pytest.approx([0.3, between], abs=0.12)
    else:  # the variance of the scores, to which the flag adds 0.25 through the factors
        known, absent = larger.samples["item_variances"][0, -3:-1]
        assert absent - known == pytest.approx(planted.effects.var() + 0.25, rel=0.25)


@pytest.mark.parametrize("how", ["extended", "folded in"])
def test_a_new_user_takes_the_taste_of_their_club(planted, model, how):
    data, users = planted.data, described(model, planted.data, "user", [0, 1])
    if how == "extended":
        other, numbers = model.extended(users, Encoded(0)), [USERS, USERS + 1]
    else:
        other, numbers = (
            model.fold_in_described(ratings_of([(0, 0, 2), (1, 0, 2)]), users, 1, 1),
            [0, 1],
        )
    flags = data.item_table.columns["flag"].values[data.item_table.ids.numbers(data.items.ids)]
    means = probabilities(other, numbers, range(ITEMS)).reshape(ITEMS, 2, -1) @ np.arange(5)
    liking = means[flags == 1].mean(axis=0) - means[flags == 0].mean(axis=0)
    assert liking[1] - liking[0] > 1


def test_a_user_folded_in_without_attributes_learns_a_taste_from_ratings(planted, model):
    test = planted.data.test
    folded = model.fold_in(planted.data.train, 1, 1)
    assert log_loss(folded, test) < log_loss(model, test) + 0.03


def test_a_side_without_attributes_is_extended_by_unknown_ids(planted):
    model = trained(replace(planted.data, user_table=None), epochs=4)
    larger = model.extended(Encoded(2), Encoded(0))
    assert_array_equal(probabilities(larger, [USERS], [0]), probabilities(model, [UNKNOWN], [0]))


def test_a_title_on_both_sides_names_its_side(planted):
    table = planted.data.user_table
    data = replace(planted.data, user_table=SideTable(table.ids, {"flag": table.columns["club"]}))
    assert {"user flag", "item flag", "shelf"} < trained(data, epochs=2).explained().keys()


def test_threads_and_resuming_change_no_bit(planted):
    whole, resumed = (trained(planted.data, threads, epochs=6) for threads in (1, 3))
    fresh = BayesOrdRec.start(whole.settings, training_set(planted.data, "train", ("attributes",)))
    for name, array in resumed.training_state.items():
        fresh.training_state[name][...] = array
    for name, array in whole.parameters.items():
        assert_array_equal(resumed.parameters[name], array)
    for one in (whole, fresh):
        one.train_epoch(6, 1)
    assert_array_equal(fresh.chain.items.rows, whole.chain.items.rows)


def test_a_saved_model_keeps_its_attributes(planted, tmp_path):
    fitted = ordrec_cli.fit(planted.data, "bayes-ordrec", epochs=4, choice="none", threads=1)
    fitted.save(tmp_path / "model.h5")
    before, after = fitted.trained.model, ordrec_cli.load(tmp_path / "model.h5").trained.model
    items = described(after, planted.data, "item", [5])
    assert_array_equal(
        *(probabilities(one.extended(Encoded(0), items), [0], [ITEMS]) for one in (before, after))
    )


@pytest.mark.slow
def test_a_first_rating_follows_how_its_user_likes_obscure_items():
    """Half of the users like the items that they alone rate, and the others dislike them."""
    random, rows = np.random.default_rng(0), []
    for user in range(60):
        rows += [(user, f"hit {n}", random.integers(1, 6)) for n in range(80)]
        rows += [(user, f"{user} {n}", random.integers(1, 3) + user % 2 * 3) for n in range(15)]
    items = sorted({item for _, item, _ in rows})
    table = {"item": items, "flag": np.arange(len(items)) % 2}
    data = ordrec_cli.load_ratings(rows, items=table, split="none")
    model = trained(data, epochs=400)
    larger = model.extended(Encoded(1), described(model, data, "item", ["0 0"]))
    users, hit = [*data.users.numbers([0, 1]), 60], data.items.numbers(["hit 0"])[0]
    new, old = (probabilities(larger, users, [one]) @ np.arange(5) for one in (len(items), hit))
    assert new[0] + 0.7 < new[2] < new[1] - 0.7
    assert np.ptp(old) < 0.7
