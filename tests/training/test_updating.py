import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from planted import labelled_rows, planted_data, ratings_of, rows_of

import ordrec_cli
from ordrec_cli.data.columns import Column, RatingColumns
from ordrec_cli.data.merging import merged, without
from ordrec_cli.errors import OrdrecError
from ordrec_cli.rankers import svd
from ordrec_cli.training import updating

FORMAT_1 = Path(__file__).parent.parent / "fixtures" / "format-1"
WARM = ["ordrec", "svdpp", "multimf", "rbm", "biases", "bayes-ordrec"]
NEW = "user,item,rating\nann,i1,5\nann,fresh,1\n"


def learned(model):
    """The rating of each pair that it learned from."""
    trained = model.trained
    rows = rows_of(trained.histories.splits["train"])
    return {(trained.users.ids[u], trained.items.ids[i]): level + 1 for u, i, level in rows}


def timed_rows(data):
    rows = labelled_rows(data, data.train)
    times = np.random.default_rng(0).permutation(len(rows)) * 40_000 + 10**9
    return [(*row, int(time)) for row, time in zip(rows, times, strict=True)]


def test_merging_agrees_with_a_dictionary():
    random = np.random.default_rng(0)

    def draw(count, texts):
        pairs = np.divmod(random.permutation(42)[:count], 7)
        ratings = ratings_of(np.column_stack([*pairs, random.integers(5, size=count)]), 6)
        device = Column("category", random.integers(2, size=count, dtype=np.int32), texts)
        return replace(ratings, columns=RatingColumns(random.random(count), {"device": device}))

    def contents(ratings):
        columns = ratings.columns.times, ratings.columns.context["device"].cells()
        rows = zip(rows_of(ratings), *columns, strict=True)
        return {(u, i): (level, time, device) for (u, i, level), time, device in rows}

    for _ in range(30):
        old, new = draw(random.integers(30), ("a", "b")), draw(random.integers(30), ("c", "a"))
        expected = sorted((contents(old) | contents(new)).items())
        assert list(contents(merged(old, new)).items()) == expected
        assert contents(without(old, new)).keys() == contents(old).keys() - contents(new).keys()


@pytest.mark.slow
@pytest.mark.parametrize("name", WARM)
def test_every_model_takes_new_users_items_and_changed_ratings(ordrec, data, data_file, name):
    ordrec("train", data_file, "--model", name, "--factors", 4, "--epochs", 12)
    before = learned(ordrec_cli.load("model.h5"))
    (user, item), rating = next(iter(before.items()))
    Path("new.csv").write_text(f"{NEW}{user},{item},{rating % 5 + 1}\n")
    done = ordrec.json("update", "model.h5", "new.csv", "-o", "model.h5")
    counts = [done[key] for key in ("new_ratings", "changed_ratings", "new_users", "new_items")]
    assert counts == [2, 1, 1, 1]
    assert (done["refitted"], done["epochs"]) == (False, 2)
    model = ordrec_cli.load("model.h5")
    changes = {("ann", "i1"): 5, ("ann", "fresh"): 1, (user, item): rating % 5 + 1}
    assert learned(model) == before | changes
    assert not {"i1", "fresh"} & set(model.recommend("ann", top=60)["item"])
    assert model.predict_columns("ann", "fresh")["known"].all()


@pytest.mark.slow
@pytest.mark.parametrize("name", WARM)
def test_updates_come_near_a_new_fit_and_do_not_drift(name):
    data = planted_data(300, 80, 40)
    turns = np.random.default_rng(0).integers(-40, 5, size=len(data.train))
    turns[data.train.users < 15] = 0
    first = replace(data, train=data.train.where(turns < 0))
    model = ordrec_cli.fit(first, name, factors=8, choice="none")
    stale = model.evaluate(data)["rmse"]
    fresh = ordrec_cli.fit(data, name, factors=8, choice="none").evaluate(data)["rmse"]
    nothing = data.train.where(turns > 5)
    for turn in range(20):
        part = data.train.where(turns == turn % 5)
        later = replace(data, train=part, validation=nothing, test=nothing)
        model = model.update(later, data=first)
    assert model.evaluate(data)["rmse"] < fresh + 0.3 * (stale - fresh)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ordrec", "svdpp", "multimf", "rbm"])
