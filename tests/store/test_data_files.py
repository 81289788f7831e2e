"""What a data file keeps, and what `info` and `split` make of it."""

import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from planted import table_with_columns

from ordrec_cli.data.columns import Column, SideTable
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.splits import parse_split
from ordrec_cli.data.splitting import split_table
from ordrec_cli.errors import OrdrecError
from ordrec_cli.store import arrays, columns
from ordrec_cli.store.data import load_data, save_data

FIXTURES = Path(__file__).parents[1] / "fixtures"
TABLE = table_with_columns()
PATH = Path("data.h5")

pytestmark = pytest.mark.usefixtures("ordrec")  # for its empty folder


def saved(table=TABLE, split="random:0.2,0.2"):
    save_data(data := split_table(table, parse_split(split)), PATH)
    return data


def with_times(times):
    return replace(TABLE, columns=replace(TABLE.columns, times=times))


@pytest.mark.parametrize("split", ["none", "random:0.2,0.2"])
@pytest.mark.parametrize("dtype", [np.float64, np.uint32])
def test_everything_comes_back(split, dtype):
    data = saved(with_times(TABLE.columns.times.astype(dtype)), split)
    back = load_data(PATH)
    assert (back.columns_fingerprint, back.origin) == (data.columns_fingerprint, data.origin)
    assert back.train.columns.times.dtype == dtype
    np.testing.assert_equal(back.train.columns.arrays, data.train.columns.arrays)


def test_commands_read_only_the_columns_that_they_use(ordrec, monkeypatch):
    saved()
    read, whole = [], columns.read_rating_columns
    monkeypatch.setattr(
        columns, "read_rating_columns", lambda *given: read.append(whole(*given)) or read[-1]
    )
    for choice, count in [("none", 0), ("auto", 1)]:
        ordrec("train", PATH, "--choice", choice, "--epochs", 1, "--threads", 1)
        assert (len(read[-1].arrays), read[-1].times is not None) == (count, bool(count))
    read.clear()
    assert "rmse" in ordrec("eval", "model.h5").stdout.lower()
    assert not any(found.arrays for found in read)


@pytest.mark.parametrize("odd", ["", "a\0", "a\0b", "\udc80", " é/ ", "x" * 100_000], ids=len)
def test_any_text_comes_back_at_a_modest_size(odd):
    ids = IdMap([odd, *map(str, range(1000))])
    column = Column("category", np.zeros(len(ids), np.int32), (odd,))
    saved(replace(TABLE, user_table=SideTable(ids, {odd: column})))
    back = load_data(PATH).user_table
    assert (back.ids, back.columns[odd].texts) == (ids, (odd,))
    assert PATH.stat().st_size < 500_000


@pytest.mark.parametrize("shape", [(1000,), (37, 5), (3, 50, 7), (2, 0)])
def test_arrays_of_many_chunks_come_back(monkeypatch, shape):
    monkeypatch.setattr(arrays, "_CHUNK_BYTES", 256)
    monkeypatch.setattr(arrays, "CHUNK", 70)
    array, back = np.random.default_rng(0).random(shape), np.zeros(shape)
    with h5py.File(PATH, "w") as file:
        arrays.write_array(file, "a", array)
        arrays.read_arrays(file, {"a": back})
    assert (back == array).all()


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_file_that_is_open_in_h5py_loads(mode):
    data = saved()
    with h5py.File(PATH, mode) as file:
        assert file["users"].asstr()[()].tolist() == load_data(PATH).users.ids == data.users.ids


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("item_table/values/0", np.array([0, 1, 2], np.int32)),
        ("item_table/values/0", np.array([0, 1], np.int32)),
        ("item_table/kinds", np.array([b"label", b"tree"])),
        ("test/context/texts/0", np.array([b"tv", b"phone"])),
        ("test/times", np.zeros(1)),
    ],
)
def test_columns_are_checked(name, wrong):
    saved()
    with h5py.File(PATH, "r+") as file:
        del file[name]
        file[name] = wrong
    with pytest.raises(OrdrecError, match="damaged"):
        load_data(PATH)


def test_info_describes_the_columns(ordrec):
    times = np.full(len(TABLE), 86400.5)
    times[:3] = np.nan, -1, 1e9
    saved(replace(with_times(times), time_problem="Line 2 has 'soon'"))
    facts = ordrec.json("info", PATH)
    assert facts["times"] == {
        "first": "1969-12-31T23:59:59Z",
        "last": "2001-09-09T01:46:40Z",
        "unreadable": 1,
        "problem": "Line 2 has 'soon'",
    }
    empty = np.count_nonzero(TABLE.columns.context["device"].values < 0)
    assert facts["context"]["device"] == {"kind": "category", "empty": empty, "categories": 2}
    assert facts["item_table"] == {
        "rows": 3,
        "matched": 2,
        "without_ratings": 1,
        "without_row": 18,
        "columns": {
            "title": {"kind": "label", "empty": 1},
            "genres": {"kind": "list", "empty": 0, "categories": 2},
        },
    }
    assert "genres" in ordrec("info", PATH).stdout
    message = ordrec.error("split", PATH, "-o", "new.h5", "--split", "latest:1,1")
    assert "--split latest:1,1 needs times, and 1 could not be read. Line 2" in message


@pytest.mark.parametrize("rule", ["random:0.2,0.1", "latest:1,2", "latest:0,0.3", "time:0.1,0.2"])
def test_splitting_a_file_equals_converting_its_source(ordrec, rule):
    rows = zip(TABLE.users, TABLE.items, TABLE.levels, TABLE.columns.times, strict=True)
    lines = [",".join(map(str, row)) for row in rows]
    Path("ratings.csv").write_text("\n".join(["user,item,rating,time", *lines, *lines[:9]]))
    ordrec("convert", "ratings.csv", "-o", PATH, "--split", "none")
    options = ["-o", "new.h5", "--split", rule, "--seed", 5]
    assert ordrec.json("split", PATH, *options) == ordrec.json("convert", "ratings.csv", *options)
    assert "also an input" in ordrec.error("split", PATH, "-o", PATH, "--split", rule)


def test_format_1_splits_at_random_and_says_that_it_has_no_times(ordrec):
    shutil.copyfile(FIXTURES / "format-1" / "data.h5", PATH)
    before = PATH.read_bytes()
    facts = ordrec.json("split", PATH, "-o", "new.h5", "--split", "none", "--min-ratings", "1,1")
    assert (facts["ratings"]["train"], facts["times"]) == (49, None)
    for source in (PATH, "new.h5"):
        message = ordrec.error("split", source, "-o", "other.h5", "--split", "time:0.1,0.1")
        assert "format 1, which has no times. Convert its source again." in message
    assert PATH.read_bytes() == before
