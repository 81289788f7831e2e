"""Bayesian OrdRec: each conditional against NumPy and SciPy, and the whole on planted data."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted import fit, planted_data, ratings_of, scale_of
from scipy import stats
from scipy.special import log_ndtr, logsumexp, ndtr, softmax

import ordrec_cli
from ordrec_cli import _kernels
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models import resolve_settings
from ordrec_cli.models.bayes import conditionals as bayes_conditionals
from ordrec_cli.models.bayes.conditionals import Gaps, Links, Side, normals
from ordrec_cli.models.bayes.mixing import split_r_hat

DATA = planted_data(users=12, items=50, per_user=45, validation=0, test=0.1)
builds = pytest.mark.parametrize("build", _kernels.available())


@pytest.fixture
def random():
    return np.random.default_rng(0)


def train(data, **values):
    return fit(
        data, resolve_settings({"model": "bayes-ordrec", "keep_samples": True, **values}), threads=1
    )


def random_sides(factors, random):
    sides = [Side(kind(DATA.train, 50), factors) for kind in (Links.by_user, Links.by_item)]
    for side in sides:
        for array in (side.rows, side.implicit, side.mean):
            array[..., : side.size] = random.normal(0, 0.5, array[..., : side.size].shape)
        for array in (side.precision, side.implicit_precision):
            array[: side.size] = random.uniform(1, 9, side.size)
        side.add_up_implicit(1)
    return sides


def dense(side):
    """A: row r holds n^(-1/2) for each of its n pairs."""
    matrix, pairs = np.zeros((len(side.rows), len(side.implicit))), side.links.pairs
    matrix[pairs.users, pairs.items] = pairs.counts[pairs.users] ** -0.5
    return matrix


@builds
@pytest.mark.parametrize("factors", [0, 3, 14, 15, 40])
@pytest.mark.parametrize("which", [0, 1], ids=["users", "items"])
def test_rows_are_drawn_from_their_regression(build, factors, which, random, monkeypatch):
    monkeypatch.setattr(_kernels, "active", _kernels.load(build))
    sides, latents = random_sides(factors, random), normals(random, len(DATA.train))
    side, other, size = sides[which], sides[1 - which], factors + 1
    numbers = DATA.train.users, DATA.train.items
    noise, precision = normals(random, len(side.rows), size), side.precision[:size]
    side.draw_rows(other.rows, latents, noise, 1)
    means = (side.mean + dense(side) @ side.implicit)[:, :size]
    for row in range(len(side.rows)):
        rated = numbers[which] == row
        others = other.rows[numbers[1 - which][rated]].astype(float)
        design = np.column_stack([others[:, :factors], np.ones(len(others))])
        posterior = design.T @ design + np.diag(precision)
        weighted_sum = design.T @ (latents[rated] - others[:, factors]) + precision * means[row]
        spread = np.linalg.solve(np.linalg.cholesky(posterior).T, noise[row])
        assert_allclose(
            side.rows[row, :size], np.linalg.solve(posterior, weighted_sum) + spread, atol=1e-4
        )
    assert not side.rows[:, size:].any()


@pytest.mark.parametrize("unknown", ["rows", "implicit"])
def test_over_relaxation_reflects_the_last_draw_in_the_mean(unknown, monkeypatch):
    monkeypatch.setattr(bayes_conditionals, "RIDGE_TOLERANCE", 1e-5)

    def before_and_after(over_relaxation, noise_scale):
        random = np.random.default_rng(0)
        side, other = random_sides(5, random)
        side.over_relaxation, before = over_relaxation, getattr(side, unknown).copy()
        noises = [noise_scale * normals(random, len(one.rows), 6) for one in (side, other)]
        if unknown == "rows":
            side.draw_rows(other.rows, normals(random, len(DATA.train)), noises[0], 1)
        else:
            side.draw_implicit(other.links, *noises, 1)
        assert_allclose(side.sums, dense(side) @ side.implicit, atol=1e-5)
        return before, getattr(side, unknown)

    (before, mean), (_, plain) = before_and_after(0, 0), before_and_after(0, 1)
    wanted = mean - 0.8 * (before - mean) + 0.6 * (plain - mean)
    assert_allclose(before_and_after(0.8, 1)[1], wanted, atol=2e-3)


@pytest.mark.parametrize(
    ("tolerance", "error"), [(1e-5, 1e-3), (bayes_conditionals.RIDGE_TOLERANCE, 0.3)]
)
@pytest.mark.parametrize("which", [0, 1], ids=["users", "items"])
def test_implicit_factors_solve_the_perturbed_ridge(which, tolerance, error, random, monkeypatch):
    monkeypatch.setattr(bayes_conditionals, "RIDGE_TOLERANCE", tolerance)
    sides = random_sides(20, random)
    side, other = sides[which], sides[1 - which]
    row_noise, own_noise = (normals(random, len(one.rows), 21) for one in (side, other))
    side.draw_implicit(other.links, row_noise, own_noise, 1)
    matrix = dense(side)
    for k in range(21):
        fit_by, shrink = side.precision[k], side.implicit_precision[k]
        targets = side.rows[:, k] - side.mean[k] + row_noise[:, k] / np.sqrt(fit_by)
        wanted = np.linalg.solve(
            fit_by * matrix.T @ matrix + shrink * np.eye(len(own_noise)),
            fit_by * matrix.T @ targets + np.sqrt(shrink) * own_noise[:, k],
        )
        assert np.std(side.implicit[:, k] - wanted) < error * np.std(wanted)
    assert_allclose(side.sums, matrix @ side.implicit, atol=1e-5)


@pytest.mark.slow
def test_means_and_precisions_follow_their_conditionals(random):
    users, items = random_sides(1, random)
    errors, probabilities = (users.rows - users.sums)[:12, 0], []
    for _ in range(1000):
        users.precision[0] = 3
        users.draw_prior(items.links, 0.5, random)
        squares = np.sum((errors - users.mean[0]) ** 2), np.sum(users.implicit[:50, 0] ** 2)
        probabilities.append(
            [
                stats.norm.cdf(users.mean[0], 3 * errors.sum() / 36.01, 36.01**-0.5),
                stats.gamma.cdf(users.precision[0] * (0.5 + squares[0] / 2), 1 + 12 / 2),
                stats.gamma.cdf(users.implicit_precision[0] * (0.5 + squares[1] / 2), 1 + 50 / 2),
            ]
        )
    assert stats.kstest(probabilities, "uniform").pvalue.min() > 0.001


@pytest.mark.slow
def test_the_gaps_prior_follows_the_inverse_wishart(random):
    gaps, values = Gaps(np.ones(10), levels=4), random.normal(0, 1, (10, 2)) @ [[1, 0.5], [0, 1]]
    gaps.log_gaps[:, 1:3] = values
    draws, surprises = [], []
    for _ in range(2000):
        gaps.draw_prior(np.ones(10, bool), random)
        root = gaps.root[:, 1:3]
        draws.append((root.T @ root).ravel())
        surprises.append(np.linalg.solve(root.T, gaps.mean[1:3] - values.mean(axis=0)) * 10**0.5)
    wanted = stats.invwishart(2 + 1 + 10, 0.25 * np.eye(2) + 9 * np.cov(values.T))
    assert stats.ks_2samp(draws, wanted.rvs(2000, random).reshape(-1, 4)).pvalue.min() > 0.001
    assert stats.kstest(surprises, "norm").pvalue.min() > 0.001


def draw_latents(levels, score, users, log_gaps, random, prior_stdev=0.0, steps=1, correlation=0):
    """Like users, who each gave these levels to items of one score."""
    ratings = ratings_of([(u, i, level) for u in range(users) for i, level in enumerate(levels)])
    gaps, zeros = Gaps(ratings.counts, len(log_gaps) + 2), _kernels.active.aligned_zeros
    gaps.log_gaps[:, gaps.lanes] = gaps.mean[gaps.lanes] = log_gaps
    correlations = correlation + (1 - correlation) * np.eye(len(log_gaps))
    gaps.set_root(prior_stdev * np.linalg.cholesky(correlations).T)
    rows, items, latents = (
        zeros(users, 3),
        zeros(len(levels), 3),
        np.zeros(len(ratings), np.float32),
    )
    rows[:, :2], items[:, :2] = (2, score / 2), (score / 8, score / 4)
    noise = normals(random, users, steps, len(log_gaps))
    likelihoods = _kernels.active.draw_latents(
        ratings, rows, items, 1, gaps, noise, 7, 0, latents, 1
    )
    return latents.reshape(users, -1), likelihoods, gaps


@pytest.mark.slow
@builds
@pytest.mark.parametrize("score", [-40, -7, -4.4, -2.5, 0.1, 1.5, 4.4, 4.6, 5.9, 40])
@pytest.mark.parametrize("gap", [0.002, 0.05], ids=["very narrow", "narrow"])
def test_latent_scores_are_truncated_normals_even_far_out(build, score, gap, random, monkeypatch):
    monkeypatch.setattr(_kernels, "active", _kernels.load(build))
    bounds = np.array([-np.inf, -gap, 0, 3, np.inf])
    latents, likelihoods, gaps = draw_latents(range(4), score, 3000, np.log([gap, 3]), random)
    assert_allclose(gaps.thresholds[0], bounds[1:-1], atol=1e-5)
    low, high = bounds[:-1] - score, bounds[1:] - score
    assert (
        stats.kstest(stats.truncnorm.cdf(latents - score, low, high), "uniform").pvalue.min() > 1e-4
    )
    near, far = np.minimum(high, -low), np.minimum(low, -high)
    wanted = logsumexp([log_ndtr(near), log_ndtr(far)], axis=0, b=[[1], [-1]]).sum()
    assert likelihoods[0] == pytest.approx(wanted, rel=1e-5)


@builds
@pytest.mark.parametrize("count", [1, 16, 17, 64, 203])
@pytest.mark.parametrize("levels", [3, 17, 101])
def test_every_rating_of_a_long_row_gets_its_own_level(build, count, levels, random, monkeypatch):
    monkeypatch.setattr(_kernels, "active", _kernels.load(build))
    given, log_gaps = random.integers(levels, size=count), np.full(levels - 2, np.log(10 / levels))
    latents, likelihoods, gaps = draw_latents(given, 0.7, 40, log_gaps, random)
    bounds = np.concatenate([[-np.inf], gaps.thresholds[0], [np.inf]]) - 0.7
    low, high = bounds[given], bounds[given + 1]
    assert ((low - 1e-5 < latents - 0.7) & (latents - 0.7 < high + 1e-5)).all()
    quantiles = stats.truncnorm.cdf(latents - 0.7, low, high).ravel()
    assert stats.kstest(quantiles, "uniform").pvalue > 1e-4
    assert_allclose(likelihoods, np.log(ndtr(high) - ndtr(low)).sum(), rtol=3e-5)


def test_metropolis_steps_reach_the_gaps_posterior(random):
    levels, score, grid = [0, 1, 1, 1, 2, 1, 2, 1, 1, 1, 1, 0], 0.3, np.linspace(-4, 4, 4001)
    gaps = draw_latents(levels, score, 2000, [-0.5], random, prior_stdev=0.8, steps=100)[2]
    middle, top = ndtr(np.exp(grid) - score) - ndtr(-score), ndtr(score - np.exp(grid))
    below = np.cumsum(stats.norm.pdf(grid, -0.5, 0.8) * middle**8 * top**2)
    assert (
        stats.kstest(np.interp(gaps.log_gaps[:, 1], grid, below / below[-1]), "uniform").pvalue
        > 0.001
    )


@pytest.mark.slow
@pytest.mark.parametrize("counts", [(1, 1, 0, 1), (20, 200, 0, 30)], ids=["few", "many"])
def test_correlated_gaps_reach_their_posterior_even_at_an_unused_level(counts, random):
    """Many ratings at one level must not freeze the gap of another."""
    levels, score, mean = np.repeat(range(4), counts), -0.8, [0.5, -1.5]
    gaps = draw_latents(levels, score, 1000, mean, random, 1.5, steps=150, correlation=0.6)[2]
    axes = np.linspace(-6, 6, 2401), np.linspace(-13, 5, 901)
    first, second = np.meshgrid(*axes, indexing="ij")
    bounds = np.stack([-np.exp(first), 0 * first, np.exp(second)], axis=-1)
    masses = np.diff(ndtr(bounds - score), prepend=0, append=1).clip(1e-300)
    prior = stats.multivariate_normal(mean, 1.5**2 * np.array([[1, 0.6], [0.6, 1]]))
    density = softmax(np.log(masses) @ counts + prior.logpdf(np.dstack([first, second])))
    for lane, axis in enumerate(axes):
        below = np.cumsum(density.sum(axis=1 - lane))
        quantiles = np.interp(gaps.log_gaps[:, 1 + lane], axis + (axis[1] - axis[0]) / 2, below)
        assert stats.kstest(quantiles, "uniform").pvalue > 0.001


@pytest.fixture(scope="module")
def planted():
    """A model fitted to ratings from its own family, and the true thresholds."""
    random, users, items = np.random.default_rng(0), 100, 200
    scores = random.normal(0, 0.6, (users, 2)) @ random.normal(0, 0.6, (2, items))
    scores += random.normal(0, 0.4, (users, 1)) + random.normal(0, 0.6, items)
    thresholds = np.cumsum(np.exp(random.normal(-0.3, 0.4, (users, 4))), axis=1)
    thresholds -= thresholds[:, 1:2]
    felt = scores + random.normal(size=scores.shape)
    levels, test = (
        np.sum(felt[..., None] > thresholds[:, None], axis=2),
        random.random(scores.shape) < 0.3,
    )
    splits = [Ratings.group(*np.nonzero(at), levels[at], users) for at in (~test, test)]
    ids = [IdMap(list(map(str, range(count)))) for count in (users, items)]
    data = Dataset(*ids, scale_of(5), splits[0], Ratings.empty(users), splits[1])
    return train(data, factors=3, samples=260).model, data, thresholds


def test_planted_thresholds_are_recovered_within_their_intervals(planted):
    model, _, thresholds = planted
    drawn, true = np.log(np.diff(model.samples["thresholds"][:, :-1])), np.log(np.diff(thresholds))
    assert np.corrcoef(drawn.mean(axis=0).ravel(), true.ravel())[0, 1] > 0.87
    low, high = np.quantile(drawn, [0.05, 0.95], axis=0)
    assert np.mean((low < true) & (true < high)) == pytest.approx(0.9, abs=0.06)
    assert model.diagnostics()["split_r_hat"] < 1.1
    assert model.diagnostics()["prediction_r_hat_95"] < 1.1


@pytest.mark.parametrize("rate", [0.5, 0.8, 0.95])
def test_predictive_intervals_cover_at_their_rate(planted, rate, random):
    model, data, _ = planted
    probabilities = model.predict(Query.of(data.test), 1).probabilities
    at = np.arange(len(probabilities)), data.test.levels
    # Levels are discrete, so each is spread evenly over its own share of the distribution.
    quantiles = (
        np.cumsum(probabilities, axis=1)[at] - random.random(len(probabilities)) * probabilities[at]
    )
    assert np.mean(np.abs(quantiles - 0.5) < rate / 2) == pytest.approx(rate, abs=0.02)


def test_predictions_average_the_samples():
    model, (users, items) = (
        train(DATA, factors=2, epochs=12).model,
        (DATA.test.users, DATA.test.items),
    )
    rows, columns = model.samples["users"][:, users], model.samples["items"][:, items]
    scores = np.sum(rows[..., :2] * columns[..., :2], axis=2) + rows[..., 2] + columns[..., 2]
    at_most = ndtr(model.samples["thresholds"][:, users] - scores[..., None]).mean(axis=0)
    assert_allclose(
        model.predict(Query(users, items), 1).probabilities,
        np.diff(at_most, prepend=0, append=1),
        atol=1e-6,
    )


def test_samples_are_thinned_evenly_and_capped(caplog):
    every, some = (train(DATA, epochs=22, burn_in=10, samples=n).model for n in (99, 4))
    assert_allclose(some.samples["users"], every.samples["users"][2::3])
    assert not caplog.text
    capped = train(DATA, epochs=22, max_megabytes=0.02).model.diagnostics()
    assert "room for 2 of the 11 samples" in caplog.text
    assert capped["samples"] == 2
    assert 0.014 < capped["sample_megabytes"] <= 0.02


def test_proposals_adapt_during_burn_in_only():
    step_sizes = []
    settings = resolve_settings({"model": "bayes-ordrec", "epochs": 12, "burn_in": 5})
    fit(
        DATA,
        settings,
        threads=1,
        observe=lambda run: step_sizes.append(run.model.chain.gaps.step_sizes.copy()),
    )
    assert np.diff(step_sizes, axis=0).any(axis=1).tolist() == [True] * 5 + [False] * 7


@pytest.mark.parametrize("burn_in", [0, 2])
def test_no_sides_implicit_factors_are_switched_off_at_the_start(burn_in):
    """A precision that is drawn while they are all still 0 is so high that they stay there."""
    settings = resolve_settings({"model": "bayes-ordrec", "epochs": 4, "burn_in": burn_in})
    model = fit(planted_data(600, 400, 20), settings, threads=1).model
    for side in (model.chain.users, model.chain.items):
        assert side.has_implicit
        assert side.implicit_precision.max() < 100


def test_the_running_score_is_that_of_every_sweep_kept():
    data, scores = replace(DATA, validation=DATA.test), []
    settings = resolve_settings({"model": "bayes-ordrec", "epochs": 20, "keep_samples": True})
    trained = fit(data, settings, threads=1, observe=lambda run: scores.extend(run.scores[-1:]))
    assert scores[-1] == pytest.approx(trained.training.validation[-1], rel=1e-6)


def test_a_drifting_chain_is_flagged(random):
    noise = random.normal(size=200)
    assert split_r_hat(noise) < 1.02
    assert split_r_hat(noise + np.linspace(0, 4, 200)) > 1.3


def test_r_hat_of_predictions_is_that_of_the_samples(tmp_path):
    fitted = ordrec_cli.fit(DATA, "bayes-ordrec", epochs=24, keep_samples=True, choice="none")
    samples, ratings = fitted.trained.model.samples, DATA.train
    rows, columns = samples["users"][:, ratings.users], samples["items"][:, ratings.items]
    scores = np.sum(rows[..., :-1] * columns[..., :-1], axis=2) + rows[..., -1] + columns[..., -1]
    at_most = ndtr(samples["thresholds"][:, ratings.users] - scores[..., None])
    traces = np.diff(at_most, prepend=0, append=1)[:, np.arange(len(ratings)), ratings.levels]
    wanted = np.quantile([split_r_hat(trace) for trace in traces.T], [0.5, 0.95])
    fitted.save(tmp_path / "model.h5")
    found = ordrec_cli.load(tmp_path / "model.h5").trained.model.diagnostics()
    assert_allclose([found["prediction_r_hat"], found["prediction_r_hat_95"]], wanted, rtol=1e-3)


@pytest.mark.parametrize(
    ("per_user", "given", "factors"), [(10, {}, 14), (80, {}, 30), (80, {"factors": 14}, 14)]
)
def test_dense_data_gets_more_factors_unless_they_are_given(per_user, given, factors):
    trained = train(planted_data(100, 100, per_user), epochs=2, **given)
    assert trained.model.settings.factors == factors


@pytest.mark.parametrize(
    ("ratings", "given", "epochs", "over_relaxation"),
    [
        (2_000_000, {}, 300, 0),
        (5_000_000, {"factors": 8}, 120, 0.9),
        (5_000_000, {"epochs": 200}, 200, 0),
        (5_000_000, {"keep_samples": True}, 300, 0),
    ],
)
def test_large_data_gets_a_shorter_chain_unless_one_is_given(
    ratings, given, epochs, over_relaxation
):
    shape = train(DATA, epochs=1).model.shape
    settings = resolve_settings({"model": "bayes-ordrec", **given}).sized_for(shape, ratings)
    assert (settings.epochs, settings.over_relaxation) == (epochs, over_relaxation)
    assert settings.sized_for(shape, ratings) == settings


@pytest.mark.parametrize(("samples", "in_use"), [(8, 0.9), (4, 0)])
def test_a_thinned_chain_is_not_over_relaxed(samples, in_use):
    model = train(DATA, epochs=12, burn_in=4, samples=samples, over_relaxation=0.9).model
    assert model.chain.users.over_relaxation == in_use


@pytest.mark.slow
def test_the_commands_know_that_it_has_no_rates(ordrec, data_file):
    assert "no learning rates" in ordrec.error("tune", data_file, "--model", "bayes-ordrec")
    printed = ordrec("train", data_file, "--model", "bayes-ordrec", "--epochs", 20).stdout
    assert "30 factors" in printed
    assert "split_r_hat" in printed
    rows = ("--models", "bayes-ordrec", "--set", "models.bayes-ordrec.epochs=20", "--tune")
    printed = ordrec("reproduce", "insteval", "--data", data_file, *rows, "--workers", 1).stdout
    assert "Bayesian OrdRec † (fixed f=30)" in printed


@pytest.mark.slow
@builds
def test_the_kernels_normal_draws_are_normal(build, random, monkeypatch):
    monkeypatch.setattr(_kernels, "active", _kernels.load(build))
    draws = normals(random, 1_000_000, threads=2)
    assert stats.kstest(draws, "norm").pvalue > 0.001
    assert np.mean(np.abs(draws) > 3.5) == pytest.approx(2 * ndtr(-3.5), rel=0.15)
    assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 0.004


# The caps allow DATA's users 2 and 3 samples, and would allow the new users 3 and 2.
@pytest.mark.slow
@pytest.mark.parametrize(("megabytes", "users"), [(0.02, 1), (0.0225, 30)])
def test_a_capped_model_of_folded_in_users_can_be_saved(megabytes, users, tmp_path):
    model = ordrec_cli.fit(
        DATA, "bayes-ordrec", epochs=22, keep_samples=True, max_megabytes=megabytes, threads=1
    )
    names = ["new", *(f"new{n}" for n in range(1, users))]
    folded = model.fold_in({"user": names, "item": ["i1"] * users, "rating": [5] * users})
    folded.save(tmp_path / "new.h5")
    assert ordrec_cli.load(tmp_path / "new.h5").predict("new", "i2") == folded.predict("new", "i2")
