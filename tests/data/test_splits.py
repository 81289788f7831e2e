import numpy as np
import pytest

from ordrec_cli.data import splits
from ordrec_cli.data.splits import TEST, TRAIN, VALIDATION, LatestSplit, parse_split
from ordrec_cli.errors import OrdrecError


def test_random_split_follows_the_documented_draws(monkeypatch):
    monkeypatch.setattr(splits, "CHUNK", 64)
    draws = np.random.default_rng(3).random(1000)
    expected = np.select([draws < 0.7, draws < 0.8], [TRAIN, VALIDATION], TEST)
    assert (parse_split("random:0.1,0.2").parts(1000, seed=3) == expected).all()


def test_none_holds_nothing_out():
    assert not parse_split("none").parts(100, seed=0).any()


def test_latest_split_matches_a_plain_loop():
    generator = np.random.default_rng(0)
    users, times = generator.integers(50, size=300), generator.integers(5, size=300)
    expected, short = np.zeros(300), 0
    for user in set(users):
        rows = sorted(np.flatnonzero(users == user), key=lambda row: times[row])
        if len(rows) > 5:
            expected[rows[-5:-3]], expected[rows[-3:]] = VALIDATION, TEST
        else:
            short += 1
    parts, counted = LatestSplit(2, 3).parts(users, times, 50)
    assert (parts == expected).all()
    assert counted == short > 0


@pytest.mark.parametrize(
    "text", ["random", "random:0.5,0.5", "random:nan,0", "latest:0.1,2", "latest:-1,2", "x:1,1"]
)
def test_bad_splits_are_refused(text):
    with pytest.raises(OrdrecError, match="Write random"):
        parse_split(text)
