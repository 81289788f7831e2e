"""Updates and fold-in give what one conversion of all the rows would."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import labelled_rows

import ordrec_cli
from ordrec_cli import OrdrecError, load_ratings

FORMAT_2 = Path(__file__).parent.parent / "fixtures" / "format-2-shop"
MAY, JUNE, JULY = (1.7e9 + month * 2.6e6 for month in range(3))
QUICK = {"factors": 2, "epochs": 2, "threads": 1}
LEVELS = "1,2,3,4,5"


def stored(splits, users, items):
    """The level and the time of each pair, in whichever split."""
    found = {}
    for split in splits.values():
        times = [None] * len(split) if split.columns.times is None else split.columns.times
        for user, item, level, time in zip(
            split.users, split.items, split.levels, times, strict=True
        ):
            assert found.setdefault((users.ids[user], items.ids[item]), (level + 1, time))
    assert len(found) == sum(map(len, splits.values()))
    return found


def stored_by(model):
    trained = model.trained
    return stored(trained.histories.splits, trained.users, trained.items)


def reloaded(model, folder):
    model.save(folder / "model.h5")
    return ordrec_cli.load(folder / "model.h5", threads=1)


FIRST = [(f"u{n % 4}", f"i{n // 4}", 1 + n % 5, JUNE) for n in range(12)]
ROW = st.tuples(
    st.sampled_from([f"u{n}" for n in range(6)]),
    st.sampled_from([f"i{n}" for n in range(5)]),
    st.integers(1, 5),
    st.sampled_from([MAY, JUNE, JULY]),
)


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["latest", "highest", "error"])
@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(
    batches=st.lists(st.lists(ROW, min_size=1, max_size=4), min_size=1, max_size=3),
    timed=st.booleans(),
    fit_on=st.sampled_from(["train", "train+validation", "all"]),
    order=st.randoms(),
)
def test_batches_in_any_order_equal_one_conversion(
    tmp_path_factory, rule, batches, timed, fit_on, order
):
    order.shuffle(batches)
    first, *batches = ([row[: 3 + timed] for row in rows] for rows in (FIRST, *batches))
    options = {"levels": LEVELS, "duplicates": rule}
    data = load_ratings(first, split="random:0.2,0.2", **options)
    model, rows = ordrec_cli.fit(data, "biases", fit_on=fit_on, threads=1), first
    folder = tmp_path_factory.mktemp("batches")
    for batch in batches:
        model = reloaded(model, folder)
        try:
            whole = load_ratings(rows + batch, split="none", **options)
        except OrdrecError:
            with pytest.raises(OrdrecError, match="more than once"):
                model.update(batch)
            continue
        model, rows = model.update(batch), rows + batch
        assert stored_by(model) == stored(whole.splits, whole.users, whole.items)


@pytest.fixture(scope="module")
def rows(data):
    ratings = [row for split in data.splits.values() for row in labelled_rows(data, split)]
    return [(*row, JUNE + n) for n, row in enumerate(ratings)]


@pytest.mark.parametrize("choice", ["auto", "none"])
@pytest.mark.parametrize(
    ("rule", "late", "kept"),
    [("latest", (1, MAY), 4), ("latest", (1, JULY), 1), ("highest", (1, JULY), 4)],
)
def test_the_rule_holds_for_update_and_fold_in(ordrec, rows, choice, rule, late, kept):
    first = [*rows, ("ann", "i1", 4, JUNE), ("ann", "i2", 2, JUNE)]
    load_ratings(first, duplicates=rule, split="none").save("data.h5")
    ordrec("train", "data.h5", "--model", "biases", "--choice", choice)
    model, batch = ordrec_cli.load("model.h5"), [("ann", "i1", *late)]
    assert stored_by(model.update(batch))["ann", "i1"][0] == kept
    folded = stored_by(model.fold_in(batch))
    assert {pair: level for pair, (level, _) in folded.items()} == {
        ("ann", "i1"): kept,
        ("ann", "i2"): 2,
    }
    Path("late.csv").write_text("user,item,rating,time\nann,i1,{},{:.0f}\n".format(*late))
    done = ordrec.json("update", "model.h5", "late.csv", "-o", "new.h5")
    assert done["changed_ratings"] == (kept != 4)


def test_a_flag_overrides_the_rule_for_one_batch(ordrec, rows):
    data = load_ratings([*rows, ("ann", "i1", 4, JUNE)], duplicates="highest", split="none")
    ordrec_cli.fit(data, "biases").save("model.h5")
    Path("late.csv").write_text("user,item,rating\nann,i1,2\n")
    ordrec("update", "model.h5", "late.csv", "-o", "model.h5", "--duplicates", "latest")
    assert stored_by(ordrec_cli.load("model.h5").update([("ann", "i1", 1)]))["ann", "i1"][0] == 2


def test_an_unreadable_time_cannot_decide(rows):
    model = ordrec_cli.fit(rows, "biases", choice="none")
    with pytest.raises(OrdrecError, match="Times decide"):
        model.update([(*rows[0][:3], "soon"), ("ann", "i1", 2, "2024-01-01")])


def test_step_and_missing_hold_for_later_ratings(rows):
    first = [(user, item, rating * 20 + 3) for user, item, rating, _ in rows]
    model = ordrec_cli.fit(load_ratings(first, step=20, missing=-1), "biases")
    updated = model.update([("ann", "i1", 47), ("ann", "i2", -1)])
    assert stored_by(updated)["ann", "i1"][0] == 2
    for one in (updated, model.fold_in_user({"i1": 47, "i2": -1}, "ann")):
        assert {*model.trained.items.ids} - {*one.recommend("ann", 99)["item"]} == {"i1", "i2"}


@pytest.mark.parametrize("name", ["ordrec", "svdpp", "rbm", "bayes-ordrec"])
def test_one_new_rating_does_not_erase_a_users_past(data, name):
    model = ordrec_cli.fit(data, name, factors=4, epochs=20, threads=1)
    users, items, ratings = map(list, zip(*labelled_rows(data, data.test), strict=True))
    one_each = list({row[0]: row for row in labelled_rows(data, data.validation)}.values())
    errors = [
        np.sqrt(np.mean((one.predict(users, items) - ratings) ** 2))
        for one in (model, model.fold_in(one_each), model.fold_in(one_each, keep_history=False))
    ]
    assert errors[1] - errors[0] < 0.25 * (errors[2] - errors[0])


def test_a_visitor_is_not_taken_for_a_user_called_new(rows):
    model = ordrec_cli.fit([*rows, *(("new", f"i{n}", 5, JUNE) for n in range(9))], "biases")
    listed = model.fold_in_user({"i20": 4}).recommend(top=99)
    assert ({*listed["user"]}, len(listed["item"])) == ({"new"}, 59)


def test_a_past_that_cannot_be_found_is_not_dropped_silently(rows, tmp_path):
    model = reloaded(ordrec_cli.fit(rows, "biases", choice="none"), tmp_path)
    with pytest.raises(OrdrecError, match="`keep_history=False`"):
        model.fold_in(rows[:1])
    own = [row for row in rows if row[0] == rows[0][0]]
    assert len(stored_by(model.fold_in(own))) == len(own)


@pytest.mark.parametrize("with_data", [True, False])
def test_a_format_2_model_keeps_its_rules(tmp_path, monkeypatch, with_data):
    monkeypatch.chdir(tmp_path)
    for name in ["shop.h5", "shop-data.h5"][: 1 + with_data]:
        shutil.copy(FORMAT_2 / name, name)
    model = ordrec_cli.load("shop.h5")
    before = stored_by(model)
    assert before["u1", "i1"][0] == 3
    batch = [("u1", "i1", "view", JULY), ("u1", "i9", "cart", JULY), ("u1", "i8", "?", JULY)]
    for later in (model.update(batch), model.fold_in(batch)):
        after = stored_by(reloaded(later, tmp_path))
        assert (after["u1", "i1"][0], after["u1", "i9"][0]) == (3, 2)
        assert {pair for pair in before if pair[0] == "u1"} <= after.keys()
    assert b"/home/" not in Path("model.h5").read_bytes()


@pytest.mark.parametrize("way", ["update", "fold_in"])
@pytest.mark.parametrize(("stored_time", "later_time"), [(JUNE, 45_500), (45_500, JUNE)])
def test_dates_and_plain_numbers_cannot_decide(way, stored_time, later_time):
    model = ordrec_cli.fit([(*row[:3], stored_time) for row in FIRST], "biases", threads=1)
    with pytest.raises(OrdrecError, match=r"plain numbers.*Times decide"):
        getattr(model, way)([("u0", "i0", 5, later_time)])
    assert stored_by(getattr(model, way)([("ann", "i0", 5, later_time)]))["ann", "i0"][0] == 5


def test_a_later_table_is_read_by_the_column_names_of_the_first(tmp_path):
    header = ["kunde", "ding", "note", "zeit"]
    first = dict(zip(header, zip(*FIRST, strict=True), strict=True))
    data = load_ratings(first, columns=header, split="none")
    model = reloaded(ordrec_cli.fit(data, **QUICK), tmp_path)
    batch = dict(zip(header, [["u0", "u9"], ["i0", "i0"], [5, 5], [MAY, MAY]], strict=True))
    found = stored_by(model.update(batch))
    assert found["u0", "i0"] == (1, JUNE) and found["u9", "i0"] == (5, MAY)
    assert ("u9", "i0") in stored_by(model.update({"user": ["u9"], "item": ["i0"], "rating": [5]}))


def test_a_later_file_without_a_header_has_the_order_of_the_first(tmp_path):
    first, batch = tmp_path / "first.csv", tmp_path / "batch.csv"
    first.write_text("".join(f"{n // 4},{100 + n % 4},{1 + n % 5}\n" for n in range(12)))
    batch.write_text("1,109,5\n")
    data = load_ratings(first, columns="item=1,user=2,rating=3", split="none")
    model = reloaded(ordrec_cli.fit(data, **QUICK), tmp_path)
    for later in (batch, [(109, 1, 5)]):
        assert ("109", "1") in stored_by(model.update(later))


@pytest.mark.parametrize("method", ["update", "fold_in"])
def test_a_batch_may_say_only_what_was_seen(method, tmp_path, caplog):
    model = ordrec_cli.fit(load_ratings([*FIRST, ("u0", "i9", 3, MAY)], missing=-1), **QUICK)
    assert "i9" in model.recommend("u1")["item"]
    later = reloaded(getattr(model, method)([("u1", "i9", -1, JULY)]), tmp_path)
    assert "i9" not in later.recommend("u1")["item"]
    getattr(model, method)([("u1", "i9", 4, JULY)])
    assert "Left out 0" not in caplog.text
