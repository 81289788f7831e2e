"""`Live` and `update --store`, on SQLite or, with TEST_STORE=postgres, on PostgreSQL."""

import os
import shutil
import sqlite3
import stat
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy
from shop import START, events_of, shop_rows

import ordrec_cli
from ordrec_cli import Live, OrdrecError
from ordrec_cli.api import live as live_module
from ordrec_cli.api.stores import open_store
from ordrec_cli.errors import StoreUnavailableError

ON_POSTGRES = os.environ.get("TEST_STORE") == "postgres"
only_sqlite = pytest.mark.skipif(ON_POSTGRES, reason="about SQLite's files")
only_postgres = pytest.mark.skipif(not ON_POSTGRES, reason="make test-postgres runs it")
STARS = {"view": 2, "cart": 4, "buy": 5}
SHELVES = {
    "item": [f"i{n}" for n in range(40)],
    "stock": [3] * 40,
    "shelf": ["top", "low"] * 20,
}


@pytest.fixture(scope="module")
def postgres():
    from postgres import running_postgres

    with running_postgres() as server:
        yield server


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    users, items, actions, times = zip(*shop_rows(), strict=True)
    pairs, stars = {"user": users, "item": items}, [STARS[one] for one in actions]
    tables = {
        "log": pairs | {"action": actions, "time": times},
        "clicks": pairs,
        "ratings": pairs | {"rating": stars, "time": times},
        "numbered": pairs | {"rating": stars, "time": list(range(1, len(stars) + 1))},
    }
    for name, table in tables.items():
        data = ordrec_cli.load_ratings(table, items=SHELVES, split="none")
        ordrec_cli.fit(data, threads=1, epochs=None if name in ("log", "clicks") else 8).save(
            folder / f"{name}.h5"
        )
    return folder


@pytest.fixture
def store(ordrec, request):
    return request.getfixturevalue("postgres").new_database() if ON_POSTGRES else "store.sqlite"


@pytest.fixture
def serve(models, store):
    """Starts a worker. All of a test's share model.h5 and the store."""
    with ExitStack() as stack:

        def start(kind=None):
            if kind:
                shutil.copyfile(models / f"{kind}.h5", "model.h5")
            return stack.enter_context(Live("model.h5", store))

        yield start


def same(first, second):
    assert first["item"].tolist() == second["item"].tolist()
    np.testing.assert_allclose(first["score"], second["score"], rtol=1e-4)


def updated(store):
    model = ordrec_cli.load("model.h5", 1).update(store=store)
    model.save("model.h5")
    return model


def items_of(model, user):
    trained = model.trained
    return [one[0] for one in events_of(trained.histories, trained.users, trained.items)[user]]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["log", "clicks", "ratings", "numbered"])
@pytest.mark.parametrize("user", ["u3", "ann"])
def test_an_event_changes_the_next_list_on_any_worker_as_folding_in_does(serve, kind, user):
    one, other = serve(kind), serve()
    before, bystander = other.recommend(user), other.recommend("u4")
    level, given = {"log": "buy", "clicks": None}.get(kind, 5), []
    for step, item in enumerate(["i30", "i9"]):
        time = {"clicks": None, "numbered": 5000 + step}.get(kind, START + 10**7 + step)
        given.append({"user": user, "item": item, "level": level, "time": time})
        assert one.add_events(given[-1:]) == 1
        table = {
            "rating" if k == "level" else k: [e[k] for e in given] for k, v in given[0].items() if v
        }
        expected = ordrec_cli.load("model.h5", 1).fold_in(table).recommend(user)
        same(other.recommend(user), expected)
    assert expected["item"].tolist() != before["item"].tolist()
    same(other.recommend("u4"), bystander)


