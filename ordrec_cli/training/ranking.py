"""Fitting a ranker beside a trained rating model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.events import Events
from ordrec_cli.data.histories import LeaveOut
from ordrec_cli.data.recency import recency_of
from ordrec_cli.data.splits import TEST, TRAIN, VALIDATION
from ordrec_cli.models import Settings, resolve_settings
from ordrec_cli.models.liking import default_liked
from ordrec_cli.rankers import DEFAULT_RANKER, ranker_class
from ordrec_cli.rankers.base import Tunable
from ordrec_cli.system.progress import Progress
from ordrec_cli.system.settings import Checked
from ordrec_cli.trained import TrainedModel

STAND_IN = {"model": "ordrec", "factors": 15, "max_epochs": 20}  # quick to train
LEAST_REPEATS = 0.02  # of the liked events; fewer are taken for slips, such as a row written twice
SAMPLED_EVENTS = 2_000_000  # from which that share is found
ENOUGH_USERS = 2000  # who like something in validation


def ranker_name(choice: str) -> str | None:
    """The ranker that the option `choice` asks for."""
    if choice not in ("auto", "none"):
        ranker_class(choice)
    return {"auto": DEFAULT_RANKER, "none": None}.get(choice, choice)


def leave_out_rule(data: Dataset) -> LeaveOut:
    """A list may hold a user's own items if users come back to like them, in a later basket."""
    if data.events is None:
        return "rated"
    users = np.arange(0, len(data.users), 1 + len(data.events) // SAMPLED_EVENTS)
    events = data.events.of_users(users).in_splits(["train"]).newest(1000)
    liked, ages = events.levels >= default_liked(data.scale), events.basket_ages
    pairs = np.unique(events.pair_keys(), return_inverse=True)[1]
    rules: list[tuple[LeaveOut, object]] = [("none", liked), ("liked", True)]
    for rule, counted in rules:
        oldest = np.zeros(len(events), ages.dtype)
        np.maximum.at(oldest, pairs, ages * counted)
        if np.sum(liked & (ages < oldest[pairs])) > LEAST_REPEATS * liked.sum():
            return rule
    return "rated"


def with_ranker(
    trained: TrainedModel,
    name: str,
    data: Dataset,
    fit: Callable[[Dataset, Settings], TrainedModel],
    threads: int,
    progress: Progress,
    settings: Checked | None = None,
) -> TrainedModel:
    """Add a ranker of the splits that `trained` was fitted on. `fit` trains any rating model."""
    kind, trained = ranker_class(name), replace(trained, ranker_name=name)
    fitted = trained.ranker_data(threads, progress, trained.fitted)
    if not issubclass(kind, Tunable):
        return replace(trained, ranker=kind.fit(fitted, settings))
    tuning = _for_tuning(data, trained)
    validation = tuning.outcomes("validation")
    if not len(validation):
        return replace(trained, ranker=kind.fit(fitted))
    if tuning is data and trained.fitted == ("train",):
        return replace(trained, ranker=kind.fit(fitted).tuned(fitted, validation))
    # A model that has seen the validation ratings would make `liked` look better than it is.
    stand_in = STAND_IN if fitted.predictor.has_levels else {"model": "none"}
    unbiased = fit(tuning, resolve_settings({**stand_in, "seed": trained.model.settings.seed}))
    known = replace(unbiased, leave_out=trained.leave_out).ranker_data(
        threads, progress, ("train",)
    )
    ranker = kind.fit(known).tuned(known, validation)
    del known, unbiased, tuning
    return replace(trained, ranker=ranker.refitted(fitted))


def with_held_out_ranker(trained: TrainedModel, threads: int, progress: Progress) -> TrainedModel:
    """Let lists use the held-out ratings too. The first ranker stays for testing."""
    if not (first := trained.ranker) or not trained.holds_out:
        return trained
    trained = trained.with_fitted_ranker(first)
    return replace(trained, ranker=first.refitted(trained.ranker_data(threads, progress)))


def _for_tuning(data: Dataset, trained: TrainedModel) -> Dataset:
    """The data or, if its validation split has too little to learn from, another split of it."""
    if data.events is not None:
        events = _before_last_likes(data.events, default_liked(data.scale))
        return data if events is None else data.with_events(events)
    if len(data.validation):
        return data
    # Each user's newest fifth or, without times, a random fifth
    train, recency = data.train, recency_of(data.train)
    if recency.any():
        held = recency < (train.counts // 5)[train.users]
    else:
        held = trained.model.random(6).random(len(train), np.float32) < 0.2
        held[0] = False  # something must be left to fit
    return replace(data, train=train.where(~held), validation=train.where(held))


def _before_last_likes(events: Events, liked: int) -> Events | None:
    """Each user's last basket with a like as validation, if that gives twice as many users."""
    given = len(np.unique(events.users[(events.parts == VALIDATION) & (events.levels >= liked)]))
    if given >= ENOUGH_USERS:
        return None
    events = events.where(events.parts != TEST)
    ages = events.basket_ages
    ages = ages if ages.any() else events.ages
    last, first = np.full(events.user_count, len(events)), np.zeros(events.user_count, int)
    np.minimum.at(last, events.users[events.levels >= liked], ages[events.levels >= liked])
    np.maximum.at(first, events.users, ages)
    if np.count_nonzero(last < first) <= 2 * given:
        return None
    cuts = np.where(last < first, last, -1)[events.users]
    parts = np.where(ages == cuts, VALIDATION, TRAIN).astype(np.uint8)
    return replace(events, parts=parts).where(ages >= cuts)
