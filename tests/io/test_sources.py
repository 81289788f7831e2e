"""Each way to save a table gives the same ratings, or a message that names the cause."""

import datetime
import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from xopen import xopen

from ordrec_cli import load_ratings
from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.io.readers.scores import read_pairs

ROWS = [("u1", "a", 4), ("u1", "b", 2), ("u2", "a", 5), ("u3", "c", 1)]
FRAME = pd.DataFrame(ROWS, columns=["user", "item", "rating"])
CSV = FRAME.to_csv(index=False)
SHEET = FRAME.pivot(index="user", columns="item", values="rating")


def read(source, **options):
    data = load_ratings(source, split="none", **options)
    part = data.train
    return sorted(
        (data.users.ids[user], data.items.ids[item], int(data.scale.labels[level]))
        for user, item, level in zip(part.users, part.items, part.levels, strict=True)
    )


@pytest.fixture
def save(tmp_path):
    def save(content, name="r.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def reviews(first, last, other="fine"):
    notes = [other, first, *[other] * 300, last, other]
    return "user,item,rating,note\n" + "".join(
        f"{n},7,{n % 5},{one}\n" for n, one in enumerate(notes)
    )


@pytest.mark.parametrize(
    "notes",
    [
        ('12" single', '7" single'),
        ('"Weird Al" live', 'size 7"'),
        ('"one,\n\ntwo, 2, 3, 4\n""three"""', '7" single', '"a, b"'),
        (r'"a \"b\", c"', r'"12\""'),
        ('"a \\"b\\" c\nd"', "e"),
        ('"C:\\"', '"a\nb"'),
    ],
)
def test_quotes_lose_no_row(save, notes):
    assert len(read(save(reviews(*notes)))) == 304


@pytest.mark.parametrize(
    "notes",
    [('"a', 'b"'), ('"a, b', 'c"'), ('"a', 'b",c'), ('"', '"'), ('"a', '7" b'), ('"a', '"b"')],
)
def test_a_quote_that_would_swallow_rows_is_located(save, notes):
    with pytest.raises(OrdrecError, match="line 3: a quote opens"):
        read(save(reviews(*notes)))
    assert len(read(save(reviews(*notes)), skip_bad_rows=True)) >= 302


@pytest.mark.parametrize("cell", ['12" lp', '"12" lp"', '"12"" lp"', r'"12\" lp"', r"12\" lp"])
def test_quotes_in_ids(save, cell):
    assert read(save(f"1,{cell},4\n2,{cell},5\n")) == [("1", '12" lp', 4), ("2", '12" lp', 5)]


def test_verse_is_not_taken_for_rows(save, caplog):
    items = save('item,text\na,"' + "up, down\n" * 5 + '"\nb,x\n', "items.csv")
    assert load_ratings(FRAME, items=items, split="none").item_table.ids.ids == ["a", "b"]
    assert "quotes" not in caplog.text


def r_table(header, delimiter=" "):
    rows = [f'"{n}" "{user}" "{item}" {rating}' for n, (user, item, rating) in enumerate(ROWS, 1)]
    return "\n".join([header, *rows]).replace(" ", delimiter)


@pytest.mark.parametrize(
    "content",
    [
        pd.DataFrame(ROWS).to_csv(index=False),
        pd.DataFrame(ROWS).to_csv(),
        CSV.replace("user,item,rating", "V1,V2,V3"),
        CSV.replace("user,item,rating", "_c0,_c1,_c2"),
        r_table('"user" "item" "rating"'),
        r_table('"user" "item" "rating"', ","),
        r_table('"V1" "V2" "V3"'),
        r_table("user item rating", "\t").replace('"', ""),
    ],
)
def test_headers_of_other_programs(save, content):
    assert read(save(content)) == ROWS


def test_a_first_row_that_may_be_a_header_stays_with_a_warning(save, caplog):
    assert len(read(save("0,1,2\n0,2,3\n1,1,5\n1,2,2\n"))) == 4
    assert "header that pandas writes" in caplog.text
    list(
        read_pairs(save("who,what\nann,up\n"), ReadOptions(), False, lambda user, _: user != "who")
    )
    assert "If it is a header" in caplog.text


@pytest.mark.parametrize("first", ["v1,v2", "x1,2", "1,2"])
def test_ids_that_count_are_no_header(save, first):
    ((users, _),) = read_pairs(save(f"{first}\nv3,v1\n"), ReadOptions(), False)
    assert len(users) == 2


def test_decimal_commas_are_not_row_names(save):
    with pytest.raises(OrdrecError, match="too many fields"):
        read(save("user,item,rating\n7,1,4,5\n8,1,3,5\n9,2,2,5\n"))


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zst"])
def test_compression_goes_by_content(save, tmp_path, ending):
    with xopen(path := tmp_path / f"r.csv.{ending}", "wt", threads=0) as file:
        file.write(CSV)
    packed = path.read_bytes()
    assert read(path) == read(save(packed)) == read(save(CSV, path.name)) == ROWS
    for damaged in (packed[:-9], packed[:12] + bytes(9) + packed[21:-1]):
        with pytest.raises(OrdrecError):
            read(save(damaged))


@pytest.mark.parametrize("user", ["BZh", "BZh91AYx"])
def test_an_id_may_begin_as_bzip2_does(save, user):
    assert load_ratings(save(f"{user},a,1\n{user},b,2\n"), split="none").users.ids[0] == user


def test_a_zip_of_one_table(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "r.zip", "w") as archive:
        for name in ("x/r.csv", "__MACOSX/x/._r.csv", "README.txt"):
            archive.writestr(name, CSV)
    assert read(path) == ROWS
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("more.csv", CSV)
    with pytest.raises(OrdrecError, match=r"2 files, r\.csv, more\.csv"):
        read(path)


def test_matrix_market(save):
    buffer = io.BytesIO()
    scipy.io.mmwrite(buffer, scipy.sparse.coo_array([[4.0, 0, 2], [0, 5, 0]]), comment='a "b\nc')
    text = buffer.getvalue()
    expected = [("1", "1", 4), ("1", "3", 2), ("2", "2", 5)]
    assert read(save(text)) == read(save(gzip.compress(text))) == expected
    with pytest.raises(OrdrecError, match="announces 3 entries, but 2"):
        read(save(text[: text.rindex(b"2 2")]))
    for old, new in (("general", "symmetric"), ("real", "complex"), ("coordinate", "array")):
        with pytest.raises(OrdrecError, match=f"of the kind '.*{new}"):
            read(save(text.decode().replace(old, new)))


def test_workbooks(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "r.xlsx"
    book.active["A1"] = "Read me"
    sheet = book.create_sheet("2020")
    days = datetime.datetime(2020, 3, 4, 13), datetime.date(2020, 3, 4)
    header = ["User", "Item", "Rating", "Date"]
    for row in ([], ["Ours"], header, [1000010, "007", 4, days[0]], [], [1000010, 8, 2, days[1]]):
        sheet.append([None, *row])
    items = book.create_sheet("Items")
    for row in (["item", "title"], [8, "Up,\nup"], ["007", '12" lp']):
        items.append(row)
    book.save(path)
    assert read(path) == [("1000010", "007", 4), ("1000010", "8", 2)]
    data = load_ratings(path, split="latest:0,1", items=path)
    assert data.items.ids[data.splits["test"].items[0]] == "007"
    assert list(data.item_table.columns) == ["title"]
    sheet["D6"] = "x"
    book.save(path)
    with pytest.raises(OrdrecError, match=r"'2020'\), row 6"):
        read(path)
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(OrdrecError, match="which sheet"):
        read(path)


@pytest.mark.parametrize("partitions", [["item"], ["rating", "user"]])
def test_a_folder_of_parquet_parts(tmp_path, partitions):
    FRAME.to_parquet(folder := tmp_path / "user=me" / "r", partition_cols=partitions)
    (folder / "_temporary").mkdir()
    for name in ("_SUCCESS", ".part-0.parquet.crc", "_temporary/part-0.parquet"):
        (folder / name).write_text("x")
    assert read(folder) == ROWS


def test_float_ids_in_parquet_stay_exact(tmp_path):
    ids = {"user": np.float32([1000010, 2**24 - 1]), "item": [1e15, 0.5], "rating": [1, 2]}
    pd.DataFrame(ids).to_parquet(path := tmp_path / "r.parquet")
    assert read(path) == [("1000010", str(10**15), 1), (str(2**24 - 1), "0.5", 2)]


@pytest.mark.parametrize(
    "content",
    [
        SHEET.to_csv().replace("\n", "\n  \n,,,\n"),
        "Our survey,,,\n\n" + SHEET.to_csv(na_rep="NA", index_label=""),
        SHEET.to_csv(sep=";", decimal=","),
        '"a" "b" "c"\n"u1" 4 2 NA\n"u2" 5 NA NA\n"u3" NA NA 1\n',
    ],
)
def test_wide_files(save, content):
    assert read(save(content), wide=True) == ROWS
    with pytest.raises(OrdrecError, match=r"users by items.*`wide=True`"):
        read(save(content))


def test_wide_tables_in_memory_and_in_parquet(tmp_path):
    SHEET.to_parquet(path := tmp_path / "r.parquet")
    for table in (SHEET, SHEET.reset_index(), SHEET.rename_axis(None), path):
        assert read(table, wide=True) == ROWS
    assert read(np.array([[1, np.nan], [np.nan, 2]]), wide=True) == [("0", "0", 1), ("1", "1", 2)]
    with pytest.raises(OrdrecError, match="`wide=True`"):
        read(SHEET)


def test_wide_goes_with_missing_and_with_an_ordinary_test_table(save):
    coded = SHEET.fillna(99)
    for table in (coded, save(coded.to_csv())):
        assert read(table, wide=True, missing=[99]) == ROWS
    test = save("user,item,rating\nu3,a,2\n", "test.csv")
    assert len(load_ratings(SHEET, wide=True, test=test, split="none").splits["test"]) == 1


def test_mistakes_in_wide_files(save, caplog):
    read(save("id,a,Mean\n1,4,4\n2,2,2\nTotal,6,6\n"), wide=True)
    assert "row 'Total'" in caplog.text
    assert "column 'Mean'" in caplog.text
    with pytest.raises(OrdrecError, match="line 3, column '20': the rating 'x'"):
        read(save("id,10,20\n1,4,\n2,5,x\n"), wide=True)
    with pytest.raises(OrdrecError, match="name each item once"):
        read(save("1,4,4\n2,5,3\n"), wide=True)
    with pytest.raises(OrdrecError, match="user=none"):
        read(path := save("a,b\n4,\n4,2\n"), wide=True)
    assert read(path, wide=True, columns="user=none")[-1] == ("2", "b", 2)


def test_a_wide_table_cannot_hold_scores(save):
    with pytest.raises(OrdrecError, match="cannot hold the scores"):
        next(read_pairs(save("user,a,b\nann,1,2\n"), ReadOptions(wide=True), scored=True))
