"""From the columns of a dump's files to Interactions, without copies of all rows."""

import numpy as np

from ordrec_cli.data.arrays import Array, chunks
from ordrec_cli.data.columns import RatingColumns
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.interactions import Interactions
from ordrec_cli.data.scale import Scale
from ordrec_cli.io.dumps.blocks import Columns

_MAX_TABLE = 1 << 24  # larger ids are searched for, so that one huge id costs no memory


def joined(files: list[Columns]) -> Columns:
    """Join the files' columns, emptying `files` on the way to give their memory back."""
    return {key: np.concatenate([file.pop(key) for file in files]) for key in list(files[0])}


def rating_rows(
    columns: Columns, scale: Scale, parts: Array | None, note: str, caveat: str = ""
) -> Interactions:
    users, items = columns["user"], columns["item"]
    return Interactions(
        _renumber(users),
        _renumber(items),
        scale,
        users,
        items,
        columns["level"],
        RatingColumns(columns.get("time")),
        parts=parts,
        summary=(note,),
        caveats=(caveat,) if caveat else (),
    )


def _renumber(ids: Array) -> IdMap:
    """Replace each id, in place, by its rank among the distinct ids."""
    pieces = [ids[chunk] for chunk in chunks(len(ids))]
    largest = int(ids.max(initial=0))
    if largest < _MAX_TABLE:
        present = np.zeros(largest + 1, bool)
        for piece in pieces:
            present[piece] = True
        distinct, ranks = np.flatnonzero(present), np.cumsum(present, dtype=np.int32) - 1
        for piece in pieces:
            piece[:] = ranks[piece]
    else:
        distinct = np.unique(np.concatenate([np.unique(piece) for piece in pieces]))
        for piece in pieces:
            piece[:] = np.searchsorted(distinct, piece)
    return IdMap([str(one) for one in distinct.tolist()])
