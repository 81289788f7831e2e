"""Time, context and side tables from end to end, on ratings in which each has a planted effect."""

import csv
import io
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ordrec_cli
from ordrec_cli.experiment.cache import RunCache
from ordrec_cli.experiment.config import load_experiment
from ordrec_cli.experiment.datasets import obtain
from ordrec_cli.experiment.tasks import DataFile, TrialTask
from ordrec_cli.models import MODELS, resolve_settings

DAY, START = 86_400, 1_500_000_000
EVERYTHING = {"use": "time,attributes,context", "factors": 4, "epochs": 60, "threads": 1}
FILMS = pd.DataFrame(
    {
        "item": [f"i{n}" for n in range(62)],  # the last two have no ratings
        "title": [f"Film {n}" for n in range(62)],
        "genres": ["Comedy|Family", "Horror"] * 31,
        "blurb": [f"words about film {n}" for n in range(62)],
    }
)
PEOPLE = pd.DataFrame({"user": [f"u{n}" for n in range(122)], "age": ["young", "old"] * 61})


def made_up_ratings():
    """The young mostly choose comedies. Comedies, the young, the tv and later days rate higher."""
    random = np.random.default_rng(0)
    users, items = np.divmod(np.arange(120 * 60), 60)
    kept = random.random(len(users)) < np.where(users % 2 == items % 2, 0.6, 0.1)
    users, items = users[kept], items[kept]
    day, tv = random.integers(8, size=len(users)), random.integers(2, size=len(users))
    score = (
        3 - items % 2 - 0.7 * (users % 2) + 0.8 * tv + (day > 3) + random.normal(0, 0.7, len(tv))
    )
    return pd.DataFrame(
        {
            "user": [f"u{n}" for n in users],
            "item": [f"i{n}" for n in items],
            "rating": score.round().clip(1, 5).astype(int),
            "time": START + 40 * DAY * day,
            "device": np.array(["phone", "tv"])[tv],
        }
    )


RATINGS = made_up_ratings()
LAST = START + 280 * DAY


@pytest.fixture(scope="module")
def described():
    return ordrec_cli.load_ratings(RATINGS, items=FILMS, users=PEOPLE, context="device")


@pytest.fixture(scope="module", params=["bayes-ordrec", "ordrec", "svdpp"])
def model(request, described):
    longer = {"epochs": 200} if request.param == "bayes-ordrec" else {}  # for the chain to settle
    return ordrec_cli.fit(described, request.param, **EVERYTHING | longer)


@pytest.fixture(scope="module")
def plain(described):
    return ordrec_cli.fit(described, factors=4, epochs=10, threads=1)


