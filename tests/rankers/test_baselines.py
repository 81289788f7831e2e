import sys

import numpy as np
import pytest

import ordrec_cli
from ordrec_cli.rankers import baselines, ranker_class

NAMES = ["own", "knn", "ease", "ials"]


@pytest.fixture(scope="module")
def known():
    random = np.random.default_rng(0)
    rows = [(f"u{u}", f"i{i}") for u in range(50) for i in random.integers(0, 15, 9)]
    data = ordrec_cli.load_ratings(rows, split="none")
    return ordrec_cli.fit(data, choice="popularity").trained.ranker_data(1)


def scores(name, known, **settings):
    kind = ranker_class(name)
    return kind.fit(known, kind.settings_class(**settings)).scores(known.block(np.arange(50)))


def test_ease_is_a_ridge_regression_of_each_item_on_the_others(known):
    x = known.matrix.toarray().astype(float)
    found = scores("ease", known, penalty=3)
    for item in range(15):
        rest = np.delete(x, item, axis=1)
        weights = np.linalg.solve(rest.T @ rest + 3 * np.eye(14), rest.T @ x[:, item])
        assert found[:, item] == pytest.approx(rest @ weights, abs=1e-4)


def test_knn_adds_the_nearest_cosines(known):
    x = known.matrix.toarray().astype(float)
    alike = x.T @ x / (np.sqrt(np.outer(x.sum(0), x.sum(0))) + 2) * (1 - np.eye(15))
    assert scores("knn", known, shrinkage=2) == pytest.approx(x @ alike, abs=1e-4)
    nearest = scores("knn", known, shrinkage=2, neighbours=3).sum(axis=1)
    assert nearest == pytest.approx(x @ np.sort(alike)[:, -3:].sum(axis=1), abs=1e-4)


def test_ials_scores_by_each_users_weighted_least_squares(known):
    settings = baselines.IalsSettings(factors=3, penalty=1, confidence=4)
    ranker, own = baselines.Ials.fit(known, settings), known.matrix.toarray()[0]
    vectors, roots = ranker.parameters["vectors"], np.sqrt(1 + 3 * own)
    design = np.vstack([vectors * roots[:, None], np.eye(3)])
    user = np.linalg.lstsq(design, np.append(roots * own, np.zeros(3)))[0]
    assert ranker.scores(known.block(np.array([0])))[0] == pytest.approx(vectors @ user, abs=1e-4)


def test_own_lists_the_most_used_and_then_the_popular():
    rows = [("ann", item) for item in "abbbcc"] + [("bob", "d"), ("bob", "e"), ("cy", "e")]
    model = ordrec_cli.fit(ordrec_cli.load_ratings(rows, split="none"), choice="own")
    assert "".join(model.recommend("ann", 5, leave_out="none")["item"]) == "bcaed"


def test_what_cannot_be_fitted_is_refused(known, monkeypatch):
    monkeypatch.setattr(baselines, "MAX_EASE_ITEMS", 10)
    with pytest.raises(ordrec_cli.OrdrecError, match="at most 10 items, and this data has 15"):
        scores("ease", known)
    monkeypatch.setitem(sys.modules, "implicit.cpu.als", None)
    with pytest.raises(ordrec_cli.OrdrecError, match="pip install implicit"):
        scores("ials", known)
