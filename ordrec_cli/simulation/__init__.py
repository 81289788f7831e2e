"""Look-alikes of the paper's licensed data sets, drawn from a planted ordinal model."""

from ordrec_cli.simulation.dataset import simulate_dataset
from ordrec_cli.simulation.dump import write_simulation
from ordrec_cli.simulation.folder import MARKER

__all__ = ["MARKER", "simulate_dataset", "write_simulation"]
