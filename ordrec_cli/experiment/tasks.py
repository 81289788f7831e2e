"""The units of work. Each can be sent to another process, and stores its own result."""

import statistics
import time
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

import numpy as np

from ordrec_cli import _kernels
from ordrec_cli.data.columns import Part
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.histories import LeaveOut
from ordrec_cli.data.query import Query
from ordrec_cli.errors import DivergedError, OrdrecError
from ordrec_cli.evaluation.advice import warn_if_poor
from ordrec_cli.evaluation.confidence import assess_confidence
from ordrec_cli.evaluation.lists import metric_named
from ordrec_cli.evaluation.names import applicable_metrics
from ordrec_cli.evaluation.scoring import evaluate
from ordrec_cli.experiment.cache import RunCache, key_of, run_version
from ordrec_cli.experiment.checkpoints import Checkpoint
from ordrec_cli.experiment.confidence import with_estimates
from ordrec_cli.experiment.measures import Measures, measure_slices
from ordrec_cli.experiment.ranker_rows import TUNING_METRIC, RankerRow
from ordrec_cli.experiment.results import ConfidenceTest, Status, UserScale
from ordrec_cli.experiment.samples import Sample
from ordrec_cli.models.base import Settings
from ordrec_cli.models.protocols import HasThresholds
from ordrec_cli.serving.exposure import predict, with_correction
from ordrec_cli.serving.ranking import Rank
from ordrec_cli.store.data import load_data, narrowed
from ordrec_cli.system import machine
from ordrec_cli.trained import FITTED_SPLITS, FitOn, TrainedModel
from ordrec_cli.training.checks import chooses_epochs
from ordrec_cli.training.epochs import Run, started_model
from ordrec_cli.training.fitting import fit_model

Result = TypeVar("Result")
MIN_EPOCHS_TO_JUDGE = 6
SLOWNESS_ALLOWED = 3
PLATEAU_MARGIN = 0.02
SAMPLED_SCALES = 200


@dataclass(frozen=True)
class DataFile:
    """Data by reference: every process reads the file itself."""

    path: Path
    fingerprint: str
    sample_users: int | None = None
    parts: tuple[Part, ...] = ()  # what is read beside the ratings
    columns_fingerprint: str = ""  # of those parts

    @staticmethod
    def forget() -> None:
        _loaded.clear()

    @classmethod
    def of(cls, data: Dataset, path: Path, parts: tuple[Part, ...] = ()) -> "DataFile":
        """Refer to data that this process already holds, and need not read again."""
        fingerprint, data = data.fingerprint, narrowed(data, parts)
        vars(data)["fingerprint"] = fingerprint  # which is slow to work out, and has not changed
        file = cls(
            path.resolve(), fingerprint, None, parts, data.columns_fingerprint if parts else ""
        )
        _loaded.clear()
        _loaded[file] = data
        return file

    def load(self) -> Dataset:
        if self not in _loaded:
            whole = replace(self, sample_users=None)
            data = _loaded.get(whole) or load_data(self.path, self.parts)
            other_columns = self.parts and data.columns_fingerprint != self.columns_fingerprint
            if data.fingerprint != self.fingerprint or other_columns:
                raise OrdrecError(
                    f"{self.path} is not the data that this run started with. Every worker must "
                    "see the same file at that path."
                )
            _loaded.clear()
            _loaded[whole] = data
            if self.sample_users:
                _loaded[self] = data.sample(self.sample_users, seed=0)
        return _loaded[self]


_loaded: dict[DataFile, Dataset] = {}


