"""What an experiment found. Reports read only this."""

from dataclasses import dataclass

from ordrec_cli.confidence import Confidence
from ordrec_cli.experiment.config import Experiment
from ordrec_cli.summary import Statistics
from ordrec_cli.trained import History


@dataclass(frozen=True)
class Cell:
    """One model at one number of factors."""

    model: str
    title: str
    factors: int
    history: History
    metrics: dict[str, float | None]
    confidence: Confidence | None


@dataclass(frozen=True)
class Results:
    experiment: Experiment
    statistics: Statistics
    cells: list[Cell]
    threads: int