def test_updates_keep_the_strong_and_weak_factors_in_proportion(name):
    def strengths(model):
        parameters = model.trained.model.parameters
        rows = parameters["weights" if name == "rbm" else "item_factors"]
        return np.linalg.svd(rows.reshape(-1, 8), compute_uv=False)

    data = planted_data(300, 80, 40)
    first = model = ordrec_cli.fit(data, name, factors=8, epochs=12, choice="none")
    for _ in range(10):
        model = model.update(labelled_rows(data, data.train)[:1], data=data)
    np.testing.assert_allclose(strengths(model), strengths(first), rtol=0.1)


@pytest.mark.parametrize("name", ["ordrec", "svdpp"])
def test_a_new_item_is_learned_almost_as_in_a_new_fit(name):
    data = planted_data(300, 80, 40)
    rows = labelled_rows(data, data.train)
    late = [(user, "dud", 1) for user in data.users.ids[:10]]
    first, whole = (ordrec_cli.load_ratings(one, split="none") for one in (rows, rows + late))
    model, fresh = (ordrec_cli.fit(one, name, factors=8, choice="none") for one in (first, whole))
    unknown, found, wanted = (
        one.predict_columns(data.users.ids, ["dud"] * 300)["prediction"].mean()
        for one in (model, model.update(late, data=first), fresh)
    )
    assert 0.5 < (unknown - found) / (unknown - wanted) < 1.5


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ordrec", "svdpp"])
def test_updates_do_not_add_what_attributes_say_a_second_time(name, tmp_path):
    random = np.random.default_rng(0)
    pairs = zip(*np.divmod(random.permutation(400 * 400)[:1200], 400), strict=True)
    rows = [(u, i, 1 + u % 2 + 2 * (i % 2) + random.integers(2)) for u, i in pairs]
    sides = {
        f"{side}s": {side: list(range(400)), "kind": ["a", "b"] * 200} for side in ("user", "item")
    }
    data = ordrec_cli.load_ratings(rows, split="none", **sides)
    first = ordrec_cli.fit(data, name, factors=2, use="attributes", choice="none")
    first.save(tmp_path / "m")
    model = ordrec_cli.load(tmp_path / "m")
    for _ in range(5):
        model = model.update(rows[:1], data=data)
    users, items, _ = map(list, zip(*rows, strict=True))
    before, after = (one.predict_columns(users, items)["prediction"] for one in (first, model))
    assert np.abs(after - before).mean() < 0.03


@pytest.mark.slow
@pytest.mark.parametrize("choice", ["auto", "none"])
def test_eval_finds_the_data_and_warns_of_what_updates_trained_on(ordrec, data, data_file, choice):
    ordrec("train", data_file, "--epochs", 8, "--choice", choice)
    Path("new.csv").write_text(NEW)
    ordrec("update", "model.h5", "new.csv", "-o", "deep/one.h5")
    assert ordrec("eval", "deep/one.h5").stderr == ""
    Path("new.csv").write_text(
        "user,item,rating\n" + "{},{},{}\n".format(*labelled_rows(data, data.test)[0])
    )
    ordrec("update", "deep/one.h5", "new.csv", "-o", "two.h5")
    assert "TRAINED ON 1 of" in ordrec("eval", "two.h5", "--metric", "ndcg@10").stderr
    assert ordrec_cli.load("two.h5").trained.item_support.sum() == len(data.train) + 3


@pytest.mark.slow
def test_it_says_what_data_it_needs_and_leaves_the_model_whole(ordrec, data_file, table):
    ordrec("train", data_file, "--epochs", 8, "--choice", "none")
    stored = Path("model.h5").read_bytes()
    Path("new.csv").write_text(NEW)
    Path("bad.csv").write_text(NEW + "ann,i2,9\n")
    command = "update", "model.h5", "new.csv", "-o"
    assert "also an input" in ordrec.error(*command, data_file)
    assert "9" in ordrec.error("update", "model.h5", "bad.csv", "-o", "model.h5")
    data_file.rename("moved.h5")
    assert "Name that data with --data" in ordrec.error(*command, "model.h5")
    assert "--data lacks" in ordrec.error(*command, "model.h5", "--data", "new.csv")
    assert Path("model.h5").read_bytes() == stored
    ordrec(*command, "one.h5", "--data", "moved.h5", "--threads", 1)
    ordrec(*command, "two.h5", "--data", table, "--threads", 2)
    assert ordrec.json("eval", "one.h5") == ordrec.json("eval", "two.h5", "moved.h5")


