"""Conditions, caps, boosts and diversity, against plain loops over every item."""

import csv
import io
import math
import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from planted import labelled_rows

import ordrec_cli
from ordrec_cli import OrdrecError
from ordrec_cli.data import catalogue
from ordrec_cli.data.conditions import Condition
from ordrec_cli.rankers.blend import model as blend
from ordrec_cli.serving import ranking, rules

GENRES = ("Comedy|Drama", "Drama", "Horror", "Drama", "", "Western|Comedy", "drama")
ROWS = {
    f"i{n}": {
        "price": None if n % 10 == 3 else n / 2,
        "stock": 1 + n % 3,
        "brand": "Acme" if n % 12 else f"brand{n // 12}",
        "genres": GENRES[n % 7],
        "age>18": "yes" if n % 2 else "no",
    }
    for n in range(60)
}
TABLE = [{"item": item, **row} for item, row in ROWS.items()]
USERS = ["u7", "nobody", "u1", "u30"]
RANKINGS = ["blend", "choice", "popularity", "expected", "safe", "similar"]


@pytest.fixture(scope="module")
def models(data):
    # A scale from −2 to 2 gives expected ratings of both signs.
    rows = [
        (u, i, float(r) - 3) for s in data.splits.values() for u, i, r in labelled_rows(data, s)
    ]
    return {
        name: ordrec_cli.fit(rows, choice=name, factors=3, epochs=5, threads=1).with_items(TABLE)
        for name in ("blend", "choice", "popularity", "none")
    }


@pytest.fixture
def model(models):
    return models["blend"]


def lists(models, kind, top, **options):
    """Each list, as pairs of item and score."""
    if kind == "similar":
        found, keys = models["blend"].similar(["i1", "i8"], top, **options), ["i1", "i8"]
        owners, items = found["item"], found["similar_item"]
    else:
        rank = "best" if kind in models else kind
        found = models.get(kind, models["none"]).recommend(USERS, top, rank=rank, **options)
        owners, items, keys = found["user"], found["item"], USERS
    own = [owners == key for key in keys]
    assert all(found["rank"][one].tolist() == [*range(1, one.sum() + 1)] for one in own)
    return [list(zip(items[one], found["score"][one], strict=True)) for one in own]


def assert_same(found, wanted):
    assert [[item for item, _ in one] for one in found] == [[i for i, _ in one] for one in wanted]
    scores = [[score for one in side for _, score in one] for side in (found, wanted)]
    assert scores[0] == pytest.approx(scores[1], rel=1e-4)


def values(item, column):
    cell = ROWS[item][column]
    return {(column, one) for one in str("" if cell is None else cell).lower().split("|") if one}


def capped(pairs, caps):
    kept, counts = [], Counter()
    for item, score in pairs:
        own = [one for column in caps for one in values(item, column)]
        if all(counts[one] < caps[one[0]] for one in own):
            kept.append((item, score))
            counts.update(own)
    return kept


def boosted(model, pairs, factor_of):
    pairs = [(i, s * factor_of(ROWS[i]) ** (1 if s > 0 else -1)) for i, s in pairs]
    return sorted(pairs, key=lambda pair: (-pair[1], model.trained.items.ids.index(pair[0])))


@pytest.mark.parametrize(
    ("where", "meets"),
    [
        ("price<20", lambda row: row["price"] is not None and row["price"] < 20),
        (" PRICE <= 20 ", lambda row: row["price"] is not None and row["price"] <= 20),
        (["price>4.5", "stock>=2"], lambda row: (row["price"] or 0) > 4.5 and row["stock"] > 1),
        ("price!=1|2.5", lambda row: row["price"] not in (1, 2.5)),
        ("genres!=drama|Horror", lambda row: row["genres"] in ("", "Western|Comedy")),
        ("age>18=yes", lambda row: row["age>18"] == "yes"),
        ("stock=0", lambda row: False),
        ("stock>3", lambda row: False),
        ("stock!=0", lambda row: True),
        ("genres=Opera", lambda row: False),
        ("genres!=Opera", lambda row: True),
        ("brand=brand7", lambda row: False),
    ],
)
def test_conditions(model, where, meets):
    found = model.recommend("nobody", 60, where=where)["item"]
    assert set(found) == {item for item, row in ROWS.items() if meets(row)}


