"""Columns as categories."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ordrec_cli.data.columns import MISSING, Column, SideTable
from ordrec_cli.data.ids import IdMap
from ordrec_cli.models.features.attributes import BINS, Attribute, attributes_of, encode


def texts(cells, kind="category"):
    distinct = tuple(dict.fromkeys(filter(None, cells)))
    codes = [distinct.index(cell) if cell else MISSING for cell in cells]
    return Column(kind, np.array(codes, np.int32), distinct)


def numbers(cells):
    return Column("number", np.array(cells, float))


def dense(column):
    return Attribute.of("x", column).encode(column).toarray()


def test_a_category_in_one_row_or_an_empty_cell_is_in_none():
    found = dense(texts(["a", "b", "a", None, "b", "c"]))
    assert found.tolist() == [[1, 0], [0, 1], [1, 0], [0, 0], [0, 1], [0, 0]]


def test_a_list_has_unit_length():
    found = dense(texts(["a|b", "b", "a|rare", None], "list"))
    assert_allclose(found, [[0.5**0.5, 0.5**0.5], [0, 1], [1, 0], [0, 0]])


def test_few_numbers_are_each_a_category_and_so_is_an_empty_cell():
    assert dense(numbers([7, 1, 2, np.nan, 1])).argmax(axis=1).tolist() == [2, 0, 1, 3, 0]


def test_many_numbers_fall_in_rising_bins_of_about_equal_size():
    codes = dense(numbers(np.linspace(0, 9, 1000) ** 3)).argmax(axis=1)
    assert (np.diff(codes) >= 0).all()
    assert len(set(codes)) == BINS
    assert np.bincount(codes).max() < 60


def test_a_common_number_leaves_bins_for_the_others():
    codes = dense(numbers([0] * 4800 + [*range(1, 201)])).argmax(axis=1)
    assert np.bincount(codes[4800:]).max() <= 20


def test_infinite_numbers_join_the_outer_bins():
    assert dense(numbers([-np.inf, 1, 2, np.inf])).argmax(axis=1).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("kind", ["label", "category", "list"])
def test_titles_give_their_years_whatever_the_column_is_called(kind):
    column = texts(["A (1990)", "B (2001) (1968) ", "C [1990]", "D (1968–1972)", "1984"], kind)
    assert Attribute.of("x", column).title == "year in x"
    assert dense(column).argmax(axis=1).tolist() == [1, 0, 1, 0, 2]


@pytest.mark.parametrize(
    "column",
    [
        numbers([3, 3, 3]),
        numbers([np.nan] * 3),
        texts(["a"] * 3),
        texts(["a", "b", "c"]),
        texts([None] * 3),
        texts(["no", "year", "here"], "label"),
    ],
)
def test_a_column_that_teaches_nothing_is_dropped(column):
    assert Attribute.of("x", column) is None


def test_only_rated_ids_teach_and_a_column_of_years_replaces_the_titles():
    columns = {
        "title": texts(["A (1990)", "B (1991)", "C (1992)", "D (1993)"], "label"),
        "Year": numbers([1990, 1991, 1992, 1993]),
        "stocked": texts(["yes", "yes", "no", "no"]),
    }
    table, ids = SideTable(IdMap("abcd"), columns), IdMap("cbaz")
    found = attributes_of(table, ids, np.array([0, 1, 1, 1]))
    assert found == (Attribute("Year", "number", edges=(1990.5,)),)
    assert attributes_of(table, IdMap("xy"), np.ones(2)) == ()


def test_a_later_table_may_lack_ids_and_columns_or_have_other_kinds():
    attributes = [
        Attribute("zone", "category", ("7", "x")),
        Attribute("size", "number", edges=(5.0,)),
        Attribute("tags", "list", ("p", "q")),
    ]
    table = SideTable(IdMap("ab"), {"zone": numbers([7, 8]), "size": texts(["9", "big"])})
    zone, size, tags = (one.toarray().tolist() for one in encode(attributes, table, "bza").matrices)
    assert zone == [[0, 0], [0, 0], [1, 0]]
    assert size == [[0, 0, 1], [0, 0, 0], [0, 1, 0]]
    assert tags == [[0, 0]] * 3


@pytest.mark.parametrize("table", [None, SideTable(IdMap([]), {"size": numbers([])})])
@pytest.mark.parametrize("ids", ["", "ab"])
def test_without_a_table_every_id_is_in_no_category(table, ids):
    attributes = [Attribute("size", "number", edges=(5.0,)), Attribute("tags", "list", ("p",))]
    found = encode(attributes, table, ids).matrices
    assert [(one.shape, one.nnz) for one in found] == [((len(ids), 3), 0), ((len(ids), 1), 0)]
