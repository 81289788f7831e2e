"""Every output format holds exactly what it was given, or the command says why it cannot."""

import csv
import gzip
import io
import json
import os
import random
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ordrec_cli import Recommender, fit, load_ratings
from ordrec_cli.io.writers import output
from ordrec_cli.io.writers.delimited import write_csv
from ordrec_cli.io.writers.output import write_blocks
from ordrec_cli.models.sgd.ordrec import OrdRec

PIECES = [
    *("007", "1e5", "NA", "=1+1", "'", '"', ",", ";", "\t", "\n", "\\", " ", "\xa0", "\u2028"),
    *("é", "e\u0301", "映", "😀", "#", "_x0041_", "<b>", "&amp;", "9" * 20, "\r", "\r\n", "\0"),
]


def awkward_ids(without=()):
    rng, pieces = random.Random(0), [piece for piece in PIECES if not set(piece) & set(without)]
    made = (f"a{''.join(rng.choices(pieces, k=3))}z" for _ in range(60))
    return sorted({*made, *(one for one in pieces if one.strip(" \t\r\n\xa0\u2028")), "<r>x</r>"})


def read_back(path):
    """The rows as dictionaries, by readers other than ours."""
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    if path.suffix == ".xlsx":
        names, *rows = openpyxl.load_workbook(path).active.values
        return [dict(zip(names, map(unescaped, row), strict=True)) for row in rows]
    with (gzip.open if path.suffix == ".gz" else open)(
        path, "rt", encoding="utf-8", newline=""
    ) as file:
        if path.suffix == ".json":
            return json.load(file)
        if path.suffix == ".jsonl":
            return [json.loads(line) for line in file]
        return list(csv.DictReader(file, delimiter="\t" if path.suffix == ".tsv" else ","))


def unescaped(cell):
    """openpyxl leaves the workbook's escapes as they are."""
    if not isinstance(cell, str):
        return cell
    return re.sub(r"_x([0-9A-F]{4})_", lambda match: chr(int(match[1], 16)), cell)


@pytest.mark.parametrize(
    "name", ["o", "o.txt", "o.tsv", "o.csv.gz", "o.json", "o.jsonl", "o.parquet", "o.xlsx"]
)
def test_awkward_ids_survive_every_output(tmp_path, name):
    ids = np.array(awkward_ids(), object)
    parts = np.split(ids, [20, 20])
    write_blocks(({"user": part, "known": part != ""} for part in parts), tmp_path / name)
    exact = name.endswith(("json", "jsonl", "parquet", "xlsx"))
    expected = [one if exact or one != "=1+1" else "'=1+1" for one in ids]
    assert [row["user"] for row in read_back(tmp_path / name)] == expected


@pytest.mark.parametrize("name", ["i.csv", "i.tsv", "i.csv.gz", "i.jsonl", "i.parquet", "i.xlsx"])
def test_awkward_ids_survive_every_input(tmp_path, name):
    # In delimited text NUL means a wrong encoding. There and in workbooks, line ends are alike.
    ids = np.array(awkward_ids("\0\r" if "sv" in name else "\r" if "xlsx" in name else ""), object)
    ratings = np.arange(len(ids)) % 2
    write_blocks([{"user": ids, "item": ids[::-1], "rating": ratings}], tmp_path / name)
    for source in (tmp_path / name, pa.table({"user": ids, "item": ids, "rating": ratings})):
        data = load_ratings(source, split="none")
        assert sorted(data.users.ids) == sorted(data.items.ids) == ids.tolist()


def test_parquet_keeps_names_that_differ_only_in_case(tmp_path):
    row = {"p_b": 0.25, "p_B": 0.5, "p_" + "x" * 200: 1.0, "p_" + "X" * 200: 2.0}
    write_blocks([{name: np.array([one]) for name, one in row.items()}], tmp_path / "o.parquet")
    assert read_back(tmp_path / "o.parquet") == [row]


