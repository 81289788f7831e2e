"""What searches and experiments found. Reports read only this."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ordrec_cli.evaluation.confidence import Confidence
from ordrec_cli.evaluation.summary import Statistics
from ordrec_cli.experiment.config import Experiment

Status = Literal["finished", "stopped early", "diverged"]


@dataclass(frozen=True)
class Trial:
    """One point of one grid. The first trial of a search is its start, of type ""."""

    round: int
    type: str  # of parameter, such as item_factors
    rate: float | None
    penalty: float | None
    status: Status
    score: float | None  # the best on validation; None if it diverged
    epochs: int  # at which it scored best
    chosen: bool = False  # its values were kept


@dataclass(frozen=True)
class Search:
    settings: dict[str, Any]  # the best found, in full: what `train --config` takes
    metric: str
    score: float
    trials: list[Trial]  # every grid in full, so a point that two grids share is listed twice
    runs: int  # distinct trials
    ending: str  # why it stopped
    sample_users: int | None


@dataclass(frozen=True)
class Estimate:
    """A test metric: the mean over training seeds, with a 95% bootstrap interval over users."""

    value: float
    low: float
    high: float
    seed_stdev: float | None  # None with one seed
    best: bool  # among the rows, at this number of factors
    p_value: float | None  # of the paired test against the best, Holm-adjusted; None for the best


@dataclass(frozen=True)
class Cell:
    """One row of the experiment at one of its numbers of factors. Details are the first seed's."""

    row: str
    title: str
    factors: int  # the column; settings["factors"] differs in a row of fixed size
    settings: dict[str, Any]
    problem: str | None = None  # why it could not run; the rest is then empty
    metrics: dict[str, Estimate] = field(default_factory=dict)  # those that it has
    epochs: int = 0
    seconds_per_epoch: float | None = None  # timed with nothing else running
    curve_metric: str = ""
    curve: list[float] = field(default_factory=list)  # on validation, after each epoch
    # Per bin of the forecasts P(rating ≤ r): mean forecast, observed frequency, count
    reliability: list[tuple[float, float, int]] = field(default_factory=list)
    confidence: Confidence | None = None


@dataclass(frozen=True)
class Results:
    name: str
    experiment: Experiment
    statistics: Statistics
    cells: list[Cell]  # row by row, and within a row by factors
    searches: dict[str, Search]  # by row; empty without --tune
    seeds: int
    threads: int  # with which epochs were timed
    # The paper's figures (configs/published/paper.yaml), only if this run may be set beside them
    published: dict[str, Any] | None
    differences: list[str]  # for one of the paper's experiments: why it may not
    manifest: dict[str, Any]  # config, data fingerprint, versions and hardware
