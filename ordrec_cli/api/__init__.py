"""The public Python names, which the commands also use. docs/python.md shows them at work."""

from ordrec_cli.api.calibrator import Calibrator, calibrate, load_calibrator
from ordrec_cli.api.dataset import Dataset
from ordrec_cli.api.fitting import fit
from ordrec_cli.api.live import Live
from ordrec_cli.api.outside_lists import evaluate_lists
from ordrec_cli.api.predictions import evaluate_predictions
from ordrec_cli.api.reading import load_ratings
from ordrec_cli.api.recommender import Recommender, load
from ordrec_cli.errors import OrdrecError

__all__ = [
    "Calibrator",
    "Dataset",
    "Live",
    "OrdrecError",
    "Recommender",
    "calibrate",
    "evaluate_lists",
    "evaluate_predictions",
    "fit",
    "load",
    "load_calibrator",
    "load_ratings",
]
