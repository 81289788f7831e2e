"""Which columns of scikit-learn's X hold the user, the item, the time and the context.

Some messages are in scikit-learn's words, which its checks look for.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.io.columns.roles import Roles, position_of, position_of_name, usual_names
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.io.sources.frames import Frame, is_frame, open_frame

IDS = ("user", "item")


def open_features(table: Any) -> Frame:
    """Unlike other tables, X is always one row for each rating."""
    if hasattr(table, "tocoo"):
        raise OrdrecError("X is a sparse matrix. Give columns of ids, without one-hot encoding.")
    if isinstance(table, list | tuple):
        table = [row.tolist() if isinstance(row, np.ndarray) else row for row in table]
    elif hasattr(table, "__array__") and not is_frame(table):
        table = np.asanyarray(table)
        if table.ndim != 2 and not table.dtype.names:
            raise OrdrecError("X is not a table. Reshape your data to a row for each rating.")
        if table.dtype.kind == "c":
            raise OrdrecError("Complex data not supported: X holds ids, times and context.")
    return open_frame(table, "X")


@dataclass(frozen=True)
class FeatureRoles:
    """The columns of the X that was fitted."""

    names: list[str] | None
    width: int
    roles: dict[str, int]  # positions from 0 of the user, the item and perhaps the time

    @classmethod
    def of(cls, frame: Frame, columns: Any) -> Self:
        """By `columns`, else by the usual names. Ids that are still lacking come first in X."""
        names, width = frame.names, len(frame.columns)
        if width < len(IDS):
            shape = len(frame.columns[0]) if width else 0, width
            raise OrdrecError(
                f"X has {width} feature(s) (shape={shape}) while a minimum of 2 is required: a "
                "column of users and a column of items."
            )
        chosen = Roles(IDS, ("time",), ReadOptions.of({"columns": columns}).columns).chosen
        roles = {
            role: position_of(column, "X", names, width, "columns")
            for role, column in chosen.items()
            if (role, column) != ("time", "none")
        }
        if len(set(roles.values())) < len(roles):
            raise OrdrecError(f"{option('columns', columns)} gives one column two roles.")

        def take_first(role: str, positions: Any) -> None:
            free = [n for n in positions if n is not None and n not in roles.values()]
            if free and role not in roles.keys() | chosen.keys():
                roles[role] = free[0]

        for role in (*IDS, "time"):
            take_first(role, (position_of_name(name, names or ()) for name in usual_names(role)))
        for role in IDS:
            take_first(role, range(width))
        if not roles.keys() >= set(IDS):
            raise OrdrecError("Beside the time, X needs a column of users and a column of items.")
        return cls(names, width, roles)

    def read(self, frame: Frame) -> tuple[dict[str, Any], dict[str, Any]]:
        """The columns by role, and all the others by name."""
        columns = frame.columns
        if self.names and frame.names and frame.names != self.names:
            if lacking := [name for name in self.names if name not in frame.names]:
                raise OrdrecError(f"X lacks the column {lacking[0]!r}, which `fit` was given.")
            columns = [columns[frame.names.index(name)] for name in self.names]
        if len(columns) != self.width:
            raise OrdrecError(
                f"X has {len(columns)} features, but RatingEstimator is expecting {self.width} "
                "features as input."
            )
        for role in IDS:
            _check_exact(columns[self.roles[role]], role)
        names = self.names or [f"column {n + 1}" for n in range(self.width)]
        others = {names[n]: one for n, one in enumerate(columns) if n not in self.roles.values()}
        return {role: columns[n] for role, n in self.roles.items()}, others


def _check_exact(ids: Any, role: str) -> None:
    """One array has one type, so ids become floats beside a price. Long ones then run together."""
    kind = getattr(ids, "dtype", None)
    if not (isinstance(kind, np.dtype) and kind.kind == "f"):
        return
    if not np.isfinite(ids).all():
        raise OrdrecError(f"The {role} ids in X hold NaN or infinity. Leave out those rows.")
    if (np.abs(ids) >= 2.0 ** (np.finfo(kind).nmant + 1)).any():
        raise OrdrecError(
            f"The {role} ids in X are {kind} and too long for it, so digits may be lost. "
            "Give X as a data frame, with the ids as integers or text."
        )
