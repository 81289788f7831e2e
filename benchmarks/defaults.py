"""Test accuracy of each model's defaults: python benchmarks/defaults.py DATA.h5...

Epochs are chosen on validation, and the model is then fitted on train and validation.
"""

import sys
from pathlib import Path

import numpy as np
from tabulate import tabulate

from ordrec_cli.evaluation import evaluate
from ordrec_cli.models import MODELS, resolve_settings
from ordrec_cli.report.table import figure
from ordrec_cli.store.data import load_data
from ordrec_cli.training import fit, training_set


def column(path: Path) -> list[str]:
    data = load_data(path)
    shares = training_set(data, "train+validation").level_shares
    cells = [f"NLL {-np.log(shares[data.test.levels]).mean():.4f}"]
    for name in MODELS:
        trained = fit(data, resolve_settings({"model": name}), fit_on="train+validation")
        found = evaluate(trained, data).metrics
        cells.append(" / ".join(figure(m, found[m]) for m in ("rmse", "fcp", "nll") if m in found))
    return cells


if __name__ == "__main__":
    paths = [Path(word) for word in sys.argv[1:]]
    titles = ["Level frequencies", *(kind.title for kind in MODELS.values())]
    rows = zip(titles, *map(column, paths), strict=True)
    print(tabulate(rows, ["RMSE / FCP / NLL", *(path.stem for path in paths)], tablefmt="github"))
