"""The short cuts that one user's fold-in takes give what the general steps do."""

import tracemalloc
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import ordrec_cli
from ordrec_cli.data.dataset import DEFAULT_RULES
from ordrec_cli.data.events import SPLITS, Events
from ordrec_cli.data.histories import Histories
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.merging import _as_first
from ordrec_cli.data.scale import NO_LEVELS
from ordrec_cli.io.columns.cells import Cells
from ordrec_cli.io.columns.times import read_times
from ordrec_cli.io.readers.changes import EventReader
from ordrec_cli.io.sources.frames import to_arrow


def random_log(timed, counted):
    users, items, levels, parts, times, amounts = np.random.default_rng(0).integers(3, size=(6, 30))
    times, amounts = 1.0 * times if timed else None, amounts.astype("f4") if counted else None
    return Events.group(
        users, 4, items.astype("i4"), levels.astype("u1"), parts.astype("u1"), times, amounts
    )


LOGS = [random_log(*flags) for flags in product([False, True], repeat=2)]


@pytest.mark.parametrize("log", LOGS)
@pytest.mark.parametrize("user", [UNKNOWN, 0, 2, 3])
def test_one_users_past_is_as_anyones(log, user):
    def arrays(past):
        splits = past.splits.values()
        return past.events.arrays, [(s.offsets, s.items, s.levels, s.columns.times) for s in splits]

    histories = Histories(dict(zip(SPLITS, log.split_pairs(True), strict=True)), events=log)
    twice = histories.of_users(np.array([user, user]))
    found = histories.of_users(np.array([user]))
    np.testing.assert_equal(arrays(found.of_users(np.array([0, 0]))), arrays(twice))


@pytest.mark.parametrize(("stored", "new"), [*product(LOGS, LOGS)])
def test_first_events_are_as_if_they_followed_none(stored, new):
    none = stored.of_users(np.full(4, UNKNOWN))
    np.testing.assert_equal(_as_first(new, none).arrays, none.followed_by(new).arrays)


@pytest.mark.parametrize(
    "times",
    [
        [1e8, 999999999, 1_600_000_000.25, "3999999999", 4.1e9, 1.6e12, 20200403, 202004031200],
        ["2020-04-03", "2020-04-03 12:00:01", None, 1.6e9],
        ["2020-04-03T12:00:00Z", "2020-04-03T12:00:00+02:00"],
        ["2020-04-03T12:00:00Z", "2020-04-03 12:00", "3 April 2020", "25/04/2020", "04/26/2020"],
    ],
)
def test_each_time_of_a_history_is_read_as_if_it_were_alone(times):
    reader = EventReader(NO_LEVELS, replace(DEFAULT_RULES, events=True), "event", None)
    history = [{"item": "i1", "time": one} for one in times]
    found = [one.time for one in reader.checked(history, IdMap([]), IdMap([]), "ann")]
    alone = [one and read_times(Cells(to_arrow([str(one)], "time"))).seconds[0] for one in times]
    assert found == alone


@pytest.mark.slow
@pytest.mark.parametrize("use", ["none", "time,attributes"])
def test_a_fold_in_makes_no_array_of_all_the_users_or_items(use):
    size = 100_000
    rows, random = np.arange(2 * size), np.random.default_rng(0)
    table = {"user": rows // 2, "item": rows % size, "rating": random.integers(6, size=2 * size)}
    people = {"user": np.arange(size), "age": random.integers(20, 30, size)}
    data = ordrec_cli.load_ratings(table | {"time": 1.6e9 + rows}, users=people, missing="0")
    model = ordrec_cli.fit(data, factors=2, epochs=1, use=use, choice="popularity", threads=1)
    known = model.trained.users.ids[0]

    def fold():
        for user in (None, known, data.seen.users.ids[0]):
            model.fold_in_user({7: 5, 8: 1, 9: 0, "other": 3}, user, keep_history=False)
        model.fold_in_user({7: 5, 8: 1, "other": 3})

    fold()  # which fills the model's caches
    tracemalloc.start()
    try:
        fold()
        assert tracemalloc.get_traced_memory()[1] < size
    finally:
        tracemalloc.stop()
