"""Attributes of users and items, and the context of ratings."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from test_netflix import WHOLE, write

from ordrec_cli import OrdrecError, load_ratings
from ordrec_cli.cli import main
from ordrec_cli.experiment.cache import RunCache
from ordrec_cli.experiment.config import load_experiment
from ordrec_cli.experiment.datasets import obtain
from ordrec_cli.io.readers.side_tables import read_side_table

RATINGS = {"userId": ["a", "a", "b"], "movieId": [1, 2, 1], "rating": [5, 3, 4]}
HEADER = "movieId,title,genres\n"
CLEAN = HEADER + '2,"Up, Up (1999)",Comedy|Drama\n1,1984,\n30,Heat,Drama\n'
FILMS = {
    "item": ["2", "1", "30"],
    "title": ["Up, Up (1999)", "1984", "Heat"],
    "genres": ["Comedy|Drama", None, "Drama"],
}
SPELLINGS = {
    "clean": CLEAN,
    "no header": CLEAN.removeprefix(HEADER),
    "movielens 1m": "2::Up, Up (1999)::Comedy|Drama\n1::1984::\n30::Heat::Drama\n",
    "another id name": CLEAN.replace("movieId", "film"),
    "id last": "title;genres;MOVIE_ID\nUp, Up (1999);Comedy | Drama;2\n1984;;1\nHeat;Drama;30\n",
    "title and empty rows": "Our films,,\n\n" + CLEAN.replace("\n", "\r\n,,\r\n"),
    "repeats that agree": CLEAN + "30,Heat,Drama\n2,,Comedy|Drama\n",
}


def plain(columns):
    return {name: cells.tolist() for name, cells in columns.items()}


@pytest.fixture
def with_items(tmp_path):
    def read(content, ratings=RATINGS, **options):
        (path := tmp_path / "films.csv").write_bytes(content.encode())
        return load_ratings(ratings, items=path, split="none", **options)

    return read


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_table(with_items, spelling):
    data = with_items(SPELLINGS[spelling])
    assert plain(data.item_columns()) == FILMS
    assert [column.kind for column in data.item_table.columns.values()] == ["label", "list"]
    assert "has 2 of the 2 rated items, and 1 without ratings" in "".join(data.origin.summary)


def test_a_first_row_of_words_is_data_if_it_holds_a_rated_id(tmp_path):
    for header in ("", "who,land\n"):
        (path := tmp_path / "users.csv").write_text(f"{header}a,Peru\nb,Chad\n")
        assert load_ratings(RATINGS, users=path, split="none").user_table.ids.ids == ["a", "b"]


def test_a_frames_named_index_is_its_id():
    films = pd.DataFrame(FILMS).set_index("item")
    assert plain(load_ratings(RATINGS, items=films, split="none").item_columns()) == FILMS


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["1.5", "NA", "-2"], "number", [1.5, np.nan, -2]),
        ([1999, None, 0], "number", [1999, np.nan, 0]),
        (np.array([0.1, np.nan, 2]), "number", [0.1, np.nan, 2]),
        (["02139", "94110", ""], "category", ["02139", "94110", None]),
        (np.array([2**53 + 1, 1, 1]), "category", [str(2**53 + 1), "1", "1"]),
        (pd.Categorical([2, 4, 2]), "category", ["2", "4", "2"]),
        (["1", "NA", "many"], "category", ["1", "NA", "many"]),
        ([["a", "b", "a"], [], ["b"]], "list", ["a|b", None, "b"]),
    ],
)
def test_kinds(cells, kind, expected):
    column = read_side_table({"id": [1, 2, 3], "x": cells}, "user")[0].columns["x"]
    assert column.kind == kind
    np.testing.assert_equal(column.cells().tolist(), expected)


def test_the_cell_that_spoils_a_column_of_numbers_is_named():
    _, summary = read_side_table({"id": [1, 2, 3], "cost": ["7", "ask", "9"]}, "item")
    assert "'cost' is a category (3 values, not numbers because of 'ask')" in summary[-1]


def test_columns_of_the_ratings_join_the_side_table_and_change_no_rating(with_items):
    wide = RATINGS | {"year": [None, 1999, 1984], "age": [7, 7, 9], "via": ["tv", "", "web"]}
    data = with_items(CLEAN, wide, item_columns="year", user_columns=["AGE"], context="via")
    np.testing.assert_equal(plain(data.item_columns()), FILMS | {"year": [1999, 1984, np.nan]})
    assert plain(data.user_columns()) == {"user": ["a", "b"], "age": [7, 9]}
    assert data.to_columns()["via"].tolist() == ["tv", None, "web"]
    assert "Context: 'via' is a category (2 values, 1 empty)." in data.origin.summary
    assert data.fingerprint == load_ratings(RATINGS, split="none").fingerprint


def test_context_has_one_kind_across_the_parts():
    test = {"userId": ["b"], "movieId": [2], "rating": [1], "via": ["tv"]}
    data = load_ratings(RATINGS | {"via": [1, 2, 1]}, test=test, context="via", split="none")
    assert data.to_columns()["via"].tolist() == ["1", "2", "1", "tv"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN + "30,Cold,Drama\n", {}, "line 5: item '30' has 'Cold' .* 'Heat' in .*line 4"),
        (HEADER + "01,A,B\n", {}, "No id in `items` .* '1' is not '01'"),
        (CLEAN + "4,Up, Up,Drama\n", {}, "line 5: .* too many fields"),
        (CLEAN + ",Up,Drama\n", {}, "line 5: the item is empty"),
        (HEADER, {}, "holds no items"),
        ("id,a,a\n1,2,3\n", {}, "2 columns named 'a'"),
        (CLEAN, {"item_columns": "title"}, "Both `items` and `item_columns`"),
        (CLEAN, {"user_columns": "title"}, "row 2: user 'a' has 'B' .* 'A' in .*row 1.*`context`"),
        (CLEAN, {"context": "rating"}, "`context` names .* the rating"),
        (CLEAN, {"context": "device"}, "no column 'device'.*`context`"),
    ],
)
def test_mistakes_are_named(with_items, content, options, message):
    with pytest.raises(OrdrecError, match=message):
        with_items(content, RATINGS | {"title": ["A", "B", "A"]}, **options)


TITLES = '1,2003,Léon, or not\n2,NULL,"Heat\n3,1999,Unrated\n'.encode("latin-1")


@pytest.mark.parametrize("name", ["dump/movie_titles.txt", "apart/movie_titles.csv"])
def test_netflix_keeps_its_titles_and_dates(tmp_path, name):
    write(tmp_path, {name: TITLES})
    items = tmp_path / name if name.startswith("apart") else None
    data = load_ratings(write(tmp_path / "dump", WHOLE), items=items)
    films = plain(data.item_columns())
    assert films["title"] == ["Léon, or not", '"Heat', "Unrated"]
    np.testing.assert_equal(films["year"], [2003, np.nan, 1999])
    times = data.train.columns.times
    assert times.dtype == np.uint32
    assert times.astype("M8[s]").astype(str).tolist() == [
        "2004-03-19T00:00:00",
        "2003-05-06T00:00:00",
    ]


def test_damaged_titles_do_not_stop_a_dump(tmp_path):
    data = load_ratings(write(tmp_path, WHOLE | {"movie_titles.txt": TITLES + b"4,19"}))
    assert data.item_table is None
    assert "movie_titles.txt, line 4" in data.origin.summary[1]


def test_train_takes_side_tables_only_with_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"films.csv": CLEAN}))
    pd.DataFrame(RATINGS).to_csv("r.csv", index=False)
    options = ["--items", "films.csv", "--epochs", "1", "--threads", "1"]
    assert CliRunner().invoke(main, ["train", "r.csv", *options]).exit_code == 0
    assert plain(load_ratings("r.csv.data.h5").item_columns()) == FILMS
    assert (
        "takes no --items" in CliRunner().invoke(main, ["train", "r.csv.data.h5", *options]).stderr
    )


def test_a_config_names_a_side_table_beside_it_and_sees_it_change(tmp_path):
    pd.DataFrame(RATINGS).to_csv(tmp_path / "r.csv", index=False)
    write(tmp_path, {"films.csv": CLEAN, "e.yaml": "data: {items: films.csv, split: none}"})
    experiment, cache = load_experiment(tmp_path / "e.yaml"), RunCache.inside(tmp_path / "out")
    for content, count in ((CLEAN, 3), (CLEAN + "4,Alien,Horror\n", 4)):
        write(tmp_path, {"films.csv": content})
        converted = obtain(experiment, tmp_path / "r.csv", cache)
        assert len(load_ratings(converted.path).item_table.ids) == count
