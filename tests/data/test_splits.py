from fractions import Fraction

import numpy as np
import pytest

from ordrec_cli.data import splits
from ordrec_cli.data.splits import TEST, TRAIN, VALIDATION, parse_split
from ordrec_cli.errors import OrdrecError


def parts_by_time(text, times):
    return parse_split(text).parts(np.zeros(len(times), int), np.array(times), 0)[0].tolist()


def test_random_split_follows_the_documented_draws(monkeypatch):
    monkeypatch.setattr(splits, "CACHED", 64)
    draws = np.random.default_rng(3).random(1000)
    expected = np.select([draws < 0.7, draws < 0.8], [TRAIN, VALIDATION], TEST)
    assert (parse_split("random:0.1,0.2").parts(np.zeros(1000), None, 3)[0] == expected).all()


def test_none_holds_nothing_out():
    assert not parse_split("none").parts(np.zeros(100), None, 0)[0].any()


@pytest.mark.parametrize("amounts", ["2,3", "0,1", "4,0", "0.1,0.2", "0,0.2", "0.45,0.5"])
def test_latest_split_matches_a_plain_loop(amounts):
    generator = np.random.default_rng(0)
    users, times = generator.geometric(0.05, size=300), generator.integers(5, size=300)
    expected, short = [TRAIN] * 300, 0
    for user in set(users):
        rows = sorted(np.flatnonzero(users == user), key=lambda row: times[row])
        validation, test = (
            int(Fraction(amount) * (len(rows) if "." in amount else 1))
            for amount in amounts.split(",")
        )
        if 0 < validation + test < len(rows):
            for part in [TEST] * test + [VALIDATION] * validation:
                expected[rows.pop()] = part
        else:
            short += 1
    parts, words = parse_split(f"latest:{amounts}").parts(users, times, 0)
    assert parts.tolist() == expected
    assert words == f"latest:{amounts}; {short} user(s) with too few ratings stay in train"


@pytest.mark.parametrize("kind", ["latest", "time"])
def test_shares_are_rounded_down_without_float_error(kind):
    assert parts_by_time(f"{kind}:0.29,0.57", range(100)) == [0] * 14 + [1] * 29 + [2] * 57
    assert parts_by_time(f"{kind}:0.19,0.29", range(10)) == [0] * 7 + [1] + [2] * 2


def test_a_huge_count_holds_nothing_out():
    assert parts_by_time(f"latest:1,{10**30}", [1, 2]) == [TRAIN, TRAIN]


def test_equal_times_stay_together_on_the_nearer_side():
    times = [9, 1, 2, 3, 3, 3, 4, 8, 8, 8]
    assert parts_by_time("time:0.3,0.3", times) == [2, 0, 0, 0, 0, 0, 1, 2, 2, 2]
    assert parts_by_time("time:0.5,0.2", times) == [2, 0, 0, 1, 1, 1, 1, 1, 1, 1]
    with pytest.raises(OrdrecError, match="same time"):
        parts_by_time("time:0.2,0.2", [1] * 5 + [2] * 5)


@pytest.mark.parametrize(
    "text",
    [
        *("random", "random:0.5,0.5", "random:nan,0", "x:1,1", "time:1,1", "time:0.1", None),
        *("latest:0.1,2", "latest:-1,2", "latest:0.5,0.5", "latest:0,1.0", "latest:inf,1"),
    ],
)
def test_bad_splits_are_refused(text):
    with pytest.raises(OrdrecError, match="Write random"):
        parse_split(text)