@pytest.mark.parametrize(("kind", "level"), [("log", "buy"), ("ratings", 5)])
def test_a_history_needs_no_account_and_is_not_stored(serve, kind, level):
    live, model = serve(kind), ordrec_cli.load("model.h5", 1)
    history = [{"item": item, "level": level} for item in ("i1", "gone", "i20")]
    pairs = [(one["item"], level) for one in history]
    same(live.recommend(history=history), model.fold_in_user(pairs).recommend())
    same(live.recommend("u3", history), model.fold_in_user(pairs, "u3").recommend())
    same(live.recommend("u3"), model.recommend("u3"))
    same(live.recommend(), model.recommend("stranger"))
    same(live.recommend(history=history[1:2]), model.recommend("stranger"))


def test_predictions_keep_the_order_of_their_pairs(serve):
    live = serve("ratings")
    live.add_events([{"user": "u3", "item": f"i{n}", "level": 2} for n in range(20)])
    users, items = ["u1", "u3", "ann", "u3", "u2"], ["i1", "i2", "i3", "i4", "i5"]
    found = live.predict(users, items)
    alone = [live.for_user(u).predict(u, i)[0] for u, i in zip(users, items, strict=True)]
    assert (found["user"].tolist(), found["item"].tolist()) == (users, items)
    np.testing.assert_allclose(found["prediction"], alone, rtol=1e-5)
    assert found["prediction"][1] < live.model.predict("u3", "i2")[0]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"level": 3}, "not one of 2, 4, 5"),
        ({"level": None}, "needs a level"),
        ({"time": "soon"}, "not clear"),
        ({"time": 1e300}, "not clear"),
        ({"time": 7}, "dates"),
        ({"user": " "}, "empty"),
        ({"item": None}, "empty"),
        ({"item": "a\0b"}, "null"),
        ({"id": "\ud800"}, "Unicode"),
        ({"user": "x" * 1001}, "1,000"),
    ],
)
def test_one_mistake_refuses_all_the_events(serve, mistake, message):
    live, good = serve("ratings"), {"user": "ann", "item": "i1", "level": 5, "id": "e"}
    with pytest.raises(OrdrecError, match=message):
        live.add_events([good, good | mistake])
    assert live.add_events([good, good]) == 1
    assert serve().add_events([good]) == 0


@pytest.mark.slow
def test_writers_at_once_store_each_id_once_and_a_reader_misses_none(serve, store):
    workers, read, done = [serve("log"), serve(), serve()], [], threading.Event()

    def write(number):
        events = [{"user": "ann", "item": f"n{n}", "id": n} for n in range(number, 120, 2)]
        return sum(workers[number].add_events([one]) for one in events)

    def follow():
        with closing(open_store(store)) as reader:
            after, is_last = 0, False
            while not is_last:
                is_last, until = done.wait(0.002), reader.position()
                read.extend(one.item for one in reader.events(after, until))
                after = until

    with ThreadPoolExecutor(4) as pool:
        following = pool.submit(follow)
        try:
            assert sum(pool.map(write, range(3))) == 120
        finally:
            done.set()
        following.result()
    assert sorted(read) == sorted(f"n{n}" for n in range(120))


WRITER = """
import itertools, sys, ordrec_cli
live = ordrec_cli.Live("model.h5", sys.argv[1])
for n in itertools.count():
    live.add_events([{"user": "ann", "item": f"i{n % 40}", "id": n}])
    print(n, flush=True)
"""


@pytest.mark.slow
def test_an_event_that_was_acknowledged_outlasts_a_kill(serve, store):
    serve("log").close()
    with subprocess.Popen([sys.executable, "-c", WRITER, store], stdout=subprocess.PIPE) as writer:
        first = [writer.stdout.readline() for _ in range(20)]
        writer.kill()
        count = len(first + writer.stdout.readlines())
    live = serve()
    events = [{"user": "ann", "item": f"i{n % 40}", "id": n} for n in range(count + 2)]
    assert live.add_events(events[:count]) == 0
    live.add_events(events)
    assert items_of(updated(store), "ann") == [one["item"] for one in events]


