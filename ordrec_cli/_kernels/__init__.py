"""The compiled kernels (sources in ext/), in the best build that this processor can run.

They index without checks, so only the model classes call them.
"""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ordrec_cli.errors import OrdrecError


def available() -> list[str]:
    """The builds that run here, best last."""
    names = import_module(f"{__name__}.baseline").instruction_sets()
    return ["baseline", *(name for name in names if find_spec(f"{__name__}.{name}"))]


def load(name: str) -> Any:
    if name not in available():
        raise OrdrecError(
            f"ORDREC_KERNELS is {name}, but only {' or '.join(available())} runs here."
        )
    return import_module(f"{__name__}.{name}")


def describe() -> str:
    threads = "OpenMP" if active.has_openmp() else "no OpenMP: one thread"
    return f"{active.__name__.rpartition('.')[2]} kernels, {threads}"


active: Any = load(os.environ.get("ORDREC_KERNELS") or available()[-1])
