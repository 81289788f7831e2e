"""Any of the models as a Surprise algorithm."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

from ordrec_cli.adapters.fitting import INNER_SPLIT, chosen_settings, fit_quietly
from ordrec_cli.api import load_ratings
from ordrec_cli.errors import OrdrecError
from ordrec_cli.trained import FitOn

try:
    from surprise import AlgoBase, Prediction, Trainset
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "The adapter for Surprise needs `pip install scikit-surprise`.", name=error.name
    ) from error

__all__ = ["Algorithm"]

UNKNOWN_PREFIX = "UKN__"  # Surprise's inner id for an unknown raw id is this and the raw id


class Algorithm(AlgoBase):  # type: ignore[misc]
    """Takes the place of `surprise.SVD` or any other algorithm in a Surprise script.

    The arguments are those of `ordrec_cli.adapters.sklearn.RatingEstimator`, except `columns`,
    since a trainset holds no times or context. Surprise's own `n_factors`, `n_epochs` and
    `random_state` stand for `factors`, `epochs` and `seed`.

    Attributes
    ----------
    recommender : Recommender
        The fitted model, which also gives probabilities and lists, and can be saved.

    Examples
    --------
    >>> import surprise
    >>> reader = surprise.Reader(sep=",", skip_lines=1)
    >>> trainset = surprise.Dataset.load_from_file("ratings.csv", reader).build_full_trainset()
    >>> Algorithm(factors=2).fit(trainset).predict("a new user", "i7").details
    {'was_impossible': False}
    """

    def __init__(
        self,
        model: str = "ordrec",
        factors: int | None = None,
        *,
        epochs: int | None = None,
        settings: Mapping[str, Any] | None = None,
        levels: Any = None,
        step: float | None = None,
        duplicates: Literal["latest", "highest", "error"] = "latest",
        users: Any = None,
        items: Any = None,
        split: str = INNER_SPLIT,
        fit_on: FitOn = "all",
        choice: Literal["none", "auto"] = "none",
        threads: int | None = None,
        **overrides: Any,
    ) -> None:
        super().__init__()
        factors, epochs = overrides.pop("n_factors", factors), overrides.pop("n_epochs", epochs)
        overrides.setdefault("seed", overrides.pop("random_state", None))
        self._settings, self._keywords = settings, {"model": model, "factors": factors, **overrides}
        self._reading = {"levels": levels, "step": step, "duplicates": duplicates}
        self._reading |= {"users": users, "items": items, "split": split}
        self._fitting: dict[str, Any] = {"epochs": epochs, "fit_on": fit_on, "choice": choice}
        self._threads = threads

    def fit(self, trainset: Trainset) -> Self:
        """Learn from the ratings under their raw ids."""
        super().fit(trainset)
        data = load_ratings(trainset.build_testset(), **self._reading)
        settings = chosen_settings(data, self._settings, self._keywords)
        self.recommender = fit_quietly(data, settings, self._threads, **self._fitting)
        return self

    def estimate(self, u: int | str, i: int | str) -> float:
        """The expected rating for two inner ids. `predict` calls this."""
        user = u.removeprefix(UNKNOWN_PREFIX) if isinstance(u, str) else self.trainset.to_raw_uid(u)
        item = i.removeprefix(UNKNOWN_PREFIX) if isinstance(i, str) else self.trainset.to_raw_iid(i)
        return float(self.recommender.predict([user], [item])[0])

    def test(self, testset: Iterable[Any], verbose: bool = False) -> list[Prediction]:
        """What `predict` gives for each (raw user id, raw item id, rating), in one batch."""
        if not hasattr(self, "recommender"):
            raise OrdrecError("Call `fit` before `test`.")
        rows = list(testset)
        estimates = self.recommender.predict([row[0] for row in rows], [row[1] for row in rows])
        clipped = estimates.astype(float).clip(*self.trainset.rating_scale).tolist()
        predictions = [
            Prediction(*row, estimate, {"was_impossible": False})
            for row, estimate in zip(rows, clipped, strict=True)
        ]
        for prediction in predictions if verbose else ():
            print(prediction)
        return predictions
