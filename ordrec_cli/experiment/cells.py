"""From an experiment's runs to the cells of its tables."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from ordrec_cli.data.dataset import Dataset
from ordrec_cli.evaluation.metrics import reliability
from ordrec_cli.experiment.config import IPS, POPULARITY, Experiment
from ordrec_cli.experiment.ips import IpsRun
from ordrec_cli.experiment.measures import (
    CellKey,
    Measures,
    Runs,
    estimate_metrics,
    estimate_slices,
)
from ordrec_cli.experiment.ranker_rows import RankerRow
from ordrec_cli.experiment.results import Cell, RowKind
from ordrec_cli.experiment.tasks import Tested
from ordrec_cli.models.base import Settings
from ordrec_cli.training.checks import selection_metric
from ordrec_cli.training.columns import lacking_parts


@dataclass(frozen=True)
class Trained:
    """What became of one of our models at one number of factors."""

    settings: Settings
    problem: str | None
    runs: list[list[Tested]]  # [seed][fold]; none if there is a problem
    seconds_per_epoch: float | None


def cells_of(
    experiment: Experiment,
    data: Dataset,
    trained: dict[CellKey, Trained],
    untrained: dict[str, list[Measures]],
    ips: list[IpsRun],
) -> list[Cell]:
    """Our rows first, then MF-IPS with its runs by seed, then the outside ones by fold."""
    cells = {key: _model_cell(experiment, data, key, one) for key, one in trained.items()}
    runs: dict[CellKey, Runs] = {
        key: [[run.measures for run in folds] for folds in one.runs]
        for key, one in trained.items()
        if one.runs
    }
    for factors in experiment.factors if ips else ():
        runs[IPS, factors] = [[run.measures] for run in ips]
        settings = {"model": IPS, "by_seed": [asdict(run.choice) for run in ips]}
        cells[IPS, factors] = Cell(IPS, "MF-IPS", factors, settings, kind="ips")
    for row, folds in untrained.items():
        for factors in experiment.factors:
            runs[row, factors] = [folds]
            given = experiment.outside[row]
            kind: RowKind = "lists" if given.lists else "outside"
            cells[row, factors] = Cell(row, given.title or row, factors, {}, kind=kind)
    metrics, slices = estimate_metrics(runs, experiment.of_lists), estimate_slices(runs)
    return [
        replace(cell, metrics=metrics.get(key, {}), slices=slices.get(key, []))
        for key, cell in cells.items()
    ]


def _model_cell(experiment: Experiment, data: Dataset, key: CellKey, trained: Trained) -> Cell:
    (row, factors), settings = key, trained.settings
    title, lacking = experiment.title_of(row), lacking_parts(data)
    if isinstance(settings, RankerRow):
        kind: RowKind = "popularity" if settings.ranker == POPULARITY else "ranker"
        values = {"model": settings.ranker, **settings.values}
        return Cell(row, title, factors, values, trained.problem, kind=kind)
    parts = [part for part in settings.uses if part not in lacking]
    if parts and "title" not in (experiment.models.get(row) or {}):
        title += f" with {' and '.join(parts)}"
    cell = Cell(row, title, factors, settings.model_dump(), trained.problem)
    if not trained.runs:
        return cell
    first, sums = trained.runs[0][0], [run.measures.sums for run in trained.runs[0]]
    return replace(
        cell,
        epochs=first.epochs,
        seconds_per_epoch=trained.seconds_per_epoch,
        curve_metric=selection_metric(data, settings),
        curve=first.curve,
        reliability=reliability(np.vstack([one["ece"] for one in sums]))
        if "ece" in sums[0]
        else [],
        confidence=first.confidence,
        scales=first.scales,
    )
