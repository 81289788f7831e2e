"""The same rules for ids, columns and cells hold in every table that a model meets."""

import json
import ntpath
import os
import unicodedata
import warnings

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from openpyxl import Workbook
from pyarrow import parquet

import ordrec_cli
from ordrec_cli import load_ratings
from ordrec_cli.errors import OrdrecError

USERS = ["José", *map(str, range(1, 12))]
ROWS = [
    (user, str(item), 1 + (n + item) % 5)
    for n, user in enumerate(USERS)
    for item in range(1, 13)
    if (n + 2 * item) % 3
]
HEADER = "shopper,article,rating\n"
TEXT = HEADER + "".join(f"{user},{item},{rating}\n" for user, item, rating in ROWS)
COLUMNS = "user=shopper,item=article"
ITEMS = {
    "article": [*range(1, 13)],
    "version": ["7.0", "7.1", "beta"] * 4,
    "genres": ["Drama|War", "Comedy"] * 6,
    "weight": [*range(12)],
}


@pytest.fixture
def write(tmp_path):
    def written(text, name="table.csv"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return written


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    (path := tmp_path_factory.mktemp("reader") / "r.csv").write_text(TEXT, "utf-8")
    return load_ratings(path, columns=COLUMNS, items=ITEMS)


@pytest.fixture(scope="module")
def model(data):
    return ordrec_cli.fit(data, epochs=2, factors=2, threads=1)


def items_of(table, **options):
    return load_ratings(ROWS, items=table, split="none", **options).item_table


def column_of(cells, name="x"):
    return items_of({"item": [*range(1, len(cells) + 1)], name: cells}).columns[name]


@pytest.mark.parametrize(
    "ids",
    [np.arange(3) + 1.23e17, np.arange(3, dtype="f4") + 20_000_001, [1.23e17, 2.5e17, 1.0]],
    ids=["float64", "float32", "list"],
)
def test_ids_that_floats_cannot_hold_are_refused(ids, model, tmp_path):
    table = {"user": ids, "item": [1, 2, 3], "rating": [1, 2, 3]}
    parquet.write_table(pa.table(table), path := tmp_path / "r.parquet")
    for read in (
        lambda: load_ratings(table),
        lambda: load_ratings(path),
        lambda: model.predict(ids, 1),
        lambda: model.with_items({"item": ids, "weight": [1, 2, 3]}),
    ):
        with pytest.raises(OrdrecError, match="stored as floats"):
            read()


def test_a_further_table_may_spell_ids_otherwise(model, write):
    decomposed = unicodedata.normalize("NFD", "José")
    batch = write(f"{HEADER}3.0,4.0,5\n{decomposed},1.0E+01,1\n50.0,1,3\n")
    updated = model.update(batch).trained
    assert updated.users.ids == [*model.trained.users.ids, "50"]
    assert updated.items.ids == model.trained.items.ids
    assert model.predict([decomposed, "3.0"], "4.0").tolist() == (
        model.predict(["José", "3"], "4").tolist()
    )
    table = model.with_items(write("article,weight\n3.0,99\n")).trained.item_table
    assert (len(table.ids), table.columns["weight"].values[2]) == (12, 99)


def test_a_held_out_table_follows_the_training_table(write):
    data = load_ratings(ROWS, test=write("user,item,rating\n3.0,3.0,5\n"))
    assert (len(data.users), len(data.items)) == (12, 12)


def test_a_further_table_keeps_the_kinds_of_its_columns(model, write):
    table = write('article,version,genres,weight\n40,7.0,"Comedy, War",12 kg\n')
    columns = model.with_items(table).trained.item_table.columns
    assert [one.cells()[-1] for one in columns.values()] == ["7.0", "Comedy|War", 12]
    columns = model.with_items({"article": [40], "version": [7.0]}).trained.item_table.columns
    assert columns["version"].cells()[-1] == "7.0"
    versions = ["a, b", "b, a", "a"]  # which would be lists in a first table
    columns = model.with_items(
        {"article": [1, 2, 3], "version": versions}
    ).trained.item_table.columns
    assert columns["version"].cells()[:3].tolist() == versions


@pytest.mark.parametrize("counter", ["index", "Unnamed: 0", ""])
@pytest.mark.parametrize("name", ["movie_id", "sku"])
def test_a_row_counter_is_not_the_id(write, model, counter, name):
    header = f"{counter},{name},title\n"
    table = items_of(write(header + "".join(f"{n},{12 - n},T{12 - n}\n" for n in range(12))))
    assert list(table.columns) == ["title"]
    assert [f"T{one}" for one in table.ids.ids] == table.columns["title"].cells().tolist()
    added = model.with_items(write(f"{header}0,70,A\n1,71,B\n2,72,C\n")).trained.item_table
    assert added.ids.ids[-3:] == ["70", "71", "72"]


def test_the_id_column_is_the_one_that_matches(write):
    assert items_of(write("shelf,code,size\nx,3,S\ny,9,M\n")).ids.ids == ["3", "9"]
    assert items_of(write(",size\n3,S\n9,M\n")).ids.ids == ["3", "9"]


def test_the_ratings_own_names_count_in_lists_and_pairs(model, write, tmp_path, ordrec):
    lists = {"shopper": ["ann", "bob"], "item": [3, 4]}
    for candidates in (lists, write("shopper,article\nann,3\nbob,4\n")):
        found = model.recommend(["ann", "bob"], candidates=candidates)
        assert [*zip(found["user"], found["item"], strict=True)] == [("ann", "3"), ("bob", "4")]
    model.save(tmp_path / "m.h5")
    shown = ordrec("predict", tmp_path / "m.h5", write("article,shopper\n5,José\n")).stdout
    assert shown.splitlines()[1].startswith("José,5,")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", ["Drama, Romance", "Romance", "Drama"]),
        ("x", ["Drama; Romance", "Romance", "Drama"]),
        ("genres", ["Drama, Romance", "War", "Noir"]),
        ("x", ['["Drama", "Romance"]', "[]", ""]),
        ("x", ["['Drama', 'Romance']", "['War']", "[]"]),
        ("x", pa.array([["Drama", "Romance"], [], None])),
        ("x", [["Drama", "Romance"], ["War"], None]),
        ("genre:token_seq", ["Drama Romance", "War", ""]),
    ],
)
def test_lists(name, cells):
    column = column_of(cells, name)
    assert (column.kind, column.cells()[0]) == ("list", "Drama|Romance")


