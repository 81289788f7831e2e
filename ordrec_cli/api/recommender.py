"""Using a trained model in Python."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ordrec_cli.api.arguments import File, Ids, as_context, as_ids, as_names, as_pairs
from ordrec_cli.api.one_user import rows_of_one_user
from ordrec_cli.api.parameters import ParameterReader
from ordrec_cli.api.reading import read_batch, read_for_scoring, schema_of
from ordrec_cli.api.updating import update_from, with_whole_histories
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import NO_COLUMNS, RatingColumns
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.forgetting import found_among
from ordrec_cli.data.histories import LeaveOut
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.data.interactions import Interactions
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.query import Query
from ordrec_cli.errors import OrdrecError
from ordrec_cli.evaluation import scoring
from ordrec_cli.models.exposure import Exposure
from ordrec_cli.serving.columns import (
    Columns,
    point_prediction,
    prediction_columns,
)
from ordrec_cli.serving.exposure import predict
from ordrec_cli.serving.fold_in import fold_in, lacks_history, rows_of, teaches
from ordrec_cli.serving.ranking import Rank
from ordrec_cli.store.model import load_model, matching_data, save_model
from ordrec_cli.system.files import with_inputs
from ordrec_cli.system.progress import Progress, no_progress
from ordrec_cli.training.forgetting import model_without, named_users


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


class Recommender(ParameterReader):
    """A trained model that speaks in your own ids and levels. `fit` and `load` make one.

    Ids are compared as text, so 196 finds "196". An id that the model has not seen is predicted
    from its attributes if the model uses those, and otherwise as an average user or item.

    Examples
    --------
    >>> model = ordrec_cli.fit(ordrec_cli.load_ratings("ratings.csv"), factors=8)
    >>> model.predict_proba(["u1", "u2"], ["i7", "i7"]).shape
    (2, 5)
    >>> model.recommend("u1", top=3)["rank"].tolist()
    [1, 2, 3]
    >>> model.similar("i7", top=2)["item"].tolist()
    ['i7', 'i7']
    """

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
        path, trained = Path(path), self.trained
        if trained.origin.was_read_from(path) or matching_data([path], trained.data_fingerprint):
            raise OrdrecError(f"{path} is also an input. Choose another output.")
        save_model(trained, path, Path(data_path) if data_path else None)

    def evaluate(
        self,
        data: Dataset | File | Any,
        split: str = "test",
        *,
        metrics: str | Iterable[str] | None = None,
        liked: str | float | None = None,
        rank: Rank | None = None,
        by: str | None = None,
        leave_out: LeaveOut | None = None,
        exposure: Exposure | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Measure the model on held-out ratings.

        Parameters
        ----------
        data : Dataset, path or table in memory
            A table is scored whole, on the model's scale.
        split : {"test", "validation", "train"}
            The part of a `Dataset` or a data file to score.
        metrics : str or sequence of str, optional
            Such as "rmse" or "ndcg@10". By default, all that the model has, and of lists only
            for a log.
        liked : level, optional
            The lowest liked rating, for "auc" and lists. By default, three quarters up the scale.
        rank : str, optional
            How the lists are ranked, as for `recommend`.
        by : str, optional
            Also measure slices of the ratings: "user-support", "item-support", "level", or the
            name of a column of attributes or context.
        leave_out : str, optional
            Which of a user's own items the lists leave out, as for `recommend`.
        exposure : str, optional
            As for `predict`.
        **options
            Those of `load_ratings`, for a table.

        Returns
        -------
        dict
            Each metric, by name. It is None where there is nothing to measure. With `by`, the key
            ``slices`` lists a dict for each slice, with its counts and metrics.
        """
        data, names = read_for_scoring(data, self.trained, split, options, by), as_names(metrics)
        found = scoring.evaluate(
            self.trained, data, names, split, self.threads, liked, rank, by, leave_out, exposure
        )
        return found.figures

    def predict(
        self,
        users: Ids,
        items: Ids,
        *,
        time: Any = None,
        context: Any = None,
        exposure: Exposure | None = None,
    ) -> Array:
        """Predict one rating for each pair.

        Parameters
        ----------
        users, items : id or sequence of ids
            The pairs to predict. A single id is paired with each of the others.
        time : date, text, number or a sequence of them, optional
            When each rating is given, for a model that uses time. One value stands for all.
        context : mapping or data frame, optional
            The context columns, named as in training. Each is a sequence or one value.
        exposure : {"chosen", "random"}, optional
            Whether the users chose these items, or were given them. By default "random" for a model
            that has had a ``sample``, which alone can tell the two apart.

        Returns
        -------
        ndarray
            The expected ratings or, on a scale without numbers, the median levels.
        """
        prediction, _ = self._predict(*self._asked(users, items, time, context), exposure)
        return point_prediction(prediction, self.trained.scale)

    def predict_proba(
        self,
        users: Ids,
        items: Ids,
        *,
        time: Any = None,
        context: Any = None,
        exposure: Exposure | None = None,
    ) -> Array:
        """Predict the probability of every level for each pair.

        Parameters
        ----------
        users, items : id or sequence of ids
            The pairs to predict. A single id is paired with each of the others.
        time, context, exposure : optional
            As for `predict`.

        Returns
        -------
        ndarray of shape (pairs, levels)
            The columns are in the order of `levels`.
        """
        probabilities = self._predict(*self._asked(users, items, time, context), exposure)[
            0
        ].probabilities
        if probabilities is None:
            raise OrdrecError(f"{self.trained.model.title} predicts no distribution.")
        return probabilities

    def predict_columns(
        self,
        users: Ids,
        items: Ids,
        *,
        time: Any = None,
        context: Any = None,
        at_least: str | float | None = None,
        interval: float | None = None,
        margin: float | None = None,
        exposure: Exposure | None = None,
    ) -> Columns:
        """Predict all that `ordrec predict` prints.

        Parameters
        ----------
        users, items : id or sequence of ids
            The pairs to predict. A single id is paired with each of the others.
        time, context, exposure : optional
            As for `predict`.
        at_least : level, optional
            Adds the column ``at_least_<level>``, the probability of that rating or a higher one.
        interval : float, optional
            Adds ``lower`` and ``upper``, the levels between which the rating lies with at least
            this probability.
        margin : float, optional
            Adds ``miss``, the probability that the prediction is off by more than this.

        Returns
        -------
        dict of ndarray
            Columns by name, which `pandas.DataFrame` takes.
        """
        return predicted_columns(
            self, *self._asked(users, items, time, context), at_least, interval, margin, exposure
        )

    def update(
        self,
        ratings: File | Any = None,
        *,
        store: File | None = None,
        data: Dataset | File | Any = None,
        users: File | Any = None,
        items: File | Any = None,
        progress: Progress = no_progress,
        **options: Any,
    ) -> "Recommender":
        """Take in new and changed ratings, new users and new items, as `ordrec update` does.

        Parameters
        ----------
        ratings : path or table in memory
            Any source that `load_ratings` takes, on the model's scale.
        store : str or path, optional
            In place of `ratings`, the SQLite file or PostgreSQL URL of a `Live` or a server. The
            events, item changes and deletions that the model has not had yet are taken in.
        data : Dataset, path or table in memory, optional
            What the model was first trained on. By default, the data file that a loaded model
            notes. It is needed only if the model's file has no ranker, or is in format 2.
        users, items : path or table in memory, optional
            Side tables, which are added to the model's own.
        progress : callable, optional
            Called with a text, the steps done and the steps in all.
        **options
            Those of `load_ratings`, for `ratings`. ``duplicates``, ``step`` and ``missing`` are by
            default those of the model's data.

        Returns
        -------
        Recommender
            A model of all the users and items. This one is not changed.

        Examples
        --------
        >>> model = ordrec_cli.fit(ordrec_cli.load_ratings("ratings.csv"), factors=8)
        >>> model.update([("ann", "i1", 5), ("ann", "new film", 4)])
        <Recommender: OrdRec, 8 factors, 121 users, 61 items, 5 levels>
        """
        done = update_from(self, ratings, data, users, items, options, progress, store)
        return replace(self, trained=done.trained)

    def forget(self, users: Ids) -> "Recommender":
        """Remove users' ids, histories, attributes and own parameters, as `ordrec forget` does.

        Parameters
        ----------
        users : id or sequence of ids

        Returns
        -------
        Recommender
            A model to which they are strangers. This one is not changed.
        """
        gone = found_among(named_users(self.trained), as_ids(users, "users"))
        return replace(self, trained=model_without(self.trained, gone))

    def fold_in(
        self, ratings: File | Any, *, keep_history: bool = True, **options: Any
    ) -> "Recommender":
        """Learn users from their new ratings, and leave the items as they are.

        Parameters
        ----------
        ratings : str, path or data frame
            Any source that `load_ratings` takes. Its times say which ratings are recent, and its
            context columns are found by their names.
        keep_history : bool
            Whether a user whom the model knows keeps their earlier ratings. Either way, what they
            rated before is never listed.
        **options
            As for `update`.

        Returns
        -------
        Recommender
            A model of these users alone.
        """
        later = read_batch(ratings, self.trained, options, one_user=True)
        known = teaches(self._extended, self._extended.items.numbers(later.items.ids))
        if len(known) and not known.any():
            raise OrdrecError(
                f"The model knows none of these items. They are such as {later.items.ids[0]!r}, "
                f"and its own such as {self.trained.items.ids[0]!r}. Is it the right model?"
            )
        folded = self._folded(rows_of(later, self.trained), keep_history).trained
        source = with_inputs(folded.source, later.source)
        return replace(self, trained=replace(folded, source=source))

    def fold_in_user(
        self,
        ratings: Mapping[Any, Any] | Iterable[Any],
        user: str | int | None = None,
        *,
        keep_history: bool = True,
        time: Any = None,
        context: Any = None,
    ) -> "Recommender":
        """Learn one new user, quickly enough to do so for each request.

        Parameters
        ----------
        ratings : mapping
            From item ids to ratings. With no item that the model knows, this is an average user.
            For a log, a list of items or of (item, level) pairs, oldest first. An item alone has
            the log's commonest level.
        user : id, optional
            If the model knows this id, the user's earlier ratings and attributes count too. By
            default the user is a stranger, and is called "new".
        keep_history : bool
            As for `fold_in`.
        time, context : optional
            Of the ratings, as for `predict`.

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
        rows = rows_of_one_user(self._extended, ratings, user, time, context)
        return self._folded(rows, keep_history, is_stranger=user is None)

    def _folded(
        self, rows: Interactions, keep_history: bool, is_stranger: bool = False
    ) -> "Recommender":
        lacks = keep_history and not is_stranger and lacks_history(self.trained, rows.user_ids)
        trained = (self._whole if lacks else self)._extended
        folded = fold_in(trained, rows, keep_history, is_stranger, self._threads)
        return type(self)(folded, self.threads)

    @cached_property
    def _whole(self) -> "Recommender":
        return replace(self, trained=with_whole_histories(self.trained))

    def _asked(
        self, users: Ids, items: Ids, time: Any, context: Any
    ) -> tuple[list[str], list[str], RatingColumns]:
        who, what = as_pairs(users, items)
        return who, what, as_context(time, context, len(who), schema_of(self.trained))

    def _predict(
        self, users: list[str], items: list[str], columns: RatingColumns, exposure: Exposure | None
    ) -> tuple[Prediction, Array]:
        trained, features = self.trained, self.trained.model.shape.features
        who, what = trained.users.find(users), trained.items.find(items)
        if (features.user_attributes and UNKNOWN in who) or (
            features.item_attributes and UNKNOWN in what
        ):
            trained = self._extended
            who, what = trained.users.find(users), trained.items.find(items)
        known = (trained.user_support[who] > 0) & (trained.item_support[what] > 0)
        return predict(trained, Query(who, what, columns), self._threads, exposure), known


def predicted_columns(
    model: Recommender,
    users: list[str],
    items: list[str],
    columns: RatingColumns = NO_COLUMNS,
    at_least: str | float | None = None,
    interval: float | None = None,
    margin: float | None = None,
    exposure: Exposure | None = None,
) -> Columns:
    """`Recommender.predict_columns`, for ids, times and context that are already read."""
    prediction, known = model._predict(users, items, columns, exposure)
    return prediction_columns(
        users, items, prediction, model.trained.scale, known, at_least, interval, margin
    )
