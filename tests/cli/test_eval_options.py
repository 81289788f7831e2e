"""`eval --predictions`, `eval --by` and `split --csv`, with their twins in Python."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import scale_of, table_with_columns

import ordrec_cli
from ordrec_cli.api.dataset import public
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.splits import parse_split
from ordrec_cli.data.splitting import split_table

QUICK = {"epochs": 6, "choice": "none", "threads": 1}
ODD_IDS = ["007", "éva", "7", "7.0", "NA", 'say "hi"', "a,b", "=1+1", "two\nlines"]


def described(numeric=True):
    table = replace(table_with_columns(), scale=scale_of(5, numeric))
    ids = IdMap([*ODD_IDS, *table.user_ids.ids[len(ODD_IDS) :]])
    return public(split_table(replace(table, user_ids=ids), parse_split("random:0.1,0.4")))


def saved(data, name="ordrec", **settings):
    data.save("data.h5")
    model = ordrec_cli.fit(data, name, **QUICK, **settings)
    model.save("model.h5", "data.h5")
    return model


def as_text(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "numeric", "settings"),
    [
        ("ordrec", True, {}),
        ("multimf", False, {}),
        ("svdpp", True, {"initial_stdev": 0.5, "factors": 8}),
        ("svdpp", False, {"use_positions": True}),
        ("bayes-ordrec", True, {"factors": 2}),
    ],
)
def test_our_own_predictions_give_our_own_figures(ordrec, name, numeric, settings):
    saved(described(numeric), name, **settings)
    ordrec("split", "data.h5", "--csv", "parts")
    ordrec("predict", "model.h5", "parts/test.csv", "-o", "ours.csv")
    as_text("ours.csv").sample(frac=1, random_state=0).to_csv("shuffled.csv", index=False)
    own = ordrec.json("eval", "--by", "item-support")
    outside = ordrec.json(
        "eval", "--predictions", "shuffled.csv", "data.h5", "--by", "item-support"
    )
    assert outside == own


@pytest.mark.slow
def test_predictions_in_python_and_against_a_table(ordrec):
    data = described()
    model, test = saved(data), data.to_columns("test")
    ours = pd.DataFrame(model.predict_columns(test["user"], test["item"], at_least=4, interval=0.8))
    assert ordrec_cli.evaluate_predictions(ours, data) == pytest.approx(model.evaluate(data))
    ours.to_csv("ours.csv", sep=";", index=False)
    data.to_csv(".")
    found = ordrec.json("eval", "--predictions", "ours.csv", "test.csv", "--by", "device")
    own = {one["slice"]: one for one in model.evaluate(data, by="device")["slices"]}
    assert [pytest.approx(own[one["slice"]]) for one in found["slices"]] == found["slices"]
    assert (found["split"], found["unknown_users"]) == ("all", None)
    error = ordrec.error("eval", "--predictions", "ours.csv", "test.csv", "--by", "user-support")
    assert "counts training ratings" in error


def test_support_follows_what_the_tool_was_fitted_on():
    data = described()
    model = ordrec_cli.fit(data, "biases", fit_on="train+validation", **QUICK)
    test = data.to_columns("test")
    ours = model.predict_columns(test["user"], test["item"])

    def counts(found):
        return [one["ratings"] for one in found["slices"]]

    wide, narrow = (
        counts(ordrec_cli.evaluate_predictions(ours, data, by="user-support", fit_on=fit_on))
        for fit_on in ("train+validation", "train")
    )
    assert wide == counts(model.evaluate(data, by="user-support")) != narrow


@pytest.mark.slow
def test_what_predictions_cannot_give_is_refused(ordrec):
    data = described()
    data.save("data.h5")
    pd.DataFrame(data.to_columns("validation")).assign(est=3).to_csv("p.csv")
    words = "eval", "--predictions", "p.csv", "data.h5"
    assert f"The validation split has {len(data.validation)} of the extra" in ordrec.error(*words)
    assert "p.csv on the validation split" in ordrec(*words, "--split", "validation").stdout
    assert "p_1 to p_5" in ordrec.error(*words, "--split", "validation", "--metric", "nll")
    assert "ranks every item" in ordrec.error(*words, "--metric", "ndcg@10")
    assert "give DATA and no MODEL" in ordrec.error(*words[:-1])
    assert "need a MODEL" in ordrec.error(*words, "--rank", "best")
    assert "--fit-on is for --predictions" in ordrec.error("eval", "--fit-on", "all")


@pytest.mark.slow
@pytest.mark.parametrize("use", ["none", "context"])
def test_slices_read_columns_that_the_model_does_not_use(ordrec, use):
    data = described()
    model, test = saved(data, use=use), pd.DataFrame(data.to_columns("test"))
    test["error"] = np.abs(model.predict(test.user, test.item, context=test) - test.rating)
    test.assign(Shop=test.device).to_csv("test.csv", index=False)
    for words, rows, label in [
        (["--by", "DEVICE"], test.device == "tv", "tv"),
        (["--by", "genres"], test.item.isin(["i1", "i3"]), "Comedy"),
        (["--by", "level"], test.rating == 2, "2"),
        (["model.h5", "test.csv", "--by", "shop"], test.device.isna(), "(missing)"),
        (["model.h5", "test.csv", "--by", "age"], test.user == "éva", "31"),
    ]:
        found = {one["slice"]: one for one in ordrec.json("eval", *words)["slices"]}[label]
        assert (found["ratings"], found["users"]) == (rows.sum(), test.user[rows].nunique())
        assert found["mae"] == pytest.approx(test.error[rows].mean())


def test_slices_as_text_and_with_lists(ordrec):
    data = described()
    model = saved(data)
    lines = ordrec("eval", "--by", "User-Support", "--metric", "rmse").stdout.splitlines()
    assert lines[-8] == "By user-support"
    assert lines[-1].split() == ["100+", "(warm)", "0", "0", "n/a"]
    assert "device, price, age, title, genres" in ordrec.error("eval", "--by", "colour")
    cold = model.evaluate(data, metrics="recall@3", by="user-support")["slices"][1]
    support = data.train.counts[data.test.users]
    alone = replace(data, test=data.test.where((support >= 1) & (support <= 4)))
    assert cold["recall@3"] == model.evaluate(alone, metrics="recall@3")["recall@3"] > 0


@pytest.mark.parametrize("numeric", [True, False])
def test_the_parts_come_back_as_they_were(ordrec, monkeypatch, numeric):
    monkeypatch.setattr("ordrec_cli.io.writers.parts.BLOCK", 50)
    data = described(numeric)
    data.save("data.h5")
    train, validation, test = ordrec.json("split", "data.h5", "--csv", "new/parts")["csv"]
    back = ordrec_cli.load_ratings(
        train, validation=validation, test=test, levels=data.scale.labels, context="device,price"
    )
    for name in data.splits:
        pd.testing.assert_frame_equal(*(pd.DataFrame(one.to_columns(name)) for one in (data, back)))
    assert as_text(train).time.str.isdecimal().all()
    assert set(as_text(train).price) == {"", "0.5", "3"}


def test_a_new_split_goes_to_both_outputs(ordrec, data_file):
    ordrec("split", data_file, "--split", "random:0,0.5", "--csv", ".", "-o", "new.h5")
    assert Path("validation.csv").read_text() == "user,item,rating\n"
    assert len(as_text("test.csv")) == len(ordrec_cli.load_ratings("new.h5").test) > 1500
    assert "--split" in ordrec.error("split", data_file, "--csv", ".", "--seed", "1")
    assert "--csv" in ordrec.error("split", data_file, "--split", "none")
    assert "also an input" in ordrec.error("split", data_file.rename("test.csv"), "--csv", ".")
