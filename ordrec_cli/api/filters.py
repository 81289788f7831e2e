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
from ordrec_cli.data.catalogue import Catalogue
from ordrec_cli.data.columns import LIST_SEPARATOR
from ordrec_cli.data.conditions import Condition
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
    support = trained.item_support[:-1]
    allowed = support >= min_support if min_support else np.ones(len(support), bool)
    for condition in conditions(trained.catalogue, where, "where"):
        allowed &= trained.catalogue.matching(condition)
    return allowed


def conditions(catalogue: Catalogue, given: Where, argument: str) -> list[Condition]:
    if isinstance(given, Mapping):
        parts = [(str(name), "=", as_ids(values, argument)) for name, values in given.items()]
    else:
        texts = [] if given is None else as_ids(given, argument)
        parts = [_parts(text, catalogue, argument) for text in texts]
    return [
        Condition(
            catalogue.column_name(name.strip(), argument),
            operator,
            tuple(one.strip() for text in values for one in text.split(LIST_SEPARATOR)),
        )
        for name, operator, values in parts
    ]


def _parts(text: str, catalogue: Catalogue, argument: str) -> tuple[str, str, list[str]]:
    name, equals, value = text.partition("=")
    if equals and name.strip().casefold() in map(str.casefold, catalogue.columns):
        return name, equals, [value]  # a column's own name may hold < or >
    if not (found := re.search("[<>!]=|[<>=]", text)):
        raise OrdrecError(
            f"{option(argument)} takes COLUMN=VALUE, such as genres=Comedy, or the same with !=, "
            f"<, <=, > or >=, not {text[:60]!r}."
        )
    return text[: found.start()], found[0], [text[found.end() :]]


def narrow(
    allowed: Array, trained: TrainedModel, users: Array | None, encoding: str, **sources: Any
) -> dict[str, Ratings]:
    """Apply `candidates` and `exclude` to `allowed`, and return those that differ by user."""
    own = {}
    for name, source in sources.items():
        if source is None:
            continue
        listed = _listed_items(source, name, trained, users, encoding)
        if isinstance(listed, Ratings):
            own[name] = listed
        else:
            named = np.zeros(len(allowed), bool)
            named[listed] = True
            allowed &= ~named if name == "exclude" else named
    return own


def _listed_items(
    source: Any, name: str, trained: TrainedModel, users: Array | None, encoding: str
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
    if users is None:
        raise OrdrecError(
            f"{option(name)} has a list for each user, but similar items are for no user. "
            "Give the items alone."
        )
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
