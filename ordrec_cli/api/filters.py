"""The arguments that narrow a list, as the items that they allow."""

import re
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ordrec_cli.api.arguments import as_ids
from ordrec_cli.api.reading import schema_of
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import LIST_SEPARATOR
from ordrec_cli.data.ids import MAX_IDS, UNKNOWN, IdMap
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.io.readers.item_lists import read_item_list
from ordrec_cli.io.sources.frames import is_frame
from ordrec_cli.trained import TrainedModel

log = logger(__name__)

Where = Mapping[str, Any] | Iterable[str] | None


def allowed_items(trained: TrainedModel, min_support: int, where: Where) -> Array:
    """Whether each item has enough ratings and meets every condition."""
    allowed = trained.item_support[:-1] >= min_support
    for name, values in _conditions(where):
        allowed &= trained.catalogue.matching(name, values)
    return allowed


def _conditions(where: Where) -> list[tuple[str, list[str]]]:
    """Columns, each with the values of which an item must have one."""
    if isinstance(where, Mapping):
        given = [(str(name), as_ids(values, "where")) for name, values in where.items()]
    else:
        given = []
        for condition in [] if where is None else as_ids(where, "where"):
            name, equals, value = condition.partition("=")
            if not equals:
                raise OrdrecError(
                    f"{option('where')} takes COLUMN=VALUE, such as genres=Comedy, "
                    f"not {condition!r}."
                )
            given.append((name, [value]))
    return [
        (name.strip(), [one.strip() for text in texts for one in text.split(LIST_SEPARATOR)])
        for name, texts in given
    ]


def listed_items(
    source: Any, name: str, trained: TrainedModel, users: Array, encoding: str
) -> Array | Ratings:
    """What the argument `name` lists: items for everyone, or pairs by position in `users`."""
    known = trained.catalogue.ids
    is_file = isinstance(source, PathLike)
    if isinstance(source, str) and known.find([source])[0] == UNKNOWN:
        # A mistyped path must not pass for an unknown item, which would exclude nothing.
        is_file = (
            bool(re.search(r"[/\\]|\.[A-Za-z]\w{1,6}$", source)) or Path(source[:255]).exists()
        )
    if is_file and not Path(source).exists():
        raise OrdrecError(f"{option(name, str(source))} is neither a file nor an item's id.")
    if not (is_file or isinstance(source, Mapping) or is_frame(source)):
        return _known(_numbers(as_ids(source, name), name, known))
    listed, items = read_item_list(source, name, schema_of(trained), encoding)
    numbers = _numbers(items.texts, name, known)[items.codes]
    if listed is None:
        return _known(numbers)
    rows = IdMap(listed.texts).numbers(users)
    if len(numbers) and (rows == UNKNOWN).all():
        log.warning(f"{option(name)} has a list for each user, but none for those asked for.")
    strange = np.setdiff1d(np.flatnonzero(trained.users.numbers(listed.texts) == UNKNOWN), rows)
    if len(strange):
        log.info(
            f"{len(strange):,} user(s) in {option(name)}, such as "
            f"{listed.texts[strange[0]][:60]!r}, match no user."
        )
    keys = np.unique((listed.codes.astype(np.int64) * MAX_IDS + numbers)[numbers != UNKNOWN])
    count = len(listed.texts) + 1  # the last, with no items, stands for UNKNOWN
    pairs = Ratings.group(keys // MAX_IDS, keys % MAX_IDS, np.zeros(len(keys), np.uint8), count)
    return pairs.of_users(rows % count)


def _known(numbers: Array) -> Array:
    return np.asarray(numbers[numbers != UNKNOWN])


def _numbers(ids: list[str], name: str, known: IdMap) -> Array:
    numbers = known.find(ids)
    if strangers := [ids[n] for n in np.flatnonzero(numbers == UNKNOWN)]:
        note = (
            f"{len(strangers):,} of the {len(ids):,} id(s) in {option(name)}, such as "
            f"{strangers[0][:60]!r}, match no item of the model"
        )
        if len(strangers) < len(ids):
            log.info(f"{note}.")
        else:
            log.warning(f"{note}, whose ids are such as {known.ids[0]!r}. Are they spelled alike?")
    return numbers
