"""Making the lists of requests that arrive together in one call.

Much of one list's time goes to steps that a block of users can share. Nothing waits for a batch to
fill, and a list is the same in any company.
"""

import asyncio
from contextlib import suppress
from itertools import pairwise
from typing import Any

from ordrec_cli.api.live import Live
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.errors import OrdrecError
from ordrec_cli.server.replies import Rows, collected_warnings, rows

TURNS = 3  # of the event loop, in which a request that is waiting at its socket gets this far


class Batches:
    def __init__(self, live: Live) -> None:
        self._live = live
        self._open: dict[str, dict[str, Rows | None]] = {}  # by their options, the users' lists

    async def rows(self, user: str, **options: Any) -> Rows | None:
        """The user's list, or None if it must be made alone.

        A batch that gets a warning or an error is dropped, since that may be about another
        caller. Strangers always get a warning, and so are left out.
        """
        batch = self._open.setdefault(key := repr(options), {})
        batch[user] = None
        for _ in range(TURNS):
            await asyncio.sleep(0)
            if self._open.get(key) is not batch:  # the first to get past here answers for all
                return batch[user]
        if len(self._open.pop(key)) > 1:
            with suppress(OrdrecError), collected_warnings() as warnings:
                numbers = self._live.model.trained.users.numbers(batch).tolist()
                users = [one for one, n in zip(batch, numbers, strict=True) if n != UNKNOWN]
                found = rows(self._live.recommend_each(users, **options))
                starts = [n for n, row in enumerate(found) if row["rank"] == 1]
                if not warnings and len(starts) == len(users):
                    lists = [found[start:end] for start, end in pairwise([*starts, len(found)])]
                    batch.update(zip(users, lists, strict=True))
        return batch[user]
