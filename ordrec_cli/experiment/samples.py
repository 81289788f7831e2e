"""Tests on ratings of random items, a share of which is set aside as a sample to learn from."""

from dataclasses import dataclass, replace

import numpy as np

from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError
from ordrec_cli.serving.exposure import LEAST_SAMPLE


@dataclass(frozen=True)
class Sample:
    share: float  # of the test split
    seed: int

    def drawn_from(self, data: Dataset) -> tuple[Dataset, Dataset]:
        """The data without the sample, and the sample as the train split of another."""
        test, empty = data.test, Ratings.empty(len(data.users))
        size = round(self.share * len(test))
        if not LEAST_SAMPLE <= size < len(test):
            raise OrdrecError(
                f"`sample: {self.share:g}` takes {size:,} of the {len(test):,} test ratings. It "
                f"must take at least {LEAST_SAMPLE}, and leave some to test on."
            )
        drawn = np.random.default_rng(self.seed).permutation(len(test)) < size
        sample = Dataset(data.users, data.items, data.scale, test.where(drawn), empty, empty)
        return replace(data, test=test.where(~drawn)), sample


def with_all_chosen(both: Dataset, chosen: Dataset) -> Dataset:
    """`both`, with the train and validation splits of `chosen`, which was read without the test.

    A random draw may meet an item that the user also chose. Conversion keeps only the test rating
    of such a pair, but published figures on these sets come from training on every chosen one.
    """
    numbers = both.users.numbers(chosen.users.ids), both.items.numbers(chosen.items.ids)
    levels = np.array([both.scale.labels.index(label) for label in chosen.scale.labels])

    def renumbered(old: Ratings) -> Ratings:
        old = old.where((numbers[0][old.users] != UNKNOWN) & (numbers[1][old.items] != UNKNOWN))
        users, items = numbers[0][old.users], numbers[1][old.items]
        return Ratings.group(users, items, levels[old.levels], len(both.users), old.columns)

    train, validation = renumbered(chosen.train), renumbered(chosen.validation)
    twice = np.isin(both.test.pair_keys(), train.joined(validation).pair_keys()).sum()
    caveat = f"{twice:,} test pairs also have a separate, chosen rating, which is trained on."
    caveats = (*both.origin.caveats, *[caveat] * bool(twice))
    origin = replace(both.origin, summary=chosen.origin.summary, caveats=caveats)
    return replace(both, train=train, validation=validation, seen=chosen.seen, origin=origin)
