"""Tables, ids and options in the forms that Python users hold them."""

import logging

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import ordrec_cli
from ordrec_cli import OrdrecError

QUICK = {"factors": 2, "epochs": 2, "threads": 1}


@pytest.fixture
def frame(table):
    return pd.read_csv(table)


@pytest.fixture
def model(data):
    return ordrec_cli.fit(data, **QUICK)


@pytest.mark.slow
def test_fit_takes_any_source(frame, table, tmp_path):
    data = ordrec_cli.load_ratings(frame)
    data.save(tmp_path / "d.h5")
    wanted = ordrec_cli.fit(data, **QUICK).predict_proba("u1", "i1")
    for source in (frame, str(table), [table], tmp_path / "d.h5", frame.to_numpy().tolist()):
        assert_array_equal(ordrec_cli.fit(source, **QUICK).predict_proba("u1", "i1"), wanted)


def test_fit_says_where_reading_options_go(frame):
    with pytest.raises(OrdrecError, match=r"(?s)not numbers.*load_ratings"):
        ordrec_cli.fit(frame.assign(rating="good"))
    with pytest.raises(OrdrecError, match=r"`levels`.*load_ratings"):
        ordrec_cli.fit(frame, levels=[1, 2, 3, 4, 5])


def test_one_id_is_paired_with_each_of_the_others(model):
    items, users = ["i1", "i2", "i3"], ["u1", "u2"]
    for one in ("u7", np.str_("u7"), np.array("u7")):
        assert_array_equal(model.predict(one, items), model.predict(["u7"] * 3, items))
    assert_array_equal(model.predict_proba(users, 7), model.predict_proba(users, [7, 7]))
    assert model.predict_columns("u7", [])["user"].tolist() == []


def test_one_user_is_paired_with_each_score():
    calibrator = ordrec_cli.calibrate([(n % 4, n, n % 3 + n % 7 / 4, 1 + n % 3) for n in range(99)])
    wanted = calibrator.predict_proba([1, 1], [0.5, 2])
    assert_array_equal(calibrator.predict_proba(1, [0.5, 2]), wanted)
    assert_array_equal(calibrator.predict_proba(1, 0.5), wanted[:1])


def test_options_as_lists_tuples_and_dicts_and_parts_as_frames(frame):
    train, test = frame[50:].set_axis(list("abc"), axis=1), frame[:50].set_axis(list("abc"), axis=1)
    spellings = [
        {"columns": "user=a,item=b,rating=c", "levels": "1,2,3,4,5", "min_ratings": "2,2"},
        {"columns": {"user": "a", "item": 2, "rating": "c"}, "levels": range(1, 6)},
        {"columns": ["user=a", "item=b", "rating=c"], "levels": [1, 2, 3, 4, 5]},
        {"columns": ("user=a", "item=b", "rating=c"), "min_ratings": [2, 2]},
    ]
    found = [ordrec_cli.load_ratings(train, test=test, **options) for options in spellings]
    assert len({data.fingerprint for data in found}) == 1
    assert len(found[0].test) == 50


def test_a_level_may_hold_a_comma(frame):
    labels = ["no, never", "no", "so-so", "yes", "yes, always"]
    frame["rating"] = np.array(labels)[frame["rating"] - 1]
    model = ordrec_cli.fit(ordrec_cli.load_ratings(frame, levels=labels), **QUICK)
    own = frame[frame["user"] == "u3"]
    alone = model.fold_in_user(own.set_index("item")["rating"], "u3")
    np.testing.assert_equal(model.fold_in(own).recommend(), alone.recommend())
    assert model.evaluate(own)["nll"] > 0


