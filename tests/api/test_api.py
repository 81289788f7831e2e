"""The Python API: fold-in, level weights and calibration."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import labelled_rows, plant, planted_data, ratings_of, rows_of, scale_of
from scipy.optimize import approx_fprime
from scipy.special import expit

import ordrec_cli
from ordrec_cli import OrdrecError
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.models import MODELS
from ordrec_cli.serving.calibration import log_likelihood
from ordrec_cli.training.level_weights import learn_weights

KINDS = [{"model": name} for name in MODELS] + [{"thresholds": s} for s in ("global", "sum")]
every_model = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: next(iter(kind.values())))


def frame(data, split):
    return pd.DataFrame(labelled_rows(data, split), columns=["user", "item", "rating"])


def test_files_frames_and_arrays_are_the_same_ratings(table):
    whole = pd.read_csv(table)
    sources = table, str(table), whole, {name: whole[name].to_numpy() for name in whole}
    assert len({ordrec_cli.load_ratings(source).fingerprint for source in sources}) == 1


@pytest.mark.slow
def test_the_api_and_the_commands_agree(ordrec, data_file):
    ordrec("train", data_file, "--factors", 3, "--set", "gaps.rate=0.01")
    data = ordrec_cli.load_ratings(data_file)
    model = ordrec_cli.fit(data, factors=3, gaps={"rate": 0.01})
    model.save("mine.h5")
    assert_array_equal(
        *(ordrec_cli.load(f).predict_proba("u1", "i2") for f in ("mine.h5", "model.h5"))
    )
    assert model.evaluate(data).items() <= ordrec.json("eval").items()
    assert model.predict("u1", "i2") == pytest.approx(model.predict_proba("u1", "i2") @ range(1, 6))


def test_numbers_find_their_ids():
    columns = {"user": [1, 1, 2, 2], "item": [7, 8, 7, 9], "rating": [1, 2, 2, 1]}
    model = ordrec_cli.fit(ordrec_cli.load_ratings(columns, split="none"), epochs=1)
    assert model.predict_columns(np.array([1.0, 2.0]), ["7", 9])["known"].all()
    assert model.recommend(1)["item"].tolist() == ["9"]
    assert not len(model.recommend([])["item"])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda data, model: ordrec_cli.fit(data, factor=3), "unknown key factor"),
        (lambda data, model: ordrec_cli.fit(data, epochs=0), "from 1"),
        (lambda data, model: ordrec_cli.fit(data, fit_on="test"), "fit_on is one of"),
        (lambda data, model: ordrec_cli.fit(data, threads=-1), "threads"),
        (lambda data, model: ordrec_cli.load_ratings("gone.csv"), "does not exist"),
        (lambda data, model: model.predict(["u1", "u2"], ["i1"]), "2 users but 1 items"),
        (lambda data, model: model.recommend(rank="worst"), "rank is one of"),
        (lambda data, model: model.fold_in_user({"i1": 9}), "not one of 1, 2"),
        (lambda data, model: model.fold_in([("new", "gone", 3)]), "knows none"),
    ],
)
def test_mistakes_are_named(data, call, cause):
    with pytest.raises(OrdrecError, match=cause):
        call(data, ordrec_cli.fit(data, epochs=1, factors=1))


@pytest.mark.slow
def test_letters_leave_the_probabilities_unchanged(data):
    lettered, pairs = (
        replace(data, scale=scale_of(5, numeric=False)),
        (data.users.ids[:60], data.items.ids),
    )
    numbers, names = (ordrec_cli.fit(one, metric="nll", factors=3) for one in (data, lettered))
    assert_array_equal(numbers.predict_proba(*pairs), names.predict_proba(*pairs))
    assert names.evaluate(lettered)["fcp"] == pytest.approx(
        numbers.evaluate(data)["fcp"], abs=0.003
    )


def test_learned_weights_favour_the_level_that_tells(data):
    class OnlyTheTopIsSure:
        """The chance of the top level follows the rating; the rest is noise."""

        shape, truth = ordrec_cli.fit(data, epochs=1).trained.model.shape, np.zeros((120, 60))
        truth[data.train.users, data.train.items] = data.train.levels

        def random(self, _):
            return np.random.default_rng(0)

        def predict(self, query, threads):
            users, items = query.users, query.items
            top = 0.1 * self.truth[users, items]
            rest = np.random.default_rng(items[:9]).dirichlet([0.3] * 4, len(top)) * (
                1 - top[:, None]
            )
            return Prediction(top, top, np.column_stack([rest, top]))

    weights = learn_weights(OnlyTheTopIsSure(), data.train, 1)
    assert weights[4] - weights[3] > 2 * np.ptp(weights[:4])


@pytest.mark.slow
@every_model
def test_folded_in_users_do_nearly_as_well_as_trained_ones(kind):
    data = planted_data(users=400, items=50, per_user=40)
    others = ratings_of([row for row in rows_of(data.train) if row[0] >= 80], 400)
    validation = ratings_of([row for row in rows_of(data.validation) if row[0] >= 80], 400)
    values = {"factors": 4, "threads": 1, **kind}
    model = ordrec_cli.fit(replace(data, train=others, validation=validation), **values)
    before = {name: array.copy() for name, array in model.trained.model.parameters.items()}
    known, test = (
        frame(data, split).loc[lambda rows: rows["user"].isin(data.users.ids[:80])]
        for split in (data.train, data.test)
    )
    folded, trained, unknown = (
        np.sqrt(np.mean((one.predict(test["user"], test["item"]) - test["rating"]) ** 2))
        for one in (model.fold_in(known), ordrec_cli.fit(data, **values), model)
    )
    assert folded < trained + 0.02 < unknown - 0.05
    np.testing.assert_equal(model.trained.model.parameters, before)


def test_a_folded_in_user_does_not_depend_on_the_others(data, tmp_path):
    model, known = ordrec_cli.fit(data, factors=4, epochs=9), frame(data, data.train)
    own = known[known["user"] == "u7"]
    alone = model.fold_in_user(dict(zip(own["item"], own["rating"], strict=True)), "u7")
    alone.save(tmp_path / "folded.h5")
    together = [ordrec_cli.Recommender(model.trained, n).fold_in(known) for n in (1, 3)]
    for other in (*together, ordrec_cli.load(tmp_path / "folded.h5")):
        np.testing.assert_equal(other.recommend("u7"), alone.recommend("u7"))


def test_calibration_gradients_match_finite_differences():
    random = np.random.default_rng(0)
    terms, scores = random.normal(size=(3, 4)), random.normal(size=30)
    users, levels = random.integers(3, size=30), random.integers(5, size=30)
    _, by_score, by_term = log_likelihood(terms, users, scores, levels)
    slopes = approx_fprime(
        np.append(terms, scores),
        lambda x: log_likelihood(x[:12].reshape(3, 4), users, x[12:], levels)[0],
    )
    assert_allclose(np.append(by_term, by_score), slopes, atol=1e-4)


@pytest.mark.slow
def test_calibration_nears_the_planted_distributions(ordrec):
    planted = plant(users=30, items=300, per_user=300, validation=0)
    data, files = planted.data, {"scores.csv": planted.data.train, "new.csv": planted.data.test}
    for name, split in files.items():
        scores = 50 - 7 * planted.scores[split.users, split.items]  # any linear scale will do
        columns = {"user": data.users.array[split.users], "item": split.items, "est": scores}
        pd.DataFrame(columns | {"rating": np.array(list("FDCBA"))[split.levels]}).to_csv(
            name, index=False
        )
    assert "--levels" in ordrec.error("calibrate", "scores.csv")
    assert ordrec.json("calibrate", "scores.csv", "--levels", "F,D,C,B,A")["users"] == 30
    assert ordrec.json("info", "model.h5")["kind"] == "calibration"
    ordrec("predict", "model.h5", "new.csv", "-o", "out.csv")
    found = pd.read_csv("out.csv").filter(like="p_").to_numpy().cumsum(axis=1)[:, :-1]
    test = data.test
    wanted = expit(planted.thresholds[test.users] - planted.scores[test.users, test.items, None])
    assert np.abs(found - wanted).mean() < 0.025
    stranger = ordrec_cli.load_calibrator("model.h5").predict_proba(["new", "new"], [20, 80])
    assert stranger.argmax(axis=1).tolist() == [4, 0]
    assert "calibration file" in ordrec.error("recommend", "model.h5", "--all")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("1,1,x,3\n1,2,4,4\n", "line 2: the score 'x'"),
        ("1,1,2,3\n1,2,2,4\n", "all equal"),
        ("", "no ratings"),
    ],
)
def test_bad_scores_are_refused(ordrec, rows, cause):
    Path("scores.csv").write_text("user,item,score,rating\n" + rows)
    assert cause in ordrec.error("calibrate", "scores.csv")
