"""Distributions from another recommender's scores, in Python."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ordrec_cli.api.arguments import File, Ids, as_ids, as_pairs, is_single
from ordrec_cli.api.tidy import TidyDir
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.forgetting import found_among, others
from ordrec_cli.data.ids import UNKNOWN, abridged
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.errors import OrdrecError, logger
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.io.readers.scores import read_scored_ratings
from ordrec_cli.serving import calibration
from ordrec_cli.serving.columns import Columns, prediction_columns
from ordrec_cli.store.calibration import load_calibration, save_calibration
from ordrec_cli.system.files import Version, with_inputs

log = logger(__name__)


def calibrate(
    scores: File | Any,
    *,
    levels: str | Sequence[object] | None = None,
    step: float | None = None,
    seed: int = 0,
    **options: Any,
) -> "Calibrator":
    """Learn thresholds from a table of another recommender's held-out scores.

    Parameters
    ----------
    scores : path or table in memory
        Columns user, item, score and rating, for ratings on which that recommender did not train.
    levels : list or str, optional
        The scale, worst first. The default is the numbers found.
    step : float, optional
        Round the ratings to multiples of this.
    seed : int, default 0
        Of the rows that choose the penalties.
    **options
        ``columns``, ``missing``, ``delimiter`` and ``encoding``, as in `load_ratings`.

    Returns
    -------
    Calibrator

    Examples
    --------
    >>> from ordrec_cli import calibrate
    >>> rows = [(n % 4, n, n % 3 + n % 7 / 4, 1 + n % 3) for n in range(120)]
    >>> calibrate(rows)
    <Calibrator: 4 users, levels 1 < 2 < 3>
    """
    allowed = ("columns", "delimiter", "encoding", "levels", "step", "missing", "seed")
    chosen = ReadOptions.of({**options, "levels": levels, "step": step, "seed": seed}, allowed)
    rows = read_scored_ratings(scores, chosen)
    log.info("\n".join(rows.summary))
    return Calibrator(calibration.calibrate(rows, seed), with_inputs(None, scores))


def load_calibrator(path: File) -> "Calibrator":
    """Open a file that `Calibrator.save` or `ordrec calibrate` wrote.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    Calibrator

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from ordrec_cli import calibrate, load_calibrator
    >>> rows = [(n % 4, n, n % 3 + n % 7 / 4, 1 + n % 3) for n in range(120)]
    >>> with TemporaryDirectory() as folder:
    ...     calibrate(rows).save(f"{folder}/thresholds.h5")
    ...     load_calibrator(f"{folder}/thresholds.h5").levels
    ('1', '2', '3')
    """
    source = Version.of(path) if (path := Path(path)).is_file() else None
    return Calibrator(load_calibration(path), source)


@dataclass(frozen=True, eq=False, repr=False)
class Calibrator(TidyDir):
    """Turns another recommender's scores into distributions. `calibrate` makes one.

    Attributes
    ----------
    levels : tuple of str
        The levels, worst first: the columns of `predict_proba`.

    Examples
    --------
    >>> from ordrec_cli import calibrate
    >>> rows = [(n % 4, n, n % 3 + n % 7 / 4, 1 + n % 3) for n in range(120)]
    >>> calibrate(rows).predict_proba([0, 0], [0.0, 3.5]).argmax(axis=1).tolist()
    [0, 2]
    """

    calibration: calibration.Calibration
    _source: Version | None = None

    def __repr__(self) -> str:
        levels = abridged(self.levels, " < ")
        return f"<Calibrator: {len(self.calibration.users):,} users, levels {levels}>"

    @property
    def levels(self) -> tuple[str, ...]:
        return self.calibration.scale.labels

    def forget(self, users: Ids) -> "Calibrator":
        """Remove users with their own thresholds, as `ordrec forget` does.

        Parameters
        ----------
        users : id or sequence of ids

        Returns
        -------
        Calibrator
        """
        old = self.calibration
        ids, kept = others(old.users, found_among(old.users, as_ids(users, "users")))
        terms = old.user_terms[np.append(kept, UNKNOWN)]
        return Calibrator(replace(old, users=ids, user_terms=terms), self._source)

    def save(self, path: File) -> None:
        """Write a file for `load_calibrator` and `ordrec predict`."""
        save_calibration(self.calibration, Path(path), self._source)

    def predict_proba(self, users: Ids, scores: Iterable[float]) -> Array:
        """Each score's distribution over the levels.

        Parameters
        ----------
        users : id or list of ids
            A user who was not in the calibration gets the shared thresholds.
        scores : list of float
            One for each user, or any number for a single id.

        Returns
        -------
        numpy.ndarray
            A row for each score and a column for each level.
        """
        values = _as_scores(scores)
        names = as_ids(users, "users") * (len(values) if is_single(users) else 1)
        probabilities = self._predict(names, values)[0].probabilities
        assert probabilities is not None
        return probabilities

    def predict_columns(
        self,
        users: Ids,
        items: Ids,
        scores: Iterable[float],
        *,
        at_least: str | float | None = None,
        interval: float | None = None,
        margin: float | None = None,
    ) -> Columns:
        """As `Recommender.predict_columns`, but `known` is about the user alone."""
        users, items = as_pairs(users, items)
        prediction, known = self._predict(users, _as_scores(scores))
        scale = self.calibration.scale
        return prediction_columns(
            users, items, prediction, scale, known, at_least, interval, margin
        )

    def _predict(self, users: list[str], values: Array) -> tuple[Prediction, Array]:
        who = self.calibration.users.find(users)
        if len(values) != len(who) or not np.isfinite(values).all():
            raise OrdrecError("Give one finite score for each user.")
        return self.calibration.predict(who, values), who != UNKNOWN


def _as_scores(scores: Any) -> Array:
    return np.fromiter([scores] if is_single(scores) else scores, float)