def test_workers_may_start_together_on_a_new_store(models, store):
    def name(_):
        with closing(open_store(store, models / "log.h5")) as opened:
            return opened.name

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(name, range(4)))) == 1


@pytest.mark.slow
def test_updates_and_swaps_lose_no_event_and_count_none_twice(ordrec, serve, store, models):
    live, sent = serve("log"), []

    def send(item):
        sent.append(item)
        live.add_events([{"user": "ann", "item": item}])
        assert items_of(live.for_user("ann"), "ann") == sent

    for round_ in range(2):
        send("i1")
        send("i1")
        done = ordrec.json("update", "model.h5", "--store", store, "-o", "model.h5")
        assert done["new_ratings"] == 2 + 2 * round_
        send("i2")  # between the update and the swap
        live.refresh()
        assert items_of(live.model, "ann") == sent[:-1]
        send("i3")
    for _ in range(2):
        assert items_of(updated(store), "ann") == sent
    assert b"hunter" not in Path("model.h5").read_bytes()
    shutil.copyfile(models / "log.h5", "model.h5")  # as if it were trained anew
    live.refresh()
    assert live.about()["updated"] is None
    send("i4")
    assert items_of(updated(store), "ann") == sent


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ratings", "numbered"])
def test_the_later_of_two_ratings_wins(serve, store, kind):
    live = serve(kind)
    item = next(row[1] for row in shop_rows() if row[0] == "u3")
    for last in (2, 4):
        live.add_events([{"user": "u3", "item": item, "level": level} for level in (5, last)])
        for model in (live.for_user("u3"), updated(store)):
            trained = model.trained
            own = trained.histories.splits["train"].of_users(trained.users.numbers(["u3"]))
            level = own.levels[own.items == trained.items.numbers([item])][0]
            assert model.levels[level] == str(last)
        live.refresh()


@pytest.mark.slow
def test_events_for_another_scale_and_clock_do_not_stop_an_update(serve, store, models):
    serve("ratings").add_events([{"user": "ann", "item": "i1", "level": 5, "time": "2021-01-01"}])
    serve("log").add_events([{"user": "bob", "item": "i1", "level": "buy"}])
    live = serve("numbered")
    same(live.recommend("bob", exclude=["i1"]), live.recommend(exclude=["i1"]))
    assert updated(store).trained.users.ids[80:] == ["ann"]


@pytest.mark.slow
def test_a_store_from_a_backup_goes_on_after_its_model(serve, store):
    serve("log").add_events([{"user": "ann", "item": "i1"}] * 3)
    updated(store)
    with closing(open_store(store)) as opened, opened._engine.begin() as connection:
        connection.exec_driver_sql("DELETE FROM ordrec_log")
        connection.exec_driver_sql("UPDATE ordrec_store SET position = 0")
    serve().add_events([{"user": "ann", "item": "i2"}])
    assert items_of(updated(store), "ann") == ["i1", "i1", "i1", "i2"]


@pytest.mark.slow
def test_item_changes_count_at_once_and_reach_the_model(serve, store):
    one, other = serve("ratings"), serve()
    one.add_events([{"user": "ann", "item": "i1", "level": 5}])
    other.recommend("ann")
    one.change_item("i2", {"Stock": 0, "shelf": None, "tags": ["sale", "red"]})
    assert other.recommend("ann", where="stock=0")["item"].tolist() == ["i2"]
    one.change_item("fresh", {"stock": "0", "shelf": "top", "title": "Fresh"})
    with pytest.raises(OrdrecError, match="holds numbers"):
        one.change_item("i2", {"stock": "many"})
    for model in (other, serve(), updated(store)):
        assert set(model.recommend("ann", where="stock=0")["item"]) == {"i2", "fresh"}
        assert model.recommend("ann", where="tags=sale")["item"].tolist() == ["i2"]
        assert model.recommend("ann", where=["stock=0", "shelf=top"])["title"].tolist() == ["Fresh"]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "level"), [("log", "buy"), ("ratings", 5)])
