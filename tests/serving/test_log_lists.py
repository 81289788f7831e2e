"""From a log to lists, by every command and method."""

import io
import math

import h5py
import numpy as np
import pandas as pd
import pytest
from shop import START, events_of, shop_rows, write

import ordrec_cli
from ordrec_cli import OrdrecError, fit, load_ratings
from ordrec_cli.rankers.blend.model import BY_ITEM

ROWS = shop_rows()
LOG = pd.DataFrame(ROWS, columns=["user", "item", "action", "time"])
LOG["count"] = 1 + LOG.index % 3
LAYOUTS = ["user,item", "user,item,time,count", "user,item,action", "user,item,action,time,count"]
SHELVES = {"item": [f"i{n}" for n in range(40)], "shelf": [f"s{n // 10}" for n in range(40)]}


def trained_on(log, **options):
    data = load_ratings(log, **options)
    return data, fit(data, threads=1, **({"factors": 4} if len(data.scale) > 1 else {}))


@pytest.fixture(scope="module", params=LAYOUTS)
def case(request):
    log = LOG[request.param.split(",")]
    return log, *trained_on(log)


def rows(result):
    return pd.read_csv(io.StringIO(result.stdout), keep_default_na=False)


def stored(model):
    return events_of(model.trained.histories, model.trained.users, model.trained.items)


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_command_takes_a_log(ordrec, layout):
    LOG[layout.split(",")].to_csv("log.csv", index=False)
    pd.DataFrame(SHELVES).to_csv("items.csv", index=False)
    assert "users come back" in ordrec("train", "log.csv", "--items", "items.csv").stdout
    assert ordrec.json("info", "model.h5")["leave_out"] == "none"
    assert ordrec.json("eval")["hit@10"] > 0.6  # by chance, a quarter
    for by in ("user-support", "item-support", "shelf", "level"):
        assert ordrec.json("eval", "--by", by)["slices"]
        assert f"By {by}" in ordrec("eval", "--by", by).stdout
    lists = rows(ordrec("recommend", "model.h5", "--all", "--explain", "--where", "shelf=s1"))
    assert set(lists["item"]) == set(SHELVES["item"][10:20])
    assert ("p_buy" in lists) == ("action" in layout)
    assert "bought before" in set(lists["because_1"])
    assert len(rows(ordrec("similar", "model.h5", "--item", "i3", "--top", 3))) == 3
    assert len(rows(ordrec("recommend", "model.h5", "--ratings", "log.csv"))) == 800
    assert ordrec.json("update", "model.h5", "log.csv", "-o", "new.h5")["new_ratings"] == len(LOG)
    assert ordrec.json("eval", "new.h5")["hit@10"] > 0.6
    ordrec("train", "log.csv", "--fit-on", "all", "-o", "all.h5")
    assert len(rows(ordrec("recommend", "all.h5", "--user", "u1", "nobody"))) == 20


@pytest.mark.slow
@pytest.mark.parametrize("leave_out", [None, "rated", "liked", "none"])
def test_the_figures_of_eval_are_those_of_the_lists_of_recommend(ordrec, case, leave_out):
    log, flags = case[0], ["--leave-out", leave_out] if leave_out else []
    later = log.groupby("user").cumcount(ascending=False) < 3
    trained_on(log[~later], split="latest:1,0")[1].save("model.h5")
    log[later].to_csv("later.csv", index=False)
    liked = log[later].query("action == 'buy'") if "action" in log else log[later]
    lists = rows(ordrec("recommend", "model.h5", "--all", *flags))
    figures = ordrec.json("eval", "model.h5", "later.csv", *flags)
    for name, value in recomputed(lists, liked).items():
        assert figures[name] == pytest.approx(value)
    assert figures["hit@10"] > 0 or leave_out == "rated"


def test_its_own_test_split_is_scored_by_the_lists_that_leave_out_trained_gives(case):
    _, data, model = case
    test = pd.DataFrame(data.to_columns("test"))
    liked = test.query("action == 'buy'") if "action" in test else test
    figures = model.evaluate(data)
    lists = pd.DataFrame(model.recommend(leave_out="trained"))
    for name, value in recomputed(lists, liked).items():
        assert figures[name] == pytest.approx(value)


