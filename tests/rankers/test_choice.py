"""The choice model against EASE written out, and the default lists of ratings."""

from dataclasses import replace

import numpy as np
import pytest
from planted import planted_data, scrambled
from threadpoolctl import threadpool_limits

import ordrec_cli
from ordrec_cli.data.columns import RatingColumns
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.recency import recency_of
from ordrec_cli.models import MODELS
from ordrec_cli.models.liking import default_liked
from ordrec_cli.rankers import svd
from ordrec_cli.rankers.choice.settings import ChoiceSettings

DATA = planted_data(80, 60, 20)


def quick_fit(data=DATA, model="ordrec", **options):
    return ordrec_cli.fit(data, model, **{"factors": 3, "epochs": 4, "threads": 1} | options)


def dense(data):
    matrix = np.zeros((len(data.users), len(data.items)))
    matrix[data.train.users, data.train.items] = np.where(data.train.levels >= 3, 1, 0.5)
    return matrix


def tastes(drift=False, seed=0):
    """Users pick from one of six groups of items. With `drift` they move to another half way."""
    random, rows = np.random.default_rng(seed), []
    for user in range(300):
        first, second = random.choice(6, 2, replace=False)
        groups = [first, second if drift else first]
        picks = random.permutation(30)[:20]
        rows += [
            (user, 30 * groups[n // 10] + item, random.choice([2, 4, 5]), 1_600_000_000 + 60 * n)
            for n, item in enumerate(picks)
        ]
    return rows


def test_with_every_eigenvector_it_is_ease():
    trained = quick_fit(choice="choice").trained
    choice = trained.fitted_ranker.with_settings(ChoiceSettings(penalty=7, popularity=1e-9))
    matrix, data = dense(DATA), trained.without_held_out().ranker_data(1)
    inverse = np.linalg.inv(matrix.T @ matrix + 7 * np.eye(60))
    weights = np.eye(60) - inverse / np.diag(inverse)
    found = choice.all_choices(choice.user_vectors(data.block(np.arange(80))))
    assert found[matrix == 0] == pytest.approx((matrix @ weights).clip(0)[matrix == 0], abs=2e-3)
    rated, terms = choice.contributions(data.block(np.array([5])), np.flatnonzero(matrix[5] == 0))
    assert terms == pytest.approx(
        (matrix[5, rated, None] * weights[rated]).T[matrix[5] == 0], abs=1e-3
    )


@pytest.mark.slow
def test_a_low_rank_finds_the_leading_eigenvalues_whatever_the_threads(monkeypatch):
    for name, value in {
        "EXACT_ITEMS": 1,
        "MAX_FLOATS": 1,
        "LEAST_RANK": 24,
        "BLOCK_RATINGS": 500,
    }.items():
        monkeypatch.setattr(svd, name, value)
    data = ordrec_cli.load_ratings([row[:3] for row in tastes()], levels="1,2,3,4,5")
    one = quick_fit(data).trained.fitted_ranker
    with threadpool_limits(1):
        other = quick_fit(data, threads=3).trained.fitted_ranker
    assert one.parameters["eigenvectors"].shape == (180, 24)
    assert one.parameters["eigenvectors"].tobytes() == other.parameters["eigenvectors"].tobytes()
    assert one.settings == other.settings
    wanted = np.linalg.svd(dense(data), compute_uv=False)[:6] ** 2
    assert one.parameters["eigenvalues"][:6] == pytest.approx(wanted, rel=1e-3)


@pytest.mark.parametrize("power", [0, 0.5, 4])
@pytest.mark.parametrize("name", MODELS)
def test_best_equals_brute_force(name, power):
    model = quick_fit(model=name, choice="choice")
    choice = model.trained.fitted_ranker.with_settings(ChoiceSettings(penalty=20, liking=power))
    trained = replace(model.trained, fitted_ranker=choice)
    users, items = (axis.ravel() for axis in np.mgrid[:80, :60])
    prediction = trained.model.predict(Query(users, items), 1)
    vectors = choice.user_vectors(trained.without_held_out().ranker_data(1).block(users))
    liking = trained.predictor(1).liking(prediction, 3)
    scores = choice.pair_choices(vectors, items) * liking**power
    scores = np.where(dense(DATA) > 0, -1, scores.reshape(80, 60))
    found = replace(model, trained=trained).recommend(top=2, leave_out="trained")
    wanted = np.argsort(-scores, kind="stable")[:, :2]
    assert found["item"].tolist() == DATA.items.array[wanted.ravel()].tolist()
    assert found["score"].tolist() == np.take_along_axis(scores, wanted, 1).ravel().tolist()


@pytest.mark.slow
@pytest.mark.parametrize("split", ["latest:2,2", "none"])
@pytest.mark.parametrize("fit_on", ["train", "all"])
def test_lists_follow_a_users_newest_taste(split, fit_on):
    rows = tastes(drift=True)
    model = quick_fit(ordrec_cli.load_ratings(rows, split=split), fit_on=fit_on)
    newest = np.array([item // 30 for _, item, *_ in rows[19::20]])
    listed = model.recommend(range(300), top=3)["item"].astype(int).reshape(300, 3)
    assert model.trained.ranker.settings.ordered
    assert np.mean(listed // 30 == newest[:, None]) > 0.9


@pytest.mark.slow
def test_newcomers_get_their_taste_or_the_most_liked(tmp_path):
    """Item 999 is liked all along, as the most liked means the most liked of late."""
    rows = tastes() + [(user, 999, 5, 1_600_000_000 + 4 * user) for user in range(0, 300, 2)]
    model = quick_fit(ordrec_cli.load_ratings(rows))
    assert model.recommend("nobody", top=1)["item"].tolist() == ["999"]
    folded = model.fold_in_user({60: 5, 61: 4, 62: 5, 63: 5})
    listed = folded.recommend(top=6)["item"].tolist()
    assert {int(item) // 30 for item in listed if item != "999"} == {2}
    folded.save(tmp_path / "new.h5")
    assert ordrec_cli.load(tmp_path / "new.h5").recommend(top=6)["item"].tolist() == listed


@pytest.mark.slow
def test_the_choice_model_keeps_a_newcomers_list_to_their_categories():
    """Here the categories are unrelated to what others pick, so only the tags can do it."""
    films = {"item": range(180), "genre": [("odd", "even")[n % 2 == 0] for n in range(180)]}
    model = quick_fit(ordrec_cli.load_ratings(tastes(), items=films), choice="choice")
    shares = []
    for affinity in (0, 3):
        choice = model.trained.ranker.with_settings(ChoiceSettings(affinity=affinity))
        tried = replace(model, trained=replace(model.trained, ranker=choice))
        listed = tried.fold_in_user({60: 5, 62: 5, 64: 5}).recommend(top=10)["item"].astype(int)
        assert set(listed // 30) == {2}
        shares.append(np.mean(listed % 2 == 0))
    assert shares[0] < 0.8 < shares[1] == 1


@pytest.mark.slow
@pytest.mark.parametrize("fit_on", ["train", "train+validation"])
def test_test_ratings_change_no_list_that_is_tested_and_a_file_keeps_both(fit_on, tmp_path):
    (model := quick_fit(scrambled(DATA), fit_on=fit_on)).save(tmp_path / "model.h5")
    loaded, other = ordrec_cli.load(tmp_path / "model.h5"), quick_fit(fit_on=fit_on)
    np.testing.assert_equal(*(one.recommend(leave_out="trained") for one in (loaded, other)))
    np.testing.assert_equal(loaded.recommend(), model.recommend())


def test_without_a_ranker_the_default_is_the_expected_rating():
    model = quick_fit(choice="none")
    np.testing.assert_equal(model.recommend(), quick_fit().recommend(rank="expected"))
    with pytest.raises(ordrec_cli.OrdrecError, match="needs a ranker"):
        model.recommend(rank="best")


def test_recency_counts_later_ratings():
    times = RatingColumns(np.array([5.0, np.nan, 9.0, 7.0, 2.0, 3.0]))
    ratings = Ratings.group(np.array([0, 0, 0, 0, 2, 2]), np.arange(6), np.zeros(6), 3, times)
    assert recency_of(ratings).tolist() == [2, 3, 0, 1, 1, 0]


@pytest.mark.parametrize(
    ("levels", "liked"),
    [
        (range(1, 6), "4"),
        (np.arange(1, 11) / 2, "4"),
        (range(11), "8"),
        (["view", "cart", "buy"], "buy"),
    ],
)
def test_liked_starts_three_quarters_up_the_scale(levels, liked):
    rows = [(1, n, level) for n, level in enumerate(levels)]
    scale = ordrec_cli.load_ratings(rows, levels=list(levels), split="none").scale
    assert scale.labels[default_liked(scale)] == liked


@pytest.mark.parametrize("choice", ["auto", "choice"])
def test_lists_without_attributes_read_no_stray_memory(monkeypatch, choice):
    """Summing over an empty axis, einsum may multiply by whatever lies at the empty array."""
    model, einsum = quick_fit(choice=choice), np.einsum
    wanted = model.recommend(top=2)

    def unlucky(subscripts, *arrays):
        return einsum(subscripts, *arrays) * (1 if all(one.size for one in arrays) else np.nan)

    monkeypatch.setattr(np, "einsum", unlucky)
    assert model.recommend(top=2)["score"].tolist() == wanted["score"].tolist()
