"""The compiled kernels (sources in ext/), in the best build that this processor can run.

They index without checks, so only the model classes call them.
"""

import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

from ordrec_cli._kernels import cpu
from ordrec_cli.errors import OrdrecError


def available() -> list[str]:
    """The builds that run here, best last."""
    return [name for name in cpu.instruction_sets() if find_spec(f"{__name__}.{name}")]


def load(name: str) -> ModuleType:
    if name not in available():
        raise OrdrecError(
            f"ORDREC_KERNELS is {name}, but only {' or '.join(available())} runs here."
        )
    return import_module(f"{__name__}.{name}")


def describe() -> str:
    return f"{active.__name__.rpartition('.')[2]} kernels, with threads"


if TYPE_CHECKING:  # the builds share one source, so one stub describes them all
    from ordrec_cli._kernels import baseline

    active = baseline
elif builds := available():
    active = load(os.environ.get("ORDREC_KERNELS") or builds[-1])
else:
    raise OrdrecError(
        "ordrec was compiled for another processor. Run `make all-builds`, or install it again."
    )
