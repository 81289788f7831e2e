"""Every ranker keeps the contract, and the contract catches those that do not."""

import numpy as np
import pytest

from ordrec_cli.rankers import RANKERS
from ordrec_cli.rankers.popularity import Popularity
from ordrec_cli.testing import check_ranker


@pytest.mark.slow
@pytest.mark.parametrize("name", RANKERS)
def test_ours_keep_it(name):
    check_ranker(name)


class Peeks(Popularity):
    @classmethod
    def learn(cls, settings, data):
        test = data.histories.splits["test"]
        return {"counts": np.bincount(test.items, test.levels, len(data.items))}


class Unseeded(Popularity):
    @classmethod
    def learn(cls, settings, data):
        return {"counts": np.random.default_rng().random(len(data.items))}


class DividesByZero(Popularity):
    def scores(self, users):
        with np.errstate(divide="ignore"):
            return super().scores(users) / users.history.counts[:, None]


@pytest.mark.parametrize(
    ("kind", "promise"),
    [(Peeks, "Test ratings"), (Unseeded, "second fit"), (DividesByZero, "empty history")],
)
def test_a_broken_promise_is_named(monkeypatch, kind, promise):
    monkeypatch.setitem(RANKERS, "broken", kind)
    with pytest.raises(AssertionError, match=promise):
        check_ranker("broken")
