"""Ordinal collaborative filtering: OrdRec (Koren and Sill, RecSys 2011) and its baselines."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.3.0"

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
    from ordrec_cli.api import (
        Calibrator,
        Dataset,
        Live,
        Recommender,
        calibrate,
        evaluate_lists,
        evaluate_predictions,
        fit,
        load,
        load_calibrator,
        load_ratings,
    )
    from ordrec_cli.errors import OrdrecError
else:

    def __getattr__(name: str) -> object:
        """The API is imported on first use, so that `ordrec --help` answers at once."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("ordrec_cli.api"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
