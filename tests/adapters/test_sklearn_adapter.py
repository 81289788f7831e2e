import doctest
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_validate
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from ordrec_cli import OrdrecError
from ordrec_cli.adapters import sklearn as adapter
from ordrec_cli.adapters.sklearn import RatingEstimator, log_likelihood
from ordrec_cli.models import MODELS

FOLDS = KFold(2, shuffle=True, random_state=0)
SCORING = {"rmse": "neg_root_mean_squared_error", "nll": log_likelihood}
GRADES = ["F", "D", "C", "B", "A"]


@pytest.fixture
def frame(table):
    return pd.read_csv(table)


@pytest.fixture
def pairs(frame):
    return frame[["user", "item"]]


def quick(model="ordrec", **options):
    return RatingEstimator(model, 2, **{"epochs": 4, "threads": 1, **options})


@pytest.mark.slow
def test_cross_validation_and_search_in_two_processes_agree_with_eval(ordrec, frame):
    frame["rating"] /= 2  # half stars
    frame.loc[::400, "user"] = [f"once{n}" for n in range(9)]
    X, y = frame[["user", "item"]], frame["rating"]
    train, test = next(FOLDS.split(X))
    frame.iloc[train].to_csv("train.csv", index=False)
    frame.iloc[test].to_csv("test.csv", index=False)
    ordrec("convert", "train.csv", "-o", "train.h5", "--split", "random:0.1,0")
    settings = ("--factors", 3, "--set", "item_bias.rate=0.03")
    ordrec("train", "train.h5", "-o", "m.h5", "--fit-on", "all", "--choice", "none", *settings)
    expected = ordrec.json("eval", "m.h5", "test.csv")

    estimator = RatingEstimator(factors=3, item_bias__rate=0.03, threads=1)
    folds = cross_validate(
        estimator, X, y, cv=FOLDS, scoring=SCORING, n_jobs=2, return_estimator=True
    )
    steps = [("same", FunctionTransformer()), ("model", RatingEstimator(threads=1))]
    grid = {"model__factors": np.array([3]), "model__item_bias__rate": [0.03, 1e-5]}
    search = GridSearchCV(Pipeline(steps), grid, cv=FOLDS, scoring=SCORING, refit="nll", n_jobs=2)
    results = search.fit(X, y).cv_results_
    for name in SCORING:
        assert -folds[f"test_{name}"][0] == pytest.approx(expected[name], rel=1e-6)
        assert -results[f"split0_test_{name}"][0] == pytest.approx(expected[name], rel=1e-6)
        assert -results[f"split0_test_{name}"][1] != pytest.approx(expected[name], rel=1e-4)
    returned = folds["estimator"][0].score(X.iloc[test], y.iloc[test])
    assert returned == pytest.approx(1 - expected["rmse"] ** 2 / y.iloc[test].var(ddof=0), 1e-5)
    assert search.classes_.tolist() == [0.5, 1, 1.5, 2, 2.5]


@pytest.mark.parametrize("model", MODELS)
def test_every_model_fits_quietly_and_survives_pickling(frame, pairs, model, caplog):
    fitted = quick(model).fit(pairs, frame["rating"])
    asked = [("u1", "i2"), ("nobody", "i2"), ("u1", "nothing")]
    copy = pickle.loads(pickle.dumps(fitted))
    assert np.isfinite(fitted.predict(asked)).all()
    assert np.array_equal(copy.predict(asked), fitted.predict(asked))
    assert hasattr(copy, "predict_proba") == MODELS[model].has_distribution
    assert fitted.recommender_.trained.ranker is None
    assert not caplog.records


def test_a_clone_has_the_settings_and_nothing_else(frame, pairs):
    first = quick(gaps={"rate": 0.02, "penalty": 0.25}).fit(pairs, frame["rating"])
    second = clone(first).set_params(gaps__rate=0.01, factors=1, thresholds="item")
    with pytest.raises(NotFittedError):
        second.predict(pairs)
    used = second.fit(pairs, frame["rating"]).recommender_.trained.model.settings
    assert (used.gaps.rate, used.gaps.penalty) == (0.01, 0.25)
    assert (used.factors, used.thresholds) == (1, "item")
    assert "thresholds" not in first.get_params()
    assert "thresholds='item'" in repr(second)


def test_every_form_of_x_gives_the_same_model(frame, pairs):
    ids, y = pairs.map(lambda text: int(text[1:])), frame["rating"]
    expected = quick().fit(ids, y).predict(ids)
    floats = ids.to_numpy(float)
    renamed = ids.set_axis(["s", "d"], axis=1)
    for X in (floats, floats.tolist(), ids[["item", "user"]], renamed, pl.from_pandas(ids)):
        assert np.array_equal(quick().fit(X, y.tolist()).predict(X), expected)
    with pytest.warns(DataConversionWarning):
        fitted = quick(columns={"user": 2}).fit(floats[:, ::-1], y.to_frame())
    assert np.array_equal(fitted.predict(list(ids.to_numpy()[:2, ::-1])), expected[:2])
    assert np.array_equal(quick().fit(ids, y).predict(ids[["item", "user"]]), expected)