def test_an_array_in_json_lines_is_a_list(write):
    table = items_of(write(json.dumps({"item": 1, "kinds": ["a, b", "c"]}), "i.jsonl"))
    assert table.columns["kinds"].texts == ("a, b|c",)


def test_places_are_no_lists():
    cities = ["Washington, D.C.", "Washington", "Austin, TX", "Dallas, TX", "Paris"]
    assert (column_of(cities).kind, column_of(cities).cells().tolist()) == ("category", cities)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1,299.50", 1299.5),
        ("1,299", 1299),
        ("12 kg", 12),
        ("$4.25", 4.25),
        ("#DIV/0!", np.nan),
        ("#N/A", np.nan),
    ],
)
def test_one_cell_leaves_a_number_a_number(cell, value):
    np.testing.assert_array_equal(column_of(["9.5", "20", cell]).values, [9.5, 20, value])


def test_decimal_commas_and_two_units():
    assert column_of(["9,5", "1.299,50", "1.300"]).values.tolist() == [9.5, 1299.5, 1300]
    assert column_of(["12 kg", "3 kg", "500 g"]).kind == "category"


def test_an_unclear_cell_is_named_with_its_line(write, caplog):
    prices = "".join(f"{n},{n}.5\n" for n in range(1, 40))
    column = items_of(write(f"item,price\n{prices}40,ask us\n")).columns["price"]
    assert column.kind == "number"
    assert np.isnan(column.values[-1])
    assert "line 41: 'ask us' counts as empty" in caplog.text


