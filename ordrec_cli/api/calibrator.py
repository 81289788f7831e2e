"""Distributions from another recommender's scores, in Python."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ordrec_cli.api.arguments import File, Ids, as_ids, as_pairs
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.levels import LevelRule
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.io.scores import read_scored_ratings
from ordrec_cli.serving import calibration
from ordrec_cli.serving.columns import (
    Columns,
    prediction_columns,
)
from ordrec_cli.store.calibration import load_calibration, save_calibration

log = logging.getLogger(__name__)


def calibrate(
    scores: File | Any,
    *,
    levels: str | None = None,
    step: float | None = None,
    seed: int = 0,
    **options: Any,
) -> "Calibrator":
    """Learn thresholds from a table of another recommender's held-out scores.

    Its columns are user, item, score and rating. `options` are columns, delimiter and encoding.
    """
    source = Path(scores) if isinstance(scores, str | PathLike) else scores
    rows = read_scored_ratings(source, ReadOptions.of(options), LevelRule.parse(levels, step))
    log.info("\n".join(rows.summary))
    return Calibrator(calibration.calibrate(rows, seed))


def load_calibrator(path: File) -> "Calibrator":
    return Calibrator(load_calibration(Path(path)))


@dataclass(frozen=True, eq=False)
class Calibrator:
    """Turns another recommender's scores into distributions."""

    calibration: calibration.Calibration

    @property
    def levels(self) -> tuple[str, ...]:
        return self.calibration.scale.labels

    def save(self, path: File) -> None:
        save_calibration(self.calibration, Path(path))

    def predict_proba(self, users: Ids, scores: Iterable[float]) -> Array:
        """[score, level]"""
        probabilities = self._predict(as_ids(users, "users"), scores)[0].probabilities
        assert probabilities is not None
        return probabilities

    def predict_columns(self, users: Ids, items: Ids, scores: Iterable[float]) -> Columns:
        """The columns of `ordrec predict`. `known` is about the user alone."""
        users, items = as_pairs(users, items)
        prediction, known = self._predict(users, scores)
        return prediction_columns(users, items, prediction, self.calibration.scale, known)

    def _predict(self, users: list[str], scores: Iterable[float]) -> tuple[Prediction, Array]:
        values, who = np.fromiter(scores, float), self.calibration.users.numbers(users)
        if len(values) != len(who) or not np.isfinite(values).all():
            raise OrdrecError("Give one finite score for each user.")
        return self.calibration.predict(who, values), who != UNKNOWN
