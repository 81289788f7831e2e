"""A model's items as users know them: by id, by title and by attribute."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import Column, SideTable
from ordrec_cli.data.conditions import Condition, named
from ordrec_cli.data.ids import IdMap
from ordrec_cli.errors import OrdrecError, option

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_CACHED = 64
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False, repr=False)
class Catalogue:
    """The items that can be listed. Every array over them, here and in lists, follows `ids`."""

    ids: IdMap
    table: SideTable | None

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The table's columns, with an empty cell for an item that it lacks."""
        if self.table is None:
            return {}
        rows = self.table.ids.numbers(self.ids.ids)
        return {name: column.take_or_empty(rows) for name, column in self.table.columns.items()}

    @cached_property
    def titles(self) -> Array | None:
        """The first column of labels, with the empty text for a gap."""
        label = next((one for one in self.columns.values() if one.kind == "label"), None)
        return None if label is None else np.array([*label.texts, ""], object)[label.values]

    def names(self, items: Array) -> Array:
        """Titles where they are known, and otherwise ids."""
        ids = self.ids.array[items]
        titles = ids if self.titles is None else self.titles[items]
        return np.where(titles == "", ids, titles)

    @cached_property
    def category_vectors(self) -> "csr_array | None":
        """[item, category], in rows of unit length."""
        from scipy.sparse import hstack  # slow to import

        columns = [one for one in self.columns.values() if one.kind in ("category", "list")]
        if not columns:
            return None
        vectors = hstack([one.indicators() for one in columns], format="csr")
        counts = np.diff(vectors.indptr)
        vectors.data /= np.sqrt(counts.repeat(counts))
        return vectors

    def matching(self, condition: Condition) -> Array:
        """Whether each item meets the condition. The array is shared, so leave it as it is."""
        return self.cached(condition, lambda: condition.met_by(self.columns[condition.name]))

    def column_name(self, name: str, argument: str) -> str:
        """As the table spells it. `argument` is the one that named it."""
        if not self.columns:
            raise OrdrecError(
                f"{option(argument)} needs the items' attributes, and this model has none. Give a "
                f"table of them with {option('items')}."
            )
        alike = [one for one in self.columns if one.casefold() == name.casefold()]
        if not alike:
            raise OrdrecError(
                f"The items have no column {name[:60]!r}, only {named([*self.columns])}."
            )
        return name if name in alike else alike[0]

    def cached(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """What is worked out from the attributes is kept, since a server is asked for it again.

        Each step is one operation on a dict, so threads need no lock.
        """
        cache = self._cache
        result: Result | None = cache.pop(key, None)
        if result is None:
            result = compute()
            for stale in [*cache][: 1 - MOST_CACHED]:  # those used longest ago come first
                cache.pop(stale, None)
        cache[key] = result
        return result

    @cached_property
    def _cache(self) -> dict[Hashable, Any]:
        return {}
