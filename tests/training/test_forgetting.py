"""`ordrec forget` leaves nothing of a user in a file, and others' predictions as they were."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from shop import events_of, shop_rows

import ordrec_cli
from ordrec_cli.models import MODELS

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
GONE = ["person-03", "person-40", "only-in-the-table"]
TRACES = [*GONE, "secret-of-03", "device-of-03"]
USERS = [f"person-{n:02}" for n in range(80)]
STARS = {"view": 2, "cart": 4, "buy": 5}


def dataset(is_log=False):
    rows = [(USERS[int(user[1:])], *rest) for user, *rest in shop_rows()]
    rows += [(GONE[0], "rare", "buy", rows[0][3])]
    users, items, actions, times = zip(*rows, strict=True)
    table = {"user": users, "item": items, "time": times}
    people = {"user": [*USERS, GONE[2]], "age": [n % 5 for n in range(81)]}
    people["note"] = ["secret-of-03" if n in (3, 40) else "ab"[n % 2] for n in range(81)]
    if is_log:
        return ordrec_cli.load_ratings(table | {"action": actions}, users=people)
    table["rating"] = [STARS[one] if n % 23 else -1 for n, one in enumerate(actions)]
    table["rating"][users.index(GONE[0])] = -1
    table["device"] = ["device-of-03" if u == GONE[0] else "xy"[n % 2] for n, u in enumerate(users)]
    return ordrec_cli.load_ratings(table, users=people, context="device", missing=-1)


def traces(path):
    return [one for one in TRACES if one.encode() in Path(path).read_bytes()]


def forget(ordrec, path):
    assert GONE[0] in traces(path)
    ordrec("forget", path, "--user", *GONE, "-o", "new.h5")
    assert not traces("new.h5")


@pytest.mark.parametrize("is_log", [False, True])
def test_a_data_file_keeps_all_but_the_users(ordrec, is_log):
    (data := dataset(is_log)).save("data.h5")
    forget(ordrec, "data.h5")
    after = ordrec_cli.load_ratings("new.h5")
    for name in ("to_columns", "user_columns"):
        old, new = getattr(data, name)(), getattr(after, name)()
        for column, cells in old.items():
            assert new[column].tolist() == cells[~np.isin(old["user"], GONE)].tolist()
    assert len(after.split("none").users) == 78


EVERYTHING = {"use": "time,context,attributes"}
CASES = [(name, {}) for name in MODELS] + [
    ("ordrec", EVERYTHING),
    ("svdpp", EVERYTHING),
    ("bayes-ordrec", {"keep_samples": True, "max_megabytes": 0.02}),
]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "settings"), CASES)
def test_a_model_predicts_for_others_as_before_and_can_be_updated(ordrec, name, settings):
    data = dataset()
    data.save("data.h5")
    sized = {} if name == "biases" else {"factors": 3, "epochs": 8}
    model = ordrec_cli.fit(data, name, threads=1, settings=settings, choice="popularity", **sized)
    model.update([(GONE[0], "i1", 5), (USERS[5], "i1", 4)]).save("model.h5", "data.h5")
    forget(ordrec, "model.h5")
    before, after = ordrec_cli.load("model.h5"), ordrec_cli.load("new.h5")
    rows = data.forget(GONE).to_columns()
    pairs = [*rows["user"], "stranger"], [*rows["item"], "i1"]
    context = {"device": [*rows["device"], "x"]}
    for given in ({}, {"time": np.append(rows["time"], rows["time"][0]), "context": context}):
        np.testing.assert_array_equal(
            after.predict(*pairs, **given), before.predict(*pairs, **given)
        )
    assert after.predict(GONE[0], "i1") == after.predict("stranger", "i1")
    assert after.evaluate(data)["rmse"] > 0
    assert len(after.update([(GONE[0], "i1", 5)]).trained.users) == 79


@pytest.mark.slow
def test_a_model_of_a_log_gives_others_the_same_lists(ordrec):
    ordrec_cli.fit(dataset(is_log=True), threads=1).save("model.h5")
    forget(ordrec, "model.h5")
    before, after = ordrec_cli.load("model.h5"), ordrec_cli.load("new.h5")
    others = after.trained.users.ids
    assert after.recommend(others)["item"].tolist() == before.recommend(others)["item"].tolist()
    old, new = (events_of(t.histories, t.users, t.items) for t in (before.trained, after.trained))
    assert new == {user: old[user] for user in others}


def test_the_pairs_of_a_sample_go_too(ordrec):
    sample = [(user, f"i{n}", (2, 4, 5)[n % 3]) for user in USERS for n in range(5)]
    ordrec_cli.fit(dataset(), factors=2, epochs=2, threads=1, sample=sample).save("model.h5")
    forget(ordrec, "model.h5")
    assert len(ordrec_cli.load("new.h5").trained.sample.users) == 78


def test_a_calibration_file(ordrec):
    rows = [(USERS[n % 7], n, n % 3 + n % 5 / 4, 1 + n % 3) for n in range(140)]
    (before := ordrec_cli.calibrate(rows)).save("old.h5")
    forget(ordrec, "old.h5")
    after, scores = ordrec_cli.load_calibrator("new.h5"), [1.0, 1.0]
    expected = before.predict_proba([USERS[4], "stranger"], scores)
    np.testing.assert_array_equal(after.predict_proba([USERS[4], GONE[0]], scores), expected)


def test_an_older_file_can_be_replaced_and_has_no_date(ordrec, caplog):
    shutil.copyfile(FIXTURES / "ordrec.h5", "model.h5")
    users = ordrec_cli.load("model.h5").trained.users.ids
    assert "Delete the file" in ordrec.error("forget", "model.h5", "--user", *users, "-o", "new.h5")
    said = ordrec("forget", "model.h5", "--user", users[0], "--user", "typo", "-o", "model.h5")
    assert "'typo'" in said.stderr
    facts = ordrec.json("info", "model.h5")
    assert (facts["users"], facts["trained"]) == (len(users) - 1, None)


def test_the_training_date_outlasts_a_change(ordrec, data):
    start = datetime.now(UTC).replace(microsecond=0)
    model = ordrec_cli.fit(data, "biases", choice="none")
    assert start <= datetime.fromisoformat(model.trained.trained_at) <= datetime.now(UTC)
    model.forget(data.users.ids[0]).save("model.h5")
    facts = ordrec.json("info", "model.h5")
    assert facts["updated"] >= facts["trained"] == model.trained.trained_at


@pytest.mark.slow
@pytest.mark.parametrize("named", [False, True])
def test_stored_events_do_not_bring_a_user_back(ordrec, named):
    ordrec_cli.fit(dataset(), "biases", threads=1, choice="popularity").save("model.h5")
    store = "other.sqlite" if named else "model.events.sqlite"
    with ordrec_cli.Live("model.h5", store) as live:
        live.add_events([{"user": one, "item": "i1", "level": 5} for one in (*GONE, "ann")])
    said = ordrec("forget", "model.h5", "--user", *GONE, "-o", "copy.h5").stderr
    assert traces(store) == GONE  # a copy leaves what is served as it is
    assert named or "--store" in said
    ordrec("forget", "model.h5", "--user", *GONE, "-o", "model.h5", *["--store", store] * named)
    ordrec("update", "model.h5", "--store", store, "-o", "model.h5")
    assert not traces(store) + traces("model.h5")
    assert "ann" in ordrec_cli.load("model.h5").trained.users.ids