@dataclass(frozen=True, kw_only=True)
class Task(ABC, Generic[Result]):
    result_class: ClassVar[type]
    data: DataFile
    settings: Settings
    cache: RunCache
    version: str = ""  # of the code that asked for it

    def __post_init__(self) -> None:
        object.__setattr__(self, "version", self.version or self.installed_version())

    def installed_version(self) -> str:
        row = self.settings
        return run_version(row.model, row.ranker if isinstance(row, RankerRow) else None)

    @property
    def key(self) -> str:
        reads = self.settings.uses or isinstance(self.settings, RankerRow)
        columns = self.data.columns_fingerprint if reads else ""
        data = self.data.fingerprint, self.data.sample_users, columns
        settings = self.settings.model_dump()
        return key_of(type(self).__name__, data, settings, self.version, self.key_parts())

    @abstractmethod
    def key_parts(self) -> object:
        """What else decides the result."""

    @abstractmethod
    def work(self, threads: int, checkpoint: Checkpoint) -> Result: ...

    def stored(self) -> Result | None:
        return self.cache.get(self.key, self.result_class)

    def run(self, threads: int) -> Result:
        if self.version != self.installed_version():
            raise OrdrecError(
                "A worker runs another version of ordrec, of a plug-in, of Python or of "
                "a numeric library. Install the same ones there."
            )
        checkpoint = Checkpoint(self.cache.path(self.key, ".checkpoint.h5"))
        result: Result = self.cache.get_or_make(
            self.key, self.result_class, lambda: self.work(threads, checkpoint)
        )
        checkpoint.discard()
        return result


@dataclass(frozen=True)
class Curve:
    status: Status
    scores: list[float]  # on validation, after each epoch
    problem: str = ""
    kept: tuple[float, int] | None = None  # the finished model's score, and its epochs

    def best(self, metric: str) -> tuple[float | None, int]:
        """The best score and its epoch."""
        if self.status == "diverged":
            return None, 0
        score = min(self.scores, key=metric_named(metric).loss)
        return score, 1 + self.scores.index(score)

    def losses(self, metric: str) -> tuple[float, ...]:
        return tuple(map(metric_named(metric).loss, self.scores))


class _HopelessError(Exception):
    pass


