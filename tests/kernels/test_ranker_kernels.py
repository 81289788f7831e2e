"""The kernels of ext/rankers against the same sums in plain NumPy."""

from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from ordrec_cli import _kernels
from ordrec_cli.data.columns import RatingColumns
from ordrec_cli.data.events import Events
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.rankers.blend import neighbours
from ordrec_cli.rankers.blend.neighbours import MIX, as_floats

ITEMS = 40
BFLOAT = 2**-8  # its relative precision


def log(users, most, items=ITEMS):
    """With repeats. User 0 and the last item have no events."""
    random = np.random.default_rng(0)
    who = np.repeat(np.arange(1, users), random.integers(1, most, users - 1))
    zeros = np.zeros(len(who), np.uint8)
    events = Events.group(
        who, users, random.integers(items - 1, size=len(who), dtype="i4"), *[zeros] * 2
    )
    return events, random.uniform(0.5, 2, len(who)).astype(np.float32)


def plain_links(events, weights, ordered, window):
    """[item, item, link], as the docstring of neighbours.py has them."""
    links, having = np.zeros((ITEMS, ITEMS, 4)), np.zeros(ITEMS)
    for user in range(events.user_count):
        items, own = events.items[events.users == user], weights[events.users == user]
        having[np.unique(items)] += 1
        first, second = np.nonzero(items[:, None] != items)
        k, repeats = second - first, np.bincount(items, minlength=ITEMS)[items]
        terms = [
            ordered * 0.6 ** (k - 1.0) * (k >= 1) * (k <= 6),
            ordered * 0.6 ** (-k - 1.0) * (k <= -1) * (k >= -6),
            ordered * 0.93 ** (abs(k) - 1.0) * (abs(k) <= 30) * np.where(k > 0, 1, 0.5),
            (abs(k) <= window)
            / repeats[first]
            / repeats[second]
            / min(len(set(items)), window) ** 0.5,
        ]
        np.add.at(links, (items[first], items[second]), (terms * own[first] * own[second]).T)
    return links / np.sqrt(np.outer(having + 5, having + 5))[:, :, None]


@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize(("kept", "window"), [(ITEMS, 250), (7, 250), (1, 31)])
def test_each_item_keeps_its_strongest_links(monkeypatch, ordered, kept, window):
    monkeypatch.setattr(neighbours, "NEIGHBOURS", (kept, kept))
    monkeypatch.setattr(neighbours, "WINDOW", (window, window))
    events, weights = log(users=9, most=90)
    wanted = plain_links(events, weights, ordered, window)
    found, links = neighbours.find_neighbours(
        events, weights, 1 / events.repeats, ITEMS, ordered, 1
    )
    rows, real = np.arange(ITEMS)[:, None], found >= 0
    assert_allclose(as_floats(links), wanted[rows, found] * real[:, :, None], BFLOAT)
    strengths = wanted @ MIX
    assert_allclose(strengths[rows, found] * real, -np.sort(-strengths)[:, :kept], 1e-5)
    assert real.sum(axis=1).tolist() == np.count_nonzero(strengths, axis=1).clip(0, kept).tolist()
    assert all(len(set(row[row >= 0])) == np.sum(row >= 0) for row in found)


@pytest.mark.parametrize("build", _kernels.available())
def test_every_build_finds_the_same_neighbours_on_any_threads(monkeypatch, build):
    events, weights = log(3000, 60)
    wanted = neighbours.find_neighbours(events, weights, 1 / events.repeats, ITEMS, True, 1)
    monkeypatch.setattr(neighbours, "kernels", _kernels.load(build))
    found = neighbours.find_neighbours(events, weights, 1 / events.repeats, ITEMS, True, 3)
    assert_equal(found, wanted)


def timed_splits(users, kind):
    """Three splits of distinct pairs, whose times often tie."""
    random = np.random.default_rng(0)
    who, what = np.nonzero(random.random((users, ITEMS)) < np.linspace(0, 1, users)[:, None])
    times = random.choice([0, 1, 2, 1.7e9, 1.7e9 + 1], len(who)).astype(kind)
    parts, levels = random.integers(3, size=len(who)), random.integers(5, size=len(who))
    return [
        Ratings.group(who[own], what[own], levels[own], users, RatingColumns(times[own]))
        for own in (parts == part for part in range(3))
    ]


@pytest.mark.parametrize("kind", [np.float64, np.uint32])
def test_a_history_holds_the_users_ratings_of_all_splits_by_time(kind):
    splits, users = timed_splits(30, kind), np.array([29, -1, 0, 7, 29])
    found = Events.of_splits(splits, users)
    wanted = reduce(Ratings.joined, splits).of_users(users)
    by_item = np.argsort(found.pair_keys())
    assert_equal(found.offsets, wanted.offsets)
    assert_equal(
        [found.items[by_item], found.levels[by_item], found.times[by_item]],
        [wanted.items, wanted.levels, wanted.columns.times],
    )
    assert (np.diff(found.times)[np.diff(found.users) == 0] >= 0).all()
    # The order of ties is not that of the items, and does not depend on the splits.
    ties = (np.diff(found.times) == 0) & (np.diff(found.users) == 0)
    assert 0.25 < np.mean(np.diff(found.items)[ties] > 0) < 0.75
    assert_equal(Events.of_ratings(wanted).items, found.items)


def test_a_rating_with_no_time_yet_leaves_the_earlier_ones_in_order():
    times = RatingColumns(np.array([5, np.inf, 3, np.nan, 4, -1, 2, 1]))
    ratings = Ratings(np.array([0, 8]), np.arange(8, dtype="i4"), np.zeros(8, "u1"), times)
    assert Events.of_ratings(ratings).items.tolist() == [5, 3, 7, 6, 2, 4, 0, 1]
