"""The baseline row of the tables of lists."""

from ordrec_cli.data.dataset import Dataset
from ordrec_cli.evaluation.scoring import evaluate
from ordrec_cli.experiment.config import Experiment
from ordrec_cli.experiment.measures import Measures
from ordrec_cli.models import resolve_settings
from ordrec_cli.training.fitting import fit_model


def measure_popularity(data: Dataset, experiment: Experiment) -> Measures:
    """By the same path as the other rows. The ranker never asks the rating model."""
    settings = resolve_settings({"model": "biases", "use": "none"})
    trained = fit_model(data, settings, epochs=1, fit_on=experiment.fit_on, choice="popularity")
    return Measures(evaluate(trained, data, experiment.metrics, liked=experiment.liked).sums)