@pytest.mark.parametrize("last", ["Total,,300", f"TOTAL,all,{sum(r for *_, r in ROWS)}", "Sum,3"])
def test_a_total_row_is_left_out(write, data, caplog, last):
    assert load_ratings(write(TEXT + last), columns=COLUMNS).fingerprint == data.fingerprint
    assert f"line {len(ROWS) + 2} is left out, since it sums up" in caplog.text


def test_totals_in_other_tables(write, model):
    assert items_of(write("item,price\n1,2\n2,3\n3,4\nTotal,9\n")).ids.ids == ["1", "2", "3"]
    wide = load_ratings(write("user,a,b,Total\nu,1,2,3\nv,2,2,4\nTotal,3,4,7\n"), wide=True)
    assert (wide.users.ids, wide.items.ids) == (["u", "v"], ["a", "b"])
    lists = write("user,item\nu,1\nu,2\nu,3\nTotal,6\n")
    assert set(model.recommend(["u", "Total"], candidates=lists)["user"]) == {"u"}
    assert "Total" in load_ratings([*ROWS, ("Total", "x", 5)]).users.ids


def test_markdown_is_read_and_a_row_of_units_is_named(write, data):
    piped = ["|" + line.replace(",", " | ") + "|\n" for line in TEXT.splitlines()]
    for text in (f"```csv\n{TEXT}```\n", "".join([piped[0], "|---|:---|---|\n", *piped[1:]])):
        assert load_ratings(write(text), columns=COLUMNS).fingerprint == data.fingerprint
    with pytest.raises(OrdrecError, match=r"line 2.*holds units"):
        load_ratings(write(TEXT.replace(HEADER, f"{HEADER}id,id,stars\n")), columns=COLUMNS)
    with pytest.raises(OrdrecError, match=r"line 2.*holds units"):
        items_of(write("item,weight\n-,kg\n1,2\n2,3\n"))
    lines = [json.dumps({"user": user, "item": item, "rating": n}) for user, item, n in ROWS]
    assert (
        load_ratings(write("\n".join(["```json", *lines, "```"]))).fingerprint == data.fingerprint
    )


def test_letter_case_is_folded_in_one_way():
    rows = [("a", n, word) for n, word in enumerate(["İyi", "iyi", "İYİ", "KÖTÜ", "İlgisiz"])]
    data = load_ratings(rows, levels=["Kötü", "İyi"], missing="ilgisiz", split="none")
    assert data.train.levels.tolist() == [1, 1, 1, 0]
    assert data.scale.positions(["iyi", "KÖTÜ"]).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("Book-Title", "label"),
        ("movie_title:token_seq", "label"),
        ("product_name", "label"),
        ("job_title", "category"),
        ("brand_name", "category"),
    ],
)
def test_titles(name, kind):
    assert column_of(["Heat", "Up"], name).kind == kind


def test_a_mapping_of_candidates_draws_no_note(model, caplog):
    caplog.set_level("INFO")
    assert set(model.recommend("ann", candidates={"item": [3, 4, 5]})["item"]) == {"3", "4", "5"}
    assert "match no item" not in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "Book Id,Title,Author,My Rating,Average Rating\n1,A,X,5,3.9\n2,B,Y,1,4.1\n3,C,Z,0,4\n",
        "Const,Your Rating,Date Rated,Title,IMDb Rating\n1,5,2020-01-02,A,7\n2,1,2020-01-03,B,8\n",
        "item,rating\n1,5\n2,1\n",
        "1,5\n2,1\n",
    ],
    ids=["Goodreads", "IMDb", "header", "bare"],
)
def test_one_persons_export(model, write, text):
    expected = model.fold_in_user([(1, 5), (2, 1)]).predict("new", [4, 5])
    np.testing.assert_allclose(model.fold_in(write(text)).predict("new", [4, 5]), expected)


