"""What a rating model promises."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_equal

from ordrec_cli import api
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.query import Query
from ordrec_cli.models import Model, protocols
from ordrec_cli.testing.ratings import made_up_rows

TOP = 5
SHARED_PAIRS = 20_000  # fewer would not be shared out among threads


def check_model(name: str, **settings: Any) -> None:
    """Check the rating model that is registered under this name, and each protocol that it has.

    Examples
    --------
    >>> from ordrec_cli.testing import check_model
    >>> check_model("svdpp", factors=2)
    """

    def fit(data: Dataset, threads: int = 1) -> api.Recommender:
        return api.fit(data, name, settings=settings, choice="popularity", threads=threads)

    data = api.load_ratings(made_up_rows())
    fitted = fit(data)
    model = fitted.trained.model
    _check_predictions(model)
    _check_accuracy(model, data)
    _assert_same(fit(data, threads=2), fitted, "A second fit, on other threads, must be the same.")
    other = fit(replace(data, test=replace(data.test, levels=data.test.levels[::-1].copy())))
    _assert_same(other, fitted, "Test ratings must not change the model.")
    with TemporaryDirectory() as folder:
        fitted.save(path := Path(folder, "model.h5"))
        loaded = api.load(path, threads=1)
    _assert_same(loaded, fitted, "A file must keep all that `predict` reads.")
    _check_lists(loaded)
    _check_shown(loaded)
    if isinstance(model, protocols.FoldsIn):
        _check_fold_in(loaded)
    _check_update(loaded)
    _assert_same(loaded, fitted, "Using a model, folding in and updating must leave it unchanged.")


def _all_pairs(model: Model[Any]) -> Query:
    """Every pair of a user and an item, with UNKNOWN first."""
    users, items = np.mgrid[UNKNOWN : model.shape.users, UNKNOWN : model.shape.items]
    return Query(users.ravel(), items.ravel())


def _predict_all(model: Model[Any]) -> Prediction:
    return model.predict(_all_pairs(model), 1)


def _assert_same(first: api.Recommender, second: api.Recommender, promise: str) -> None:
    one, other = first.trained.model, second.trained.model
    assert one.settings.model_dump() == other.settings.model_dump(), promise
    assert_equal(one.stored, other.stored, promise)
    assert_equal(vars(_predict_all(one)), vars(_predict_all(other)), promise)


def _check_predictions(model: Model[Any]) -> None:
    query, prediction, points = _all_pairs(model), _predict_all(model), model.shape.scale.points
    for values in (prediction.expected, prediction.score):
        assert values.shape == (len(query),), "`predict` must give one value for each pair."
        assert np.isfinite(values).all(), "Predictions must be finite, also for unknown ids."
    on_scale = prediction.expected.clip(points[0], points[-1])
    assert_allclose(prediction.expected, on_scale, 1e-6, err_msg="Ratings must be on the scale.")
    some = np.arange(len(query))[::-7]
    apart, promise = model.predict(query.take(some), 1), "Other pairs must not change a prediction."
    assert_allclose(apart.score, prediction.score[some], 1e-4, 1e-6, err_msg=promise)
    many = query.take(np.arange(SHARED_PAIRS) % len(query))
    shared, alone = (vars(model.predict(many, threads)) for threads in (3, 1))
    assert_equal(shared, alone, "Threads must change no bit of a prediction.")
    chances = prediction.probabilities
    assert (chances is not None) == model.has_distribution, "`has_distribution` must be true to it."
    if chances is not None:
        promise = "Probabilities must be positive, sum to one, and give the expected rating."
        assert chances.min() > 0, promise
        assert_allclose(chances.sum(axis=1), 1, 1e-6, err_msg=promise)
        assert_allclose(chances @ points, prediction.expected, 1e-6, err_msg=promise)


def _check_accuracy(model: Model[Any], data: Dataset) -> None:
    """Items' qualities make up more than half of the variance of the made-up ratings."""
    truth = data.scale.points[data.test.levels]
    errors = model.predict(Query.of(data.test), 1).expected - truth
    assert np.mean(errors**2) < truth.var(), "A model must predict better than the mean rating."


def _check_lists(fitted: api.Recommender) -> None:
    """`ranking_scores` must spare predictions without changing a list."""
    everything = fitted.recommend("u0", top=len(fitted.trained.items), rank="expected")
    best = fitted.recommend("u0", top=TOP, rank="expected")["score"]
    promise = "`ranking_scores` must order items as `predict` does."
    assert_allclose(best, everything["score"][:TOP], 1e-6, err_msg=promise)


def _check_shown(fitted: api.Recommender) -> None:
    model = fitted.trained.model
    shape = model.shape
    if isinstance(model, protocols.HasFactors):
        users, items = model.all_factors()
        sizes = len(users), len(items), users.shape[-1]
        assert sizes == (shape.users, shape.items, items.shape[-1]), "Factors need a row per id."
    if isinstance(model, protocols.HasThresholds):
        thresholds = model.user_thresholds(fitted.trained.item_support)
        assert thresholds.shape == (shape.users, len(shape.scale) - 1), "Each user has thresholds."
        assert (np.diff(thresholds) >= 0).all(), "A user's thresholds must rise."


def _check_fold_in(fitted: api.Recommender) -> None:
    items = fitted.trained.items.ids

    def mean_rating(level: int) -> Array:
        folded = fitted.fold_in([("ann", item, level) for item in items[::2]])
        return np.asarray(folded.predict("ann", items[1::2]).mean())

    assert mean_rating(1) <= mean_rating(5), "Higher ratings must not lower a folded-in user's."


def _check_update(fitted: api.Recommender) -> None:
    """A model that is not `Updatable` is trained again, and must keep this promise too."""
    updated = fitted.update([("ann", "i0", 5), ("ann", "late", 4), ("u0", "late", 4)])
    _check_predictions(updated.trained.model)
    items = fitted.trained.items.ids
    before, after = (one.predict("u1", items) for one in (fitted, updated))
    assert np.abs(after - before).mean() < 0.25, "A small update must keep what was learned."
