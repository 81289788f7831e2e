import doctest
import importlib
import sys

import pandas as pd
import pytest
import surprise
from surprise.model_selection import GridSearchCV, KFold, cross_validate

from ordrec_cli.adapters import surprise as adapter
from ordrec_cli.adapters.surprise import Algorithm

FOLDS = KFold(2, random_state=0)


@pytest.fixture
def ratings(table):
    frame = pd.read_csv(table).sample(frac=1, random_state=0)
    frame["item"] = frame["item"].str[1:].astype(int)
    frame.iloc[::400, 0] = [f"once{n}" for n in range(9)]
    return surprise.Dataset.load_from_df(frame, surprise.Reader())


@pytest.mark.slow
@pytest.mark.parametrize("epochs", [None, 5])
def test_cross_validation_and_search_agree_with_eval(ordrec, ratings, epochs):
    trainset, testset = next(FOLDS.split(ratings))
    # With the epochs given, no inner split matters, and so neither does the order of the rows.
    train = sorted(trainset.build_testset()) if epochs else trainset.build_testset()
    for name, rows in (("train.csv", train), ("test.csv", testset)):
        pd.DataFrame(rows, columns=["user", "item", "rating"]).to_csv(name, index=False)
    ordrec("convert", "train.csv", "-o", "train.h5", "--split", "random:0.1,0")
    settings = ("--factors", 3, "--set", "gaps.rate=0.01", *(("--epochs", epochs) * bool(epochs)))
    ordrec("train", "train.h5", "-o", "m.h5", "--fit-on", "all", "--choice", "none", *settings)
    expected = ordrec.json("eval", "m.h5", "test.csv")

    algorithm = Algorithm(factors=3, epochs=epochs, gaps__rate=0.01, threads=1)
    folds = cross_validate(algorithm, ratings, cv=FOLDS, n_jobs=2)
    grid = {"n_factors": [3, 0], "n_epochs": [epochs], "gaps__rate": [0.01], "threads": [1]}
    search = GridSearchCV(Algorithm, grid, cv=FOLDS, n_jobs=2)
    search.fit(ratings)
    for name in ("rmse", "mae"):
        searched = search.cv_results[f"split0_test_{name}"]
        assert folds[f"test_{name}"][0] == pytest.approx(expected[name], rel=1e-6)
        assert searched[0] == pytest.approx(expected[name], rel=1e-6)
        assert searched[1] != pytest.approx(expected[name], rel=1e-5)


def test_a_batch_single_predictions_and_a_dump_agree(ratings, tmp_path):
    trainset = ratings.build_full_trainset()
    trainset.rating_scale = (2, 4)
    algorithm = Algorithm(factors=2, epochs=4, random_state=7, threads=1).fit(trainset)
    assert algorithm.recommender.trained.model.settings.seed == 7
    rows = [("nobody", 1, None), ("u1", 999, 3.0), *trainset.build_testset()[:40]]
    batch = algorithm.test(iter(rows))
    assert batch == [algorithm.predict(*row) for row in rows]
    assert {2, 4} <= {one.est for one in batch}
    unknown = algorithm.predict("nobody", 1, clip=False).est
    assert unknown == algorithm.recommender.predict("anybody", 1)[0] != trainset.global_mean
    assert algorithm.test([]) == []
    surprise.dump.dump(tmp_path / "dump", algo=algorithm)
    assert surprise.dump.load(tmp_path / "dump")[1].test(rows) == batch


def test_without_surprise_the_import_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "surprise", None)
    monkeypatch.delitem(sys.modules, adapter.__name__)
    with pytest.raises(ImportError, match="pip install scikit-surprise"):
        importlib.import_module(adapter.__name__)


def test_the_example_runs(ordrec, table):
    assert doctest.testmod(adapter) == (0, 4)
