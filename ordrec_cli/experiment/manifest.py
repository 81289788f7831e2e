"""What someone else needs in order to repeat a run."""

import platform
from importlib.metadata import version
from typing import Any

from ordrec_cli import __version__, _kernels
from ordrec_cli.experiment.cache import NUMERIC_LIBRARIES
from ordrec_cli.experiment.config import Experiment
from ordrec_cli.system import machine


def manifest(experiment: Experiment, fingerprint: str, seeds: int, tune: bool) -> dict[str, Any]:
    return {
        "config": experiment.model_dump(mode="json"),
        "seeds": seeds,
        "tune": tune,
        "data_fingerprint": fingerprint,
        "versions": {
            "ordrec": __version__,
            "kernels": _kernels.describe(),
            "python": platform.python_version(),
            **{name: version(name) for name in (*NUMERIC_LIBRARIES, "h5py")},
        },
        "hardware": machine.describe(),
    }