def test_one_users_ratings_in_any_form(model):
    expected = model.fold_in_user({1: 5, 2: 1}).predict("new", 4)
    for ratings in ([(1, 5), (2, 1)], np.array([[1, 5], [2, 1]]), pd.DataFrame([[1, 5], [2, 1]])):
        assert model.fold_in_user(ratings).predict("new", 4) == expected
    with pytest.raises(OrdrecError, match="pairs"):
        model.fold_in_user([1, 2])


def test_a_data_file_may_lie_on_another_drive(model, data, tmp_path, monkeypatch):
    data.save(tmp_path / "d.h5")
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", lambda *_: ntpath.relpath("D:\\d.h5", "C:\\"))
        model.save(tmp_path / "m.h5", tmp_path / "d.h5")
    assert ordrec_cli.load(tmp_path / "m.h5").predict("1", 2) == model.predict("1", 2)


def test_a_column_that_may_hold_users_is_not_passed_over(model, write):
    with pytest.raises(OrdrecError, match="holds the user"):
        model.fold_in(write("person,item,rating\nann,1,5\nbob,2,1\n"))


def test_excluding_nothing(model, write):
    usual = model.recommend("ann")["item"].tolist()
    for exclude in (write(""), write("\n", "blank.txt"), write("item\n", "header.csv"), "x", {}):
        assert model.recommend("ann", exclude=exclude)["item"].tolist() == usual
    with pytest.raises(OrdrecError, match="neither a file"):
        model.recommend("ann", exclude="absent.csv")


