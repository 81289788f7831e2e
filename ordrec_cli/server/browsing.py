"""What the page shows beside a list: users and items that match a search, and a user's scale."""

from itertools import chain, islice
from typing import Any

import numpy as np

from ordrec_cli.api import Recommender
from ordrec_cli.api.live import Live
from ordrec_cli.errors import OrdrecError

MATCHES = 8


def matching_users(live: Live, words: str) -> list[str]:
    """The id itself comes first. A deleted user is in the model file until the next update."""
    users, wanted = live.model.trained.users, words.casefold()
    exact = [users.ids[n] for n in users.find([words]) if n >= 0]
    others = (one for one in users.ids if wanted in one.casefold() and one not in exact)
    return [*islice((one for one in chain(exact, others) if not live.is_forgotten(one)), MATCHES)]


def matching_items(model: Recommender, words: str) -> list[dict[str, str]]:
    """The item with this id, and then the most rated with every word in their name."""
    trained, wanted = model.trained, words.casefold().split()
    ids = trained.catalogue.ids
    names = trained.catalogue.names(np.arange(len(ids)))
    exact = [n for n in ids.find([words]) if n >= 0]
    others = (
        n
        for n in np.argsort(-trained.item_support[: len(ids)], kind="stable")
        if all(word in names[n].casefold() for word in wanted) and n not in exact
    )
    found = [*exact, *islice(others, MATCHES - len(exact))]
    return [{"item": ids.ids[n], "title": names[n]} for n in found]


def scale_of(own: Recommender, model: Recommender, user: str | None) -> dict[str, Any] | None:
    """`own` may hold this user alone, so what is typical comes from `model`."""
    try:
        scale = own.user_scale(own.trained.users.ids[0] if user is None else user)
        everyone = model.user_scale(model.trained.users.ids[0])
    except OrdrecError:  # a stranger, or a model without thresholds
        return None
    return scale | {key: everyone[key] for key in ("typical_thresholds", "typical_shares", "users")}
