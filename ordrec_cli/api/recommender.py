"""Training and using a model in Python."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ordrec_cli.api.arguments import File, Ids, as_ids, as_pairs
from ordrec_cli.api.reading import load_ratings, read_for_model, read_for_scoring
from ordrec_cli.api.tidy import TidyDir
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.ids import IdMap, abridged
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.query import Query
from ordrec_cli.errors import OrdrecError, option, setting
from ordrec_cli.evaluation import scoring
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.models import resolve_settings
from ordrec_cli.models.trained import FitOn, TrainedModel
from ordrec_cli.serving.columns import (
    Columns,
    distribution_columns,
    point_prediction,
    prediction_columns,
    texts,
)
from ordrec_cli.serving.fold_in import fold_in
from ordrec_cli.serving.ranking import Rank, Ranker, default_rank
from ordrec_cli.store.model import load_model, save_model
from ordrec_cli.system import machine
from ordrec_cli.system.settings import merged
from ordrec_cli.training.advice import warn_if_poor
from ordrec_cli.training.choice import Progress
from ordrec_cli.training.epochs import Observer, training_set
from ordrec_cli.training.fitting import fit_and_score

log = logging.getLogger(__name__)

LeaveOut = Literal["rated", "trained"]
_READ_FIRST = "Options for reading belong to `load_ratings`: give `fit` what that returns."


def fit(
    data: Dataset | File | Any,
    model: str | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    fit_on: FitOn = "train",
    choice: Literal["auto", "none"] = "auto",
    threads: int | None = None,
    observe: Observer = lambda run: None,
    progress: Progress = lambda *_: None,
    **overrides: Any,
) -> "Recommender":
    """Train a model, as `ordrec train` does.

    Parameters
    ----------
    data : Dataset, path or table in memory
        Ratings from `load_ratings`, or any source that it reads with its default options.
    model : str, optional
        "ordrec" (the default), "bayes-ordrec", "svdpp", "multimf", "rbm", "biases", or a model
        that another package registers.
    settings : mapping, optional
        The model's settings, as a config file holds them.
    epochs : int, optional
        Train for exactly this many. By default, the number that scores best on validation.
    fit_on : {"train", "train+validation", "all"}
        The splits to learn from. The wider ones are fitted for the epochs that validation chose.
    choice : {"auto", "none"}
        Whether to fit the choice model too, which ``rank="best"`` needs.
    threads : int, optional
        By default, every core. It changes only the speed.
    observe : callable, optional
        Called before the first epoch and after each, with an object that has `epoch` and `scores`.
    progress : callable, optional
        Called while the choice model is fitted, with a text, the steps done and the steps in all.
    **overrides
        Single settings, such as ``factors=20`` or ``gaps={"rate": 0.01}``.

    Returns
    -------
    Recommender

    Examples
    --------
    >>> data = ordrec_cli.load_ratings("ratings.csv")
    >>> ordrec_cli.fit(data, "svdpp", factors=8)
    <Recommender: SVD++, 8 factors, 120 users, 60 items, 5 levels>
    """
    try:
        chosen = resolve_settings(
            merged(settings or {}, overrides, {"model": model} if model else {})
        )
    except OrdrecError as error:
        for name in overrides.keys() & ReadOptions.model_fields.keys() - {"seed"}:
            raise OrdrecError(f"{option(name)} is not a setting. {_READ_FIRST}") from error
        raise
    if not isinstance(data, Dataset):
        try:
            data = load_ratings(data)
        except OrdrecError as error:
            raise OrdrecError(f"{error}\n{_READ_FIRST}") from error
        log.info("\n".join(data.origin.summary))
    trained = fit_and_score(
        data,
        chosen,
        epochs=epochs,
        fit_on=fit_on,
        choice=choice,
        threads=threads,
        observe=observe,
        progress=progress,
    ).trained
    warn_if_poor(trained, data, exact=epochs is not None)
    return Recommender(trained, threads)


def load(path: File, threads: int | None = None) -> "Recommender":
    """Open a model file, from `Recommender.save` or `ordrec train`.

    Parameters
    ----------
    path : str or path
    threads : int, optional
        For predictions. By default, every core.

    Returns
    -------
    Recommender
    """
    return Recommender(load_model(Path(path)), threads)


@dataclass(frozen=True, eq=False, repr=False)
class Recommender(TidyDir):
    """A trained model that speaks in your own ids and levels. `fit` and `load` make one.

    Ids are compared as text, so 196 finds "196". An id that the model has not seen is predicted as
    an average user or item.

    Examples
    --------
    >>> model = ordrec_cli.fit(ordrec_cli.load_ratings("ratings.csv"), factors=8)
    >>> model.predict_proba(["u1", "u2"], ["i7", "i7"]).shape
    (2, 5)
    >>> model.recommend("u1", top=3)["rank"].tolist()
    [1, 2, 3]
    """

    trained: TrainedModel
    threads: int | None = None

    def __repr__(self) -> str:
        return f"<Recommender: {self.trained!r}>"

    @property
    def levels(self) -> tuple[str, ...]:
        """The levels, worst first: the columns of `predict_proba`."""
        return self.trained.scale.labels

    def save(self, path: File, data_path: File | None = None) -> None:
        """Write a model file. An earlier file is replaced only once the new one is whole.

        Parameters
        ----------
        path : str or path
        data_path : str or path, optional
            The model's data file, which is noted so that `ordrec eval` can find it.
        """
        save_model(self.trained, Path(path), Path(data_path) if data_path else None)

    def evaluate(
        self,
        data: Dataset | File | Any,
        split: str = "test",
        *,
        metrics: str | Iterable[str] | None = None,
        liked: str | float | None = None,
        rank: Rank | None = None,
        **options: Any,
    ) -> dict[str, float | None]:
        """Measure the model on held-out ratings.

        Parameters
        ----------
        data : Dataset, path or table in memory
            A table is scored whole, on the model's scale.
        split : {"test", "validation", "train"}
            The part of a `Dataset` or a data file to score.
        metrics : str or sequence of str, optional
            Such as "rmse" or "ndcg@10". By default, all that the model has, except those of lists.
        liked : level, optional
            The lowest rating that is a hit in a list. By default, three quarters up the scale.
        rank : str, optional
            How the lists are ranked, as for `recommend`.
        **options
            Those of `load_ratings`, for a table.

        Returns
        -------
        dict
            Each metric, by name. It is None where there is nothing to measure.
        """
        data = read_for_scoring(data, self.trained.scale, split, options)
        names = [metrics] if isinstance(metrics, str) else [] if metrics is None else [*metrics]
        return scoring.evaluate(self.trained, data, names, split, self.threads, liked, rank).metrics

    def predict(self, users: Ids, items: Ids) -> Array:
        """Predict one rating for each pair.

        Parameters
        ----------
        users, items : id or sequence of ids
            The pairs to predict. A single id is paired with each of the others.

        Returns
        -------
        ndarray
            The expected ratings or, on a scale without numbers, the median levels.
        """
        return point_prediction(self._predict(*as_pairs(users, items))[0], self.trained.scale)

    def predict_proba(self, users: Ids, items: Ids) -> Array:
        """Predict the probability of every level for each pair.

        Parameters
        ----------
        users, items : id or sequence of ids
            The pairs to predict. A single id is paired with each of the others.

        Returns
        -------
        ndarray of shape (pairs, levels)
            The columns are in the order of `levels`.
        """
        probabilities = self._predict(*as_pairs(users, items))[0].probabilities
        if probabilities is None:
            raise OrdrecError(f"{self.trained.model.title} predicts no distribution.")
        return probabilities

    def predict_columns(self, users: Ids, items: Ids) -> Columns:
        """Predict all that `ordrec predict` prints.

        Parameters
        ----------
        users, items : id or sequence of ids
            The pairs to predict. A single id is paired with each of the others.

        Returns
        -------
        dict of ndarray
            Columns by name, which `pandas.DataFrame` takes.
        """
        users, items = as_pairs(users, items)
        prediction, known = self._predict(users, items)
        return prediction_columns(users, items, prediction, self.trained.scale, known)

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
        blocks = list(self.recommend_blocks(users, top, **options))
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

    def recommend_blocks(
        self,
        users: Ids | None = None,
        top: int = 10,
        *,
        rank: Rank | None = None,
        min_support: int = 0,
        leave_out: LeaveOut = "rated",
    ) -> Iterator[Columns]:
        """Yield what `recommend` returns a block of users at a time, so that memory stays small.

        Parameters
        ----------
        users, top
            As for `recommend`.
        rank : {"best", "expected", "learned", "safe", "daring"}, optional
            By default "best". A model without a choice model has "expected", or "learned" on a
            scale without numbers.
        min_support : int
            The fewest training ratings that an item must have.
        leave_out : {"rated", "trained"}
            What the user rated in any split, or only what the model trained on.

        Yields
        ------
        dict of ndarray
        """
        trained, scale = self.trained, self.trained.scale
        if leave_out not in ("rated", "trained"):
            raise OrdrecError(f"leave_out is rated or trained, not {leave_out}.")
        left_out = list(trained.pairs.values()) if leave_out == "rated" else trained.fitted_pairs
        allowed = trained.item_support[:-1] >= min_support
        ranker = Ranker(
            trained, rank or default_rank(trained), top, left_out, allowed, self._threads
        )
        if rank not in (None, "expected") and ranker.follows_score:
            log.info(
                "With this model every ranking gives the same order. They differ only with item "
                f"thresholds, such as {setting('thresholds', 'item')}, or with the other models."
            )
        if not allowed.any():
            log.warning(f"No item has {min_support:,} training ratings, so none is recommended.")
        names = texts(trained.users.ids if users is None else as_ids(users, "users"))
        numbers = np.arange(len(names)) if users is None else trained.users.numbers(names)
        if len(strangers := names[trained.user_support[numbers] == 0]):
            log.warning(
                f"The model has no ratings of {len(strangers):,} user(s), such as "
                f"{strangers[0]!r}, so they get an average user's list."
            )
        served = np.zeros(len(names), bool)
        for block in ranker.blocks(numbers):
            served[block.places] = True
            yield {
                "user": names[block.places],
                "rank": block.ranks,
                "item": trained.items.array[block.items],
                "score": block.scores,
                "prediction": point_prediction(block.prediction, scale),
                **distribution_columns(block.prediction, scale),
                "support": trained.item_support[block.items],
                "liked": block.liked,
            }
        if allowed.any() and not served.all():
            enough = f" that {option('min_support', min_support)} allows" if min_support else ""
            log.warning(
                f"{np.sum(~served):,} user(s), such as {names[~served][0]!r}, get no list, since "
                f"they have already rated every item{enough}."
            )

    def fold_in(self, ratings: File | Any, **options: Any) -> "Recommender":
        """Learn new users from their ratings, and leave the items as they are.

        Parameters
        ----------
        ratings : str, path or data frame
            Any source that `load_ratings` takes.
        **options
            Those of `load_ratings`.

        Returns
        -------
        Recommender
            A model of these users alone.
        """
        data = read_for_model(ratings, self.trained.scale, options)
        everything = training_set(data, "all").ratings
        items = self.trained.items.numbers(data.items.ids)[everything.items]
        if not self.trained.item_support[items].any():
            raise OrdrecError(
                f"The model knows none of these items. They are such as {data.items.ids[0]!r}, "
                f"and its own such as {self.trained.items.ids[0]!r}. Is it the right model?"
            )
        levels = self.trained.scale.positions(data.scale.labels)[everything.levels]
        return replace(
            self,
            trained=fold_in(
                self.trained,
                data.users,
                everything.users,
                items,
                levels,
                self._threads,
                everything.columns,
            ),
        )

    def fold_in_user(self, ratings: Mapping[Any, Any], user: str | int = "new") -> "Recommender":
        """Learn one new user, in milliseconds.

        Parameters
        ----------
        ratings : mapping
            From item ids to ratings. With no item that the model knows, this is an average user.
        user : str
            The id to give the user.

        Returns
        -------
        Recommender
            A model of this user alone.

        Examples
        --------
        >>> model = ordrec_cli.fit(ordrec_cli.load_ratings("ratings.csv"), factors=8)
        >>> model.fold_in_user({"i1": 5, "i2": 1}).recommend(top=2)["user"].tolist()
        ['new', 'new']
        """
        given = dict(ratings)  # a pandas Series or a list of pairs will do
        rated = dict(zip(as_ids(list(given), "items"), given.values(), strict=True))
        items = self.trained.items.numbers(rated)
        levels = self.trained.scale.positions(rated.values())
        if rated and not self.trained.item_support[items].any():
            log.warning(f"The model knows none of the items {abridged([*map(repr, rated)])}.")
        ids, users = IdMap(as_ids(user, "user")), np.zeros(len(items), int)
        return replace(
            self, trained=fold_in(self.trained, ids, users, items, levels, self._threads)
        )

    @cached_property
    def _threads(self) -> int:
        return machine.threads(self.threads)

    def _predict(self, users: list[str], items: list[str]) -> tuple[Prediction, Array]:
        trained = self.trained
        who, what = trained.users.numbers(users), trained.items.numbers(items)
        known = (trained.user_support[who] > 0) & (trained.item_support[what] > 0)
        return trained.model.predict(Query(who, what), self._threads), known
