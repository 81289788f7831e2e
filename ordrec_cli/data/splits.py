"""Which ratings are held out. A split gives each row a part: its position in SPLITS."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import ClassVar

import numpy as np

from ordrec_cli.data.arrays import CACHED, Array, chunks, count_values
from ordrec_cli.errors import OrdrecError, option

TRAIN, VALIDATION, TEST = range(3)
_USER_BLOCKS = 16  # sorting a block of users at a time keeps the 64-bit indices small


@dataclass(frozen=True)
class Split(ABC):
    """A rule that labels rows, with how much it holds out for validation and for test."""

    validation: float
    test: float

    name: ClassVar[str]
    needs_times: ClassVar[bool] = True

    def __str__(self) -> str:
        return f"{self.name}:{self.validation:.10g},{self.test:.10g}"

    @abstractmethod
    def parts(self, users: Array, times: Array | None, seed: int) -> tuple[Array, str]:
        """Each row's part, and words for how they were chosen. Rows are in the source's order."""


class RandomSplit(Split):
    """Shares of all rows, drawn one by one."""

    name = "random"
    needs_times = False

    def __str__(self) -> str:
        return super().__str__() if self.validation or self.test else "none"

    def parts(self, users: Array, times: Array | None, seed: int) -> tuple[Array, str]:
        generator, parts = np.random.default_rng(seed), np.zeros(len(users), np.uint8)
        for chunk in chunks(len(parts), CACHED):
            draws = generator.random(len(parts[chunk]))
            # TRAIN, VALIDATION and TEST are 0, 1 and 2. Adding is far quicker than masking.
            parts[chunk] += draws >= 1 - self.test - self.validation
            parts[chunk] += draws >= 1 - self.test
        return parts, f"{self} with seed {seed}"


class LatestSplit(Split):
    """Each user's newest rows: the last `test`, and `validation` before those.

    Amounts below 1 are shares of the user's rows, rounded down, and others are counts. A user who
    would have nothing left to train on stays in train. Equal times keep the source's order.
    """

    name = "latest"

    def parts(self, users: Array, times: Array | None, seed: int) -> tuple[Array, str]:
        assert times is not None
        counts = count_values(users, int(users.max(initial=0)) + 1)
        test = _how_many(self.test, counts)
        held_out = test + _how_many(self.validation, counts)
        short = (counts <= held_out) | (held_out == 0)
        test[short] = held_out[short] = 0
        parts = np.zeros(len(users), np.uint8)
        edges = np.linspace(0, len(counts), _USER_BLOCKS + 1).astype(int).tolist()
        for first, last in pairwise(edges):
            rows = np.flatnonzero((users >= first) & (users < last))
            rows = rows[np.lexsort((times[rows], users[rows]))]
            sizes = counts[first:last]
            from_end = np.repeat(np.cumsum(sizes), sizes) - np.arange(len(rows))
            parts[rows[from_end <= np.repeat(held_out[first:last], sizes)]] = VALIDATION
            parts[rows[from_end <= np.repeat(test[first:last], sizes)]] = TEST
        if staying := np.count_nonzero(short & (counts > 0)):
            return parts, f"{self}; {staying:,} user(s) with too few ratings stay in train"
        return parts, str(self)


class BasketSplit(Split):
    """As `LatestSplit`, but it counts each user's distinct times and not their rows."""

    name = "baskets"

    def parts(self, users: Array, times: Array | None, seed: int) -> tuple[Array, str]:
        assert times is not None
        order = np.lexsort((times, users))
        starts = np.append(True, (np.diff(users[order]) != 0) | (np.diff(times[order]) != 0))
        firsts, rule = order[starts[: len(order)]], LatestSplit(self.validation, self.test)
        held, words = rule.parts(users[firsts], times[firsts], seed)
        parts = np.empty(len(users), np.uint8)
        parts[order] = held[np.cumsum(starts[: len(order)]) - 1]
        return parts, words.replace(rule.name, self.name).replace("ratings", "baskets")


class TimeSplit(Split):
    """The newest shares of all rows: the last `test`, and `validation` before those.

    Rows with equal times stay together, on the side of a cut that brings it nearer its share. So
    each part is strictly later than the one before, whatever the source's order.
    """

    name = "time"

    def parts(self, users: Array, times: Array | None, seed: int) -> tuple[Array, str]:
        assert times is not None
        total = np.array([len(times)])
        validation, test = (int(_how_many(a, total)[0]) for a in (self.validation, self.test))
        parts = np.zeros(len(times), np.uint8)
        parts[_newest(times, validation + test)] = VALIDATION
        parts[_newest(times, test)] = TEST
        wanted = np.array([len(times) - validation - test, validation, test])
        if ((wanted > 0) & (count_values(parts, 3) == 0)).any():
            raise OrdrecError(
                f"So many ratings have the same time that {option('split', str(self))} would leave "
                "a part empty. Choose other shares, or a latest or random split."
            )
        return parts, str(self)


def _how_many(amount: float, totals: Array) -> Array:
    """A count as it is, or a share of each total, rounded down."""
    if amount >= 1:
        return np.full_like(totals, min(amount, totals.max(initial=0)))
    share = Fraction(amount).limit_denominator(10**9)  # in floats, 0.29 * 100 is below 29
    return np.asarray(totals * share.numerator // share.denominator)


def _newest(times: Array, count: int) -> Array:
    """A mask of the newest rows, as near `count` in number as equal times allow."""
    if not count:
        return np.zeros(len(times), bool)
    cut = np.partition(times, -count)[-count]
    fewer, more = times > cut, times >= cut
    nearer = np.count_nonzero(more) - count <= count - np.count_nonzero(fewer)
    return np.asarray(more if nearer else fewer)


def halve_validation(parts: Array, seed: int) -> None:
    """Move a random half of the validation rows to test, in place."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(parts == VALIDATION))
    parts[rows[: len(rows) // 2]] = TEST


_RULES = {rule.name: rule for rule in (RandomSplit, LatestSplit, BasketSplit, TimeSplit)}


def parse_split(text: str) -> Split:
    """Read `random:0.1,0.1`, `latest:4,6`, `latest:0.1,0.2`, `time:0.1,0.1` or `none`."""
    kind, _, amounts = str(text).strip().partition(":")
    if kind == "none" and not amounts:
        return RandomSplit(0, 0)
    try:
        validation, test = map(float, amounts.split(","))
        if kind in _RULES and validation >= 0 and test >= 0:
            if validation + test < 1:
                return _RULES[kind](validation, test)
            if kind in ("latest", "baskets") and validation + test < np.inf:
                return _RULES[kind](*map(int, amounts.split(",")))
    except ValueError:
        pass
    raise OrdrecError(
        f"Cannot use {option('split', text)}. Write random:0.1,0.1 or time:0.1,0.1 (validation and "
        "test shares of all ratings, together below 1), latest:4,6 or latest:0.1,0.2 (two counts "
        "or two shares of each user's newest ratings), baskets:1,1 (the same of their distinct "
        "times) or none."
    )
