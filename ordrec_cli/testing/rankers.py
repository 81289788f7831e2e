"""What a ranker promises."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_equal

from ordrec_cli import api
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.data.splits import TEST
from ordrec_cli.rankers.base import Explains, HasItemVectors
from ordrec_cli.testing.ratings import made_up_log, made_up_rows

TOP = 5


def check_ranker(name: str) -> None:
    """Check the ranker that is registered under this name, on ratings and on a log with repeats.

    Examples
    --------
    >>> from ordrec_cli.testing import check_ranker
    >>> check_ranker("popularity")
    """
    for source in (made_up_rows(), made_up_log()):
        _check_on(api.load_ratings(source), name)


def _check_on(data: Dataset, name: str) -> None:
    model = _fit(data, name)
    _check_scores(model)
    _check_lists(model)
    _check_newcomers(model)
    lists = model.recommend(top=TOP)
    again = _fit(data, name, threads=2).recommend(top=TOP)
    assert_equal(again, lists, "A second fit, on other threads, must give the same lists.")
    with TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.h5"))
        assert_equal(api.load(path).recommend(top=TOP), lists, "A file must keep the lists.")
    other = _fit(_with_other_test(data), name)
    tested = (one.recommend(top=TOP, leave_out="trained") for one in (model, other))
    assert_equal(next(tested), next(tested), "Test ratings must not change the tested lists.")


def _with_other_test(data: Dataset) -> Dataset:
    if (log := data.events) is None:
        return replace(data, test=data.test.without_levels())
    return data.with_events(replace(log, items=log.items * (log.parts != TEST)))


def _fit(data: Dataset, name: str, threads: int = 1) -> api.Recommender:
    quick: dict[str, Any] = {"factors": 2, "epochs": 3} if len(data.scale) > 1 else {}
    return api.fit(data, choice=name, threads=threads, **quick)


def _check_scores(model: api.Recommender) -> None:
    ranker, data = model.trained.ranker, model.trained.ranker_data(1)
    assert ranker
    users, count = data.block(np.array([3, UNKNOWN, 0])), len(data.items)
    scores = ranker.scores(users)
    assert scores.shape == (3, count), "`scores` must have a row per user and a column per item."
    assert np.isfinite(scores).all(), "Scores must be finite, also for an empty history."
    alone = ranker.scores(data.block(np.array([0])))[0]
    assert_allclose(alone, scores[2], 1e-4, 1e-6, err_msg="Other users must not change a score.")
    nobody = ranker.scores(data.block(np.zeros(0, int)))
    assert nobody.shape == (0, count), "`scores` must take a block of no users."
    if isinstance(ranker, Explains):
        user = data.block(np.array([0]))
        own, terms = ranker.contributions(user, np.arange(2))
        assert np.isin(own, user.history.items).all(), "Reasons must be the user's own items."
        assert terms.shape == (2, len(own)), "`contributions` must be [item, own item]."
    if isinstance(ranker, HasItemVectors):
        assert len(ranker.item_vectors()) == count, "`item_vectors` must have a row per item."


def _check_lists(model: api.Recommender) -> None:
    """A ranker's own `best` must find what sorting all its scores would."""
    ranker, data = model.trained.ranker, model.trained.ranker_data(1)
    assert ranker
    users = data.block(np.arange(len(data.users)))
    scores = ranker.scores(users)
    unseen = np.where(users.matrix.toarray() > 0, -np.inf, scores)
    for rule, allowed in (("rated", unseen), ("none", scores)):
        listed = model.recommend(top=TOP, leave_out=rule)["score"].reshape(-1, TOP)
        wanted = -np.sort(-allowed)[:, :TOP]
        assert_allclose(listed, wanted, 1e-3, 1e-6, err_msg="Lists must hold the best items.")


def _check_newcomers(model: api.Recommender) -> None:
    def listed(one: api.Recommender, user: Any = None) -> set[str]:
        return set(one.recommend(user, top=1000, leave_out="rated")["item"])

    items = set(model.trained.items.ids)
    assert listed(model.fold_in_user({"i0": 5})) == items - {"i0"}, "A newcomer must get a list."
    wider = model.with_items({"item": ["i0", "late"], "colour": ["red", "red"]})
    assert listed(wider.fold_in_user({"late": 5})) == items, "A history may hold a later item."
    assert listed(wider, "u0") >= {"late"}, "An item that came after the fit must be listed."
    later = [("ann", "i0", 5), ("ann", "late", 4), ("u0", "late", 4)]
    updated = model.update(later if len(model.levels) > 1 else [row[:2] for row in later])
    assert listed(updated, "ann") == items - {"i0"}, "An update must take in new users and items."
