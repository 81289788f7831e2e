"""The quick ways to read a block give what reading it row by row gives."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ordrec_cli import load_ratings
from ordrec_cli.data import arrays
from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.conversion import convert
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.io.sources import blocks, delimited, text
from ordrec_cli.system import machine

HEADER = ("user", "item", "rating", "time")
GOOD = [(str(n // 3), str(n % 7), str(1 + n % 5), str(1_100_000_000 + n)) for n in range(21)]
IDS = st.sampled_from(
    ["0", "30", "030", "-3", "3.0", "é", "ab", " 8", "9 ", "", "9" * 18, "9" * 20]
)
RATINGS = st.sampled_from(["1", "5", "3.5", "3,5", "04", " 2", "", "NA", "x"])
TIMES = st.sampled_from(["1100000000", "1100000000.5", "2020-01-31", ""])
ROWS = st.tuples(IDS, IDS, RATINGS, TIMES) | st.sampled_from(
    [(), ("",) * 4, ("1", "2"), ("1",) * 5]
)


def table(rows, delimiter=","):
    return "".join(delimiter.join(row) + "\n" for row in [HEADER, *rows])


def outcome(path, **options):
    try:
        data = convert([path], ReadOptions(split="none", **options))
    except OrdrecError as error:
        return str(error)
    return data.fingerprint, data.columns_fingerprint, data.train.columns.source_rows.tolist()


def outcome_row_by_row(path, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_regular_block", lambda *_: None)
        return outcome(path, **options)


@pytest.mark.slow
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(ROWS, max_size=3), st.sampled_from([",", ";", "\t", "::", " "]), st.booleans())
def test_both_ways_give_the_same_data_or_message(tmp_path_factory, rows, delimiter, skip):
    (path := tmp_path_factory.mktemp("plain") / "r.csv").write_text(table(GOOD + rows, delimiter))
    assert outcome(path, skip_bad_rows=skip) == outcome_row_by_row(path, skip_bad_rows=skip)


@pytest.mark.parametrize("ids", [(-1, 127), (-1, 128), (-129, 255), (-1, 2**31), (-(2**40), 3)])
def test_negative_ids_keep_their_values_whatever_their_width(tmp_path, monkeypatch, ids):
    rows = [(str(one), str(-n), str(n - 2), "1100000000") for one in ids for n in range(5)]
    (path := tmp_path / "r.csv").write_text(table(rows))
    for size in (text.BLOCK, 64):
        monkeypatch.setattr(text, "BLOCK", size)
        assert set(load_ratings(path, split="none").users.ids) == set(map(str, ids))
        assert outcome(path) == outcome_row_by_row(path)


@pytest.mark.parametrize("last", ["x", '"x"', "x,y", "007"])
def test_the_size_of_blocks_changes_nothing(tmp_path, monkeypatch, last):
    (path := tmp_path / "r.csv").write_text(table([*GOOD, (last, "1", "3.5", "1100000000")]))
    expected = outcome_row_by_row(path)
    monkeypatch.setattr(text, "BLOCK", 64)
    monkeypatch.setattr(blocks, "CODED_AT_ONCE", 5)
    assert outcome(path) == expected


@pytest.mark.parametrize("delimiter", [",", " "])
@pytest.mark.parametrize(
    "odd", ['"a\nb",1,2,3', '"7",1,2,3', "", "1,2", ",,,", "1,,2,3", "1,2,3,4,"]
)
def test_rows_keep_their_lines_when_threads_read_ahead(tmp_path, monkeypatch, odd, delimiter):
    rows = [*GOOD[:9], (odd.replace(",", delimiter),), *GOOD[9:], ("5", "5", "x", "1")]
    (path := tmp_path / "r.csv").write_text(table(rows, delimiter))
    expected = [outcome_row_by_row(path, skip_bad_rows=skip) for skip in (False, True)]
    monkeypatch.setattr(machine, "threads", lambda wanted: 4)
    for size in (1, 20, 50):
        monkeypatch.setattr(text, "BLOCK", size)
        assert [outcome(path, skip_bad_rows=skip) for skip in (False, True)] == expected


def test_numbers_that_outgrow_their_type_stay_whole(tmp_path, monkeypatch):
    ids = [str(one) for one in (1, 255, 256, 70_000, 2**32, 2, 2**62)]
    (path := tmp_path / "r.csv").write_text(table([(one, *GOOD[0][1:]) for one in ids]))
    monkeypatch.setattr(text, "BLOCK", 1)
    assert load_ratings(path, split="none").users.ids == sorted(ids, key=int)


@pytest.mark.parametrize("first", [70_000, 20200101, 1012020, 1_100_000_000, 4_250_000_000])
def test_whole_times_are_read_as_their_floats_are(tmp_path, caplog, first):
    found = []
    for end in ("", ".0"):
        rows = [(*row[:3], f"{first + n}{end}") for n, row in enumerate(GOOD)]
        (path := tmp_path / "r.csv").write_text(table(rows))
        caplog.clear()
        data = load_ratings(path)
        found.append((data.columns_fingerprint, data.origin.summary, caplog.messages))
    assert found[0] == found[1]


@pytest.mark.slow
def test_threads_change_nothing(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    pairs, path = random.integers(0, 90, (3000, 3)), tmp_path / "ratings.csv"
    lines = [f"{u},i{i},{1 + (u + i) % 9 / 2},{10**9 + time}\n" for u, i, time in pairs]
    path.write_text("user,item,rating,time\n" + "".join(lines))
    whole = load_ratings(path, duplicates="latest")
    monkeypatch.setattr(machine, "threads", lambda wanted: 3)
    monkeypatch.setattr(text, "BLOCK", 64)
    monkeypatch.setattr(arrays, "CHUNK", 100)
    monkeypatch.setattr(arrays, "CACHED", 70)
    shared = load_ratings(path, duplicates="latest")
    assert shared.fingerprint == whole.fingerprint
    assert shared.columns_fingerprint == whole.columns_fingerprint
