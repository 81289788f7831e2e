"""Tables as people really save them give the clean file's data, or a message."""

import gzip
import json

import duckdb
import pytest

from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.conversion import convert
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.io.readers.scores import read_pairs
from ordrec_cli.io.sources.text import MAX_LINE

ROWS = [("12", "0340", "4.5", "30"), ("12", "7", "2", "20"), ("5", "7", "3", "10")]
EXPECTED = {("12", "0340"): "4.5", ("12", "7"): "2", ("5", "7"): "3"}
HEADER = "user,item,rating,time\n"


def joined(delimiter, order=(0, 1, 2, 3)):
    return "".join(delimiter.join(row[n] for n in order) + "\n" for row in ROWS)


def json_lines(*keys):
    return "".join(
        json.dumps(dict(zip(keys, (user, item, float(rating), int(time)), strict=True))) + "\n"
        for user, item, rating, time in ROWS
    )


def ratings_of(data, split="train"):
    part = data.splits[split]
    return {
        (data.users.ids[user], data.items.ids[item]): data.scale.labels[level]
        for user, item, level in zip(part.users, part.items, part.levels, strict=True)
    }


@pytest.fixture
def read(tmp_path):
    def read(content, name="r.csv", split="none", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return convert([path], ReadOptions(split=split, **options))

    return read


CLEAN = HEADER + joined(",")
SPELLINGS = {
    "clean": CLEAN,
    "movielens 100k": joined("\t"),
    "movielens 1m": joined("::"),
    "movielens 20m": "userId,movieId,rating,timestamp\n" + joined(","),
    "spaces": joined(" ", (0, 1, 2)),
    "aligned": joined("   ").replace("\n", " \n\n"),
    "amazon 2023": "user_id,parent_asin,rating,timestamp\n" + joined(","),
    "amazon json": json_lines("reviewerID", "asin", "overall", "unixReviewTime") + "\n",
    "recbole": "rating:float\titem_id:token\tuser_id:token\n" + joined("\t", (2, 1, 0)),
    "title": "User and item ratings, 2024\n\n" + CLEAN,
    "padded title": "Our ratings,,,\n,,,\n" + CLEAN,
    "title and no header": "Our ratings\n" + joined(","),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "capitals": CLEAN.upper(),
    "padded cells": CLEAN.replace(",", " , "),
    "quotes": "user,item,rating,note\n" + joined(",", (0, 1, 2)).replace("\n", ',"a, ""b""\nc"\n'),
    "trailing delimiter": HEADER + joined(",").replace("\n", ",\n"),
    "trailing delimiter and no header": joined("\t").replace("\n", "\t\n"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_data(read, spelling):
    data = read(SPELLINGS[spelling])
    assert ratings_of(data) == EXPECTED
    assert (data.users.ids, data.items.ids) == (["5", "12"], ["7", "0340"])


def test_parquet(read, tmp_path):
    path = tmp_path / "made.parquet"
    rows = "(12.0::DOUBLE, '0340', 4.5), (12, '7', 2), (5, '7', 3)"
    duckdb.sql(f"FROM (VALUES {rows}) AS t(user_id, item_id, stars)").write_parquet(str(path))
    assert ratings_of(read(path.read_bytes(), "[m]ade*.parquet")) == EXPECTED
    with pytest.raises(OrdrecError, match="cut off"):
        read(path.read_bytes()[:-20])


def test_paths_and_names_are_literal(read):
    read("1,1,1\n2,2,2\n", "it's a.csv")
    data = read(CLEAN.replace("user", 'who\'s "x"'), "it's *.csv", columns='user=who\'s "x"')
    assert ratings_of(data) == EXPECTED


def test_columns_by_position_and_by_name(read):
    assert ratings_of(read(joined(",", (1, 0, 2, 3)), columns="user=2,item=1")) == EXPECTED
    unusual = "s,d,y\n" + joined(",", (0, 1, 2))
    assert ratings_of(read(unusual, columns="user=s,item=D,rating=y")) == EXPECTED
    assert ratings_of(read(unusual, columns="user=1,item=2,rating=3")) == EXPECTED


def test_other_encodings_are_named(read):
    content = "user,item,rating\nZoë,a,1\nAl,a,2\n".encode("cp1252")
    with pytest.raises(OrdrecError, match="`encoding`"):
        read(content)
    assert read(content, encoding="cp1252").users.ids == ["Al", "Zoë"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("9,9,,1", "the rating is empty"),
        ("9,9,good,1", "the rating 'good' is not a number"),
        ("9,9,nan,1", "the rating 'nan'"),
        (",9,1,1", "the user is empty"),
        ("9,9", "the row '9,9' has too few fields"),
        ("9,9,4,5,1", "the row '9,9,4,5,1' has too many fields"),
        ("9,9,4,5,1,1,1,1", ".*too many fields"),
    ],
)
def test_a_bad_row_is_located_or_skipped(read, row, message):
    content = HEADER + "\n" + row + "\n" + joined(",")
    with pytest.raises(OrdrecError, match=rf"r\.csv, line 3: {message}.*`skip_bad_rows=True`"):
        read(content)
    data = read(content, skip_bad_rows=True)
    assert ratings_of(data) == EXPECTED
    assert "Skipped 1 bad row" in data.origin.summary[1]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        (HEADER, {}, "holds no ratings"),
        (CLEAN + "8,1", {}, "line 5: the row '8,1' has too few"),
        (CLEAN + '8,"1', {}, "line 5"),
        ("8,1\n" + joined(","), {}, "line 1: the row '8,1' has too few"),
        ("\n" + joined("::") + "\n8::1", {}, "line 6: the row '8::1' has too few"),
        (SPELLINGS["quotes"] + "1,2,x,\n", {}, "line 8: the rating 'x'"),
        (SPELLINGS["amazon json"] + '{"asin', {}, "line 5: .* is not whole JSON"),
        ("# export\n" + SPELLINGS["amazon json"], {}, "line 1: '# export' is not whole JSON"),
        ('user,item,rating,note\n1,1,1,"a\n1,2,2,b\n1,3,3,c\n', {}, "line 2.*quote"),
        (SPELLINGS["gzip"][:-12], {}, "cut off"),
        ('[{"user": 1}', {}, "not whole JSON"),
        (b"PK\x03\x04", {}, "Save it as CSV"),
        ("s,d,y\n1,2,3\n", {}, "'s', 'd', 'y'.*`columns="),
        ("user,item,rating,rating\n1,2,3,4\n", {}, "2 columns named 'rating'"),
        (CLEAN, {"columns": "user=who"}, "no column 'who'"),
        (CLEAN, {"columns": "user=1,item=1"}, "two roles"),
        (CLEAN, {"columns": "usr=1"}, "ROLE=COLUMN"),
        (CLEAN, {"encoding": "nope"}, "not a text encoding"),
        (CLEAN, {"step": 0}, "above zero"),
        (CLEAN, {"levels": "2,3"}, "line 2: the rating '4.5' is not one of `levels='2,3'`"),
        ("1,1,good\n1,2,bad\n", {}, "'good', 'bad'.*`levels`"),
        ("".join(f"1,{n},{n / 8}\n" for n in range(300)), {}, "0.125.*`step`.*`columns`"),
        (CLEAN + "x" * (MAX_LINE + 1), {}, "line 5 is longer than the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_name_the_cause(read, content, options, message):
    with pytest.raises(OrdrecError, match=message):
        read(content, **options)


@pytest.mark.parametrize("kind", ["csv", "json"])
def test_ids_are_text(read, kind):
    ids = ["7", "NA", "007", "Zoë", "12345678901234567890123", "12345678901234567890124"]
    lines = [f"{one},a,{n}" for n, one in enumerate(ids, 1)]
    if kind == "json":
        values = [int(one) if len(one) > 3 else one for one in ids]
        lines = [
            json.dumps({"user": one, "item": "a", "rating": n}) for n, one in enumerate(values, 1)
        ]
    assert read("\n".join(lines)).users.ids == ids


@pytest.mark.parametrize(
    ("ratings", "options", "labels"),
    [
        (["4", "4.0", " 4", "10"], {}, ["4", "4", "4", "10"]),
        (["-.20", "0.1", "-0", "0.30"], {}, ["-0.2", "0.1", "0", "0.3"]),
        (["-3", "-1", "1", "2.99"], {"step": 2}, ["-2", "0", "2", "2"]),
        (["0.35", "0.25"], {"step": 0.1}, ["0.4", "0.3"]),
        (["a", "F"], {"levels": "F,C,A"}, ["A", "F"]),
    ],
)
def test_levels(read, ratings, options, labels):
    data = read("".join(f"1,{n},{rating}\n" for n, rating in enumerate(ratings)), **options)
    assert list(ratings_of(data).values()) == labels


def test_a_first_row_of_words_is_data_when_the_ratings_are_words(read):
    assert len(read("al,up,A\nbo,300,F\ncy,up,F\n", levels="F,A").train) == 3


def test_ids_spelled_as_floats_are_pointed_out(read):
    assert "user '1.0' is not the same as '1'" in read("1.0,1,1\n1,1,2\n").origin.summary[1]


def test_declared_levels_keep_their_order_and_unused_levels(read):
    named = read("1,1,A\n1,2,F\n", levels="F, C, A")
    assert (named.scale.labels, named.scale.values) == (("F", "C", "A"), None)
    assert read("1,1,1.0\n1,2,3\n", levels="1,2,3").scale.values == (1, 2, 3)


@pytest.mark.parametrize(
    "times",
    [
        ("1586000000", "999999999", "1583000000"),
        ("1586000000000", "999999999000", "1583000000000"),
        ("2020-04-03", "2019-12-31T23:00:00Z", "2020-03-04 10:00:00"),
        ("2020-04-03T10:00:00Z", "2020-04-03T12:00:00+05:00", "2020-04-03 09:00"),
        ("03/04/2020", "31/12/2019", "04/03/2020"),
        ("4/3/20 1:00 PM", "12/31/19", "3/4/20"),
        ("03.04.2020", "01.12.2019", "04.03.2020"),
        ("3 Apr 2020", "1 Dec 2019", "4 March 2020"),
    ],
)
def test_times_give_the_same_order(read, times):
    data = read("".join(f"1,{n},{n},{time}\n" for n, time in enumerate(times)), split="latest:1,1")
    assert [split.items.tolist() for split in data.splits.values()] == [[1], [2], [0]]


def test_ambiguous_dates_matter_only_when_used(read):
    content = "1,1,1,03/04/2020\n1,2,2,04/03/2020\n"
    assert len(read(content).train) == 2
    with pytest.raises(OrdrecError, match=r"line 1: the time '03/04/2020'.*day or the month"):
        read(content, split="latest:0,1")
    with pytest.raises(OrdrecError, match=r"day or the month.*time=none"):
        read(content + "1,1,3,01/02/2020\n")
    assert ratings_of(read(content + "1,1,3,x\n", columns="time=none"))["1", "1"] == "3"


def test_other_roles_come_in_input_order(tmp_path):
    (path := tmp_path / "pairs.csv").write_text("item,user\nb,2\n\na,1\nb,2\n")
    assert list(read_pairs(path, ReadOptions(), False)) == [[["2", "1", "2"], ["b", "a", "b"]]]


@pytest.mark.parametrize("late", ["007", "+7", "7.0", "7e0", "-7", "x", str(2**32), str(2**64)])
def test_an_id_keeps_its_spelling_after_many_whole_numbers(read, late):
    rows = "".join(f"{n},7,{1 + n % 5}\n" for n in range(3000))
    found = ratings_of(read(f"user,item,rating\n{rows}1,{late},4\n"))
    assert (len(found), found["1", "7"], found["1", late]) == (3001, "2", "4")


def test_a_bad_row_after_many_whole_numbers_is_located(read):
    rows = "".join(f"{n},7,{1 + n % 5}\n" for n in range(3000))
    with pytest.raises(OrdrecError, match="line 3003"):
        read(f"user,item,rating\n\n{rows}1,,4\n")
