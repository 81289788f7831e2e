"""The public Python names, which the commands also use. docs/python.md shows them at work."""

from importlib import import_module
from typing import TYPE_CHECKING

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

if TYPE_CHECKING:
    from ordrec_cli.api.calibrator import Calibrator, calibrate, load_calibrator
    from ordrec_cli.api.dataset import Dataset
    from ordrec_cli.api.fitting import fit
    from ordrec_cli.api.live import Live
    from ordrec_cli.api.outside_lists import evaluate_lists
    from ordrec_cli.api.predictions import evaluate_predictions
    from ordrec_cli.api.reading import load_ratings
    from ordrec_cli.api.recommender import Recommender, load
else:
    _MODULES = {
        "Calibrator": "calibrator",
        "calibrate": "calibrator",
        "load_calibrator": "calibrator",
        "Dataset": "dataset",
        "fit": "fitting",
        "Live": "live",
        "evaluate_lists": "outside_lists",
        "evaluate_predictions": "predictions",
        "load_ratings": "reading",
        "Recommender": "recommender",
        "load": "recommender",
    }

    def __getattr__(name: str) -> object:
        """Each is imported on first use, so that a command pays only for its own."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