@pytest.mark.parametrize("kind", RANKINGS)
@pytest.mark.parametrize("caps", [{"brand": 2}, {"genres": 1}, {"stock": 2, "genres": 2}])
def test_caps_reach_past_the_pool(models, kind, caps, monkeypatch):
    wanted = [capped(one, caps)[:6] for one in lists(models, kind, 60, where="price!=2")]
    monkeypatch.setattr(rules, "POOL", 2)
    monkeypatch.setattr(ranking, "BLOCK_FLOATS", 200)
    assert_same(lists(models, kind, 6, max_per=caps, where="price!=2"), wanted)


def test_a_capped_list_is_full_with_few_candidates(model, monkeypatch):
    monkeypatch.setattr(rules, "POOL", 2)
    monkeypatch.setattr(blend, "CANDIDATES", 2)
    for diversity in (0, 0.5):
        items = model.recommend("nobody", 6, max_per="brand=1", diversity=diversity)["item"]
        assert len(items) == len({ROWS[item]["brand"] for item in items}) == 6


@pytest.mark.parametrize("kind", RANKINGS)
def test_boosts_equal_a_brute_force_ranking(models, kind):
    def factor_of(row):
        return (3 if row["genres"] == "Horror" else 1) * (0.5 if row["stock"] > 1 else 1)

    whole, boost = lists(models, kind, 60), ["genres=horror:3", "stock>1:0.5"]
    assert kind != "expected" or min(score for one in whole for _, score in one) < 0
    wanted = [boosted(models["blend"], one, factor_of) for one in whole]
    assert_same(lists(models, kind, 60, boost=boost), wanted)
    assert_same(lists(models, kind, 4, boost=boost), [one[:4] for one in wanted])
    found = lists(models, kind, 4, boost=boost, max_per="stock=2")
    assert_same(found, [capped(one, {"stock": 2})[:4] for one in wanted])


def test_a_boosted_item_enters_the_blends_candidates(model, monkeypatch):
    last = next(i for i in model.recommend("u1", 60)["item"][::-1] if ROWS[i]["price"])
    monkeypatch.setattr(blend, "CANDIDATES", 3)
    price = ROWS[last]["price"]
    for boost in (f"price={price}:1e6", {f"price={price}": 1e6}, {"price": {price: 1e6}}):
        assert model.recommend("u1", 3, boost=boost)["item"][0] == last


@pytest.mark.parametrize("kind", RANKINGS)
@pytest.mark.parametrize("diversity", [0.37, 0.8])
def test_diversity_is_maximal_marginal_relevance(models, kind, diversity):
    if kind in ("blend", "choice", "similar"):
        trained = models.get(kind, models["blend"]).trained
        vectors = dict(zip(trained.items.ids, trained.ranker.item_vectors(), strict=True))
    else:
        own = {i: values(i, "brand") | values(i, "genres") | values(i, "age>18") for i in ROWS}
        every = sorted(set().union(*own.values()))
        vectors = {i: np.array([one in own[i] for one in every], float) for i in ROWS}
    unit = {item: one / np.linalg.norm(one) for item, one in vectors.items()}
    wanted = []
    for pool in lists(models, kind, 60):
        chosen = []
        while len(chosen) < 5:
            gains = {
                pair: (1 - diversity) * (1 - math.log(rank, 250))
                - diversity * max([0, *(unit[pair[0]] @ unit[item] for item, _ in chosen)])
                for rank, pair in enumerate(pool, 1)
                if pair not in chosen
            }
            chosen.append(max(gains, key=gains.get))
        wanted.append(chosen)
    assert_same(lists(models, kind, 5, diversity=diversity), wanted)
    assert diversity < 0.5 or wanted != lists(models, kind, 5)