def records(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def predictions(result):
    return [float(row["prediction"]) for row in records(result)]


@pytest.mark.slow
def test_pairs_carry_their_time_and_context(ordrec, model):
    model.save("model.h5")
    rows = [(START, "phone"), (START, "tv"), ("2018-04-20 02:40:00", "tv")]
    Path("pairs.csv").write_text(
        "Device,user,item,Date\n" + "".join(f"{device},u1,i2,{time}\n" for time, device in rows)
    )
    result = ordrec("predict", "model.h5", "pairs.csv")
    early, on_tv, late = found = predictions(result)
    assert early + 0.3 < on_tv < late - 0.3 and not result.stderr
    context = {"device": ["phone", "tv", "tv"]}
    in_python = model.predict("u1", ["i2"] * 3, time=[START, START, LAST], context=context)
    assert in_python == pytest.approx(found)
    one = model.predict("u1", "i2", time=pd.Timestamp(LAST, unit="s"), context={"device": "tv"})
    assert one == pytest.approx([late])
    Path("pairs.csv").write_text("user,item\nu1,i2\n")
    assert "the time and 'device'" in ordrec("predict", "model.h5", "pairs.csv").stderr
    with pytest.raises(ordrec_cli.OrdrecError, match="1 pairs but 3 values of 'device'"):
        model.predict("u1", "i2", context=context)


@pytest.mark.slow
def test_an_unreadable_time_matters_only_to_a_model_that_uses_time(ordrec, model, plain):
    Path("pairs.dat").write_text(f"u1::i2::3::{START}\nu1::i3::4::soon\n")
    model.save("model.h5")
    plain.save("plain.h5")
    result = ordrec("predict", "model.h5", "pairs.dat")
    assert "line 2: the time 'soon'" in result.stderr
    expected = [*model.predict("u1", "i2", time=START), *model.predict("u1", "i3")]
    assert predictions(result) == pytest.approx(expected)
    assert not ordrec("predict", "plain.h5", "pairs.dat").stderr


def test_times_and_categories_unlike_those_of_training_are_pointed_out(model, caplog):
    with caplog.at_level(logging.INFO):
        model.predict("u1", "i2", time=42_930, context={"device": "TV"})
        model.with_items({"item": ["fun"], "genres": ["comedy|Family"]})
    assert "are plain numbers and those of training were dates" in caplog.text
    assert "1 value(s) of 'device', such as 'TV'" in caplog.text
    assert "1 value(s) of 'genres', such as 'comedy'" in caplog.text


@pytest.mark.slow
def test_a_data_file_and_a_table_are_scored_with_their_columns(ordrec, model, described):
    described.save("data.h5")
    model.save("model.h5", "data.h5")
    test = pd.DataFrame(described.to_columns("test"))
    test.rename(columns=str.upper).to_csv("test.csv", index=False)
    rmse = model.evaluate(described)["rmse"]
    assert ordrec.json("eval")["rmse"] == pytest.approx(rmse)
    assert ordrec.json("eval", "model.h5", "test.csv")["rmse"] == pytest.approx(rmse)
    assert model.evaluate(test[["user", "item", "rating"]])["rmse"] > rmse + 0.1


def test_lists_are_for_the_end_of_the_data(model):
    listed = model.recommend("u1", 70, rank="expected")
    assert listed["prediction"] == pytest.approx(model.predict("u1", listed["item"], time=LAST))
    assert model.recommend("u1", 3, rank="expected")["item"].tolist() == [*listed["item"][:3]]


@pytest.mark.slow
def test_new_ids_are_predicted_from_their_attributes(ordrec, model):
    model.save("model.h5")
    Path("pairs.csv").write_text("user,item\nu1,i60\nu1,i61\nu1,fun\nu120,i1\nu121,i1\nkid,i1\n")
    Path("films.csv").write_text("Genres,code\nFamily|Comedy,fun\n")
    Path("people.csv").write_text("user,age\nkid,young\n")
    tables = ("--items", "films.csv", "--users", "people.csv")
    result = ordrec("predict", "model.h5", "pairs.csv", *tables)
    comedy, horror, later_comedy, young, old, later_young = predictions(result)
    assert comedy > horror + 0.4 and young > old + 0.2
    assert (later_comedy, later_young) == pytest.approx((comedy, young), abs=0.02)
    assert "WARNING" not in result.stderr
    Path("test.csv").write_text("user,item,rating\nkid,fun,5\n")
    error = 5 - model.with_items("films.csv").with_users("people.csv").predict("kid", "fun")[0]
    assert ordrec.json("eval", "model.h5", "test.csv", *tables)["rmse"] == pytest.approx(error)


def test_new_ids_are_listed_with_their_kind(plain):
    def horrors(items):
        return sum(int(item[1:]) % 2 for item in items)

    new = ["i60", "i61"]
    assert plain.recommend(["u0", "u1"], 1, candidates=new)["item"].tolist() == new
    only_new = {"title": ["Film 60", "Film 61"]}
    assert plain.similar(["i0", "i1"], 1, where=only_new)["similar_item"].tolist() == new
    assert [horrors(plain.similar(item, 5)["similar_item"]) for item in new] == [0, 5]
    young, old = (horrors(plain.recommend(user, 30)["item"]) for user in ("u120", "u121"))
    assert young + 3 < old


def test_a_model_without_attributes_takes_a_new_item_as_average(plain):
    assert plain.predict("u1", "i60") == plain.predict("u1", "never seen")
    whole = plain.recommend(["u1", "u120"], 70, rank="expected")
    assert whole["prediction"] == pytest.approx(plain.predict(whole["user"], whole["item"]))
    for top in range(1, 40, 3):
        found = plain.recommend(["u1", "u120"], top, rank="expected")
        assert found["item"].tolist() == whole["item"][whole["rank"] <= top].tolist()


@pytest.mark.slow
def test_a_model_is_saved_whole_after_it_has_grown(tmp_path, model, plain):
    for one in (model, plain):
        wider = one.with_items({"item": ["fun"], "genres": ["Comedy"]})
        folded = wider.fold_in_user({"fun": 5, "i60": 5, "i2": 4}, "u120", time=LAST)
        kept = wider.fold_in(RATINGS[:3].assign(item=["fun", "i60", "i2"]), keep_history=True)
        assert not {"fun", "i60"} & {*folded.recommend(top=70)["item"]}
        for grown in (wider, folded, kept):
            before = grown.recommend(top=70)
            grown.save(tmp_path / "model.h5")
            after = ordrec_cli.load(tmp_path / "model.h5").recommend(top=70)
            assert after["item"].tolist() == before["item"].tolist()
            assert after["score"] == pytest.approx(before["score"])


def test_fold_in_allows_for_the_context(model):
    rows = RATINGS[RATINGS.user == "u0"].assign(user="ann", rating=3)
    on_tv, on_phone = (
        model.fold_in(rows.assign(device=device)).predict("ann", "i1", context={"device": "tv"})
        for device in ("tv", "phone")
    )
    assert on_phone > on_tv + 0.1


@pytest.mark.slow
def test_test_ratings_change_no_prediction(model, described):
    other = replace(described, test=replace(described.test, levels=4 - described.test.levels))
    settings = model.trained.model.settings
    twin = ordrec_cli.fit(other, settings.model, **EVERYTHING | {"epochs": settings.epochs})
    asked = {"time": RATINGS.time, "context": RATINGS}
    first, second = (one.predict(RATINGS.user, RATINGS.item, **asked) for one in (model, twin))
    assert np.array_equal(first, second)
    assert np.array_equal(*(one.recommend(leave_out="trained")["score"] for one in (model, twin)))


def test_a_later_table_keeps_the_stored_kinds(plain, caplog):
    stored = plain.with_items({"item": ["i1", "i2"], "year": [1990, 1991], "code": ["7", "x"]})
    later = stored.with_items(
        {"item": ["i2", "a", "b"], "YEAR": ["", "1992", "?"], "code": [7, 8, 7]}
    )
    assert "row 3: '?' counts as empty" in caplog.text
    for where, items in [("year=1991|1992", {"i2", "a"}), ("code=7", {"i1", "i2", "b"})]:
        assert {*later.recommend("nobody", where=where)["item"]} == items


def test_a_later_table_that_lacks_a_column_is_pointed_out(model, caplog):
    model.with_items({"item": ["fun"], "genre": ["Comedy"]})
    assert "learned from 'genres'" in caplog.text


@pytest.mark.slow
def test_train_and_info_say_what_was_used(ordrec, described):
    described.save("data.h5")
    result = ordrec("train", "data.h5", "--model", "bayes-ordrec", "--epochs", 60)
    assert "Used time; context (device); user attributes (age)" in result.stdout
    assert "Left out item blurb: no value is in two rows" in result.stdout
    assert "WARNING" not in result.stderr
    facts = ordrec.json("info", "model.h5")
    assert facts["used"]["item_attributes"] == ["genres"]
    assert [*facts["left_out"]] == ["item title", "item blurb"]
    shares = facts["explained"]
    assert min(shares["genres"], shares["device"]) > 2 * shares["user and device"]
    narrow = ordrec.json("train", "data.h5", "--use", "context", "--epochs", 2)["used"]
    assert [name for name in narrow if narrow[name]] == ["context"]


def test_parts_that_cannot_be_used_are_named(ordrec):
    assert all(resolve_settings({"model": name, "use": "none"}).uses == () for name in MODELS)
    old = Path(__file__).parents[1] / "fixtures" / "format-1" / "data.h5"
    assert "ratings alone" in ordrec.error("train", old, "--model", "rbm", "--use", "time")
    assert "some of time" in ordrec.error("train", old, "--use", "genres")
    quick = ("train", old, "--model", "bayes-ordrec", "--epochs", 2)
    assert "format 1, which has no times" in ordrec(*quick, "--use", "time").stderr
    assert "changes nothing" not in ordrec(*quick).stderr


def test_a_column_that_gives_the_rating_away_gets_a_warning(caplog):
    leaky = RATINGS.assign(
        liked=RATINGS.rating > 3, mean=RATINGS.groupby("item").rating.transform("mean")
    )
    data = ordrec_cli.load_ratings(leaky, context="device,liked", item_columns="mean", items=FILMS)
    with caplog.at_level(logging.WARNING):
        ordrec_cli.fit(data, "bayes-ordrec", epochs=2, choice="none")
    named = [text.split("'")[1] for text in caplog.messages if "gives the ratings away" in text]
    assert named == ["liked", "mean"]


@pytest.mark.slow
def test_movielens_files_and_many_categories(ordrec):
    numbered = RATINGS.assign(user=RATINGS.user.str[1:], item=RATINGS.item.str[1:])
    lines = {
        "ratings.dat": [f"{u}::{i}::{r}::{t}" for u, i, r, t, _ in numbered.to_numpy()],
        "users.dat": [f"{n}::{'FM'[n % 2]}::25::{n % 3}::0{n}-12" for n in [*range(121), 5]],
        "movies.dat": [f"{n}::Léon, The ({1990 + n % 4})::{FILMS.genres[n]}" for n in range(62)],
        "movies.csv": ["movieId,title,genres", '99,"Up, Too (1991)",Comedy|Family'],
        "tags.csv": ["item,tag", *(f"{n},t{n % 10_000}" for n in range(20_000))],
        "wrong.csv": ["item,genres", "01,Horror"],
        "pairs.dat": ["120::99", "120::61"],
    }
    for name, rows in lines.items():
        Path(name).write_text("\n".join(rows), encoding="utf-8")
    train = ("train", "ratings.dat", "--model", "bayes-ordrec", "--epochs")
    used = ordrec.json(*train, 300, "--users", "users.dat", "--items", "movies.dat")["used"]
    assert used["item_attributes"] == ["year in title", "genres"]
    comedy, horror = predictions(
        ordrec("predict", "model.h5", "pairs.dat", "--items", "movies.csv")
    )
    assert comedy > horror + 0.4
    assert "'1' is not '01'" in ordrec.error("similar", "model.h5", "--all", "--items", "wrong.csv")
    assert "60 of the 60 rated" in ordrec(*train, 10, "--items", "tags.csv").stderr
    assert len(records(ordrec("recommend", "model.h5", "--user", 1))) == 10


@pytest.mark.slow
def test_an_experiment_reads_what_its_rows_use_and_its_keys_follow(tmp_path):
    def task(use, shift=0):
        path = tmp_path / f"{shift}.csv"
        if not path.exists():
            RATINGS.assign(time=RATINGS.time + shift).to_csv(path, index=False)
        (tmp_path / "mine.yaml").write_text(f"models: {{ordrec: {{use: {use}}}}}")
        experiment, cache = load_experiment(tmp_path / "mine.yaml"), RunCache.inside(tmp_path)
        file = obtain(experiment, path, cache)
        held = file.load()
        DataFile.forget()  # as in a worker
        assert file.load().columns_fingerprint == held.columns_fingerprint
        assert (held.train.columns.times is None) == (use == "none")
        return TrialTask(data=file, settings=experiment.settings("ordrec", 2), cache=cache).key

    assert task("none") == task("none", 1)
    assert task("time") == task("time") != task("time", 1)


@pytest.mark.slow
def test_bayesian_lists_with_time_and_attributes_are_those_of_every_pair(described, monkeypatch):
    model = ordrec_cli.fit(described, "bayes-ordrec", choice="none", **EVERYTHING)
    users = ["u1", "u2", "u121", "stranger"]
    quick = model.recommend(users, top=5, min_support=0)
    monkeypatch.setattr(type(model.trained.model), "ranking_scores", lambda *_: None)
    assert list(quick["item"]) == list(model.recommend(users, top=5, min_support=0)["item"])
