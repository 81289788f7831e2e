"""Any of the models as a Surprise algorithm."""

from collections.abc import Iterable
from typing import Any, Self

from ordrec_cli.adapters.fitting import INNER_SPLIT, READING, chosen_settings, fit_quietly
from ordrec_cli.api import load_ratings
from ordrec_cli.errors import OrdrecError

try:
    from surprise import AlgoBase, Prediction, Trainset
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "The adapter for Surprise needs `pip install scikit-surprise`.", name=error.name
    ) from error

__all__ = ["Algorithm"]

ALIASES = {"n_factors": "factors", "n_epochs": "epochs"}
FITTING: dict[str, Any] = {"epochs": None, "fit_on": "all", "choice": "none"}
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

    def __init__(self, model: str = "ordrec", factors: int | None = None, **options: Any) -> None:
        super().__init__()
        given = {ALIASES.get(name, name): value for name, value in options.items()}
        self._settings, self._threads = given.pop("settings", None), given.pop("threads", None)
        self._reading = {"split": INNER_SPLIT} | {k: given.pop(k) for k in READING if k in given}
        self._fitting = {name: given.pop(name, default) for name, default in FITTING.items()}
        self._keywords = {"model": model, "factors": factors, **given}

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