@dataclass(frozen=True, kw_only=True)
class TrialTask(Task[Curve]):
    """Train on the train split until validation stops improving.

    `baseline` holds the best losses from before this grid began, so that stopping a trial never
    depends on which trials finish first. A trial is hopeless once it has not reached the loss that
    the baseline reached in a third as many epochs. While its factors are still taking off it need
    only come near, since the height of an early plateau says little about the end.
    """

    result_class = Curve
    baseline: tuple[float, ...] = ()

    def key_parts(self) -> object:
        return self.baseline

    def work(self, threads: int, checkpoint: Checkpoint) -> Curve:
        if isinstance(row := self.settings, RankerRow):
            sums = row.measured(self.data.load(), "train", "validation", [TUNING_METRIC], threads)
            score = metric_named(TUNING_METRIC).value(sums[TUNING_METRIC].sum(axis=0))
            return Curve("finished", [score or 0.0])
        scores: list[float] = []

        def observe(run: Run) -> None:
            checkpoint(run)
            scores[:] = run.scores
            judged = self.baseline and run.epoch >= MIN_EPOCHS_TO_JUDGE and not run.finished
            if judged:
                target = min(self.baseline[: run.epoch // SLOWNESS_ALLOWED])
                if min(run.losses) > target + run.taking_off * PLATEAU_MARGIN * abs(target):
                    raise _HopelessError

        try:
            trained = fit_model(self.data.load(), self.settings, threads=threads, observe=observe)
        except _HopelessError:
            return Curve("stopped early", scores)
        except DivergedError as error:
            return Curve("diverged", scores, str(error))
        history = trained.training
        return Curve(
            "finished", scores, "", (history.validation[history.epochs - 1], history.epochs)
        )


@dataclass(frozen=True)
class Tested:
    problem: str | None = None
    epochs: int = 0
    curve: list[float] = field(default_factory=list)
    measures: Measures = field(default_factory=Measures)
    confidence: ConfidenceTest | None = None
    scales: list[UserScale] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class CellTask(Task[Tested]):
    """Choose the epochs on validation, fit, and measure on the test split."""

    result_class = Tested
    fit_on: FitOn
    confidence_margin: float | None = None
    by: tuple[str, ...] = ()
    list_metrics: tuple[str, ...] = ()
    liked: str | float | None = None
    rank: Rank = "best"
    ranker: str | None = None
    leave_out: LeaveOut | None = None
    sample: Sample | None = None  # which is not tested on
    corrected: bool = False  # by the sample

    def installed_version(self) -> str:
        return run_version(self.settings.model, self.ranker)

    def key_parts(self) -> object:
        # Slices and rankers read columns that the model itself may not.
        reads = self.by or self.list_metrics or self.corrected
        columns = self.data.columns_fingerprint if reads else ""
        lists = (self.list_metrics, self.rank, self.ranker) if self.list_metrics else ()
        fitting = self.fit_on, self.leave_out, self.sample and asdict(self.sample), self.corrected
        return fitting, self.confidence_margin, self.by, self.liked, lists, columns

    def work(self, threads: int, checkpoint: Checkpoint) -> Tested:
        data, curve = self.data.load(), []
        if isinstance(row := self.settings, RankerRow):
            found = row.measured(data, self.fit_on, "test", self.list_metrics, threads)
            return Tested(measures=Measures(found))
        if self.sample:
            data, sample = self.sample.drawn_from(data)
        if self.fit_on != "train" and chooses_epochs(data, self.settings):
            # Stored by itself, so that a kill during the refit does not repeat it.
            trial = TrialTask(data=self.data, settings=self.settings, cache=self.cache).run(threads)
            if trial.status == "diverged":
                return Tested(trial.problem)
            curve = trial.scores
        try:
            trained = fit_model(
                data,
                self.settings,
                fit_on=self.fit_on,
                curve=curve,
                choice=self.ranker or "none",
                leave_out=self.leave_out,
                threads=threads,
                observe=checkpoint,
            )
        except DivergedError as error:
            return Tested(str(error))
        if self.corrected:
            trained = with_correction(trained, sample, threads)
        model, history, test = trained.model, trained.training, data.test
        rated = applicable_metrics(model.has_distribution)
        sums = evaluate(trained, data, rated, "test", threads, self.liked).sums
        slices, confidence = [], None
        warn_if_poor(trained, data)
        if self.list_metrics:
            sums |= evaluate(
                trained, data, self.list_metrics, "test", threads, self.liked, self.rank
            ).sums
        if self.by:
            prediction = predict(trained, Query.of(test), threads)
            slices = measure_slices(data, prediction, self.fit_on, self.by, self.liked)
        if self.confidence_margin and model.has_distribution:
            probabilities = predict(trained, Query.of(test), threads).probabilities
            assert probabilities is not None
            fitted = [data.splits[name] for name in FITTED_SPLITS[self.fit_on]]
            points, margin = data.scale.points, self.confidence_margin
            scored = assess_confidence(fitted, test, probabilities, len(data.items), points, margin)
            confidence = with_estimates(*scored, test.user_count)
        measures, curve = Measures(sums, slices), list(history.validation)
        return Tested(None, history.epochs, curve, measures, confidence, _sampled_scales(trained))


def _sampled_scales(trained: TrainedModel) -> list[UserScale]:
    if not isinstance(trained.model, HasThresholds):
        return []
    thresholds = trained.model.user_thresholds(trained.item_support[:-1])
    support = trained.user_support[:-1]
    users = np.random.default_rng(0).permutation(np.flatnonzero(support))[:SAMPLED_SCALES]
    return [UserScale(int(support[user]), thresholds[user].tolist()) for user in users]


@dataclass(frozen=True, kw_only=True)
class TimingTask(Task[float]):
    """The median time of the first few epochs. Run it only while nothing else runs."""

    result_class = float
    threads: int

    def key_parts(self) -> object:
        return self.threads, machine.describe(), _kernels.describe()

    def work(self, threads: int, checkpoint: Checkpoint) -> float:
        model = started_model(self.data.load(), self.settings)
        seconds: list[float] = []
        while len(seconds) < min(5, self.settings.epochs) and sum(seconds) < 3:
            started = time.perf_counter()
            model.train_epoch(len(seconds), self.threads)
            seconds.append(time.perf_counter() - started)
        return statistics.median(seconds)
