"""The metrics of lists, against worked values and against the lists that `recommend` gives."""

from math import log2
from pathlib import Path

import numpy as np
import pytest
from planted import ratings_of

import ordrec_cli
from ordrec_cli.api.dataset import public
from ordrec_cli.data.scale import Scale
from ordrec_cli.evaluation.lists import list_sums, metric_named
from ordrec_cli.serving import ranking

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"

# Levels 3 and 4 are likes, and 0 and 1 dislikes. Item 9 is not in the catalogue. User 2 has no
# like, user 3 no list, and user 4 no held-out rating.
HELD_OUT = [(0, 0, 0), (0, 1, 4), (0, 2, 3), (0, 5, 3), (0, 9, 4), (1, 0, 2), (1, 3, 3)]
HELD_OUT += [(2, 1, 1), (3, 0, 4)]
LISTS = {0: [0, 1, 2], 1: [3, 0], 2: [1, 0, 4], 4: [5, 6, 7]}
SUPPORT = np.array([8, 4, 2, 1, 0, 1, 0, 0])
WORKED = {
    "ndcg@3": ((1 / log2(3) + 1 / 2) / (1 + 1 / log2(3) + 1 / 2) + 1) / 3,
    "ndcg@1": 1 / 3,
    "recall@3": (2 / 4 + 1) / 3,
    "recall@999999999": (2 / 4 + 1) / 3,
    "precision@3": (2 / 3 + 1 / 2) / 3,
    "map@3": ((1 / 2 + 2 / 3) / 4 + 1) / 3,
    "mrr@3": (1 / 2 + 1) / 3,
    "hit@3": 2 / 3,
    "hit@1": 1 / 3,
    "coverage@3": 5 / 8,
    "coverage@2": 3 / 8,
    "novelty@3": (1 + 2 + 3 + 4 + 1 + 2 + 1 + 4) / 8,
    "disliked@3": 2 / 6,
    "disliked@1": 2 / 3,
}


def measured(groups, names, liked=3):
    rows = [[(u, rank, i) for u in users for rank, i in enumerate(LISTS[u], 1)] for users in groups]
    blocks = [np.array(block, int).reshape(-1, 3).T for block in rows]
    scale = Scale.of_numbers(range(1, 6))
    sums = list_sums(blocks, names, ratings_of(HELD_OUT, 5), scale, liked, SUPPORT)
    return {name: metric_named(name).value(sums[name].sum(axis=0)) for name in names}


@pytest.mark.parametrize("groups", [[[0, 1, 2, 4]], [[2], [], [4], [0, 1]]])
def test_worked_values_in_any_blocks(groups):
    assert measured(groups, list(WORKED)) == pytest.approx(WORKED)


def test_nothing_to_measure_is_none():
    assert measured([[]], ["ndcg@3", "disliked@3"], 5) == {"ndcg@3": None, "disliked@3": None}


@pytest.fixture(scope="module")
def model(data):
    return ordrec_cli.fit(public(data), factors=4, epochs=3, threads=1)


def recall_of_recommend(model, table, lowest, **options):
    likes = {}
    for user, item, rating in zip(table["user"], table["item"], table["rating"], strict=True):
        if rating >= lowest:
            likes.setdefault(user, set()).add(item)
    lists = model.recommend(list(likes), 5, leave_out="trained", **options)
    found = {user: set(lists["item"][lists["user"] == user]) for user in likes}
    return np.mean([len(found[user] & items) / len(items) for user, items in likes.items()])


@pytest.mark.parametrize("split", ["test", "validation"])
@pytest.mark.parametrize("rank", [None, "expected"])
def test_the_lists_are_those_of_recommend(model, data, split, rank, monkeypatch):
    wanted = recall_of_recommend(model, public(data).to_columns(split), 4, rank=rank)
    monkeypatch.setattr(ranking, "BLOCK_FLOATS", 2000)
    found = model.evaluate(public(data), split, metrics=["hit@20", "recall@5"], rank=rank)
    assert found["recall@5"] == pytest.approx(wanted)


def test_a_table_is_matched_by_id_with_unknown_users_and_items(model, data):
    held_out = public(data).to_columns("test")
    extra = {"user": ["new", "new"], "item": ["absent", model.recommend("new")["item"][0]]}
    extra["rating"] = [5, 5]
    table = {name: [*cells, *held_out[name][::-1]] for name, cells in extra.items()}
    wanted = recall_of_recommend(model, table, 4)
    assert model.evaluate(table, metrics="recall@5") == {"recall@5": pytest.approx(wanted)}
    assert model.evaluate(extra, metrics="recall@5") == {"recall@5": 0.5}


def test_ratings_that_were_trained_on_are_in_no_list(model, data, caplog):
    assert model.evaluate(public(data), "train", metrics="recall@999") == {"recall@999": 0}
    assert "TRAINED ON" in caplog.text


def test_liked_sets_what_a_hit_is(model, data):
    wanted = recall_of_recommend(model, public(data).to_columns("test"), 2, rank="expected")
    found = model.evaluate(public(data), metrics="recall@5", liked=2, rank="expected")
    assert found["recall@5"] == pytest.approx(wanted)


def test_a_scale_of_names(data):
    table = public(data).to_columns()
    table = {"user": table["user"], "item": table["item"], "rating": table["rating"]}
    table["rating"] = np.array(list("-abcde"))[table["rating"].astype(int)]
    named = ordrec_cli.load_ratings(table, levels=list("abcde"))
    model = ordrec_cli.fit(named, factors=2, epochs=2, threads=1)
    usual, fourth, top = (model.evaluate(named, metrics="map@5", liked=x) for x in (None, "d", "e"))
    assert usual == fourth != top


def test_the_command_with_a_format_1_model(ordrec):
    words = "eval", FORMAT_1 / "svdpp.h5", FORMAT_1 / "data.h5"
    assert not any("@" in key for key in ordrec.json(*words))
    words += "--metric", "NDCG@10", "--metric", "NDCG"
    found = ordrec.json(*words)
    assert list(found)[:2] == ["NDCG@10", "ndcg"]
    assert found["rank"] == "expected"
    shown = ordrec(*words).stdout
    assert shown.count("NDCG") == shown.count("Rated-item order") == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--metric ndcg@0", "whole number from 1"),
        ("--metric recall", "recall@K"),
        ("--metric rmse@5", "no metric 'rmse@5'"),
        ("--metric hit@5 --liked 17", "--liked 17"),
        ("--metric hit@5 --rank best", "needs a ranker"),
        ("--liked 4 --metric rmse", "--liked applies only"),
    ],
)
def test_mistakes_are_explained(ordrec, words, message):
    files = FORMAT_1 / "ordrec.h5", FORMAT_1 / "data.h5"
    assert message in ordrec.error("eval", *files, *words.split())


def test_other_data_may_spell_the_ids_as_floats():
    rows = [(n % 9, n // 9, 1 + n % 5) for n in range(60)]
    model = ordrec_cli.fit(ordrec_cli.load_ratings(rows), "biases", choice="none")
    floats = [(f"{user}.0", f"{item}.0", level) for user, item, level in rows]
    other = ordrec_cli.load_ratings(floats, split="none")
    assert model.evaluate(other, "train") == pytest.approx(model.evaluate(rows))
