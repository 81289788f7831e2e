"""The kernels of ext/rankers against the same sums in plain NumPy."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from ordrec_cli import _kernels
from ordrec_cli.data.events import Events
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.rankers.base import Exclusions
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


def case(users=12, most=8, narrowed=False):
    """The arguments of `find_candidates`. All numbers are in eighths, so that sums are exact."""
    random, (events, _) = np.random.default_rng(1), log(users, most)

    def eighths(*shape):
        return (random.integers(4, size=shape) / 8).astype(np.float32)

    def pairs(share):
        who, what = np.nonzero(random.random((users, ITEMS)) < share)
        return Ratings.group(who, what, 0 * who, users)

    near = np.array([random.permutation(ITEMS)[:5] for _ in range(ITEMS)], np.int32)
    near[np.arange(5) >= random.integers(6, size=(ITEMS, 1))] = -1
    prior = eighths(ITEMS)
    return SimpleNamespace(
        history=events,
        plain=eighths(len(events), 2),
        views=eighths(len(events), 3),
        own=eighths(len(events), 2),
        neighbours=near,
        links=(eighths(ITEMS, 5, 4).view(np.uint32) >> 16).astype(np.uint16),
        mix=MIX,
        prior=prior,
        by_prior=np.argsort(-prior, kind="stable").astype(np.int32),
        exclusions=Exclusions(
            random.random(ITEMS) < 0.8, pairs(0.2), pairs(0.3) if narrowed else None
        ),
    )


def plain_candidates(given, count):
    events, dense = given.history, np.zeros((ITEMS, ITEMS, 4))
    rows, slots = np.nonzero(given.neighbours >= 0)
    dense[rows, given.neighbours[rows, slots]] = as_floats(given.links[rows, slots])
    whose, what = np.eye(events.user_count)[events.users], np.eye(ITEMS)[events.items]
    linked = dense[events.items] * (given.plain[:, 0] > 0)[:, None, None]
    totals = given.prior + whose.T @ (
        given.plain[:, :1] * (linked @ MIX) + given.plain[:, 1:] * what
    )
    links = np.einsum("eu,ev,eil->uvli", whose, given.views, linked).reshape(len(totals), -1, ITEMS)
    own = np.einsum("eu,es,ei->usi", whose, given.own, what)
    signals = np.concatenate([totals[:, None], links, own], axis=1)
    given.exclusions.apply(totals)
    items = np.argsort(-totals, kind="stable")[:, :count]
    real = np.isfinite(np.take_along_axis(totals, items, 1))
    return np.where(real, items, -1), np.take_along_axis(signals, items[:, None], 2) * real[:, None]


@pytest.mark.parametrize("narrowed", [False, True])
@pytest.mark.parametrize("count", [1, 6, ITEMS])
def test_the_candidates_are_the_best_allowed_items_and_ties_go_to_the_earlier(count, narrowed):
    given = case(narrowed=narrowed)
    found = _kernels.active.find_candidates(*vars(given).values(), count, 1)
    assert_equal(found, plain_candidates(given, count))


def product_case(users, width):
    random, aligned = np.random.default_rng(2), _kernels.active.aligned_zeros
    items = random.integers(ITEMS, size=(users, 9), dtype=np.int32)
    items[np.arange(9) >= random.integers(10, size=(users, 1))] = -1
    table, vectors = aligned(ITEMS, width), aligned(3 * users, width)
    for rows in (table, vectors):
        rows[:, :width] = random.standard_normal((len(rows), width))
    return items, table, vectors.reshape(users, 3, table.shape[1])


@pytest.mark.parametrize("users", [0, 20])
@pytest.mark.parametrize("width", [0, 1, 16, 17, 70])
def test_the_products_are_those_of_each_vector_with_each_candidate(users, width):
    items, table, vectors = product_case(users, width)
    wanted = np.einsum("uvk,uck->uvc", vectors, table[items]) * (items >= 0)[:, None]
    assert_allclose(_kernels.active.candidate_products(items, table, vectors, 1), wanted, atol=1e-5)


@pytest.mark.parametrize("build", _kernels.available())
def test_every_build_gives_the_same_on_any_threads(monkeypatch, build):
    """The inputs are large enough to be shared out, and their sums are rounded."""
    (events, weights), given, factors = log(3000, 60), case(3000, 40), product_case(2000, 40)
    given.plain, given.views, given.own = given.plain / 3, given.views / 7, given.own / 11

    def results(kernels, threads):
        monkeypatch.setattr(neighbours, "kernels", kernels)
        return [
            *neighbours.find_neighbours(events, weights, 1 / events.repeats, ITEMS, True, threads),
            *kernels.find_candidates(*vars(given).values(), 9, threads),
            kernels.candidate_products(*factors, threads),
        ]

    alone, wanted = results(_kernels.load(build), 1), results(_kernels.active, 1)
    assert_equal(results(_kernels.load(build), 3), alone)
    assert_equal(alone[:-1], wanted[:-1])
    # The baseline has no fused multiply-add, so it rounds its products once more.
    assert_allclose(alone[-1], wanted[-1], rtol=0, atol=1e-5 * (build == "baseline"))


@pytest.mark.parametrize("width", [0, 5, 40])
def test_the_sums_over_a_history_are_a_sparse_product(width):
    events, random = log(3000, 60)[0], np.random.default_rng(0)
    table, weights = (
        _kernels.active.aligned_zeros(ITEMS, width),
        random.random((len(events), 3), "f4"),
    )
    table[:] = random.normal(size=table.shape)
    wanted = np.zeros((events.user_count, 3, table.shape[1]))
    np.add.at(wanted, events.users, weights[:, :, None] * table[events.items, None])
    found = _kernels.active.history_sums(events, weights, table, 1)
    assert_allclose(found, wanted, atol=1e-4)
    assert_equal(_kernels.active.history_sums(events, weights, table, 3), found)
