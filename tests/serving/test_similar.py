"""The search of 8-bit vectors finds what the search of whole vectors does."""

from types import SimpleNamespace

import numpy as np
import pytest

from ordrec_cli import _kernels
from ordrec_cli.serving import similar
from ordrec_cli.serving.rules import NO_RULES, listed

ITEMS = 300
SHAPES = {
    "spread": lambda noise: noise,
    "closer than a step": lambda noise: noise[0] + 0.003 * noise,
    "one large factor": lambda noise: noise + 300 * np.eye(1, noise.shape[1]),
    "copies, opposites and zeros": lambda noise: noise[0] * np.rint(noise[:, :1]),
    "flat": lambda noise: np.sign(noise + 2),
}


@pytest.mark.parametrize("build", _kernels.available())
@pytest.mark.parametrize("width", [1, 7, 50, 1100])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_few_items_get_the_lists_that_they_get_among_many(shape, width, build, monkeypatch):
    random = np.random.default_rng(width)
    vectors = SHAPES[shape](random.normal(size=(ITEMS, width))).astype(np.float32)
    support = random.choice([0, 1, 2, 30, 30, 5000, 5000], ITEMS + 1)
    trained = SimpleNamespace(ranker=None, item_support=support, described_items=support < 0)
    monkeypatch.setattr(similar, "_item_vectors", lambda _: vectors)
    monkeypatch.setattr(similar, "kernels", _kernels.load(build))
    index = similar._Index(trained)
    block = np.flatnonzero(index.placed)[:20]
    for share, top in ((1, 1), (1, 10), (0.5, 10), (0.03, 5), (0, 3), (1, ITEMS)):
        allowed, found = index.placed & (random.random(ITEMS) < share), []
        for few in (0, len(block)):
            monkeypatch.setattr(similar, "FEW", few)
            found.append(listed(index.best, block, allowed, top, NO_RULES))
        np.testing.assert_equal(*found)
        assert len(found[0][0]) == sum(min(top, allowed.sum() - allowed[n]) for n in block)
