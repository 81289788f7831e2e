"""Ranked items as the columns that users get, with warnings about the users who get less."""

from collections.abc import Iterator, Sequence

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.serving.columns import Columns, distribution_columns, point_prediction
from ordrec_cli.serving.explaining import reason_columns
from ordrec_cli.serving.ranking import Ranker

log = logger(__name__)


def list_blocks(
    ranker: Ranker,
    names: Array,
    only: Ratings | None,
    never: Ratings | None,
    explain: bool,
    limits: Sequence[str],
) -> Iterator[Columns]:
    """The lists of the users with these ids. `limits` spells the options that narrowed them."""
    trained, scale, catalogue = ranker.trained, ranker.trained.scale, ranker.trained.catalogue
    if explain and ranker.rank != "best":
        remedy = "Use that ranking." if trained.choice else "Train the model again, to add one."
        raise OrdrecError(
            f"{option('explain', True)} shows the terms of the choice model, so it needs "
            f"{option('rank', 'best')}. {remedy}"
        )
    numbers = trained.users.numbers(names)
    support = trained.choice_support if ranker.rank == "best" else trained.user_support
    unrated = support[numbers] == 0
    by_choice = ranker.rank == "best" and trained.choice and trained.choice.cold_users
    shaped = bool(by_choice or trained.model.shape.features.user_attributes)
    described = unrated & trained.described_users[numbers] & shaped
    if described.any():
        log.info(
            f"{described.sum():,} user(s) have no ratings, so their attributes shape their lists."
        )
    if len(strangers := names[unrated & ~described]):
        fallback = "what most people like" if ranker.rank == "best" else "an average user's list"
        log.warning(
            f"The model has no ratings of {len(strangers):,} user(s), such as "
            f"{strangers[0]!r}, so they get {fallback}."
        )
    served = np.zeros(len(names), bool)
    for block in ranker.blocks(names, only, never):
        served[block.places] = True
        columns = {
            "user": names[block.places],
            "rank": block.ranks,
            "item": catalogue.ids.array[block.items],
            "score": block.scores,
            "prediction": point_prediction(block.prediction, scale),
            **distribution_columns(block.prediction, scale),
            "support": trained.item_support[block.items],
            "liked": block.liked,
        }
        if catalogue.titles is not None:
            columns["title"] = catalogue.titles[block.items]
        if explain:
            columns |= reason_columns(trained, numbers[block.places], block.items)
        yield columns
    allowing = f" that {' with '.join(limits)} allows" if limits else ""
    if not ranker.allowed.any():
        log.warning(f"There is no item{allowing}, so every list is empty.")
    elif not served.all():
        absent = "" if only is None else ", or have no candidates"
        log.warning(
            f"{np.sum(~served):,} user(s), such as {names[~served][0]!r}, get no list, since "
            f"they have already rated every item{allowing}{absent}."
        )
