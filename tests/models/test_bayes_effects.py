"""Time and context in Bayesian OrdRec: each draw against NumPy, and the whole on planted data."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import fit, scale_of
from scipy import stats

from ordrec_cli import _kernels
from ordrec_cli.data.columns import NO_COLUMNS, PARTS, Column, RatingColumns
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.experiment import checkpoints
from ordrec_cli.models import resolve_settings
from ordrec_cli.models.bayes import effects as bayes_effects
from ordrec_cli.models.bayes.conditionals import Gaps, normals
from ordrec_cli.models.bayes.effects import EffectsSampler, draw_centred_effects
from ordrec_cli.models.features import Features, groupings
from ordrec_cli.models.features.groupings import Grouping
from ordrec_cli.store.model import load_model, save_model

DAY, USERS, ITEMS, PLACES = 86_400, 200, 100, 4
STDEVS = {"user and day": 0.6, "day": 0.3, "item and place": 0.4}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def plant():
    """Each user rates on 8 of 60 days, and each item mostly in one place. Gives the shifts too."""
    random = np.random.default_rng(1)
    users, items = np.nonzero(random.random((USERS, ITEMS)) < 0.7)
    count = len(users)
    days = random.integers(60, size=(USERS, 8))[users, random.integers(8, size=count)]
    places = np.where(random.random(count) < 0.5, items, random.integers(99, size=count)) % PLACES
    shifts = random.normal(0, STDEVS["user and day"], (USERS, 60))[users, days]
    shifts += random.normal(0, STDEVS["day"], 60)[days]
    shifts += random.normal(0, STDEVS["item and place"], (ITEMS, PLACES))[items, places]
    felt = shifts + random.normal(0, 0.5, USERS)[users] + random.normal(0, 0.5, ITEMS)[items]
    levels = np.digitize(felt + random.normal(size=count), [-1.5, -0.5, 0.5, 1.5])
    context = {"place": Column("category", places.astype(np.int32), tuple("abcd"))}
    whole = Ratings.group(users, items, levels, USERS, RatingColumns(DAY * 1.0 * days, context))
    test = random.random(count) < 0.25
    ids = [IdMap(list(map(str, range(size)))) for size in (USERS, ITEMS)]
    splits = whole.where(~test), Ratings.empty(USERS), whole.where(test)
    return Dataset(*ids, scale_of(5), *splits), shifts[test]


DATA, TEST_SHIFTS = plant()
PAIRS = Query.of(DATA.test)
BARE = Query(PAIRS.users, PAIRS.items)


def train(data=DATA, threads=1, observe=lambda run: None, **values):
    values = {"model": "bayes-ordrec", "factors": 0, "epochs": 160, "samples": 60} | values
    return fit(data, resolve_settings(values), threads=threads, observe=observe)


@pytest.fixture(scope="module")
def trained():
    return train()


def means(model, query):
    return model.predict(query, 1).probabilities @ np.arange(5)


def rmse(model, query):
    return np.sqrt(np.mean((means(model, query) - DATA.test.levels) ** 2))


@pytest.mark.parametrize("build", _kernels.available())
@pytest.mark.parametrize("threads", [1, 3])
def test_the_kernels_draw_each_effect_from_its_conditional(build, threads, random):
    kernels, size, count = _kernels.load(build), 200_000, 40_000
    ratings = Ratings(np.arange(0, size + 1, 100), *np.zeros((2, size), np.int32))
    ratings = replace(ratings, levels=np.zeros(size, np.uint8))
    groups = random.integers(-1, count, size, np.int32)
    residuals, effects, noise = (normals(random, n).copy() for n in (size, count, count))
    counts = np.bincount(groups + 1, minlength=count + 1)[1:]
    totals = np.bincount(groups + 1, residuals, count + 1)[1:] + counts * effects
    centres = totals / (counts + 4)
    wanted = centres + noise / np.sqrt(counts + 4)

    sums, running = np.zeros((threads, count), np.int64), np.ones(count, np.float32)
    kernels.sum_groups(ratings, groups, residuals, sums, threads)
    found = kernels.draw_effects(sums, counts.astype("f"), effects, 4, noise, running, 0.5, threads)
    assert_allclose(noise, wanted, atol=1e-5)
    assert_allclose(running, 1 + centres / 2, atol=1e-5)
    terms = [wanted**2, counts * wanted, counts * wanted**2, totals * wanted]
    assert_allclose(found, np.sum(terms, axis=1), rtol=1e-4)
    assert not sums.any()
    added = residuals + np.append(effects, 0)[groups]
    kernels.add_effects(residuals, groups, effects, threads)
    assert_allclose(residuals, added, atol=1e-6)


@pytest.mark.slow
def test_shared_effects_are_drawn_given_that_they_average_zero(random):
    counts, effects = np.array([[1, 4, 20], [0.5, -1, 0.2]], np.float32)
    draws, running = normals(random, 4000, 3), np.zeros(3, np.float32)
    for draw in draws:
        sums = np.zeros((1, 3), np.int64)
        found = draw_centred_effects(sums, counts, effects, 2, draw, running, 1 / len(draws), 1)
    free = np.diag(1 / (counts + 2))
    covariance = free - np.outer(free @ counts, free @ counts) / (counts @ free @ counts)
    assert_allclose(running, covariance @ (counts * effects), atol=1e-3)
    assert_allclose(draws.mean(axis=0), running, atol=0.03)
    assert_allclose(np.cov(draws.T), covariance, atol=0.02)
    assert_allclose(found, [draw @ draw, 0, counts @ draw**2, counts * effects @ draw], atol=1e-4)


def test_a_shift_acts_on_the_latent_scores_as_a_bias_does():
    def draw(bias, *shifted):
        zeros, latents = _kernels.active.aligned_zeros, np.zeros(len(DATA.train), np.float32)
        users, gaps = zeros(USERS, 2), Gaps(DATA.train.counts, 5)
        users[:, 0], noise = bias, np.zeros((USERS, 1, 3), np.float32)
        _kernels.active.draw_latents(
            DATA.train, users, zeros(ITEMS, 2), 0, gaps, noise, 7, 0, latents, 1, *shifted
        )
        return latents

    shifts, residuals = np.full((2, len(DATA.train)), 0.5, np.float32)
    assert_allclose(draw(0.25, shifts, residuals), draw(0.75) - 0.5, atol=1e-6)
    assert_allclose(residuals, draw(0.75) - 0.75, atol=1e-6)


@pytest.mark.slow
def test_the_stdev_reaches_its_posterior_among_groups_of_one(random):
    """With the effects integrated out, each score is N(0, 1 + σ²)."""
    scores, grid = 1.15 * normals(random, 300), np.linspace(0, 1.5, 3001)
    numbers = np.arange(300)
    ratings = Ratings.group(numbers, 0 * numbers, 0 * numbers, 300, RatingColumns(0.0 * numbers))
    sampler, stdevs = EffectsSampler([Grouping("user", "day")], ratings), []
    for _ in range(6000):
        sampler.residuals[:] = scores - sampler.shifts
        sampler.draw(np.zeros(300, np.float32), random, 0, 1)
        stdevs.append(sampler.stdevs[0])
    assert_allclose(sampler.shifts, sampler.groups[0].effects, atol=1e-4)
    logs = stats.norm.logpdf(scores[:, None], 0, np.sqrt(1 + grid**2)).sum(axis=0)
    below = np.cumsum(
        np.exp(logs - logs.max()) * stats.norm.pdf(grid, 0, bayes_effects.PRIOR_STDEV)
    )
    assert stats.kstest(np.interp(stdevs[::20], grid, below / below[-1]), "uniform").pvalue > 0.001


def test_planted_effects_and_their_variances_are_recovered(trained):
    effects, explained = trained.model.effects, trained.model.explained()
    for grouping, variance in zip(effects.groupings, effects.variances, strict=True):
        planted = STDEVS.get(grouping.title, 0)
        assert variance**0.5 == pytest.approx(planted, abs=0.07 if planted else 0.2)
        assert explained[grouping.title] == pytest.approx(planted**2 / 1.11, abs=0.07)
    assert np.corrcoef(effects.shifts(PAIRS)[0], TEST_SHIFTS)[0, 1] > 0.78


@pytest.mark.slow
def test_predictions_without_time_or_context_lose_nothing_and_are_calibrated(trained, random):
    plain = train(use="none").model
    assert rmse(trained.model, PAIRS) < rmse(plain, PAIRS) - 0.08
    assert rmse(trained.model, BARE) < rmse(plain, BARE) + 0.003
    for query in (PAIRS, BARE):
        probabilities = trained.model.predict(query, 1).probabilities
        at = np.arange(len(query)), DATA.test.levels
        quantiles = probabilities.cumsum(axis=1)[at] - random.random(len(query)) * probabilities[at]
        assert np.mean(np.abs(quantiles - 0.5) < 0.4) == pytest.approx(0.8, abs=0.02)


def test_what_is_not_known_adds_its_variance(trained):
    effects = trained.model.effects
    later = replace(PAIRS, columns=replace(PAIRS.columns, times=PAIRS.columns.times + 999 * DAY))
    stranger = replace(BARE, users=np.full(len(BARE), UNKNOWN))
    known, bare, unseen, unknown = (
        effects.shifts(query)[1].mean() for query in (PAIRS, BARE, later, stranger)
    )
    assert known < 0.05
    assert 0.4 < bare < unknown < 0.75
    assert unseen == pytest.approx(0.6**2 + 0.3**2, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("columns", [PAIRS.columns, NO_COLUMNS], ids=["times", "none"])
def test_the_running_score_is_near_that_of_the_stored_model(columns):
    data, scores = replace(DATA, validation=replace(DATA.test, columns=columns)), []
    trained = train(data, epochs=60, observe=lambda run: scores.extend(run.scores[-1:]))
    assert scores[-1] == pytest.approx(trained.training.validation[-1], abs=0.002)


@pytest.mark.slow
def test_threads_a_checkpoint_and_a_file_change_no_bit(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    checkpoint = checkpoints.Checkpoint(tmp_path / "checkpoint.h5")
    whole = train(epochs=8, observe=lambda run: run.epoch < 7 and checkpoint(run))
    resumed = train(epochs=8, threads=3, observe=checkpoint)
    save_model(resumed, tmp_path / "model.h5")
    loaded = load_model(tmp_path / "model.h5").model
    assert loaded.explained() == whole.model.explained()
    for query in (PAIRS, BARE):
        assert_array_equal(means(loaded, query), means(whole.model, query))


def test_folded_in_users_are_predicted_like_trained_ones(trained):
    model = trained.model
    timed = model.fold_in(DATA.train, 1, 1)
    untimed = model.fold_in(replace(DATA.train, columns=NO_COLUMNS), 1, 1)
    assert rmse(timed, PAIRS) == pytest.approx(rmse(model, PAIRS), abs=0.005)
    for folded in (timed, untimed):
        assert rmse(folded, BARE) == pytest.approx(rmse(model, BARE), abs=0.005)
    gaps = [np.diff(one.samples["thresholds"]).mean() for one in (model, untimed)]
    assert gaps[1] == pytest.approx(gaps[0], rel=0.02)


def test_a_newcomer_without_ratings_is_like_an_unknown_user(trained):
    query, folded = (
        Query(np.array([0]), np.array([3])),
        trained.model.fold_in(Ratings.empty(1), 1, 1),
    )
    stranger = replace(query, users=np.array([UNKNOWN]))
    assert_array_equal(folded.effects.shifts(query), trained.model.effects.shifts(stranger))


def test_a_newcomers_one_sitting_counts_with_or_without_its_time(trained):
    items, now = np.arange(20), RatingColumns(np.full(20, 999.0 * DAY))
    query, found = Query(0 * items, 20 + items), []
    for columns in (now, NO_COLUMNS):
        ratings = Ratings.group(0 * items, items, 3 + items % 2, 1, columns)
        found.append(means(trained.model.fold_in(ratings, 1, 1), query).mean())
    assert min(found) > 3
    # Without times, nothing says that it was one sitting, so the prior shrinks it a little more.
    assert 0 < found[0] - found[1] < 0.25


def titles(times=None, **context):
    ratings = replace(DATA.train, columns=RatingColumns(times, context))
    return [one.title for one in Features.of(DATA, ratings, PARTS).groupings]


@pytest.mark.parametrize("sampled", [10**6, 5000])
def test_groupings_that_repeat_others_are_left_out(sampled, monkeypatch):
    monkeypatch.setattr(groupings, "SAMPLED_RATINGS", sampled)
    rows = np.arange(len(DATA.train), dtype=np.int32)
    assert titles(DATA.train.columns.times) == ["user and day", "user and month", "day"]
    assert titles(1.0 * rows) == ["user and minute", "user and ten minutes"]
    assert titles(age=Column("category", DATA.train.users % 2, ("a", "b"))) == [
        "age",
        "item and age",
    ]
    assert titles(constant=Column("category", 0 * rows, ("a",))) == []
    assert titles(serial=Column("category", rows, tuple(map(str, rows)))) == []


@pytest.mark.slow
def test_a_number_that_differs_in_every_row_costs_nothing(random):
    def with_noise(ratings):
        noise = Column("number", random.random(len(ratings)))
        return replace(ratings, columns=RatingColumns(None, {"noise": noise}))

    data = replace(DATA, train=with_noise(DATA.train), test=with_noise(DATA.test))
    plain = rmse(train(use="none").model, BARE)
    assert rmse(train(data).model, Query.of(data.test)) < plain + 0.002
