"""Which ratings are held out. A split gives each row a part: its position in SPLITS."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ordrec_cli.data.arrays import CHUNK, Array, count_values
from ordrec_cli.errors import OrdrecError

TRAIN, VALIDATION, TEST = range(3)
_USER_BLOCKS = 16  # sorting a block of users at a time keeps the 64-bit indices small


@dataclass(frozen=True)
class RandomSplit:
    """Shares of all rows."""

    validation: float
    test: float

    def parts(self, row_count: int, seed: int) -> Array:
        generator, parts = np.random.default_rng(seed), np.zeros(row_count, np.uint8)
        for start in range(0, row_count, CHUNK):
            chunk = parts[start : start + CHUNK]
            draws = generator.random(len(chunk))
            chunk[draws >= 1 - self.test - self.validation] = VALIDATION
            chunk[draws >= 1 - self.test] = TEST
        return parts


@dataclass(frozen=True)
class LatestSplit:
    """Counts of each user's newest rows: the last `test`, and `validation` before those."""

    validation: int
    test: int

    def parts(self, users: Array, times: Array, user_count: int) -> tuple[Array, int]:
        """Each row's part, and how many users stay in train because none would be left there."""
        held_out = self.validation + self.test
        counts, parts = count_values(users, user_count), np.zeros(len(users), np.uint8)
        edges = np.linspace(0, user_count, _USER_BLOCKS + 1).astype(int).tolist()
        for first, last in pairwise(edges):
            rows = np.flatnonzero((users >= first) & (users < last))
            rows = rows[np.lexsort((times[rows], users[rows]))]  # stable: ties keep file order
            sizes = counts[first:last]
            from_end = np.repeat(np.cumsum(sizes), sizes) - np.arange(len(rows))
            long_enough = np.repeat(sizes > held_out, sizes)
            parts[rows[long_enough & (from_end <= held_out)]] = VALIDATION
            parts[rows[long_enough & (from_end <= self.test)]] = TEST
        return parts, int(np.count_nonzero((counts > 0) & (counts <= held_out)))


Split = RandomSplit | LatestSplit


def halve_validation(parts: Array, seed: int) -> None:
    """Move a random half of the validation rows to test, in place."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(parts == VALIDATION))
    parts[rows[: len(rows) // 2]] = TEST


def parse_split(text: str) -> Split:
    """Read `random:0.1,0.1`, `latest:4,6` or `none`."""
    kind, _, amounts = text.strip().partition(":")
    try:
        if kind == "none" and not amounts:
            return RandomSplit(0, 0)
        if kind == "random":
            validation, test = map(float, amounts.split(","))
            if validation >= 0 and test >= 0 and validation + test < 1:
                return RandomSplit(validation, test)
        if kind == "latest":
            validation, test = map(int, amounts.split(","))
            if validation >= 0 and test >= 0:
                return LatestSplit(validation, test)
    except ValueError:
        pass
    raise OrdrecError(
        f"Cannot use --split {text}. Write random:0.1,0.1 (validation and test shares, together "
        "below 1), latest:4,6 (each user's validation and test counts) or none."
    )
