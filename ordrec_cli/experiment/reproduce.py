"""Running an experiment: every model at every number of factors."""

import logging

from ordrec_cli.confidence import assess_confidence
from ordrec_cli.evaluation import evaluate
from ordrec_cli.experiment.config import Experiment
from ordrec_cli.experiment.results import Cell, Results
from ordrec_cli.ratings import Dataset
from ordrec_cli.summary import describe
from ordrec_cli.trained import FITTED_SPLITS
from ordrec_cli.training import fit

log = logging.getLogger(__name__)


def reproduce(experiment: Experiment, data: Dataset, threads: int) -> Results:
    cells = []
    for model in experiment.models:
        for factors in experiment.factors:
            cell = _run_cell(experiment, data, model, factors, threads)
            log.info(f"{cell.title}, f = {factors}: {cell.history.epochs} epochs")
            cells.append(cell)
    return Results(experiment, describe(data), cells, threads)


def _run_cell(
    experiment: Experiment, data: Dataset, model: str, factors: int, threads: int
) -> Cell:
    settings = experiment.settings(model, factors)
    trained = fit(data, settings, fit_on=experiment.fit_on, threads=threads)
    evaluation = evaluate(trained, data, threads=threads)
    probabilities, confidence = evaluation.prediction.probabilities, None
    wanted = model in experiment.confidence.models and factors == experiment.factors[0]
    if wanted and probabilities is not None:
        fitted = [data.splits[name] for name in FITTED_SPLITS[experiment.fit_on]]
        confidence = assess_confidence(
            fitted, data.test, probabilities, len(data.items), experiment.confidence.margin
        )
    return Cell(
        model, trained.model.title, factors, trained.history, evaluation.metrics, confidence
    )
