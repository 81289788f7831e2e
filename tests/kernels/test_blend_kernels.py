"""The blend's candidates, signals and scores against the same sums in plain NumPy."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from ordrec_cli import _kernels
from ordrec_cli.data.events import Events
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.rankers.base import Exclusions
from ordrec_cli.rankers.blend import network, signals
from ordrec_cli.rankers.blend.neighbours import MIX, as_floats
from ordrec_cli.rankers.blend.settings import BlendSettings
from ordrec_cli.rankers.blend.statistics import statistic_count

ITEMS, NEIGHBOURS, BUDGET = 70, 9, 40
SETTINGS = [
    BlendSettings(liked=3, kinds=(0, 1, 2, 3, 4), ordered=True, repeats=True),
    BlendSettings(liked=3, kinds=(0, 0, 1, 2, 2), ordered=False, repeats=False),
    BlendSettings(liked=0, kinds=(0, 0, 0, 0, 0), ordered=True, repeats=False),
]


class Block(SimpleNamespace):
    """As much of `Users` as the signals read."""

    def __len__(self):
        return self.events.user_count

    def liking(self, rows, items):
        return (1 + (rows + items) % 7) / 8


def case(settings, users=12, narrowed=False, threads=1):
    """User 0 has no events, and user 1 more than have links."""
    random = np.random.default_rng(1)

    def pairs(share):
        who, what = np.nonzero(random.random((users, ITEMS)) < share)
        return Ratings.group(who, what, 0 * who, users)

    who = np.repeat(np.arange(1, users), [520, *random.integers(1, 30, users - 2)])
    items, levels = (random.integers(n, size=len(who)) for n in (ITEMS, 5))
    times, amounts = random.integers(8, size=len(who)), random.uniform(1, 4, len(who))
    columns = items.astype("i4"), levels.astype("u1"), 0 * who, times, amounts.astype("f4")
    near = np.array([random.permutation(ITEMS)[:NEIGHBOURS] for _ in range(ITEMS)], np.int32)
    near[np.arange(NEIGHBOURS) >= random.integers(2 * NEIGHBOURS, size=(ITEMS, 1))] = -1
    parameters = {
        "neighbours": near,
        "links": (random.random((ITEMS, NEIGHBOURS, 4), "f4").view("u4") >> 16).astype("u2"),
        "statistics": random.standard_normal((ITEMS, statistic_count(settings)), "f4"),
        "popularity": random.integers(4, size=ITEMS).astype("f4") / 4,  # with ties
        "embedding": random.normal(0, 0.3, (ITEMS, 33)).astype("f2"),
        "tags": random.random((ITEMS, 3 * settings.ordered)).astype("f2"),
        "eigenvectors": (random.normal(0, 0.1, (ITEMS, 16)) * ([1, 3e-4] * 8)).astype("f2"),
        "eigenvalues": random.uniform(1, 500, 16),
    }
    block = Block(events=Events.group(who, users, *columns), data=SimpleNamespace(threads=threads))
    allowed, only = random.random(ITEMS) < 0.8, pairs(0.3) if narrowed else None
    return parameters, block, Exclusions(allowed, [pairs(0.1), pairs(0.1)], only)


def plain_signals(settings, parameters, block):
    """[user, item] of the plain and the starting score, and [user, signal, item]."""
    events, everything = block.events, np.arange(ITEMS)
    whose, what = np.eye(events.user_count)[events.users], np.eye(ITEMS)[events.items]
    tables = {name: one.astype(float) for name, one in parameters.items()}
    weights, kinds = settings.weights(events), settings.masks_by_kind(events)
    ages, baskets, shares = events.ages * settings.ordered, events.basket_ages, 1 / events.repeats

    def by_user(columns, rows):
        return np.einsum("eu,ve,e...->uv...", whose, np.array(columns, float), rows, optimize=True)

    slow = (ages + 1) ** -0.5
    views = [weights * slow, *[weights * 0.7**ages, weights * (baskets == 0)] * settings.ordered]
    views = np.array(views + [mask * slow for mask in kinds])
    views /= (views @ whose).clip(1e-9)[:, events.users]
    linked = views[: 1 + settings.ordered].sum(axis=0) * (events.ages < 500)
    reach = np.ceil(BUDGET * linked / (1 + settings.ordered)).clip(2) * (linked > 0)
    near = parameters["neighbours"][events.items]
    rows, slots = np.nonzero((near >= 0) & (np.arange(NEIGHBOURS) < reach[:, None]))
    links = np.zeros((len(events), 4, ITEMS))
    links[rows, :, near[rows, slots]] = as_floats(parameters["links"][events.items[rows], slots])
    plain = MIX @ by_user([linked], links)[:, 0] + 0.01 * tables["popularity"]
    plain += by_user([30 * views[0] + 0.05], what)[:, 0] * settings.repeats

    cosines, matches = (
        by_user(views, tables[name][events.items]) @ tables[name].T
        for name in ("embedding", "tags")
    )
    ease, basis, values = [], tables["eigenvectors"], tables["eigenvalues"]
    for decay in [1, 0.1 + np.exp2(-ages / 3)][: 1 + settings.ordered]:
        for penalty in (30, 300):
            matrix = basis * (values / (values + penalty)) @ basis.T
            totals = by_user([weights * shares * decay], what)
            ease.append(totals @ matrix / np.maximum(1 - np.diag(matrix), 1e-3))
    lengths = (events.counts + 1)[:, None, None]
    parts = [np.log(by_user(views, links).reshape(len(block), -1, ITEMS) + 0.002), cosines, matches]
    parts += [np.arcsinh(np.hstack(ease) / 0.01), tables["statistics"].T[None], np.log(lengths)]
    if settings.repeats:
        own = by_user([weights * decay**baskets for decay in (1, 0.97, 0.8, 0.3)] + kinds, what)
        distinct = 1 + (shares @ whose)[:, None, None]
        parts += [np.log(own + 0.05), own[:, :1] == 0, np.log(lengths / distinct)]
    liking = np.log(block.liking(np.arange(len(block))[:, None], everything) + 0.001)
    start = np.log(plain + ease[-1][:, 0].clip(0) + 1e-12) + np.log1p(3 * matches[:, 0]) + liking
    parts += [liking[:, None], start[:, None].clip(np.log(2e-6))]
    whole = [np.broadcast_to(part, (len(block), part.shape[1], ITEMS)) for part in parts]
    return plain, start, np.hstack(whole)


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    monkeypatch.setattr(signals, "LINK_BUDGET", BUDGET)
    monkeypatch.setattr(signals, "LEAST_REACH", 2)


@pytest.mark.parametrize("narrowed", [False, True])
@pytest.mark.parametrize("count", [1, 6, 17, ITEMS])
@pytest.mark.parametrize("settings", SETTINGS)
def test_the_candidates_are_the_best_allowed_items_with_their_signals(settings, count, narrowed):
    parameters, block, exclusions = case(settings, narrowed=narrowed)
    found = signals.Signals(settings, parameters).candidates(block, exclusions, count)
    plain, start, wanted = plain_signals(settings, parameters, block)
    exclusions.apply(plain)
    assert np.isfinite(found.signals).all()
    for user, items in enumerate(found.items):
        best = np.argsort(-plain[user], kind="stable")[:count]  # ties go to the earlier item
        best = best[np.isfinite(plain[user, best])]
        real, padding = np.split(items, [len(best)])
        assert sorted(real) == sorted(best)
        assert (padding == -1).all()
        assert (found.start[user, len(best) :] == -np.inf).all()
        assert_allclose(found.start[user, : len(best)], start[user, real], atol=1e-4)
        assert_allclose(found.signals[user, :, : len(best)], wanted[user][:, real], atol=2e-4)


@pytest.mark.parametrize("settings", SETTINGS[1:])
def test_the_terms_of_a_users_items_add_up_to_their_links_and_ease(settings):
    parameters, block, _ = case(settings)
    block.events = block.events.of_users(np.array([1]))
    parameters["tags"][:] = 0
    parameters["eigenvectors"] = np.abs(parameters["eigenvectors"])  # so that EASE is above 0
    items = np.array([5, 60, 2, 33])
    terms = signals.Signals(settings, parameters).terms(block, items)[1]
    start = plain_signals(settings, parameters, block)[1][0, items]
    wanted = (
        np.exp(start) / (block.liking(0, items) + 0.001) - parameters["popularity"][items] / 100
    )
    assert_allclose(terms.sum(axis=1), wanted, 1e-4)


def scored(found, top, threads=1, kernels=_kernels.active):
    """Some weights, which odd users get, and the best by them."""
    random, shapes = np.random.default_rng(0), network.shapes(found.signals.shape[1])
    weights = {name: random.normal(0, 1, shape).astype("f4") for name, shape in shapes.items()}
    odd = np.arange(len(found.items)) % 2 == 1
    best = kernels.best_candidates(found, weights, odd, network.MOST_DEVIATIONS, top, threads)
    return weights, odd, best


@pytest.mark.parametrize("top", [1, 5, 40])
def test_the_best_are_those_of_the_network_that_was_trained(top):
    parameters, block, exclusions = case(SETTINGS[0], narrowed=True)
    found = signals.Signals(SETTINGS[0], parameters).candidates(block, exclusions, 20)
    weights, odd, (rows, items, scores) = scored(found, top)
    learned = network._forward(weights, network._standardised(weights, found.signals))[1]
    for user, wanted in enumerate(found.start + learned * odd[:, None]):
        best, order = np.argsort(-wanted)[:top], np.argsort(-scores[rows == user])
        best = best[np.isfinite(wanted[best])]
        assert_allclose(scores[rows == user][order], wanted[best], atol=1e-3)
        assert set(items[rows == user]) == set(found.items[user, best]) or not user


@pytest.mark.parametrize("build", _kernels.available())
def test_every_build_gives_the_same_on_any_threads(monkeypatch, build):
    """There are enough users to be shared out."""
    parameters, block, exclusions = case(SETTINGS[0], users=400)

    def results(kernels, threads):
        monkeypatch.setattr(signals, "kernels", kernels)
        block.data.threads = threads
        found = signals.Signals(SETTINGS[0], parameters).candidates(block, exclusions, 9)
        found = replace(found, start=np.nan_to_num(found.start))
        return [found.items, found.signals, found.start, *scored(found, 9, threads, kernels)[2]]

    alone, wanted = results(_kernels.load(build), 1), results(_kernels.active, 1)
    assert_equal(results(_kernels.load(build), 3), alone)
    for one, other in zip(alone, wanted, strict=True):
        # The baseline has no fused multiply-add, so it rounds its products once more.
        assert_allclose(one, other, rtol=0, atol=2e-3 * (build == "baseline"))


def test_each_float16_is_read_exactly_by_every_build(monkeypatch):
    """An item's cosine with a history of one item, whose embedding is 1, is its own embedding."""
    settings, values = SETTINGS[2], np.array([1, 0, 6e-8, -6e-8, 3e-5, -6.1e-5, -0.3, 65504], "f2")
    parameters, block, _ = case(settings)
    parameters["embedding"] = np.resize(values, (ITEMS, 1))
    block.events = Events.group(np.zeros(1, int), 1, *(np.zeros(1, t) for t in ("i4", "u1", "u1")))
    for build in _kernels.available():
        monkeypatch.setattr(signals, "kernels", _kernels.load(build))
        everything = Exclusions(np.ones(ITEMS, bool), [])
        found = signals.Signals(settings, parameters).candidates(block, everything, ITEMS)
        assert_equal(found.signals[0, 12, :ITEMS], values[found.items[0, :ITEMS] % len(values)])
