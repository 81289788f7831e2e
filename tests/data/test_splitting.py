"""From a table to a data set, and back."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from planted import table_with_columns

from ordrec_cli.data import ratings as ratings_module
from ordrec_cli.data.core import k_core
from ordrec_cli.data.dataset import Origin
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.interactions import Interactions
from ordrec_cli.data.splits import parse_split
from ordrec_cli.data.splitting import split_again, split_table, to_table
from ordrec_cli.errors import OrdrecError

TABLE = table_with_columns()
NONE, RANDOM = parse_split("none"), parse_split("random:0.2,0.2")


def rows_in(table):
    users, items = table.user_ids.array[table.users], table.item_ids.array[table.items]
    columns = replace(table.columns, source_rows=None).arrays
    return list(zip(users, items, table.levels, *map(np.nan_to_num, columns), strict=True))


def with_times(times, problem=""):
    return replace(TABLE, columns=replace(TABLE.columns, times=times), time_problem=problem)


def test_every_row_comes_back_in_order_with_its_columns():
    back = to_table(split_table(TABLE, RANDOM, seed=4))
    assert rows_in(back) == rows_in(TABLE)
    assert (back.parts == RANDOM.parts(TABLE.users, None, 4)[0]).all()
    assert back.item_table is TABLE.item_table


def test_a_sample_keeps_the_order_of_its_rows():
    sample = split_table(TABLE, RANDOM).sample(7, seed=0)
    assert rows_in(to_table(sample)) == [r for r in rows_in(TABLE) if r[0] in sample.users.ids]


@pytest.mark.parametrize("chunk", [7, 1000])
def test_joining_carries_the_columns(monkeypatch, chunk):
    monkeypatch.setattr(ratings_module, "CHUNK", chunk)
    data, whole = split_table(TABLE, RANDOM), split_table(TABLE, NONE).train
    joined = data.train.joined(data.validation).joined(data.test)
    np.testing.assert_equal((joined.items, joined.levels), (whole.items, whole.levels))
    np.testing.assert_equal(joined.without_levels().columns.arrays, whole.columns.arrays)


@pytest.mark.parametrize("least", [None, (6, 9)])
@pytest.mark.parametrize("text", ["random:0.1,0.3", "latest:1,2", "latest:0,0.3", "time:0.1,0.2"])
def test_splitting_again_equals_splitting_at_once(text, least):
    choices = {"split": parse_split(text), "seed": 3, "min_ratings": least}
    once = split_table(TABLE, **choices)
    again = split_again(split_table(TABLE, RANDOM), **choices)
    assert again.fingerprint == once.fingerprint
    assert again.columns_fingerprint == once.columns_fingerprint
    assert again.origin == once.origin


@pytest.mark.parametrize("least", [(0, 0), (6, 9), (7, 1), (0, 12)])
def test_the_k_core_matches_a_plain_loop(least):
    rows, before = rows_in(TABLE), None
    while rows != before:
        users, items = (Counter(row[side] for row in rows) for side in (0, 1))
        before, rows = rows, [r for r in rows if users[r[0]] >= least[0]]
        rows = [row for row in rows if items[row[1]] >= least[1]]
    core = k_core(TABLE, least)
    assert rows_in(core) == rows
    assert (set(core.user_ids.ids), set(core.item_ids.ids)) == (set(users), set(items))
    assert f"and {len(TABLE) - len(rows)} rating(s)" in core.summary[-1]


def test_a_chain_unravels_to_its_end():
    steps = np.arange(999, dtype=np.int32)
    ids = IdMap([str(number) for number in range(501)])
    chain = Interactions(
        ids, ids, TABLE.scale, steps // 2, (steps + 1) // 2, np.zeros(999, np.uint8)
    )
    with pytest.raises(OrdrecError, match=r"No rating is left.*`min_ratings`"):
        k_core(chain, "2,2")


@pytest.mark.parametrize("least", ["5", "1,2,3", "-1,2", "a,b", (1.5, 2), 5])
def test_bad_minimums_are_refused(least):
    with pytest.raises(OrdrecError, match="two whole numbers"):
        k_core(TABLE, least)


def test_missing_times_stop_only_what_needs_them():
    times = TABLE.columns.times.copy()
    times[3] = np.nan
    for table, cause in [
        (with_times(times, "Line 4 has 'soon'"), "1 could not be read. Line 4 has 'soon'."),
        (with_times(None), "have none"),
    ]:
        data = split_table(table, RANDOM)
        with pytest.raises(OrdrecError, match=cause):
            split_again(data, parse_split("time:0.1,0.1"))


def test_a_dump_split_anew_says_so_once():
    origin = Origin(
        "netflix", simulated=True, from_dump=True, caveats=("The probe set is halved.",)
    )
    data = split_again(split_again(split_table(TABLE, NONE, origin=origin), NONE), RANDOM)
    assert data.origin.simulated
    assert data.origin.caveats == (
        "The split is not the paper's: all ratings are split anew, as random:0.2,0.2.",
    )


def test_the_second_fingerprint_covers_each_column():
    context = dict(TABLE.columns.context)
    context["device"] = replace(context["device"], texts=("a", "b"))
    tables = [
        TABLE,
        with_times(None),
        with_times(TABLE.columns.times + 1),
        replace(TABLE, columns=replace(TABLE.columns, context=context)),
        replace(TABLE, user_table=None),
        replace(TABLE, item_table=None),
    ]
    sets = [split_table(table, RANDOM) for table in tables]
    assert len({data.fingerprint for data in sets}) == 1
    assert len({data.columns_fingerprint for data in sets}) == len(sets)
