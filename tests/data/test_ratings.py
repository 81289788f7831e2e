"""Ratings in memory, scales and id maps."""

import numpy as np
import pytest
from planted import planted_data, ratings_of, rows_of, scrambled

from ordrec_cli.data import arrays
from ordrec_cli.data import ratings as ratings_module
from ordrec_cli.data.ids import MAX_IDS, UNKNOWN, IdMap
from ordrec_cli.data.ratings import Ratings, sort_pairs
from ordrec_cli.data.scale import Scale
from ordrec_cli.errors import OrdrecError

ROWS = [(3, 1, 0), (1, 7, 4), (3, 0, 2), (1, 2, 1)]


@pytest.fixture(params=[3, 1000])
def any_chunk(request, monkeypatch):
    monkeypatch.setattr(ratings_module, "CHUNK", request.param)
    monkeypatch.setattr(arrays, "CHUNK", request.param)
    monkeypatch.setattr(arrays, "CACHED", request.param)


def test_group_sorts_by_user_then_item(any_chunk):
    ratings = ratings_of(ROWS, user_count=5)
    assert rows_of(ratings) == sorted(ROWS)
    assert ratings.offsets.tolist() == [0, 0, 2, 2, 4, 4]
    assert ratings.level_counts(6).tolist() == [1, 1, 1, 0, 1, 0]
    assert ratings.item_counts(8).tolist() == [1, 1, 1, 0, 0, 0, 0, 1]


def test_group_keeps_the_largest_item_and_level():
    rows = [(0, MAX_IDS - 1, 100), (1, 0, 0)]
    assert rows_of(ratings_of(rows)) == rows


@pytest.mark.parametrize("user_count", [2**4 - 1, 2**4, 2**5])
def test_pairs_are_sorted_whether_or_not_their_keys_fit_64_bits(user_count):
    users, items = np.array([user_count - 1, 0, user_count - 1]), np.array([MAX_IDS - 1, 5, 2])
    values = np.array([2**32 - 1, 0, 7], np.uint32)
    offsets, items, values = sort_pairs(users, items, user_count, values)
    assert offsets.tolist() == [0, *[1] * (user_count - 1), 3]
    assert (items.tolist(), values.tolist()) == ([5, 2, MAX_IDS - 1], [0, 7, 2**32 - 1])


def test_sorting_notices_a_pair_that_is_there_twice():
    assert sort_pairs(np.array([1, 0]), np.array([5, 5]), 2)[2].tolist() == [1, 0]
    with pytest.raises(AssertionError, match="twice"):
        sort_pairs(np.array([1, 0, 1]), np.array([5, 5, 5]), 2)


@pytest.mark.parametrize("first", [[], [(1, 5, 3), (2, 0, 0)], [(0, 0, 1), (4, 1, 1)]])
@pytest.mark.parametrize("second", [[], ROWS])
def test_joined_holds_both_in_order(first, second, any_chunk):
    joined = ratings_of(first, 5).joined(ratings_of(second, 5))
    assert rows_of(joined) == sorted(first + second)
    assert joined.user_count == 5


def test_of_users_renumbers_them():
    chosen = ratings_of(ROWS).of_users(np.array([3, 0, 1]))
    assert rows_of(chosen) == [(0, 0, 2), (0, 1, 0), (2, 2, 1), (2, 7, 4)]


def test_empty_ratings_still_have_users():
    assert Ratings.empty(3).counts.tolist() == [0, 0, 0]


def test_a_numeric_scale_counts_its_values():
    scale = Scale.of_numbers([-0.0, 0.5, 10])
    assert (scale.labels, scale.numeric) == (("0", "0.5", "10"), True)
    assert scale.points.tolist() == [0, 0.5, 10]


def test_a_named_scale_counts_positions():
    scale = Scale(("bad", "fair", "good"))
    assert (scale.numeric, scale.points.tolist()) == (False, [1, 2, 3])


@pytest.mark.parametrize(
    ("numbers", "message"),
    [
        ([1], "at least two"),
        (range(102), "at most 101"),
        ([1, 1], "twice"),
        ([2, 1], "rising"),
        ([1, np.inf], "rising"),
    ],
)
def test_bad_scales_are_refused(numbers, message):
    with pytest.raises(OrdrecError, match=message):
        Scale.of_numbers(numbers)


def test_ids_are_compared_as_text():
    ids = IdMap(["196", "007", "ann"])
    assert ids.numbers([196, "ann", 7, "007"]).tolist() == [0, 2, UNKNOWN, 1]
    assert ids == IdMap(["196", "007", "ann"]) != IdMap(["007", "196", "ann"])


@pytest.mark.parametrize("split", ["train", "validation", "test"])
def test_the_fingerprint_covers_every_split(split):
    data = planted_data()
    assert planted_data().fingerprint == data.fingerprint != scrambled(data, split).fingerprint