@pytest.mark.parametrize("kind", RANKINGS)
def test_rules_with_few_items_or_none(models, kind):
    options = {"max_per": {"brand": 10**30}, "diversity": 1, "boost": "stock=1:2"}
    assert not any(lists(models, kind, 5, where="stock=0", **options))
    few = lists(models, kind, 10**30, candidates=["i1", "i2"], **options)
    plain = lists(models, kind, 5, candidates=["i1", "i2"])
    assert [set(dict(one)) for one in few] == [set(dict(one)) for one in plain]


def test_the_command_line_gives_the_same_lists(ordrec, model):
    model.save("model.h5")
    Path("only.txt").write_text("".join(f"i{n}\n" for n in range(40)))
    Path("never.txt").write_text("i2\ni4\n")
    flags = "--where price<25 --max-per genres=2 --diversity 0.4 --boost stock=1:2"
    flags = [*flags.split(), "--candidates", "only.txt", "--exclude", "never.txt"]
    options = {"where": "price<25", "max_per": {"genres": 2}, "boost": {"stock=1": 2}}
    options |= {"diversity": 0.4, "candidates": set([*ROWS][:40]) - {"i2", "i4"}}
    for command, flag, who, column in [
        ("recommend", "--user", "u1", "item"),
        ("similar", "--item", "i1", "similar_item"),
    ]:
        rows = csv.DictReader(io.StringIO(ordrec(command, "model.h5", flag, who, *flags).stdout))
        wanted = getattr(model, command)(who, **options)[column].tolist()
        assert [row[column] for row in rows] == wanted
        assert wanted and set(wanted) <= options["candidates"]
    ask = ("similar", "model.h5", "--all", "--exclude", "never.txt")
    assert "also an input" in ordrec.error(*ask, "-o", "never.txt")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"where": "genres=Comdy"}, "'Comedy'"),
        ({"where": "genres!=Horor"}, "'Horror'"),
        ({"where": "price<cheap"}, "one number"),
        ({"where": "price<1|2"}, "one number"),
        ({"where": {"price": "<20"}}, "'price<20'"),
        ({"where": "brand>3"}, "holds text"),
        ({"where": "prize<3"}, "no column 'prize'"),
        ({"max_per": "brand"}, "COLUMN=N"),
        ({"max_per": {"brand": 0}}, "COLUMN=N"),
        ({"max_per": {"brand": 1.5}}, "COLUMN=N"),
        ({"max_per": {"make": 1}}, "no column 'make'"),
        ({"diversity": math.nan}, "from 0 to 1"),
        ({"diversity": 1.1}, "from 0 to 1"),
        ({"boost": "brand=Acme"}, "FACTOR"),
        ({"boost": "brand=Acme:0"}, "FACTOR"),
        ({"boost": "brand:2"}, "COLUMN=VALUE"),
        ({"boost": ["stock=1:2"] * 21}, "up to 20"),
        ({"exclude": {"user": ["u1"], "item": ["i2"]}}, "items alone"),
    ],
)
def test_mistakes_name_their_cause(model, options, words):
    with pytest.raises(OrdrecError, match=words):
        model.similar("i1", **options)


def test_a_condition_is_worked_out_once_and_the_cache_is_bounded(model, monkeypatch):
    model, calls, met_by = model.with_items(TABLE), [], Condition.met_by
    monkeypatch.setattr(Condition, "met_by", lambda *given: calls.append(1) or met_by(*given))
    monkeypatch.setattr(catalogue, "MOST_CACHED", 4)
    for price in range(9):
        model.fold_in_user({"i1": 2}).recommend(where=["stock>1", f"price>{price}"])
    assert len(calls) == 10
    assert len(model._extended.catalogue._cache) == 4
    sold_out = model.with_items({"item": [*ROWS], "stock": [0] * 60})
    assert not len(sold_out.recommend("u1", where="stock>1")["item"])
    assert len(pickle.loads(pickle.dumps(model)).recommend("u1", where="stock>1")["item"])
