"""The public Dataset."""

import doctest
from dataclasses import replace

import numpy as np
import pytest
from planted import table_with_columns

import ordrec_cli
from ordrec_cli.api import dataset
from ordrec_cli.data.splits import parse_split
from ordrec_cli.data.splitting import split_table

TABLE = table_with_columns()
DATA = dataset.public(split_table(TABLE, parse_split("random:0.2,0.2")))


def test_the_examples_run():
    failed, attempted = doctest.testmod(dataset)
    assert failed == 0 < attempted


def test_columns_come_back_in_the_order_of_the_source():
    columns = DATA.to_columns()
    assert list(columns) == ["user", "item", "rating", "time", "device", "price", "split"]
    assert columns["user"].tolist() == [TABLE.user_ids.ids[user] for user in TABLE.users]
    assert (columns["rating"] == TABLE.levels + 1).all()
    assert (columns["time"] == TABLE.columns.times).all()
    assert set(columns["device"]) == {"phone", "tv", None}
    test = {name: array[columns["split"] == "test"] for name, array in columns.items()}
    np.testing.assert_equal(DATA.to_columns("test"), test)
    with pytest.raises(ordrec_cli.OrdrecError, match="one of train"):
        DATA.to_columns("dev")


def test_side_tables_come_back():
    assert {name: array.tolist() for name, array in DATA.item_columns().items()} == {
        "item": ["i3", "i1", "unrated"],
        "title": ["Up (2009)", "Amélie (2001)", None],
        "genres": ["Comedy", "Comedy|Drama", "Comedy"],
    }
    assert DATA.user_columns()["age"].tolist() == [31]


def test_a_context_column_never_hides_another():
    context = dict.fromkeys(["split", "split_"], TABLE.columns.context["price"])
    table = replace(TABLE, columns=replace(TABLE.columns, context=context))
    columns = dataset.public(split_table(table, parse_split("none"))).to_columns()
    assert list(columns)[4:] == ["split__", "split_", "split"]


def test_what_is_made_from_a_dataset_is_one_too(tmp_path):
    DATA.save(tmp_path / "data.h5")
    loaded = ordrec_cli.load_ratings(tmp_path / "data.h5")
    assert loaded.fingerprint == DATA.fingerprint
    for data in (loaded, DATA.sample(3, 0), DATA.split("time:0.1,0.1", min_ratings=(2, 2))):
        assert type(data) is ordrec_cli.Dataset


def test_reprs_are_short():
    assert repr(DATA.users) == "<IdMap of 30 ids: 007, éva, u0, ..., u27>"
    assert repr(DATA.scale) == "<Scale of 5 levels: 1 < 2 < 3 < 4 < 5>"
    assert repr(DATA.item_table) == "<SideTable of 3 ids: title (label), genres (list)>"
    assert repr(DATA.train) == f"<Ratings: {len(DATA.train)} ratings by 30 users>"
    assert repr(DATA).endswith("with times, context, user table, item table>")
    assert [name for name in dir(DATA) if name.startswith("_")] == []
