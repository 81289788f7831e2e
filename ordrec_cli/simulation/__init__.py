"""Look-alikes of the paper's licensed data sets, drawn from a planted ordinal model."""

from ordrec_cli.simulation.dataset import simulate_dataset
from ordrec_cli.simulation.dump import write_simulation

__all__ = ["simulate_dataset", "write_simulation"]
