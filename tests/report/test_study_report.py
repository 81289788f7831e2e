"""The report of a study: several data sets, folds, slices, lists and other tools' rows."""

import csv
import io
import json
import re
from dataclasses import replace

from made_results import RESAMPLED, SEARCH, changed, study_results

from ordrec_cli.data.dataset import Origin
from ordrec_cli.report import records
from ordrec_cli.report.latex import tables_as_latex
from ordrec_cli.report.markdown import as_markdown
from ordrec_cli.report.page import as_html
from ordrec_cli.report.paper_tables import tables
from ordrec_cli.report.search_tables import summary_tables
from ordrec_cli.report.table import as_text

FILMS, BOOKS = study_results("films", "Films"), study_results("books", "Books")


def text_of(key, *results):
    [table] = [one for one in tables(results or [FILMS, BOOKS]) if one.key == key]
    return " ".join(as_text(table).split())


def test_the_summary_comes_first_and_each_data_set_follows_without_numbers():
    found = tables([FILMS, BOOKS])
    own = ["accuracy", "intervals", "by user-support f50", "by user-support f100", "lists"]
    own += ["training", "confidence ordrec"]
    sections = [f"{name} {key}" for name in ("films", "books") for key in own]
    assert [one.key for one in found] == ["films books summary", "films books data", *sections]
    assert not any(one.full_title.startswith("Table") for one in found)
    page = as_html([FILMS, BOOKS], [[], []], "Mine", "")
    assert page.count("<h3>") == len(found) and page.count(">Tables: Books</") == 2


def test_the_summary_has_intervals_and_marks_for_each_data_set():
    text = text_of("films books summary", FILMS, changed(BOOKS, "svd", problem="No.", metrics={}))
    films, books = text.split("== Books")
    assert "SVD++ 50 ~0.9000 0.8900–0.9100 *75.00% 74.00%–76.00%" in films
    assert "Their SVD ‡ – 0.9900 0.9800–1.0000 – –" in films
    assert "Their SVD ‡ – n/a n/a n/a n/a" in books and "Books: n/a (Their SVD): No." in books
    assert text.count(RESAMPLED) == text.count("5-fold cross-validation") == 1
    assert "Popularity" not in text


def test_the_summary_names_what_holds_for_one_data_set_only():
    books = study_results("books", "Books", Origin(simulated=True, caveats=("Half.",)))
    books = replace(books, statistics=replace(books.statistics, numeric=False))
    text = text_of("films books summary", FILMS, books)
    assert "some SIMULATED" in text and "SIMULATED Books: Half." in text
    assert "== SIMULATED Books (untuned) (RMSE in level positions)" in text


def test_slices_have_counts_and_are_compared_within_a_line():
    text = text_of("films by user-support f50")
    assert "== RMSE 1-4 (cold) 150 *1.1000 ~1.1000 1.1000 1.1000 5-19" in text
    assert "== FCP 5-19 (warm) 9,850 60.00% *75.00% ~74.00% – *" in text
    assert "0 (new)" not in text and "NLL" not in text
    assert "9,850 0.9800 0.9100 *0.8800" in text_of("films by user-support f100")


def test_popularity_is_only_among_the_lists_and_outside_rows_have_no_training():
    lists = text_of("films lists")
    assert "OrdRec 100 *0.2000 ... 95% interval 0.1900–0.2100 Popularity – 0.1000" in lists
    assert "NDCG@10" in lists and "Their SVD" not in lists
    accuracy, training = text_of("films accuracy"), text_of("films training")
    assert "Their SVD ‡ 0.9900 0.9900 – –" in accuracy and "Our others" not in accuracy
    assert "Popularity" not in accuracy + training and "SVD ‡" not in training
    assert "too large to time" not in training


def test_nothing_is_said_of_how_another_tool_was_trained():
    assert "Our models were fitted on" in text_of("films accuracy")
    alone = replace(FILMS, cells=[cell for cell in FILMS.cells if cell.kind == "outside"])
    text = " ".join(map(as_text, tables([alone]))).lower()
    assert "their svd" in text and not re.search("fitted|untuned|epochs", text)


def test_what_comes_from_one_fold_says_so():
    for key in ("films books data", "films training", "films confidence ordrec"):
        assert "first of the 5 folds" in text_of(key) and "every rating" not in text_of(key)
    assert RESAMPLED in text_of("films intervals")
    [tuning] = summary_tables(replace(FILMS, searches={"ordrec": SEARCH}))
    assert tuning.notes == ["This is from the first of the 5 folds."]


def test_a_p_value_at_its_floor_is_a_bound_in_every_format():
    text = text_of("films intervals")
    assert "0.9800–1.0000 <0.003" in text and "<0.002" not in text and "A < marks" in text
    assert r"& \textless{}0.003 &" in tables_as_latex(tables([FILMS]))
    assert r"| \<0.003 |" in as_markdown(tables([FILMS]), "", "")
    assert "<td>&lt;0.003</td>" in as_html([FILMS], [[]], "", "")
    lines = csv.DictReader(io.StringIO(records.results_csv([FILMS])))
    assert {line["row"] for line in lines if line["p_at_floor"] == "true"} == {"svd"}


def test_the_records_hold_every_kind_of_row_and_every_slice():
    lines = list(csv.DictReader(io.StringIO(records.results_csv([FILMS]))))
    outside, popular = lines[-3], lines[-1]
    expected = {"kind": "outside", "model": "", "model_factors": "", "epochs": "", "folds": "5"}
    assert (expected | {"resampled": RESAMPLED, "value": "0.99"}).items() <= outside.items()
    assert (popular["kind"], popular["metric_title"]) == ("popularity", "NDCG@10")
    assert records.slices_csv([FILMS]).splitlines()[1:3] == [
        "films,Films,false,biases,Biases only,50,user-support,0 (new),0,,,,,,,,,",
        "films,Films,false,biases,Biases only,50,user-support,1-4 (cold),150,rmse,RMSE,"
        "1.1,1.09,1.11,,true,,false",
    ]
    stored = json.loads(records.results_json([FILMS, BOOKS], ""))["experiments"]["books"]
    assert stored["cells"][4]["scales"][0] == {"ratings": 20, "thresholds": [-1, 0]}
    assert stored["cells"][0]["slices"][1]["count"] == 150
