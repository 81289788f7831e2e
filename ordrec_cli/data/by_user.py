"""What ratings and events share: rows that are grouped by user."""

import numpy as np

from ordrec_cli.data.arrays import Array, offsets_of
from ordrec_cli.data.ids import UNKNOWN


class ByUser:
    """User u's rows are at offsets[u]:offsets[u + 1]."""

    offsets: Array
    items: Array

    def __len__(self) -> int:
        return len(self.items)

    @property
    def user_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def counts(self) -> Array:
        """How many rows each user has."""
        return self.offsets[1:] - self.offsets[:-1]

    def _rows_of(self, users: Array) -> tuple[Array, Array]:
        """These users' rows, and their offsets in that order. An UNKNOWN user has none."""
        if len(users) == 1:  # a live request, to which these few microseconds matter
            user = int(users[0])
            first, last = (0, 0) if user == UNKNOWN else self.offsets[user : user + 2].tolist()
            return np.arange(first, last), np.array([0, last - first], np.int64)
        counts = (self.offsets[users + 1] - self.offsets[users]) * (users != UNKNOWN)
        offsets = offsets_of(counts)
        rows = np.repeat(self.offsets[users] - offsets[:-1], counts) + np.arange(offsets[-1])
        return rows, offsets
