"""Lists under filters, their explanations, similar items, and the lists of folded-in users."""

import csv
import io
import sys
from pathlib import Path

import numpy as np
import pytest
from planted import labelled_rows

import ordrec_cli
from ordrec_cli import OrdrecError
from ordrec_cli.cli import main
from ordrec_cli.io.writers.terminal import print_table
from ordrec_cli.rankers.choice.settings import ChoiceSettings
from ordrec_cli.serving import ranking, similar

QUICK = {"factors": 3, "epochs": 5, "threads": 1}
ITEMS = [f"i{n}" for n in range(60)]
FILMS = {  # the last two items have no row
    "item": ITEMS[:58],
    "title": [f"Film, {n}" if n % 7 else "" for n in range(58)],
    "year": [1990 + n % 4 for n in range(58)],
    "genres": [("Comedy|Drama", "Drama", "Dark Comedy")[n % 3] for n in range(58)],
}
FILTERS = {  # the arguments, and whether user u may get item i
    "none": ({}, lambda u, i: True),
    "candidates": ({"candidates": [*ITEMS[::5], "gone"]}, lambda u, i: i % 5 == 0),
    "nothing": ({"candidates": []}, lambda u, i: False),
    "exclude": ({"exclude": ITEMS[:40]}, lambda u, i: i >= 40),
    "member": ({"where": "GENRES = comedy"}, lambda u, i: i % 3 == 0 and i < 58),
    "either": (
        {"where": ["genres=Drama", "year=1990.0|1991"], "exclude": "i0"},
        lambda u, i: i % 3 < 2 and i % 4 < 2 and 0 < i < 58,
    ),
    "mapping": ({"where": {"year": [1992, 1993]}}, lambda u, i: i % 4 > 1 and i < 58),
    "pairs": (
        {
            "candidates": {"item": ITEMS[:30] * 2, "user": ["u1"] * 30 + ["nobody"] * 30},
            "exclude": {"user": ["nobody"] * 25, "item": ITEMS[:25]},
        },
        lambda u, i: i < 30 and (u == "u1" or (u == "nobody" and i >= 25)),
    ),
}


@pytest.fixture(scope="module")
def rated(data):
    rows = [row for split in data.splits.values() for row in labelled_rows(data, split)]
    return [(*row, 1e9 + n * 7919 % 10007) for n, row in enumerate(rows)]


@pytest.fixture(scope="module")
def model(rated):
    return ordrec_cli.fit(ordrec_cli.load_ratings(rated, items=FILMS), thresholds="item", **QUICK)


@pytest.fixture(scope="module")
def choice_model(rated):
    data = ordrec_cli.load_ratings(rated, items=FILMS)
    fitted = ordrec_cli.fit(data, thresholds="item", choice="choice", **QUICK)
    settings = ChoiceSettings(penalty=30, half_life=3, liking=1)
    vars(fitted.trained)["ranker"] = fitted.trained.ranker.with_settings(settings)
    return fitted