@pytest.mark.parametrize("name", ["ordrec-sum", "svdpp", "multimf", "rbm", "bayes-ordrec"])
def test_format_1_models_are_updated(ordrec, name):
    shutil.copy(FORMAT_1 / f"{name}.h5", "old.h5")
    data = ordrec_cli.load_ratings(FORMAT_1 / "data.h5")
    Path("new.csv").write_text(f"user,item,rating\nann,{data.items.ids[0]},{data.scale.labels[0]}")
    ordrec("update", "old.h5", "new.csv", "-o", "new.h5", "--data", FORMAT_1 / "data.h5")
    old = ordrec.json("eval", "old.h5", FORMAT_1 / "data.h5")["rmse"]
    assert ordrec.json("eval", "new.h5")["rmse"] == pytest.approx(old, rel=0.1)


@pytest.mark.slow
def test_a_model_with_time_context_and_attributes_is_updated_with_them(data, tmp_path, caplog):
    def frame(rows, devices):
        names = ["user", "item", "rating", "time"]
        columns = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
        return columns | {"device": [devices[n % 2] for n in range(len(rows))]}

    films = {"item": data.items.ids, "genre": ["a", "b"] * 30}
    source = frame(timed_rows(data), ["tv", "phone"])
    first = ordrec_cli.load_ratings(source, context="device", items=films, split="none")
    model = ordrec_cli.fit(first, factors=4, epochs=6, use="time,context,attributes", choice="none")
    model.save(tmp_path / "m")
    model = ordrec_cli.load(tmp_path / "m")
    later = frame([("ann", f"i{n}", 5, 2 * 10**9) for n in range(9)], ["car", "car"])
    with pytest.raises(OrdrecError, match="no ranker"):
        model.update(later)
    with pytest.raises(OrdrecError, match="uses times or context"):
        model.update(later, data=data)
    model.update(later, data=first, items={"item": ["fresh"], "genre": ["a"]}).save(tmp_path / "m")
    assert "trained again" not in caplog.text
    again = ordrec_cli.load(tmp_path / "m").update([("bob", "fresh", 3)], data=first).trained
    features = again.model.shape.features
    assert features.now == 2 * 10**9 + 1  # the untimed rating came just after
    assert any("car" in one.by.texts for one in features.groupings if one.source)
    assert again.described_items[again.items.numbers(["fresh"])].all()


@pytest.mark.slow
@pytest.mark.parametrize(("choice", "counted"), [("auto", "statistics"), ("choice", "trends")])
def test_the_ranker_comes_near_a_new_one(monkeypatch, choice, counted):
    monkeypatch.setattr(svd, "rank_for", lambda items: 16)
    rows = sorted(timed_rows(planted_data(200, 60, 30)), key=lambda row: row[3])
    first, whole = (ordrec_cli.load_ratings(part, split="none") for part in (rows[:-100], rows))
    model = ordrec_cli.fit(first, "biases", choice=choice)
    updated = model.update(rows[-100:]).trained.ranker
    fresh = ordrec_cli.fit(whole, "biases", choice=choice).trained.ranker
    assert updated.settings == model.trained.ranker.settings
    np.testing.assert_allclose(*(one.parameters[counted] for one in (updated, fresh)))
    values = (one.parameters["eigenvalues"][:4] for one in (updated, fresh))
    np.testing.assert_allclose(*values, rtol=0.1)


@pytest.mark.slow
def test_on_large_data_small_updates_place_only_the_items_that_changed_much(monkeypatch):
    monkeypatch.setattr(svd, "rank_for", lambda items: 16)
    monkeypatch.setattr(updating, "FEW_RATINGS", 0)
    rows = timed_rows(planted_data(300, 60, 30))
    twin = [(user, "twin", *rest) for user, item, *rest in rows if item == "i7"]
    first = ordrec_cli.load_ratings(rows[:-400], split="none")
    model = ordrec_cli.fit(first, "biases")
    before = model.trained.ranker.parameters

    few = model.update(rows[-5:], data=first).trained
    np.testing.assert_array_equal(few.ranker.parameters["eigenvectors"], before["eigenvectors"])
    assert few.ranker_item_support.sum() == model.trained.ranker_item_support.sum() + 5

    trained = model.update(twin, data=first).trained
    vectors = trained.ranker.item_vectors()
    new, old = vectors[trained.items.numbers(["twin", "i7"])]
    assert np.linalg.norm(new - old) < 0.25 * np.linalg.norm(old)

    many = model.update(rows[-400:], data=first).trained.ranker
    assert many.parameters["eigenvalues"][0] > 1.05 * before["eigenvalues"][0]


def test_folded_in_users_are_not_updated(data):
    folded = ordrec_cli.fit(data, "biases", choice="none").fold_in_user({"i1": 5})
    with pytest.raises(OrdrecError, match="folded-in"):
        folded.update([("ann", "i1", 5)])