def test_a_deleted_user_is_a_stranger_at_once_and_may_start_again(serve, store, kind, level):
    one, other = serve(kind), serve()
    one.add_events([{"user": user, "item": "i7", "level": level} for user in ("u3", "u4")])
    other.recommend("u3")
    for user in ("u3", "u4"):
        one.forget(user)
        same(other.recommend(user), other.model.recommend("stranger"))
    history = [{"item": "i20", "level": level}]
    one.add_events([history[0] | {"user": "u4"}])
    same(other.recommend("u4"), other.recommend(history=history))
    trained = updated(store).trained
    assert "u3" not in trained.users.ids
    assert trained.user_support[trained.users.numbers(["u4"])] == 1
    other.refresh()
    same(other.recommend("u4"), ordrec_cli.load("model.h5").recommend("u4"))


@pytest.mark.slow
@only_sqlite
def test_a_deleted_id_is_nowhere_in_the_bytes_of_the_store(serve):
    live, random = serve("log"), np.random.default_rng(0)
    users = [f"person-{n:03}-{'x' * (n % 9 * 30)}" for n in range(60)]
    for batch in range(10):
        chosen = enumerate(random.choice(users, 200))
        live.add_events([{"user": u, "item": "i1", "id": f"{u}/{batch}/{n}"} for n, u in chosen])
    for user in random.permutation(users):
        for is_there in (True, False):
            held = b"".join(path.read_bytes() for path in Path().glob("store.sqlite*"))
            assert (user[:10].encode() in held) == is_there
            live.forget(user)


def test_a_damaged_model_leaves_the_old_one_in_use(serve, models):
    live = serve("log")
    before, whole = live.recommend("u3"), (models / "ratings.h5").read_bytes()
    Path("model.h5").write_bytes(whole[:5000])
    live.refresh()
    same(live.recommend("u3"), before)
    assert "damaged" in live.about()["load_error"]
    Path("model.h5").write_bytes(whole)
    live.refresh()
    assert (live.about()["load_error"], live.about()["levels"]) == (None, ["2", "4", "5"])


def test_the_cache_is_bounded_and_users_may_share_a_slot(serve, monkeypatch):
    monkeypatch.setattr(live_module, "CACHED_USERS", 2)
    monkeypatch.setattr(live_module, "SLOTS", 1)
    live = serve("log")
    for n in range(5):
        live.add_events([{"user": f"n{n}", "item": f"i{n}"}])
        for earlier in range(n + 1):
            assert items_of(live.for_user(f"n{earlier}"), f"n{earlier}") == [f"i{earlier}"]
    assert live._overlay._cached.cache_info().currsize == 2
    assert live.for_user("u3") is live.model


@only_sqlite
@pytest.mark.skipif(os.name != "posix", reason="needs modes")
def test_the_default_store_is_durable_and_as_private_as_the_model(ordrec, models):
    Path(shutil.copyfile(models / "log.h5", "model.h5")).chmod(0o600)
    with Live("model.h5") as live, live._store._engine.connect() as connection:
        live.add_events([{"user": "ann", "item": "i1"}])
        modes = [stat.S_IMODE(one.stat().st_mode) for one in Path().glob("model.events.sqlite*")]
        assert modes == [0o600] * 3
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2
    store = ["--store", "model.events.sqlite"]
    assert "also an input" in ordrec.error("update", "model.h5", *store, "-o", store[1])
    with closing(sqlite3.connect(store[1])) as connection, connection:
        connection.execute("UPDATE ordrec_store SET schema_version = 2")
    assert "Upgrade ordrec" in ordrec.error("update", "model.h5", *store, "-o", "new.h5")
    assert "no store at" in ordrec.error("update", "model.h5", "--store", "typo", "-o", "new.h5")
    assert "either" in ordrec.error("update", "model.h5", "-o", "new.h5")


