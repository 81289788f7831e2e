"""A table is converted and split again, and all that it held comes back."""

from pathlib import Path

import pytest
import yaml

import ordrec_cli

ITEMS = [("7", "Amélie, or not", 2001, "Comedy|Romance"), ("8", "Up", 2009, "Family")]
ROWS = [
    (f"u{n // 2}", *ITEMS[n % 2], 1 + n % 5, 10**9 + n * 7 % 20, 20 + n // 2, ("tv", "pc")[n % 2])
    for n in range(20)
]
NAMES = ("user", "item", "title", "year", "genres", "rating", "time", "age", "device")
BY_TIME = ("-o", "again.h5", "--split", "time:0.2,0.2")


@pytest.fixture
def converted(ordrec):
    lines = ["\t".join(map(str, row)) + "\n" for row in [NAMES, *ROWS]]
    Path("ratings.tsv").write_text("".join(lines), encoding="utf-8")
    extras = ("--item-columns", "title,year,genres", "--user-columns", "age", "--context", "device")
    ordrec("convert", "ratings.tsv", "-o", "data.h5", *extras)
    return "data.h5"


def test_everything_comes_back(ordrec, converted):
    ordrec("split", converted, *BY_TIME)
    in_python = ordrec_cli.load_ratings(converted).split("time:0.2,0.2")
    for data in (ordrec_cli.load_ratings("again.h5"), in_python):
        back = data.to_columns()
        for side, table in (("user", data.user_columns()), ("item", data.item_columns())):
            rows = [table[side].tolist().index(one) for one in back[side]]
            back |= {name: cells[rows] for name, cells in table.items()}
        assert list(zip(*(back[name] for name in NAMES), strict=True)) == ROWS
        assert sorted(back["time"][back["split"] == "test"] - 10**9) == [16, 17, 18, 19]


def test_split_reports_only_its_own_work(ordrec, converted):
    lines = ordrec("split", converted, *BY_TIME).stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["Kept", "Split", "Wrote"]
    assert ordrec("split", converted, *BY_TIME, "--min-ratings", "1,1").stdout.startswith("Dropped")


def test_a_format_1_summary_loses_only_its_old_split():
    data = ordrec_cli.load_ratings(Path(__file__).parents[1] / "fixtures/format-1/data.h5")
    before, after = data.origin.summary, data.split("none").origin.summary
    assert before[-1].startswith("Split (")
    assert after[:-1] == before[:-1]
    assert "nothing held out" in after[-1]


def test_a_table_is_sent_to_convert(ordrec, table):
    assert "ordrec convert" in ordrec.error("split", table, *BY_TIME)


def test_info_prints_the_summary_as_sentences(ordrec, converted):
    summary = ordrec.json("info", converted)["origin"]["summary"]
    assert yaml.safe_load(ordrec("info", converted).stdout)["summary"].splitlines() == summary


def test_a_table_named_like_a_dump_gets_no_caveat(ordrec, table):
    ordrec("convert", table.rename("netflix.csv"), "-o", "mine.h5")
    assert "paper" not in ordrec("split", "mine.h5", "--split", "none", "-o", "other.h5").output
    assert "paper" not in ordrec("info", "other.h5").output
