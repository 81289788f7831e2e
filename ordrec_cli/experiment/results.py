"""What searches and experiments found. Reports read only this."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ordrec_cli.evaluation.confidence import Confidence
from ordrec_cli.evaluation.summary import Statistics
from ordrec_cli.experiment.config import Experiment

Status = Literal["finished", "stopped early", "diverged"]
# One of our models, another tool's predictions, lists of the most rated items, any other ranker by
# itself, or another tool's lists, or MF-IPS
RowKind = Literal["model", "outside", "popularity", "ranker", "lists", "ips"]


@dataclass(frozen=True)
class Trial:
    """One point of one grid. A search's start, and each of Optuna's trials, has the type ""."""

    round: int  # of the grids, or Optuna's batch
    type: str  # of parameter, such as item_factors
    rate: float | None
    penalty: float | None
    status: Status
    score: float | None  # the best on validation; None if it diverged
    epochs: int  # at which it scored best
    chosen: bool = False  # its values were kept
    values: dict[str, Any] = field(default_factory=dict)  # Optuna's, by dotted key


@dataclass(frozen=True)
class Search:
    settings: dict[str, Any]  # the best found, in full: what `train --config` takes
    metric: str
    score: float
    trials: list[Trial]  # every grid in full, so a point that two grids share is listed twice
    runs: int  # distinct trials
    ending: str  # why it stopped
    sample_users: int | None
    method: Literal["grid", "optuna"] = "grid"


@dataclass(frozen=True)
class Estimate:
    """A test metric over all the folds' ratings: the mean over seeds, with a 95% interval."""

    value: float
    low: float | None  # None if the metric has no interval, or too few users for one
    high: float | None
    seed_stdev: float | None  # None with one seed
    best: bool  # among the rows, at this number of factors
    p_value: float | None  # adjusted, against the best; None for the best, or if there is no test
    p_at_floor: bool = False  # no resample had so large a gap, so the true p is below `p_value`


@dataclass(frozen=True)
class Slice:
    """A cell's metrics on some of the test ratings. Rows are compared within the slice."""

    by: str  # an entry of the config's `by`, such as user-support
    label: str  # which of its slices
    count: int  # of test ratings, over all folds
    metrics: dict[str, Estimate]  # of ratings, never of lists


@dataclass(frozen=True)
class ConfidenceTest(Confidence):
    """The classifiers' scores, compared with each other."""

    estimates: dict[str, dict[str, Estimate]]  # by classifier, then log_likelihood and auc
    resampled: str  # whole sentences on where the intervals and p values come from


@dataclass(frozen=True)
class UserScale:
    """How one user turns an item's score into a level."""

    ratings: int  # that the model learned from
    thresholds: list[float]  # rising: one between each two levels, less the average item's score


@dataclass(frozen=True)
class Cell:
    """One row of the experiment at one of its numbers of factors.

    Its metrics and slices cover every fold and seed, and the other details are the first run's.
    A row whose kind is not "model" has only metrics, slices and any ranker's settings. Like a
    row of fixed size, it has a cell in each column, since it is compared with the others there.
    """

    row: str
    title: str
    factors: int  # the column; settings["factors"] differs in a row of fixed size
    settings: dict[str, Any]
    problem: str | None = None  # why it could not run; the rest is then empty
    # Those that it has: names in METRICS, then the config's list metrics, such as ndcg@10
    metrics: dict[str, Estimate] = field(default_factory=dict)
    epochs: int = 0
    seconds_per_epoch: float | None = None  # timed with nothing else running
    curve_metric: str = ""
    curve: list[float] = field(default_factory=list)  # on validation, after each epoch
    # Per bin of the forecasts P(rating ≤ r): mean forecast, observed frequency, count
    reliability: list[tuple[float, float, int]] = field(default_factory=list)
    confidence: ConfidenceTest | None = None
    kind: RowKind = "model"
    slices: list[Slice] = field(default_factory=list)  # in the order of the config's `by`
    scales: list[UserScale] = field(default_factory=list)  # of a sample, if it has thresholds


@dataclass(frozen=True)
class ListUsers:
    """Whose lists were measured, in any fold."""

    liked: str  # the lowest level that is a hit
    tested: int  # users with a test rating or event
    with_a_like: int  # among those ratings


@dataclass(frozen=True)
class Results:
    """What an experiment found on one data set."""

    name: str
    experiment: Experiment
    statistics: Statistics  # with folds, the first fold's
    cells: list[Cell]  # row by row, and within a row by factors
    searches: dict[str, Search]  # by row; empty without --tune; with folds, the first fold's
    seeds: int
    threads: int  # with which epochs were timed
    # The paper's figures (configs/published/paper.yaml), only if this run may be set beside them
    published: dict[str, Any] | None
    differences: list[str]  # for one of the paper's experiments: why it may not
    manifest: dict[str, Any]  # config, data fingerprint, versions and hardware
    folds: int = 1  # or windows; 1 is a single split
    other_searches: list[dict[str, Search]] = field(default_factory=list)  # of folds 2, 3...
    resampled: str = ""  # whole sentences on where the intervals and p values come from
    # The title of a config that lists several data sets. Each has its own Results, with the same
    # rows and numbers of factors, and together they make one summary table.
    study: str | None = None
    lists: ListUsers | None = None  # if the config has list metrics
    liked: str = ""  # the lowest liked level
