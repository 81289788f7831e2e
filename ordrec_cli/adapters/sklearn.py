"""Any of the models as a scikit-learn estimator."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ordrec_cli.adapters.columns import FeatureRoles, open_features
from ordrec_cli.adapters.fitting import INNER_SPLIT, READING, chosen_settings, fit_quietly
from ordrec_cli.api import load_ratings
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.scale import Scale
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.io.sources.frames import Frame, open_frame
from ordrec_cli.models import model_class
from ordrec_cli.trained import FitOn

__all__ = ["RatingEstimator", "log_likelihood"]


class RatingEstimator(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts the rating y from a row of X: a user, an item, and perhaps a time and context.

    Parameters
    ----------
    model : str
        As for `ordrec_cli.fit`.
    factors : int, optional
        By default, the model's own number.
    epochs : int, optional
        Train for exactly this many. By default, the number that scores best on the inner split.
    settings : mapping, optional
        The model's settings, as a config file holds them.
    columns : mapping, optional
        The column of ``user``, ``item`` or ``time``, by name or position from 1. By default they
        are found by their names, and else the ids are the first two. Other columns are context.
    levels, step, duplicates, users, items
        As for `ordrec_cli.load_ratings`.
    split : str
        How the rows given to `fit` are divided in order to choose the epochs.
    fit_on : {"all", "train"}
        Whether to train again on all the rows once the epochs are chosen.
    choice : str
        "auto" also fits the ranker, which only lists need.
    threads : int, optional
        By default, every core. It changes only the speed.
    random_state : int or RandomState, optional
        Another name for the setting ``seed``.
    **overrides
        Single settings, such as ``thresholds="item"`` or ``gaps__rate=0.01``. `set_params` takes
        the same, so any of them can be searched. ``use`` defaults to all that the model is given.

    Attributes
    ----------
    classes_ : ndarray
        The levels, worst first: the columns of `predict_proba`.
    recommender_ : Recommender
        The fitted model, which can also make lists and be saved.

    Examples
    --------
    >>> X, y = [("ann", 1), ("ann", 2), ("bob", 1)], [5, 1, 4]
    >>> estimator = RatingEstimator(factors=2, levels=[1, 2, 3, 4, 5]).fit(X, y)
    >>> estimator.predict_proba([("bob", 2)]).shape
    (1, 5)
    """

    def __init__(
        self,
        model: str = "ordrec",
        factors: int | None = None,
        *,
        epochs: int | None = None,
        settings: Mapping[str, Any] | None = None,
        columns: Any = None,
        levels: Any = None,
        step: float | None = None,
        duplicates: Literal["latest", "highest", "error"] = "latest",
        users: Any = None,
        items: Any = None,
        split: str = INNER_SPLIT,
        fit_on: FitOn = "all",
        choice: str = "none",
        threads: int | None = None,
        random_state: Any = None,
        **overrides: Any,
    ) -> None:
        self.model, self.factors, self.epochs, self.settings = model, factors, epochs, settings
        self.columns, self.levels, self.step, self.duplicates = columns, levels, step, duplicates
        self.users, self.items, self.split, self.fit_on = users, items, split, fit_on
        self.choice, self.threads, self.random_state = choice, threads, random_state
        self._overrides = overrides

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags

    def _more_tags(self) -> dict[str, Any]:
        """The same for scikit-learn 1.5."""
        return {"X_types": ["2darray", "string"]}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The named arguments, and the single settings that were given."""
        return {**super().get_params(deep=False), **self._overrides}

    def set_params(self, **params: Any) -> Self:
        """Any name that is not an argument is a single setting, which `fit` checks."""
        named = super().get_params(deep=False)
        for key in named.keys() & params.keys():
            setattr(self, key, params.pop(key))
        self._overrides = self._overrides | params
        return self

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from a data frame, a 2-D array or a list of rows, and a rating for each row."""
        frame = open_features(X)
        layout = FeatureRoles.of(frame, self.columns)
        by_role, context = layout.read(frame)
        by_role["rating"] = _ratings(y, len(by_role["user"]))
        if len(by_role["rating"]) == 1 and self.levels is None:
            raise OrdrecError(f"1 sample shows no scale. List the levels with {option('levels')}.")
        table = Frame("X and y", [*by_role, *context], [*by_role.values(), *context.values()])
        data = load_ratings(
            table,
            columns={"time": None} | {role: n for n, role in enumerate(by_role, 1)},
            context=range(len(by_role) + 1, len(table.columns) + 1),
            **{name: getattr(self, name) for name in READING},
        )
        keywords = {"model": self.model, "factors": self.factors, "random_state": self.random_state}
        self.recommender_ = fit_quietly(
            data,
            chosen_settings(data, self.settings, keywords | self._overrides),
            self.threads,
            epochs=self.epochs,
            fit_on=self.fit_on,
            choice=self.choice,
        )
        self._layout, self.n_features_in_ = layout, layout.width
        self.classes_ = _classes(data.scale)
        if layout.names:
            self.feature_names_in_ = np.array(layout.names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def predict(self, X: Any) -> Array:
        """The expected ratings or, on a scale without numbers, the median levels."""
        asked = self._asked(X)
        return self.recommender_.predict(**asked)

    def _has_distribution(self) -> bool:
        return model_class(self.model).has_distribution

    @available_if(_has_distribution)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """A row for each row of X, and a column for each of `classes_`."""
        asked = self._asked(X)
        return self.recommender_.predict_proba(**asked).astype(np.float64)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the expected rating. Levels without numbers count as 1, 2, 3 and so on."""
        predicted = self.predict(X)
        scale, y = self.recommender_.trained.scale, _ratings(y, len(predicted))
        if not scale.numeric:
            y = scale.points[scale.positions(y)]
            if self._has_distribution():
                predicted = self.predict_proba(X) @ scale.points
            else:
                predicted = scale.points[scale.positions(predicted)]
        return float(r2_score(np.asarray(y, float), predicted, sample_weight=sample_weight))

    def _asked(self, X: Any) -> dict[str, Any]:
        check_is_fitted(self)
        by_role, context = self._layout.read(open_features(X))
        users, items, time = map(by_role.get, ("user", "item", "time"))
        return {"users": users, "items": items, "time": time, "context": context}


def log_likelihood(estimator: Any, X: Any, y: Any) -> float:
    """A scorer: the mean log probability of the true level, which is −NLL.

    It stands in for "neg_log_loss", which takes neither half stars nor levels in their own order.
    The estimator may be a `Pipeline` that ends in a `RatingEstimator`.
    """
    probabilities, classes = estimator.predict_proba(X), estimator.classes_
    scale = Scale(tuple(classes)) if classes.dtype == object else Scale.of_numbers(classes)
    y = _ratings(y, len(probabilities))
    try:
        levels = scale.positions(y)
    except OrdrecError as error:
        raise OrdrecError(
            f"{error} If a fold can lack a level, list them all with {option('levels')}."
        ) from error
    return float(np.log(probabilities[np.arange(len(levels)), levels]).mean())


def _ratings(y: Any, rows: int) -> Any:
    """A column as it is, since an ordered categorical one brings the scale."""
    if not hasattr(y, "__len__"):
        y = np.asarray(y)
    if len(shape := np.shape(y)) == 2 and shape[1] == 1:
        column_or_1d(y, warn=True)  # for scikit-learn's usual warning
        y, shape = open_frame(y, "y").columns[0], shape[:1]
    if shape != (rows,):
        raise OrdrecError(f"X has {rows:,} rows, so y should be a 1d array of {rows:,} ratings.")
    return y


def _classes(scale: Scale) -> Array:
    if not scale.numeric:
        return np.array(scale.labels, object)
    return scale.points if (scale.points % 1).any() else scale.points.astype(np.int64)
