"""A table in memory gives the same data as its rows do in a CSV file."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from test_tables import ratings_of

from ordrec_cli import OrdrecError, load_ratings

USERS, ITEMS, STARS = [10, 10, 9, 200, 9], [3, 1000010, 3, 20, 20], [5, 3, 4, 1, 5]
COLUMNS = {"user": USERS, "item": ITEMS, "rating": STARS}
ROWS = list(zip(USERS, ITEMS, STARS, strict=True))
FORMS = {
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "pandas without names": lambda: pd.DataFrame(ROWS),
    "nullable": lambda: pd.DataFrame(COLUMNS, dtype="Int64"),
    "float32": lambda: pd.DataFrame(COLUMNS, dtype="float32"),
    "categorical": lambda: pd.DataFrame(COLUMNS, dtype="category"),
    "padded text": lambda: pd.DataFrame(COLUMNS).astype(str) + "\xa0",
    "polars": lambda: pl.DataFrame(COLUMNS),
    "lazy polars": lambda: pl.LazyFrame(COLUMNS).cast(pl.String).cast(pl.Categorical),
    "arrow": lambda: pa.table(COLUMNS),
    "arrow batch": lambda: pa.RecordBatch.from_pydict(COLUMNS),
    "arrow arrays": lambda: {k: pa.array(v).dictionary_encode() for k, v in COLUMNS.items()},
    "arrays": lambda: [np.array(column) for column in COLUMNS.values()],
    "series": lambda: (pd.Series(USERS), pl.Series(ITEMS), pd.Index(STARS)),
    "lists": lambda: (USERS, ITEMS, STARS),
    "rows": lambda: ROWS,
    "records": lambda: pd.DataFrame(COLUMNS).to_dict("records"),
    "structured": lambda: pd.DataFrame(COLUMNS).to_records(index=False),
    "2-D": lambda: np.array(ROWS, float),
    "sparse": lambda: sparse.coo_array((STARS, (USERS, ITEMS))),
}


@pytest.fixture(scope="module")
def from_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("frames") / "r.csv"
    pd.DataFrame(COLUMNS).to_csv(path, index=False)
    return load_ratings(path, split="random:0.3,0.3")


@pytest.mark.parametrize("form", FORMS)
def test_every_form_has_the_files_fingerprint(from_file, form):
    assert load_ratings(FORMS[form](), split="random:0.3,0.3").fingerprint == from_file.fingerprint


def test_three_rows_are_not_three_columns():
    expected = {("10", "3"): "5", ("10", "1000010"): "3", ("9", "3"): "4"}
    assert ratings_of(load_ratings(ROWS[:3], split="none")) == expected


@pytest.mark.parametrize("kind", [lambda ids: pd.array(ids, "Int64"), pl.Series, pa.array, list])
def test_large_ids_beside_a_gap_stay_exact(kind):
    table = {"user": kind([2**53 + 1, None, 2**53, -7]), "item": [1] * 4, "rating": [1, 2, 3, 1]}
    with pytest.raises(OrdrecError, match="ratings, row 2: the user is empty"):
        load_ratings(table)
    data = load_ratings(table, skip_bad_rows=True, split="none")
    assert data.users.ids == ["-7", str(2**53), str(2**53 + 1)]
    assert data.scale.labels == ("1", "3")


@pytest.mark.parametrize(
    "grades",
    [
        pd.Categorical(["good", "bad"], ["bad", "so, so", "good"], ordered=True),
        pl.Series(["good", "bad"], dtype=pl.Enum(["bad", "so, so", "good"])),
        pa.DictionaryArray.from_arrays([2, 0], ["bad", "so, so", "good"], ordered=True),
    ],
)
def test_an_ordered_categorical_brings_its_levels(grades):
    table = {"user": [1, 1], "item": [1, 2], "rating": grades}
    data = load_ratings(table, split="none")
    assert (data.scale.labels, data.train.levels.tolist()) == (("bad", "so, so", "good"), [2, 0])
    assert load_ratings(table, levels=["good", "bad"], split="none").train.levels.tolist() == [0, 1]


DATES = ["2020-04-03 10:00:00", None]


@pytest.mark.parametrize(
    "times",
    [
        DATES,
        np.array(DATES, "datetime64[s]"),
        pd.to_datetime(DATES, utc=True).tz_convert("Asia/Tokyo"),
        pl.Series(DATES).str.to_datetime(),
        pd.array([1585908000_000, None], "Int64"),
        [1585908000, np.nan],
    ],
)
def test_times_are_kept_and_a_gap_stops_only_what_needs_them(times):
    table = {"user": [1, 1], "item": [1, 2], "rating": [1, 2], "time": times}
    data = load_ratings(table, split="none")
    np.testing.assert_array_equal(data.train.columns.times, [1585908000, np.nan])
    assert "row 2: the time ''" in data.time_problem
    with pytest.raises(OrdrecError, match="row 2: the time is empty"):
        load_ratings(table, split="time:0,0.5")


def test_options_may_be_lists_mappings_and_frames():
    frame = pd.DataFrame({"a, b": USERS, "what": ITEMS, "y": STARS})
    data = load_ratings(
        frame[:4],
        test=frame[4:],
        columns={"user": "a, b", "item": 2, "rating": "y"},
        levels=range(1, 6),
        min_ratings=(2, 1),
        split="none",
    )
    assert (data.users.ids, len(data.scale)) == (["9", "10"], 5)
    assert ratings_of(data, "test") == {("9", "20"): "5"}


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (COLUMNS, {"level": "1,2"}, "no option `level`.*`levels`"),
        (COLUMNS, {"duplicates": "first"}, "`duplicates='first'`.*'latest'"),
        (COLUMNS, {"min_ratings": (1, 2, 3)}, "min_ratings"),
        (COLUMNS, {"levels": {1, 2}}, "no order"),
        (COLUMNS | {"item": [1]}, {}, "differ in length"),
        (COLUMNS | {"item": 1}, {}, "'item' must be one list"),
        ([*ROWS, (1, 2)], {}, "row 6 has 2 value"),
        (pd.DataFrame(COLUMNS)[:0], {}, "holds no ratings"),
        (np.ones((3, 9)), {}, "9 column"),
        (7, {}, "Cannot read this int"),
    ],
)
def test_mistakes_are_named(table, options, message):
    with pytest.raises(OrdrecError, match=message):
        load_ratings(table, **options)
