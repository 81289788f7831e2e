"""Training and using a model in Python."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ordrec_cli.api.arguments import File, Ids, as_ids, as_pairs
from ordrec_cli.api.reading import load_ratings
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.dataset import SPLITS, Dataset
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError
from ordrec_cli.evaluation import scoring
from ordrec_cli.models import resolve_settings
from ordrec_cli.models.trained import FitOn, TrainedModel
from ordrec_cli.serving.columns import (
    Columns,
    distribution_columns,
    point_prediction,
    prediction_columns,
    texts,
)
from ordrec_cli.serving.ranking import Rank, Ranker
from ordrec_cli.store import hdf5
from ordrec_cli.store.model import load_model, save_model
from ordrec_cli.system import machine
from ordrec_cli.system.settings import merged
from ordrec_cli.training import fitting

log = logging.getLogger(__name__)

LeaveOut = Literal["rated", "trained"]


def fit(
    data: Dataset,
    model: str | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    fit_on: FitOn = "train",
    threads: int | None = None,
    observe: fitting.Observer = lambda run: None,
    **overrides: Any,
) -> "Recommender":
    """Train as `ordrec train` does: OrdRec, unless `model` or `settings` names another.

    `settings` is what a config holds. Keywords override it: factors=20, gaps={"rate": 0.01}.
    """
    chosen = resolve_settings(merged(settings or {}, overrides, {"model": model} if model else {}))
    trained = fitting.fit(
        data, chosen, epochs=epochs, fit_on=fit_on, threads=threads, observe=observe
    )
    return Recommender(trained, threads)


def load(path: File, threads: int | None = None) -> "Recommender":
    return Recommender(load_model(Path(path)), threads)


@dataclass(frozen=True, eq=False)
class Recommender:
    """A trained model that speaks in the user's own ids and levels."""

    trained: TrainedModel
    threads: int | None = None

    @property
    def levels(self) -> tuple[str, ...]:
        """The levels, worst first: the columns of `predict_proba`."""
        return self.trained.scale.labels

    def save(self, path: File, data_path: File | None = None) -> None:
        """`data_path` is noted, so that `ordrec eval` can find the data file."""
        save_model(self.trained, Path(path), Path(data_path) if data_path else None)

    def evaluate(self, data: Dataset, split: str = "test") -> dict[str, float | None]:
        return scoring.evaluate(self.trained, data, (), split, self.threads).metrics

    def predict(self, users: Ids, items: Ids) -> Array:
        """Each pair's expected rating or, on a scale without numbers, its median level."""
        return point_prediction(self._predict(*as_pairs(users, items))[0], self.trained.scale)

    def predict_proba(self, users: Ids, items: Ids) -> Array:
        """[pair, level]"""
        probabilities = self._predict(*as_pairs(users, items))[0].probabilities
        if probabilities is None:
            raise OrdrecError(f"{self.trained.model.title} predicts no distribution.")
        return probabilities

    def predict_columns(self, users: Ids, items: Ids) -> Columns:
        """The columns of `ordrec predict`."""
        users, items = as_pairs(users, items)
        prediction, known = self._predict(users, items)
        return prediction_columns(users, items, prediction, self.trained.scale, known)

    def recommend(self, users: Ids | None = None, top: int = 10, **options: Any) -> Columns:
        """The columns of `ordrec recommend`, for these users or all. See `recommend_blocks`."""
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
        """`recommend` in blocks of users, so that memory stays small.

        `rank` defaults to "expected", or to "learned" on a scale without numbers. `min_support`
        is the fewest training ratings that an item must have.
        """
        trained, scale = self.trained, self.trained.scale
        if leave_out not in ("rated", "trained"):
            raise OrdrecError(f"leave_out is rated or trained, not {leave_out}.")
        usual: Rank = (
            "expected" if scale.numeric or not trained.model.has_distribution else "learned"
        )
        left_out = list(trained.pairs.values()) if leave_out == "rated" else trained.fitted_pairs
        allowed = trained.item_support[:-1] >= min_support
        ranker = Ranker(trained.model, rank or usual, top, left_out, allowed, self._threads)
        if rank not in (None, "expected") and ranker.follows_score:
            log.info(
                "With this model every ranking gives the same order. They differ only with item "
                "thresholds (--set thresholds=item, product or sum) or with the other models."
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
        for block in ranker.blocks(numbers):
            yield {
                "user": names[block.places],
                "rank": block.ranks,
                "item": trained.items.array[block.items],
                "score": block.prediction.score,
                "prediction": point_prediction(block.prediction, scale),
                **distribution_columns(block.prediction, scale),
                "support": trained.item_support[block.items],
            }

    def fold_in(self, ratings: File | Any, **options: Any) -> "Recommender":
        """A model of the users in a ratings table alone, with this one's items unchanged.

        It takes the sources and options of `load_ratings`.
        """
        if not (isinstance(ratings, str | PathLike) and hdf5.looks_like(Path(ratings))):
            options = {"levels": ",".join(self.levels), "split": "none", **options}
        data = load_ratings(ratings, **options)
        everything = fitting.training_set(data, "all").ratings
        items = self.trained.items.numbers(data.items.ids)[everything.items]
        levels = self.trained.scale.positions(data.scale.labels)[everything.levels]
        return self._fold_in(data.users, everything.users, items, levels)

    def fold_in_user(self, ratings: Mapping[Any, Any], user: str = "new") -> "Recommender":
        """`fold_in` for one user, from a mapping of items to ratings. It takes milliseconds."""
        rated = dict(zip(as_ids(ratings, "items"), ratings.values(), strict=True))
        items, levels = (
            self.trained.items.numbers(rated),
            self.trained.scale.positions(rated.values()),
        )
        return self._fold_in(IdMap([user]), np.zeros(len(items), int), items, levels)

    def _fold_in(self, ids: IdMap, users: Array, items: Array, levels: Array) -> "Recommender":
        trained = self.trained
        usable = trained.item_support[items] > 0
        if len(items) and not usable.any():
            raise OrdrecError("The model knows none of these items. Is it the right model?")
        if not usable.all():
            log.warning(f"Passed over {np.sum(~usable):,} rating(s) of items new to the model.")
        learned, untrained = (
            Ratings.group(users[rows], items[rows], levels[rows], len(ids))
            for rows in (usable, ~usable & (items != UNKNOWN))
        )
        model = trained.model.fold_in(learned, trained.history.epochs, self._threads)
        pairs = dict(zip(SPLITS, (learned, Ratings.empty(len(ids)), untrained), strict=True))
        folded = replace(trained, model=model, users=ids, pairs=pairs, data_fingerprint="")
        return replace(self, trained=folded)

    @cached_property
    def _threads(self) -> int:
        return machine.threads(self.threads)

    def _predict(self, users: list[str], items: list[str]) -> tuple[Prediction, Array]:
        trained = self.trained
        who, what = trained.users.numbers(users), trained.items.numbers(items)
        known = (trained.user_support[who] > 0) & (trained.item_support[what] > 0)
        return trained.model.predict(who, what, self._threads), known