def test_evaluate_scores_a_whole_table_on_the_models_scale(model, frame, tmp_path):
    test = frame[frame["rating"] == 4]
    test.to_csv(tmp_path / "test.csv", index=False)
    errors = model.predict(test["user"], test["item"]) - 4
    for source in (test, tmp_path / "test.csv"):
        assert model.evaluate(source)["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert model.evaluate(test.assign(rating=4.2), step=1) == model.evaluate(test)
    with pytest.raises(OrdrecError, match="scored whole"):
        model.evaluate(test, "validation")
    with pytest.raises(OrdrecError, match="the model's levels"):
        model.evaluate(test.assign(rating=9))


def test_evaluate_says_what_it_left_out(model, data, frame, caplog):
    model.evaluate(data)
    assert "left out" not in caplog.text
    other = ordrec_cli.load_ratings(frame[:500])
    model.evaluate(other)
    assert f"{500 - len(other.test)} of its 500 ratings are left out" in caplog.text
    model.evaluate(pd.concat([frame[:9], frame[:2]]))
    assert any(r.levelno == logging.WARNING and " 2 " in r.message for r in caplog.records[-2:])


def test_a_user_with_only_unknown_items_is_an_average_user(model, caplog):
    listed = model.fold_in_user({"gone": 3}, user=7).recommend()
    assert "'gone'" in caplog.text
    assert set(listed["user"]) == {"7"}
    assert_array_equal(listed["item"], model.fold_in_user({}).recommend()["item"])
    with pytest.raises(OrdrecError, match=r"knows none.*'gone'.*'i\d+'"):
        model.fold_in([("ann", "gone", 3)])


def test_an_empty_list_has_a_reason(model, data, caplog):
    full = model.fold_in_user(dict.fromkeys(data.items.ids, 3))
    assert not len(full.recommend()["item"])
    assert "'new'" in caplog.text
    assert "already rated" in caplog.text


@pytest.mark.parametrize(
    "values",
    [
        {"model": "bayes-ordrec", "max_megabytes": 1e308},
        {"model": "bayes-ordrec", "max_megabytes": 1e-320, "burn_in": 10**30},
        {"model": "rbm", "epochs_per_gibbs_step": 10**30},
        {"patience": 10**400, "max_epochs": 2, "epochs": None},
    ],
)
def test_huge_settings_do_not_overflow(data, values):
    model = ordrec_cli.fit(data, **QUICK | values)
    assert 0 < len(model.recommend("u1", top=10**30)["item"]) < 60
    assert not len(model.recommend("u1", min_support=10**30)["item"])


@pytest.mark.slow
def test_no_attribute_has_a_long_repr(frame):
    frame["note"] = [f"note {n}" for n in range(len(frame))]
    items = {"item": [f"i{n}" for n in range(60)], "title": [f"A title, {n}" for n in range(60)]}
    data = ordrec_cli.load_ratings(frame, context=["note"], items=items)
    model = ordrec_cli.fit(data, factors=1, max_epochs=60, patience=60, threads=1)
    calibrator = ordrec_cli.calibrate(frame.assign(score=frame["rating"] + frame.index % 3))
    waiting, lengths = [data, model, calibrator], {}
    for thing in waiting:
        lengths[type(thing).__name__] = len(repr(thing))
        parts = [*vars(thing).values()]
        parts += [one for part in parts if isinstance(part, dict) for one in part.values()]
        waiting += [part for part in parts if type(part).__module__.startswith("ordrec_cli")]
    assert {name: length for name, length in lengths.items() if length > 1000} == {}


@pytest.mark.parametrize(
    ("row", "options", "words"),
    [
        (("ann", "a", 2), {}, "1 duplicate"),
        (("ann", "c", None), {"skip_bad_rows": True}, "1 bad row"),
        (("ann", "c", 99), {"missing": 99}, "whose rating is '99'"),
        (("bob", "a", 2), {"min_ratings": (2, 1)}, "1 user(s)"),
    ],
)
def test_evaluate_warns_of_each_kind_of_row_that_it_does_not_score(caplog, row, options, words):
    rows = [("ann", "a", 1), ("ann", "b", 2)]
    model = ordrec_cli.fit(ordrec_cli.load_ratings(rows, split="none"), "biases")
    model.evaluate([*rows, row], **options)
    assert any(words in one.message and one.levelname == "WARNING" for one in caplog.records)