def recomputed(lists, liked):
    found = []
    for user, wanted in liked.groupby("user")["item"].agg(set).items():
        ranks = lists["rank"][(lists["user"] == user) & lists["item"].isin(wanted)].tolist()
        best = sum(1 / math.log2(rank + 2) for rank in range(min(len(wanted), 10)))
        gain = sum(1 / math.log2(rank + 1) for rank in ranks)
        first = 1 / min(ranks, default=math.inf)
        found.append([gain / best, len(ranks) / len(wanted), bool(ranks), first])
    return dict(zip(["ndcg@10", "recall@10", "hit@10", "mrr@10"], np.mean(found, 0), strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("change", ["other items", "new items", "new users"])
def test_the_test_events_change_no_parameter_of_the_tested_model(case, change):
    log = case[0]
    last = log.groupby("user").cumcount(ascending=False) == 0
    changed = {
        "other items": log[last].assign(item="i0"),
        "new items": log[last].assign(item=lambda test: "a" + test["item"]),
        "new users": log[last].assign(user=lambda test: "a" + test["user"]),
    }[change]
    one, other = (trained_on(log[~last], test=test)[1].trained for test in (log[last], changed))
    assert one.leave_out == other.leave_out
    assert one.fitted_ranker.settings == other.fitted_ranker.settings
    assert "linear" in one.fitted_ranker.parameters
    found, wanted = (each.fitted_ranker.parameters for each in (other, one))
    if "action" in log and change != "other items":
        # The number of ids changes the rating model's random draws, and so the weights of its
        # signal. What the new ids did must change nothing.
        for name in BY_ITEM:
            np.testing.assert_array_equal(found[name][:40], wanted[name])
        one = trained_on(
            log[~last], test=changed.assign(action="cart", item=[*changed["item"]][::-1])
        )[1].trained
        wanted = one.fitted_ranker.parameters
    np.testing.assert_equal(other.model.parameters, one.model.parameters)
    for name, array in wanted.items():
        np.testing.assert_array_equal(found[name][: len(array)], array, err_msg=name)


def test_renaming_the_items_changes_no_figure(case):
    log, data, model = case
    names = {f"i{n}": f"x{n * 17 % 40}" for n in range(40)}
    renamed, twin = trained_on(log.assign(item=log["item"].map(names)))
    assert twin.evaluate(renamed) == model.evaluate(data)


def test_a_saved_model_gives_the_same_lists_and_holds_the_times_once(case, tmp_path):
    log, _, model = case
    model.save(tmp_path / "model.h5")
    loaded = ordrec_cli.load(tmp_path / "model.h5")
    for step in (lambda m: m, lambda m: m.update(log[:50]), lambda m: m.fold_in(log[:50])):
        np.testing.assert_equal(step(loaded).recommend(), step(model).recommend())
    with h5py.File(tmp_path / "model.h5") as file:
        assert ("times" in file["events"], "times" in file["pairs/train"]) == ("time" in log, False)


@pytest.mark.slow
def test_without_a_ranker_a_model_holds_no_event(ordrec):
    LOG.to_csv("log.csv", index=False)
    ordrec("train", "log.csv", "--choice", "none")
    with h5py.File("model.h5") as file:
        assert ("events" in file, set(file["pairs/train"])) == (False, {"items", "offsets"})
    assert ordrec.json("eval", "--metric", "nll")["nll"] > 0
    ordrec("update", "model.h5", "log.csv", "-o", "model.h5")
    assert len(rows(ordrec("recommend", "model.h5", "--ratings", "log.csv"))) == 800


def test_updates_store_what_one_conversion_would(case):
    log = case[0]
    late, new = log[100:200], log[-50:].assign(user="ann", item="kettle")
    batches = [log.drop(late.index), late, new, late]
    model = trained_on(batches[0])[1]
    for batch in batches[1:]:
        model = model.update(batch)
    whole = load_ratings(pd.concat(batches))
    assert stored(model) == events_of(whole, whole.users, whole.items)
    assert "kettle" in model.recommend("ann")["item"]


def test_events_without_times_come_last_but_before_any_later_time():
    model = trained_on(LOG[["user", "item", "time"]])[1].update([("u1", "i5"), ("u1", "i4")] * 50)
    model = model.update([("u1", "i9", LOG["time"].max() + 1)])
    assert [event[0] for event in stored(model)["u1"][-3:]] == ["i5", "i4", "i9"]


@pytest.mark.slow
def test_a_visitor_can_be_given_in_many_ways(ordrec, case):
    log, _, model = case
    items = ["i20", "i11", "i12"]
    visitor = model.fold_in_user(items)
    wanted = visitor.recommend()["item"].tolist()
    assert "i13" in wanted
    assert stored(visitor) == {
        "new": [(item, 0, *stored(visitor)["new"][n][2:]) for n, item in enumerate(items)]
    }
    model.save("model.h5")
    lines = [[item] for item in items]
    for name in (
        write("bare.txt", "", lines),
        write("headed.csv", "item", lines),
        write("pairs.csv", "", [("ann", item) for item in items]),
        write("views.csv", "item,action", [(item, "view") for item in items]),
        write("timed.csv", "", [("ann", items[n], START + n) for n in (2, 0, 1)]),
    ):
        assert rows(ordrec("recommend", "model.h5", "--ratings", name))["item"].tolist() == wanted
    for given in (np.array(items), pd.Series(items), iter(items), dict.fromkeys(items, "view")):
        assert model.fold_in_user(given).recommend()["item"].tolist() == wanted
    timed = model.fold_in_user(items[::-1], time=[START + 2, START + 1, START])
    assert timed.recommend()["item"].tolist() == wanted
    assert len(model.fold_in_user([]).recommend()["item"]) == 10
    assert len(model.fold_in_user(["unknown"]).recommend(explain=True)["item"]) == 10
    known, alone = (model.fold_in_user(items, "u1", keep_history=one) for one in (True, False))
    assert len(stored(known)["u1"]) == 3 + (log["user"] == "u1").sum()
    assert alone.recommend()["item"].tolist() == wanted


@pytest.mark.parametrize("user", ["u1", "ann"])
@pytest.mark.parametrize("timed", [False, True])
def test_one_user_is_folded_in_as_they_are_among_others(case, user, timed):
    model, items = case[2], ["i20", "i11", "i20", "i12"]
    times = [START + 10**7 + n for n in (3, 1, 2, 1)] if timed else None
    table = {"user": [user] * 4 + ["u2"] * 4, "item": items * 2}
    together = model.fold_in(table | ({"time": times * 2} if timed else {}))
    alone = model.fold_in_user(items, user, time=times)
    if timed:  # or else they follow the last of any of these users' events
        assert stored(alone)[user] == stored(together)[user]
    assert [one[:2] for one in stored(alone)[user]] == [one[:2] for one in stored(together)[user]]
    for name, split in alone.trained.histories.splits.items():
        other = together.trained.histories.splits[name]
        other = other.of_users(together.trained.users.numbers([user]))
        np.testing.assert_equal((split.items, split.levels), (other.items, other.levels))


@pytest.mark.parametrize(
    ("items", "time", "message"),
    [
        (["i1", " "], None, "item of event 2 is empty"),
        (["i1", "i2"], [START], "1 values of 'time'"),
        (["i1", "i2"], [START, None], "time is"),
        (["i1", "i2"], ["2020-04-03", "soon"], "the time 'soon'"),
    ],
)
def test_a_visitors_mistakes_are_named(case, items, time, message):
    with pytest.raises(OrdrecError, match=message):
        case[2].fold_in_user(items, time=time)


@pytest.mark.slow
def test_what_needs_levels_says_so(ordrec):
    write("log.csv", "user,item", [row[:2] for row in ROWS])
    ordrec("train", "log.csv")
    for command in (
        "predict model.h5 log.csv",
        "tune log.csv",
        "tune log.csv --dry-run",
        "train log.csv --model svdpp",
        "train log.csv --factors 3",
        "eval --metric rmse",
        "eval --liked 1",
        "eval --rank expected",
        "recommend model.h5 --all --rank expected",
        "recommend model.h5 --all --liked buy",
        "info model.h5 --user u1",
    ):
        assert "levels" in ordrec.error(*command.split()), command
    assert "rating" in ordrec.error("calibrate", "log.csv", "-o", "calibration.h5")
    model = ordrec_cli.load("model.h5")
    for method in (model.user_factors, model.item_factors, model.thresholds):
        with pytest.raises(OrdrecError, match="its log has no levels"):
            method()


def test_a_batch_needs_levels_only_if_the_model_has_them():
    pairs = LOG[["user", "item"]]
    (plain_data, plain), (data, model) = trained_on(pairs), trained_on(ROWS)
    assert stored(plain.update(data)) == stored(plain.update(ROWS)) == stored(plain.update(pairs))
    for batch in (pairs, plain_data):
        with pytest.raises(OrdrecError, match="has levels, so"):
            model.update(batch)


def test_scoring_the_training_table_is_warned_of(ordrec):
    ordrec("train", write("log.csv", "", [row[:2] for row in ROWS[:700]]))
    assert "TRAINED ON" in ordrec("eval", "model.h5", "log.csv").stderr
    assert not ordrec("eval", "model.h5", write("later.csv", "", ROWS[700:])).stderr


def test_the_adapters_need_levels():
    from ordrec_cli.adapters.sklearn import RatingEstimator

    with pytest.raises(OrdrecError, match="levels"):
        RatingEstimator().fit(LOG[["user", "item"]], np.ones(len(LOG)))


ODD_LOGS = {
    "one event": ROWS[:1],
    "one event for each user": [(f"u{n}", *row[1:]) for n, row in enumerate(ROWS)],
    "one user": [("ann", *row[1:]) for row in ROWS],
    "one item": [(row[0], "tea", *row[2:]) for row in ROWS],
    "one time": [(*row[:3], START) for row in ROWS],
    "no item twice": [(row[0], f"i{n}", *row[2:]) for n, row in enumerate(ROWS)],
    "a robot": ROWS + [("robot", f"i{n * n % 7}", "view", START + n) for n in range(30_000)],
}


@pytest.mark.slow
@pytest.mark.parametrize("levels", [True, False])
@pytest.mark.parametrize("name", ODD_LOGS)
def test_an_odd_log_gets_a_model(name, levels):
    log = [row if levels else (*row[:2], row[3]) for row in ODD_LOGS[name]]
    data, model = trained_on(log)
    lists = model.recommend([log[0][0], "nobody"], explain=True)
    assert np.isfinite(lists["score"]).all()
    assert "nobody" in lists["user"]
    assert np.isfinite(model.similar(log[0][1])["score"]).all()
    assert len(model.update(log[:1]).trained.histories.events) == len(log) + 1
    if name.startswith("one event"):
        with pytest.raises(OrdrecError, match="The test split is empty"):
            model.evaluate(data)
    elif name == "a robot":
        assert model.evaluate(data)["hit@10"] > 0.6
    else:
        assert "hit@10" in model.evaluate(data)
