"""Lists of items in Python: for users, and like other items."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from ordrec_cli.api.arguments import File, Ids, as_ids
from ordrec_cli.api.filters import Where, allowed_items, narrow
from ordrec_cli.api.reading import schema_of
from ordrec_cli.api.rules import Boost, MaxPer, rules_of
from ordrec_cli.api.tidy import TidyDir
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.catalogue import Catalogue
from ordrec_cli.data.histories import LeaveOut
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.io.readers.side_tables import add_table
from ordrec_cli.models.liking import liked_level
from ordrec_cli.rankers.by_rating import ByRating
from ordrec_cli.serving.columns import Columns, joined, texts
from ordrec_cli.serving.lists import list_blocks
from ordrec_cli.serving.new_ids import extended
from ordrec_cli.serving.ranking import Rank, Request, default_rank
from ordrec_cli.serving.similar import similar_blocks
from ordrec_cli.system import machine
from ordrec_cli.system.files import with_inputs
from ordrec_cli.trained import TrainedModel

log = logger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class ListMaker(TidyDir):
    """The part of `Recommender` that makes lists."""

    trained: TrainedModel
    threads: int | None = None

    def recommend(self, users: Ids | None = None, top: int = 10, **options: Any) -> Columns:
        """List each user's best items, as `ordrec recommend` does.

        Parameters
        ----------
        users : id or sequence of ids, optional
            By default, every user of the model.
        top : int
            The length of each list.
        **options
            Those of `recommend_blocks`.

        Returns
        -------
        dict of ndarray
            Columns by name, with one row for each user and rank.
        """
        return joined(self.recommend_blocks(users, top, **options))

    def recommend_blocks(
        self,
        users: Ids | None = None,
        top: int = 10,
        *,
        rank: Rank | None = None,
        min_support: int = 0,
        leave_out: LeaveOut | Literal["trained"] | None = None,
        liked: float | str | None = None,
        candidates: Ids | File | Any = None,
        exclude: Ids | File | Any = None,
        where: Where = None,
        max_per: MaxPer = None,
        diversity: float = 0,
        boost: Boost = None,
        explain: bool = False,
        encoding: str = "utf-8",
    ) -> Iterator[Columns]:
        """Yield what `recommend` returns a block of users at a time, so that memory stays small.

        Parameters
        ----------
        users, top
            As for `recommend`.
        rank : {"best", "expected", "learned", "safe", "daring"}, optional
            By default "best". A model without a ranker has "expected", or "learned" on a
            scale without numbers.
        min_support : int
            The fewest training ratings that an item must have.
        leave_out : {"rated", "liked", "none", "trained"}, optional
            Which of the user's own items are never listed: all, the liked ones, or none. By default
            all of them, unless a log shows that users come back. "trained" is the default, for a
            list that knows nothing of the held-out ratings and so can be tested on them.
        liked : level, optional
            The lowest rating that counts as liked. By default, three quarters up the scale.
        candidates, exclude : ids, path or table in memory, optional
            The only items to list, and items never to list. A table with the columns ``user`` and
            ``item`` gives each user a list of their own.
        where : mapping, text or list of texts, optional
            Conditions on the items' attributes, which must all hold: ``"genres=Comedy"``, or
            ``{"genres": "Comedy", "year": [1995, 1996]}``, in which either year will do. Text
            may also compare with ``!=``, ``<``, ``<=``, ``>`` or ``>=``, as in ``"price<20"``.
        max_per : mapping, text or list of texts, optional
            The most items of a list that may share a value: ``{"brand": 2}`` or ``"brand=2"``.
        diversity : float
            From 0 to 1: how much it counts that an item is unlike those above it.
        boost : mapping, text or list of texts, optional
            Factors for the scores of the items that meet a condition: ``"genres=Comedy:1.5"``,
            ``{"genres=Comedy": 1.5}`` or ``{"genres": {"Comedy": 1.5}}``.
        explain : bool
            Add the columns that name the user's own items behind each pick.
        encoding : str
            Of the files of `candidates` and `exclude`.

        Yields
        ------
        dict of ndarray
        """
        trained = self._without_held_out if leave_out == "trained" else self._extended
        names = texts(
            trained.users.ids if users is None else trained.users.spelled(as_ids(users, "users"))
        )
        allowed = allowed_items(trained, min_support, where)
        own = narrow(allowed, trained, names, encoding, candidates=candidates, exclude=exclude)
        rules = rules_of(trained, top, max_per, diversity, boost)
        level = liked_level(trained.scale, liked)
        only, never = own.get("candidates"), own.get("exclude")
        rule, way = None if leave_out == "trained" else leave_out, rank or default_rank(trained)
        request = Request(names, top, way, allowed, level, only, never, rule, rules)
        if (
            rank not in (None, "best", "expected")
            and trained.has_levels
            and ByRating(trained.predictor(1), rank).has_one_order
        ):
            log.info("With this model every ranking but best gives the same order.")
        limits = [option("min_support", min_support)] if min_support else []
        given = {"candidates": candidates, "exclude": exclude, "where": where or None}
        limits += [option(name) for name, value in given.items() if value is not None]
        yield from list_blocks(trained, request, self._threads, explain, limits)

    def similar(self, items: Ids | None = None, top: int = 10, **options: Any) -> Columns:
        """List the items most like each of these, as `ordrec similar` does.

        Parameters
        ----------
        items : id or sequence of ids, optional
            By default, every item of the model.
        top : int
            The length of each list.
        **options
            Those of `similar_blocks`.

        Returns
        -------
        dict of ndarray
            Columns by name, with one row for each item and rank.
        """
        return joined(self.similar_blocks(items, top, **options))

    def similar_blocks(
        self,
        items: Ids | None = None,
        top: int = 10,
        *,
        min_support: int = 0,
        candidates: Ids | File | Any = None,
        exclude: Ids | File | Any = None,
        where: Where = None,
        max_per: MaxPer = None,
        diversity: float = 0,
        boost: Boost = None,
        encoding: str = "utf-8",
    ) -> Iterator[Columns]:
        """Yield what `similar` returns a block of items at a time, so that memory stays small.

        Parameters
        ----------
        items, top
            As for `similar`.
        min_support, candidates, exclude, where, max_per, diversity, boost, encoding
            As for `recommend_blocks`, but with no list for each user.

        Yields
        ------
        dict of ndarray
        """
        if top < 1:
            raise OrdrecError(f"top must be at least 1, not {top}.")
        trained, catalogue = self._extended, self._extended.catalogue
        ids = catalogue.ids.ids if items is None else as_ids(items, "items")
        allowed = allowed_items(trained, min_support, where)
        narrow(allowed, trained, None, encoding, candidates=candidates, exclude=exclude)
        rules = rules_of(trained, top, max_per, diversity, boost)
        yield from similar_blocks(trained, _item_numbers(catalogue, ids), top, allowed, rules)

    def with_items(self, items: File | Any, encoding: str = "utf-8") -> Self:
        """Add a table of items to the model's own: new items, titles, or columns for `where`.

        Parameters
        ----------
        items : path or table in memory
            One row for each item, as `load_ratings` takes it, with columns named as in training.
        encoding : str

        Returns
        -------
        Recommender
            The same model with both tables. Predictions for the items of its data do not change.
        """
        trained = self.trained
        learned = {one.name: one.texts for one in trained.model.shape.features.item_attributes}
        table = add_table(trained.item_table, items, "item", schema_of(trained), learned, encoding)
        trained = replace(trained, source=with_inputs(trained.source, items))
        return replace(self, trained=replace(trained, item_table=table, is_extended=False))

    def with_users(self, users: File | Any, encoding: str = "utf-8") -> Self:
        """Add a table of users to the model's own, so that new users start from their attributes.

        Parameters
        ----------
        users : path or table in memory
            One row for each user, as `load_ratings` takes it, with columns named as in training.
        encoding : str

        Returns
        -------
        Recommender
            The same model with both tables. Predictions for the users of its data do not change.
        """
        trained = self.trained
        learned = {one.name: one.texts for one in trained.model.shape.features.user_attributes}
        table = add_table(trained.user_table, users, "user", schema_of(trained), learned, encoding)
        trained = replace(trained, source=with_inputs(trained.source, users))
        return replace(self, trained=replace(trained, user_table=table, is_extended=False))

    @cached_property
    def _extended(self) -> TrainedModel:
        return extended(self.trained)

    @cached_property
    def _without_held_out(self) -> TrainedModel:
        return self._extended.without_held_out()

    @cached_property
    def _threads(self) -> int:
        return machine.threads(self.threads)


def _item_numbers(catalogue: Catalogue, ids: list[str]) -> Array:
    """Those of the known ids. An unknown one is often a title, so the message looks among those."""
    numbers = catalogue.ids.find(ids)
    if len(unknown := np.flatnonzero(numbers == UNKNOWN)):
        titles, first = () if catalogue.titles is None else catalogue.titles, ids[unknown[0]]
        words = first.casefold()
        alike = sorted((len(t), n, t) for n, t in enumerate(titles) if words in t.casefold())
        hints = [f"{catalogue.ids.ids[n]!r} for {title!r}" for _, n, title in alike[:5]]
        remedy = f"Give an id, such as {', '.join(hints) or repr(catalogue.ids.ids[0])}."
        if len(unknown) == len(ids):
            raise OrdrecError(f"The model has no item {first!r}. {remedy}")
        log.warning(f"{len(unknown):,} unknown item(s), such as {first!r}, get no list. {remedy}")
    return np.asarray(numbers[numbers != UNKNOWN])
