"""Ranked items as the columns that users get, with warnings about the users who get less."""

from collections.abc import Iterator, Sequence

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.rankers.base import Explains, Scorer
from ordrec_cli.serving.columns import Columns, distribution_columns, point_prediction
from ordrec_cli.serving.explaining import reason_columns
from ordrec_cli.serving.ranking import Request, ranked, scorer_of
from ordrec_cli.trained import TrainedModel

log = logger(__name__)


def list_blocks(
    trained: TrainedModel, request: Request, threads: int, explain: bool, limits: Sequence[str]
) -> Iterator[Columns]:
    """`limits` spells the options that narrowed the lists."""
    scale, catalogue, names = trained.scale, trained.catalogue, request.users
    scorer = scorer_of(trained, request.rank, threads)
    if explain and not isinstance(scorer, Explains):
        remedy = "Use that ranking." if trained.ranker else "Train the model again, to add one."
        raise OrdrecError(
            f"{option('explain', True)} shows the terms of the ranker, so it needs "
            f"{option('rank', 'best')}. {remedy}"
            if scorer is not trained.ranker
            else f"The ranker {trained.ranker_name} cannot explain its lists."
        )
    numbers = trained.users.numbers(names)
    support = trained.ranker_user_support if request.rank == "best" else trained.user_support
    if np.count_nonzero(support[numbers]) < len(numbers):
        _tell_of_strangers(trained, request, scorer, support[numbers] == 0)
    served = np.zeros(len(names), bool)
    for block in ranked(trained, request, threads):
        served[block.rows] = True
        columns = {
            "user": names[block.rows],
            "rank": block.ranks,
            "item": catalogue.ids.array[block.items],
            "score": block.scores,
        }
        if block.prediction is not None:
            columns["prediction"] = point_prediction(block.prediction, scale)
            columns |= distribution_columns(block.prediction, scale)
        columns["support"] = trained.item_support[block.items]
        if block.liked is not None:
            columns["liked"] = block.liked
        if catalogue.titles is not None:
            columns["title"] = catalogue.titles[block.items]
        if explain:
            columns |= reason_columns(trained, numbers[block.rows], block.items)
        yield columns
    if len(names) and np.count_nonzero(served) == len(names):
        return
    allowing = f" that {' with '.join(limits)} allows" if limits else ""
    if not request.allowed.any():
        log.warning(f"There is no item{allowing}, so every list is empty.")
    elif len(names):
        absent = "" if request.only is None else ", or have no candidates"
        log.warning(
            f"{np.sum(~served):,} user(s), such as {names[~served][0]!r}, get no list, since "
            f"they have already rated every item{allowing}{absent}."
        )


def _tell_of_strangers(
    trained: TrainedModel, request: Request, scorer: Scorer, unrated: Array
) -> None:
    by_choice = getattr(scorer, "cold_users", None)
    shaped = bool(by_choice or trained.model.shape.features.user_attributes)
    described = unrated & trained.described_users[trained.users.numbers(request.users)] & shaped
    if described.any():
        log.info(
            f"{described.sum():,} user(s) have no ratings, so their attributes shape their lists."
        )
    if len(strangers := request.users[unrated & ~described]):
        fallback = "what most people like" if request.rank == "best" else "an average user's list"
        log.warning(
            f"The model has no ratings of {len(strangers):,} user(s), such as "
            f"{strangers[0]!r}, so they get {fallback}."
        )