@pytest.mark.parametrize("suffix", ["json", "jsonl", "parquet", "xlsx"])
def test_our_own_predictions_are_scored(model, data, ordrec, tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    data.save("d.h5")
    model.save("m.h5")
    ordrec("split", "d.h5", "--csv", ".")
    ordrec("predict", "m.h5", "test.csv", "-o", f"p.{suffix}")
    found = ordrec.json("eval", "--predictions", f"p.{suffix}", "d.h5")
    assert found["rmse"] == pytest.approx(model.evaluate(data)["rmse"], abs=1e-4)


def test_relations_and_chunks():
    frame = pd.DataFrame(ROWS, columns=["user", "item", "rating"])
    chunks = (frame[start : start + 40] for start in range(0, len(frame), 40))
    for table in (duckdb.from_df(frame), chunks):
        assert load_ratings(table).fingerprint == load_ratings(ROWS).fingerprint


def test_a_folder_is_no_batch(model, tmp_path):
    with pytest.raises(OrdrecError, match=r"is a folder.*Name the table's own file"):
        model.update(tmp_path)


def test_a_workbook_is_read_without_a_deprecated_call(tmp_path):
    book = Workbook()
    for row in [("user", "item", "rating"), *ROWS]:
        book.active.append(row)
    book.save(path := tmp_path / "r.xlsx")
    with warnings.catch_warnings(action="error"):
        assert load_ratings(path).fingerprint == load_ratings(ROWS).fingerprint


@pytest.mark.parametrize(
    "kind", [pa.date32(), pa.timestamp("ms"), pa.timestamp("ns", "Asia/Tokyo"), pa.string()]
)
@pytest.mark.parametrize("ids", [pa.uint64(), pa.decimal128(20, 0), pa.float32(), pa.string()])
def test_arrow_types(tmp_path, kind, ids):
    table = pa.table(
        {
            "user": pa.array([7, 8, 7]).cast(ids),
            "item": pa.array([b"a", b"b", b"c"]),
            "rating": pa.array([1, 2.5, 3]).cast(pa.decimal128(3, 2)),
            "time": pa.array([86_400 * 18_000, None, 0], pa.timestamp("s")).cast(kind),
        }
    )
    parquet.write_table(table, path := tmp_path / "r.parquet", row_group_size=2)
    for source in (table, path):
        data = load_ratings(source, split="none")
        assert (data.users.ids, data.items.ids) == (["7", "8"], ["a", "b", "c"])
        assert data.scale.labels == ("1", "2.5", "3")
        np.testing.assert_array_equal(data.train.columns.times, [86_400 * 18_000, 0, np.nan])


def test_context_keeps_the_categories_of_training():
    rows = pd.DataFrame(ROWS * 9, columns=["user", "item", "rating"])
    rows["user"] += (rows.index // len(ROWS)).astype(str)
    rows["app"] = np.where(rows.rating > 3, "7.0", "beta")
    model = ordrec_cli.fit(load_ratings(rows, context="app"), use="context", epochs=5, threads=1)
    text, number, other = (model.predict("10", 1, context={"app": one}) for one in ("7.0", 7, "x"))
    assert text == number != other


def test_a_rated_item_may_be_called_total(write):
    titled = items_of(write("title,item,year\nHeat,1,1995\nUp,2,2009\nTotal,3,\n"))
    assert titled.columns["title"].cells().tolist() == ["Heat", "Up", "Total"]
    rows = [*ROWS, ("1", "Sum", 5)]
    named = load_ratings(rows, items=write("item,year\n1,1995\n2,2009\nSum,\n"))
    assert named.item_table.ids.ids == ["1", "2", "Sum"]


def test_a_row_counter_of_any_name_gives_way_to_a_better_match(write):
    table = items_of(write("no,film,title\n" + "".join(f"{n},{12 - n},T\n" for n in range(12))))
    assert table.ids.ids == [str(12 - n) for n in range(12)]
    table = items_of(write("film,rank\n" + "".join(f"{n + 1},{12 - n}\n" for n in range(12))))
    assert list(table.columns) == ["rank"]


@pytest.mark.parametrize(
    ("times", "seconds"),
    [
        (pd.period_range("2020-01-01", periods=2, freq="D"), [1577836800, 1577923200]),
        (pd.to_timedelta([90, 86400], unit="s"), [90, 86400]),
    ],
    ids=["periods", "durations"],
)
def test_periods_and_durations_are_times(times, seconds):
    table = pd.DataFrame({"user": 1, "item": [1, 2], "rating": [1, 2], "time": times})
    assert load_ratings(table, split="none").to_columns("train")["time"].tolist() == seconds


def test_a_boolean_finds_the_category_of_training():
    model = ordrec_cli.fit(
        load_ratings(ROWS, items={"item": [1, 2], "new": ["true", "false"]}), "biases"
    )
    column = model.with_items({"item": [3], "new": [True]}).trained.item_table.columns["new"]
    assert column.cells().tolist() == ["true", "false", "true"]


def test_a_set_is_a_list():
    assert column_of([{"b", "a"}, {"c"}]).cells().tolist() == ["a|b", "c"]


def test_requests_follow_the_rule_for_ids(model):
    assert set(model.recommend("x", where={"version": 7})["item"]) == {"1", "4", "7", "10"}
    assert np.array_equal(model.user_scale("3.0")["shares"], model.user_scale("3")["shares"])


def test_context_in_arguments_has_no_row_of_totals():
    rows = pd.DataFrame(ROWS * 9, columns=["user", "item", "rating"])
    rows["user"] += (rows.index // len(ROWS)).astype(str)
    rows["view"] = np.where(rows.rating > 3, "total", "part")
    rows["app"] = np.where(rows.rating % 2, "old", "new")
    data = load_ratings(rows, context="view,app")
    model = ordrec_cli.fit(data, use="context", epochs=5, threads=1)
    both = model.predict("10", [1, 2], context={"view": ["part", "total"], "app": ["old", None]})
    assert both[1] == model.predict("10", 2, context={"view": "total", "app": [None]})[0]


def test_a_calibration_follows_the_rule_for_ids():
    calibrator = ordrec_cli.calibrate([(user, item, int(item), r) for user, item, r in ROWS])
    assert calibrator.predict_columns(["3.0", "x"], 1, [1, 2])["known"].tolist() == [True, False]