def test_named_levels_keep_their_order(frame, pairs):
    words = frame["rating"].map(lambda rating: GRADES[rating - 1])
    numbers = quick().fit(pairs, frame["rating"])
    ordered = words.astype(pd.CategoricalDtype(GRADES, ordered=True))
    for named in (quick(levels=GRADES).fit(pairs, words), quick().fit(pairs, ordered)):
        assert named.classes_.tolist() == GRADES
        assert set(named.predict(pairs)) == set(GRADES)
        assert named.score(pairs, words) == pytest.approx(numbers.score(pairs, frame["rating"]))
        assert log_likelihood(named, pairs, words) == log_likelihood(
            numbers, pairs, frame["rating"]
        )
    with pytest.raises(OrdrecError, match="`levels`"):
        quick().fit(pairs, words)


def test_a_fold_may_lack_a_level(frame, pairs):
    y = frame["rating"].clip(upper=4)
    y[0] = 5
    lacking = quick().fit(pairs[1:], y[1:])
    assert lacking.score(pairs, y) > 0.3
    with pytest.raises(OrdrecError, match="list them all with `levels`"):
        log_likelihood(lacking, pairs, y)
    listed = quick(levels=range(1, 6)).fit(pairs[1:], y[1:])
    assert listed.predict_proba(pairs[:1])[0, 4] > 0
    with pytest.warns(RuntimeWarning, match="Number of classes"):
        found = cross_val_predict(quick(), pairs, y, cv=FOLDS, method="predict_proba")
    assert found.sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_of_a_repeated_pair_the_last_rating_counts(frame, pairs):
    twice = pd.concat([frame.assign(rating=3), frame])
    repeated = quick().fit(twice[["user", "item"]], twice["rating"])
    assert np.array_equal(repeated.predict(pairs), quick().fit(pairs, frame.rating).predict(pairs))


@pytest.mark.slow
def test_further_columns_are_learned_from(frame, pairs):
    on_tv = np.random.default_rng(0).random(len(frame)) < 0.5
    X = pairs.assign(device=np.where(on_tv, "tv", "phone"), timestamp=1e9 + 1e4 * frame.index)
    y = (frame["rating"] + on_tv).clip(upper=5)
    asked = [("u1", "i2", "tv", 1e9), ("u1", "i2", "phone", 1e9)]
    for fitted in (quick().fit(X, y), quick(columns={"time": 4}).fit(X.to_numpy(), y)):
        assert fitted.recommender_.trained.model.settings.uses == ("time", "context")
        assert -np.diff(pickle.loads(pickle.dumps(fitted)).predict(asked))[0] > 0.3
    for blind in (quick(use="none"), quick("biases")):
        assert np.ptp(blind.fit(X, y).predict(asked)) == 0


@pytest.mark.parametrize(
    ("X", "y", "options", "cause"),
    [
        ([[1, 2], [1, 3]], [1, 2], {"factor": 3}, "unknown key factor"),
        ([[1, 2], [1, 3]], [1, 2, 3], {}, "a 1d array of 2 ratings"),
        ([[1, 2], [1, 3]], None, {}, "a 1d array of 2 ratings"),
        ([[1, 2], [1, 3]], [1, 2], {"columns": {"time": 2}}, "Beside the time"),
        ([[1, 2], [1, 3]], [1, 2], {"columns": {"user": 1, "item": 1}}, "two roles"),
        ([[1], [2]], [1, 2], {}, "a column of users and a column of items"),
        (scipy.sparse.eye_array(2), [1, 2], {}, "one-hot"),
        (np.array([[2**24 + 1, 2], [1, 3]], np.float32), [1, 2], {}, "digits may be lost"),
    ],
)
def test_bad_input_is_named(X, y, options, cause):
    with pytest.raises(OrdrecError, match=cause):
        quick(**options).fit(X, y)


def test_other_columns_than_were_fitted_are_refused(frame, pairs):
    fitted = quick().fit(pairs, frame["rating"])
    with pytest.raises(OrdrecError, match="lacks the column 'item'"):
        fitted.predict(frame[["user", "rating"]])
    with pytest.raises(OrdrecError, match="3 features"):
        fitted.predict(frame.to_numpy())


@pytest.mark.slow
def test_random_state_is_the_seed(frame, pairs):
    def predicted(**seed):
        return quick(**seed).fit(pairs, frame["rating"]).predict(pairs).tolist()

    assert predicted(random_state=3) == predicted(seed=3) != predicted()
    drawn = [predicted(random_state=np.random.RandomState(1)) for _ in range(2)]
    assert drawn[0] == drawn[1] != predicted()


CHECKS_THAT_DO_NOT_APPLY = {
    "check_regressors_no_decision_function": "A rating has a distribution over its levels.",
    "check_regressors_train": "Its y has 200 levels, and follows the size of X, which ids lack.",
}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([quick(epochs=1, use="none")])
def test_the_checks_of_scikit_learn(estimator, check):
    name = getattr(check, "func", check).__name__
    if name == "check_regressor_data_not_an_array":  # its y must be rounded to make a scale
        check(clone(estimator).set_params(step=10))
    elif name not in CHECKS_THAT_DO_NOT_APPLY:
        check(estimator)
    else:
        with pytest.raises((AssertionError, OrdrecError)):
            check(estimator)


def test_the_example_runs():
    assert doctest.testmod(adapter) == (0, 3)
