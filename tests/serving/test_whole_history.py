"""Lists use all that a user did, and `eval` scores those very lists."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import labelled_rows, scrambled

import ordrec_cli
from ordrec_cli import load_ratings

QUICK = {"factors": 2, "epochs": 3, "threads": 1}


def listed(model, user, **options):
    return set(model.recommend(user, 999, **options)["item"])


@pytest.fixture(scope="module")
def rows(data):
    return [row for split in data.splits.values() for row in labelled_rows(data, split)]


@pytest.mark.slow
def test_default_lists_are_those_of_a_fit_on_everything(caplog):
    random = np.random.default_rng(0)
    rows = [  # six tastes, and many users whose only rating is held out
        (user, 30 * (user % 6) + item, random.choice([2, 4, 5]))
        for user in range(600)
        for item in random.permutation(30)[: 1 if user >= 300 else 12]
    ]
    data = load_ratings(rows)
    assert (data.train.counts == 0).sum() > 30
    model, everything = (ordrec_cli.fit(data, fit_on=on, **QUICK) for on in ("train", "all"))
    np.testing.assert_array_equal(
        *(one.trained.ranker.parameters["eigenvectors"] for one in (model, everything))
    )
    found = model.recommend(top=3)
    assert (found["item"].astype(int) // 30 == found["user"].astype(int) % 6).all()
    assert "no ratings of" not in caplog.text


@pytest.mark.parametrize("split", ["validation", "test"])
def test_eval_and_predict_never_see_the_test_ratings(data, split):
    other = scrambled(data)
    first, second = (ordrec_cli.fit(one, **QUICK) for one in (data, other))
    table, names = labelled_rows(data, data.splits[split]), ["rmse", "ndcg@5"]
    figures = first.evaluate(data, split, metrics=names)
    assert figures["ndcg@5"] > 0
    assert second.evaluate(table, metrics=names) == pytest.approx(figures)


def hit_rate(lists, purchases):
    hits = pd.DataFrame(lists).merge(pd.DataFrame(purchases, columns=["user", "item", "rating"]))
    return hits.user.nunique() / len({user for user, *_ in purchases})


def test_eval_does_not_put_back_the_right_answers(rows):
    views = [(user, item, min(rating, 4)) for user, item, rating in rows]
    seen = {row[:2] for row in rows}
    fresh = [(f"u{n}", f"i{n % 60}", 5) for n in range(120) if (f"u{n}", f"i{n % 60}") not in seen]
    purchases = [(user, item, 5) for user, item, _ in rows[::20]] + fresh
    model = ordrec_cli.fit(load_ratings(views, levels="1,2,3,4,5"), **QUICK)
    served = hit_rate(model.recommend(), purchases)
    assert 0 < served == pytest.approx(model.evaluate(purchases, metrics="hit@10")["hit@10"])

    data = load_ratings(views, test=purchases)
    model = ordrec_cli.fit(data, **QUICK)
    found = model.evaluate(data, metrics="hit@10")["hit@10"]
    assert 0 < found == pytest.approx(hit_rate(model.recommend(leave_out="trained"), purchases))
    assert not listed(model, "u0", leave_out="trained") & {i for u, i, _ in rows[::20] if u == "u0"}


def test_eval_leaves_out_what_an_update_trained_on(data):
    model, test = ordrec_cli.fit(data, "biases"), labelled_rows(data, data.test)
    updated = model.update(test[::2])
    assert updated.evaluate(data) == pytest.approx(updated.evaluate(test[1::2]))


@pytest.mark.slow
@pytest.mark.parametrize("choice", ["auto", "none"])
def test_what_was_seen_but_not_rated_is_never_listed(ordrec, rows, choice):
    unseen = sorted({f"i{n}" for n in range(60)} - {i for u, i, _ in rows if u == "u1"})
    skipped = [("u1", unseen[0], -1), ("u1", "trailer", -1), ("lurker", "i1", -1)]
    pd.DataFrame(rows + skipped, columns=["user", "item", "rating"]).to_csv("r.csv", index=False)
    Path("films.csv").write_text("item,genre\ni1,a\ni2,a\ntrailer,a\n")
    ordrec("convert", "r.csv", "--missing", "-1", "--items", "films.csv", "-o", "first.h5")
    ordrec("split", "first.h5", "--split", "random:0.2,0", "-o", "data.h5")
    ordrec("train", "data.h5", "--model", "biases", "--choice", choice)
    model = ordrec_cli.load("model.h5")
    batch = [("u1", unseen[1], 3), ("u1", unseen[2], -1)]
    assert listed(model, "u1") == {*unseen[1:]}
    assert listed(model.update(batch), "u1") == listed(model.fold_in(batch), "u1") == {*unseen[3:]}
    assert listed(model, "nobody") - listed(model, "lurker") == {"i1"}


def test_a_full_grid_does_not_say_what_was_seen(rows):
    grid = pd.DataFrame(rows).pivot(index=0, columns=1, values=2).fillna(99)
    model = ordrec_cli.fit(load_ratings(grid, wide=True, missing=99), "biases")
    assert listed(model, "u1") == set(grid.columns[grid.loc["u1"] == 99])


def test_what_the_k_core_dropped_is_seen_and_not_new(rows, tmp_path):
    rare = [("u1", "rare", 5), ("shy", "i1", 4)]
    films = {"item": ["i1", "i2", "rare", "fresh"], "genre": ["a"] * 4}
    people = {"user": ["u1", "u2", "shy", "joiner"], "age": [1, 2, 1, 2]}
    data = load_ratings(rows + rare, min_ratings=(2, 2), items=films, users=people)
    ordrec_cli.fit(data, "biases").save(tmp_path / "model.h5")
    model = ordrec_cli.load(tmp_path / "model.h5")
    for one in (model, model.with_items(films).with_users(people)):
        assert {"rare", "fresh"} & listed(one, "u2") == {"fresh"}
        assert {"shy", "joiner"} & {*one.recommend(top=1)["user"]} == {"joiner"}
        assert "i1" not in listed(one, "shy")
    back = model.update([("u2", "rare", 5), ("u3", "rare", 5)])
    assert "rare" in listed(back, "u4") - listed(back, "u1")


def test_seen_pairs_change_the_key_of_a_cached_run(data):
    seen = data.seen.plus(data.users, data.items, np.array([0]), np.array([1]))
    assert replace(data, seen=seen).columns_fingerprint != data.columns_fingerprint


def test_strangers_in_a_test_table_do_not_hide_that_it_was_held_out(data):
    model, test = ordrec_cli.fit(data, **QUICK), labelled_rows(data, data.test)
    strangers = [(f"stranger{n}", "i1", 1) for n in range(2 * len(test))]  # who like nothing
    alone = model.evaluate(test, metrics="hit@10")["hit@10"]
    assert 0 < alone == model.evaluate(test + strangers, metrics="hit@10")["hit@10"]