@only_sqlite
def test_a_full_disk_refuses_writes_while_lists_go_on(serve):
    live = serve("log")
    live.add_events([{"user": "ann", "item": "i1"}])

    @sqlalchemy.event.listens_for(live._store._engine, "checkout")
    def no_more_pages(connection, *_):
        connection.execute("PRAGMA max_page_count = 1")

    with pytest.raises(StoreUnavailableError, match="full"):
        live.add_events([{"user": "ann", "item": "i2"}] * 1000)
    assert items_of(live.for_user("ann"), "ann") == ["i1"]


@only_postgres
def test_a_lost_database_refuses_writes_while_lists_go_on(serve, postgres, models, caplog):
    live = serve("log")
    live.add_events([{"user": "ann", "item": "i1"}])
    live.forget("u3")
    postgres.stop()
    try:
        same(live.recommend("u3"), live.model.recommend("stranger"))
        assert len(live.recommend("ann")["item"]) == 10
        with pytest.raises(StoreUnavailableError, match="PostgreSQL store"):
            live.add_events([{"user": "ann", "item": "i9"}])
        assert not live.about()["store_available"]
    finally:
        postgres.start()
    live.add_events([{"user": "ann", "item": "i2"}])
    assert items_of(live.for_user("ann"), "ann") == ["i1", "i2"]
    assert "hunter" not in caplog.text


@only_postgres
def test_a_database_that_stops_answering_counts_as_lost(serve, postgres):
    live = serve("log")
    live.add_events([{"user": "ann", "item": "i1"}])
    with ThreadPoolExecutor() as pool, postgres.suspended():
        assert len(pool.submit(live.recommend, "ann").result(60)["item"]) == 10
        with pytest.raises(StoreUnavailableError, match="PostgreSQL store"):
            pool.submit(live.add_events, [{"user": "ann", "item": "i9"}]).result(60)
    live.add_events([{"user": "ann", "item": "i2"}])
    assert items_of(live.for_user("ann"), "ann") == ["i1", "i2"]


@only_postgres
def test_a_writer_waits_for_another_longer_than_for_an_answer(serve):
    first, second = serve("log"), serve("log")
    with ThreadPoolExecutor() as pool, first._store._writing():
        stored = pool.submit(second.add_events, [{"user": "ann", "item": "i1"}])
        with pytest.raises(TimeoutError):
            stored.result(3)
    assert stored.result() == 1


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://ann:{}@/shop?host={}",
        "postgresql:///shop?password={}&host={}",
        "postgresql://ann:x@{}@/shop?host={}",
        "postgresql:/ann:{}@{}",
        "postgresql://ann@/shop?sslmode={}&host={}",
        "postgresql://ann@/shop?{}=password&host={}",
        "sqlite:///ann:{}@{}",
        "mysql://ann:{}@/{}",
        "password={} host={}",
    ],
)
def test_no_message_or_file_shows_a_password(ordrec, models, tmp_path, address):
    with pytest.raises(OrdrecError) as caught:
        Live(models / "log.h5", address.format("hunter", tmp_path))
    assert "hunter" not in str(caught.value)
    assert "hunter" not in "".join(traceback.format_exception(caught.value.with_traceback(None)))
    assert not list(tmp_path.iterdir())


@only_sqlite
def test_an_update_under_a_new_name_keeps_its_store(ordrec, models):
    shutil.copyfile(models / "log.h5", "model.h5")
    with Live("model.h5") as live:
        ordrec("update", "model.h5", "--store", "model.events.sqlite", "-o", "new.h5")
        live.forget("u1")
    with Live("new.h5") as live:
        assert live.is_forgotten("u1")
    assert "Erased" in ordrec("forget", "new.h5", "--user", "u2", "-o", "new.h5").stdout