def test_a_workbook_may_pass_the_size_of_a_plain_zip(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1000)
    write_blocks([{"rank": np.arange(100)}], tmp_path / "o.xlsx")
    assert read_back(tmp_path / "o.xlsx")[-1] == {"rank": 99}


@pytest.fixture
def model(ordrec):
    rows = [(user, item, (user + n) % 3) for user in range(9) for n, item in enumerate("aé映bc")]
    lines = "".join(f"{user},{item},{rating}\n" for user, item, rating in rows)
    Path("r.csv").write_text(lines, encoding="utf-8")
    fit(load_ratings(rows[1:], split="none"), factors=2).save("m.h5")


def run(*words, before="", **environment):
    code = f"{before}\nfrom ordrec_cli.cli import main; main()"
    command = [sys.executable, "-B", "-c", code, *words]
    return subprocess.run(command, capture_output=True, env=os.environ | environment, check=False)


@pytest.mark.slow
@pytest.mark.usefixtures("model")
def test_a_console_in_cp1252():
    rows = run("predict", "m.h5", "r.csv", PYTHONIOENCODING="cp1252").stdout
    assert "\n0,映," in rows.decode()
    summary = run("convert", "r.csv", "-o", "映.h5", PYTHONIOENCODING="cp1252").stdout
    assert r"Wrote \u6620.h5" in summary.decode("cp1252")


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
@pytest.mark.usefixtures("model")
def test_a_workbook_on_a_full_disk():
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"
    error = run("recommend", "m.h5", "--user", "0", "-o", "o.xlsx", before=limit).stderr.decode()
    assert error == "Error: Cannot write o.xlsx: File too large.\n"
    assert sorted(path.name for path in Path().iterdir()) == ["m.h5", "r.csv"]


@pytest.mark.usefixtures("model")
def test_what_cannot_be_written_is_refused_before_the_work(ordrec, monkeypatch):
    monkeypatch.setattr(output, "WORKBOOK_ROWS", 4, raising=False)
    ordrec("recommend", "m.h5", "--all", "-o", "o.xlsx")  # only one pair is unrated
    predict = OrdRec.predict

    def only_no_pairs(model, query, threads):  # which is how the options are checked
        assert not len(query)
        return predict(model, query, threads)

    monkeypatch.setattr(OrdRec, "predict", only_no_pairs)
    monkeypatch.setattr(Recommender, "recommend_blocks", None)
    assert "at least 45" in ordrec.error("predict", "m.h5", "r.csv", "-o", "o.xlsx")
    assert "at least 5" in ordrec.error("recommend", "m.h5", "--user", "new", "-o", "o.xlsx")
    for name in ("o.xls", "o.feather", "o.parquet.gz", "o.csv.zip"):
        assert "Cannot write" in ordrec.error("predict", "m.h5", "r.csv", "-o", name)


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_cells_are_spelled_as_by_the_csv_module(delimiter):
    random, count = np.random.default_rng(0), 5000
    edges = [0, -0.0, 1, 1e-4, 9.9e-5, 1e15, 1e16, 5e-324, np.nan, np.inf, -np.inf, 0.1 + 0.2]
    block = {
        "a,b": np.resize(
            np.array(["x", "", 'a"b', "a,b", "a\tb", "a\nb", None, 2.0], object), count
        ),
        "bits": random.integers(0, 0x7FF << 52, count).view(np.float64),
        "single": random.random(count, np.float32),
        "ties": random.integers(0, 2**20, count) / 2**18,
        "rank": random.integers(-9, 9, count),
        "sizes": random.normal(size=count) * 10.0 ** random.integers(-6, 18, count),
        "edges": np.resize(edges, count),
    }
    for columns in (block, {"only": block["a,b"]}):
        ours, theirs = io.StringIO(), io.StringIO()
        write_csv([columns, {name: one[:0] for name, one in columns.items()}], ours, delimiter)
        rows = zip(*(one.tolist() for one in columns.values()), strict=True)
        csv.writer(theirs, delimiter=delimiter, lineterminator="\n").writerows([[*columns], *rows])
        assert ours.getvalue().split("\n") == theirs.getvalue().split("\n")