def records(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def scores_of(model, user, rank):
    items, ranker = model.trained.items.ids, model.trained.ranker
    probabilities = model.predict_proba(user, items)
    block = model.trained.ranker_data(1).block(model.trained.users.numbers([user]), liked=2)
    if rank == "best" and model.trained.ranker_name == "choice":
        return ranker.all_choices(ranker.user_vectors(block))[0] * probabilities[:, 2:].sum(axis=1)
    if rank == "best":
        return ranker.scores(block)[0]
    weights = {
        "expected": [1, 2, 3, 4, 5],
        "learned": model.trained.model.level_weights,
        "safe": [0, 1, 1, 1, 1],
        "daring": [0, 0, 0, 0, 1],
    }
    return probabilities @ weights[rank]


@pytest.mark.parametrize("rank", ["best", "choice", "expected", "learned", "safe", "daring"])
@pytest.mark.parametrize("name", FILTERS)
def test_filtered_lists_equal_a_brute_force_ranking(
    model, choice_model, rated, rank, name, monkeypatch
):
    if rank == "choice":
        model, rank = choice_model, "best"
    monkeypatch.setattr(ranking, "BLOCK_FLOATS", 150)
    (options, allows), seen = FILTERS[name], {row[:2] for row in rated}
    users, items, wanted = ["u7", "u1", "u30", "nobody", "u2"], model.trained.items.ids, []
    for user in users:
        best = [items[n] for n in np.argsort(-scores_of(model, user, rank), kind="stable")]
        wanted += [(user, i) for i in best if (user, i) not in seen and allows(user, int(i[1:]))][
            :6
        ]
    found = model.recommend(users, 6, rank=rank, liked=3, **options)
    assert list(zip(found["user"], found["item"], strict=True)) == wanted
    assert found["liked"] == pytest.approx(found["p_3"] + found["p_4"] + found["p_5"])


@pytest.mark.parametrize(
    "text",
    [
        "a b\n7\nc, d\ngone\n",
        'Item ID\r\na b\r\n\r\n7\r\n"c, d"\r\n',
        "My list\n\nitem\n7\n a b \nc, d\n7",
        "a b\n7.0\nc, d\n",
        "note;movieId\nx;a b\ny;7\nz;c, d\n",
        '7,Seven\na b,Ab\n"c, d",Cd\n',
        'user,item,rating\nnew,a b,1\nnew,7,1\nnew,"c, d",1\nu0,e,1\n',
    ],
)
def test_a_list_is_read_however_it_is_saved(text, tmp_path):
    rows = [(f"u{u}", i, u % 2 + 1) for u in range(4) for i in ("a b", "7", "c, d", "e")]
    model = ordrec_cli.fit(ordrec_cli.load_ratings(rows, split="none"), "biases", choice="none")
    (path := tmp_path / "list.csv").write_text(text, newline="")
    assert set(model.recommend("new", candidates=path)["item"]) == {"a b", "7", "c, d"}
    assert model.recommend("new", exclude=str(path))["item"].tolist() == ["e"]


@pytest.mark.slow
def test_mistakes_name_what_exists(ordrec, model):
    model.save("model.h5")
    Path("pairs.csv").write_text("u1,i1\nu1,i2\n")
    for flags, words in [
        (("--where", "genre=Drama"), "'title', 'year', 'genres'"),
        (("--where", "genres=Darma"), "'Comedy', 'Dark Comedy', 'Drama'"),
        (("--where", "year=old"), "'1990', '1991'"),
        (("--where", "Drama"), "COLUMN=VALUE"),
        (("--liked", "9"), "1, 2, 3, 4, 5"),
        (("--explain", "--rank", "safe"), "--rank best"),
        (("--keep-history",), "--ratings"),
        (("--exclude", "pairs.csv"), "which column"),
        (("--exclude", "pairs.csv", "-o", "pairs.csv"), "also an input"),
    ]:
        assert words in ordrec.error("recommend", "model.h5", "--all", *flags)
    assert "'i12' for 'Film, 12'" in ordrec.error("similar", "model.h5", "--item", "film, 12")
    assert "one of" in ordrec.error("similar", "model.h5")
    Path("own.csv").write_text("user,item\nu1,i1\nU2,i1\n")
    notes = ordrec("recommend", "model.h5", "--all", "--candidates", "own.csv").stderr
    assert "'U2', match no user" in notes
    assert "no candidates" in notes
    Path("ids.txt").write_text("x\ny\n")
    assert "2 of the 2" in ordrec("recommend", "model.h5", "--all", "--exclude", "ids.txt").stderr
    Path("ids.txt").write_text("item\ni1\nx\ny\n")
    assert "2 of the 3" in ordrec("recommend", "model.h5", "--all", "--exclude", "ids.txt").stderr


@pytest.mark.slow
def test_side_tables_stay_with_the_model_and_can_be_added_to(ordrec, table):
    Path("films.csv").write_text("item,title,genres\ni1,One,A|B\ni2,Two,B\n")
    Path("people.csv").write_text("user,age\nu1,30\n")
    ordrec("convert", table, "-o", "data.h5", "--items", "films.csv", "--users", "people.csv")
    assert (
        ordrec.json("train", "data.h5", "--model", "biases", "--choice", "none")["choice"] is None
    )
    assert ordrec.json("info", "model.h5")["item_columns"] == ["title", "genres"]
    ask = ("recommend", "model.h5", "--user", "nobody", "--where", "genres=a")
    assert [row["title"] for row in records(ordrec(*ask))] == ["One"]
    Path("other.csv").write_text("item,name,genres\ni2,Zwölf,A\n", encoding="cp1252")
    rows = records(ordrec(*ask, "--items", "other.csv", "--encoding", "cp1252"))
    assert {[*row.items()][-1] for row in rows} == {("title", "One"), ("title", "Zwölf")}
    assert "no one set of item factors" in ordrec.error("similar", "model.h5", "--all")
    assert "neighbours" in ordrec("train", "data.h5", "--model", "biases").stdout
    assert ordrec.json("info", "model.h5")["choice"]["liked"] == 4


def test_the_choice_models_reasons_are_the_items_whose_loss_would_cost_most(choice_model):
    model, own = choice_model, {"i1": 5, "i7": 4, "i20": 2, "i33": 5, "i59": 5}

    def choices(ratings):
        trained = model.fold_in_user(ratings).trained
        vectors = trained.ranker.item_vectors()
        return (
            trained.ranker.weights(trained.ranker_data(1).block(np.array([0])).history)
            @ vectors
            @ vectors.T
        )[0]

    losses = {i: choices(own) - choices({j: own[j] for j in own if j != i}) for i in own}
    found = model.fold_in_user(own).recommend(top=60, explain=True)
    titles = dict(zip(FILMS["item"], FILMS["title"], strict=True))
    for row, item in enumerate(model.trained.items.numbers(found["item"])):
        helped = sorted((-loss[item], i) for i, loss in losses.items() if loss[item] > 0)
        for n, wanted in enumerate([*(i for _, i in helped), "", "", ""][:3], 1):
            assert found[f"because_{n}_item"][row] == wanted
            assert found[f"because_{n}"][row] == (titles.get(wanted) or wanted)
    assert set(model.recommend("nobody", explain=True)["because_1"]) == {""}


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("fit_on", ["train", "all"])
def test_a_known_user_never_gets_what_they_rated(rated, keep, fit_on, tmp_path):
    model = ordrec_cli.fit(rated, "biases", fit_on=fit_on)
    seen = {item for user, item, *_ in rated if user == "u3"}
    new = min(set(ITEMS) - seen)
    rows = [("u3", new, 5), ("u3", min(seen), 1), ("ann", new, 4)]
    model.fold_in(rows, keep_history=keep).save(tmp_path / "folded.h5")
    folded = ordrec_cli.load(tmp_path / "folded.h5")
    assert set(folded.recommend("u3", 60)["item"]) == set(ITEMS) - seen - {new}
    assert len(folded.recommend("ann", 60)["item"]) == 59
    before, after = (
        set(one.recommend("u3", 60, leave_out="trained")["item"]) for one in (model, folded)
    )
    assert after == before - {new, min(seen)}


@pytest.mark.slow
@pytest.mark.parametrize("choice", ["auto", "choice"])
def test_kept_history_equals_giving_every_rating(rated, choice, tmp_path):
    model = ordrec_cli.fit(ordrec_cli.load_ratings(rated, split="none"), choice=choice, **QUICK)
    if choice == "choice":
        settings = ChoiceSettings(penalty=30, half_life=3, liking=1)
        vars(model.trained)["ranker"] = model.trained.ranker.with_settings(settings)
    old = [row for row in rated if row[0] == "u3"]
    items = [row[1] for row in old]
    fresh = min(set(ITEMS) - set(items))
    new = [("u3", items[4], 1, 2e9 + 1e6), ("u3", fresh, 5, 2e9), ("ann", "i1", 5, 2e9)]
    ordrec_cli.load_ratings(new, levels="1,2,3,4,5", split="none").save(tmp_path / "new.h5")
    wanted = model.fold_in(old + new, keep_history=False).recommend()
    for source in (new, tmp_path / "new.h5"):
        found = model.fold_in(source).recommend()
        assert found["item"].tolist() == wanted["item"].tolist()
        assert found["score"] == pytest.approx(wanted["score"])
    alone = model.fold_in(new, keep_history=False).recommend()
    assert alone["item"].tolist() != wanted["item"].tolist()


@pytest.mark.parametrize("kind", ["blend", "svdpp", "multimf", "rbm"])
def test_similar_items_equal_a_brute_force_ranking(model, rated, kind, monkeypatch):
    monkeypatch.setattr(similar, "BLOCK_FLOATS", 500)
    if kind == "blend":
        vectors, support = model.trained.ranker.item_vectors(), model.trained.ranker_item_support
    else:
        model = ordrec_cli.fit(rated, kind, choice="none", **QUICK).with_items(FILMS)
        vectors = model.trained.model.parameters["weights" if kind == "rbm" else "item_factors"]
        support = model.trained.item_support[:-1]
    vectors = vectors[:60].reshape(60, -1).astype(float)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    items, wanted = model.trained.items.ids, []
    for item, scores in zip(items, vectors @ vectors.T * support / (support + 20), strict=True):
        best = [(item, items[n], pytest.approx(scores[n], abs=1e-5)) for n in np.argsort(-scores)]
        wanted += [row for row in best if row[1] != item and row[1] in ITEMS[:58:4]][:4]
    found = model.similar(top=4, where="year=1990")
    assert list(zip(found["item"], found["similar_item"], found["score"], strict=True)) == wanted
    assert len(model.similar("i1", 10**30)["item"]) == 59
    with pytest.raises(OrdrecError, match="at least 1"):
        model.similar("i1", 0)


def test_only_a_terminal_gets_a_table(ordrec, model, capsys, monkeypatch):
    model.save("model.h5")
    ask = ["similar", "model.h5", "--item", "i1", "i2"]
    assert ordrec(*ask).stdout.startswith("item,rank,similar_item,score,")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "72")
    main(["recommend", "model.h5", "--user", "u1", "--explain"], standalone_mode=False)
    header, *lines = capsys.readouterr().out.splitlines()
    assert header.split() == ["user", "rank", "item", "title", "prediction", "liked", "because"]
    assert {line.index("%") for line in lines} == {header.index("liked") + 4}
    assert max(map(len, lines)) <= 72


def test_a_table_aligns_wide_letters_and_disarms_control_characters(capsys):
    print_table([{"title": np.array(["映画", "a\n\x1b[2J"], object), "rank": np.array([1, 10])}])
    lines = ["title      rank", "映画          1", "a \\x1b[2J    10"]
    assert capsys.readouterr().out.splitlines() == lines


def test_one_unknown_value_or_item_among_several_is_passed_over(model, caplog):
    genre = FILMS["genres"][1].split("|")[0]
    found = model.recommend("u1", where={"genres": [genre, "Opera"]})
    np.testing.assert_equal(found, model.recommend("u1", where={"genres": genre}))
    np.testing.assert_equal(model.similar(["i1", "nothing"]), model.similar("i1"))
    assert "'Opera'" in caplog.text and "'nothing'" in caplog.text


def test_similar_refuses_too_many_rows_for_a_workbook_before_the_work(model, ordrec, monkeypatch):
    model.save("model.h5")
    monkeypatch.setattr("ordrec_cli.io.writers.output.WORKBOOK_ROWS", 100)
    monkeypatch.setattr("ordrec_cli.api.lists.similar_blocks", None)
    assert "at least 600" in ordrec.error("similar", "model.h5", "--all", "-o", "similar.xlsx")
