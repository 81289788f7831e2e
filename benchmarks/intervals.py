"""How many test ratings lie within `predict --interval 0.8`, with default settings.

python benchmarks/intervals.py MODEL EXPERIMENT[=PATH]...
"""

import sys
from pathlib import Path

import numpy as np
from timing import shipped_data

import ordrec_cli
from ordrec_cli.api.dataset import public

INTERVAL = 0.8


def coverage(model_name, name, data):
    model = ordrec_cli.fit(data, model_name, use="none", choice="none", threads=1)
    test, points = public(data).to_columns("test"), data.scale.points
    found = model.predict_columns(test["user"], test["item"], interval=INTERVAL)
    lower, upper = found["lower"], found["upper"]
    held = (lower <= test["rating"]) & (test["rating"] <= upper)
    inside = (lower[:, None] <= points) & (points <= upper[:, None])
    promised = (inside * model.predict_proba(test["user"], test["item"])).sum(axis=1)
    print(
        f"{name}: {held.mean():.1%} held, {promised.mean():.1%} predicted, "
        f"{np.mean(inside.sum(axis=1)):.1f} of {len(points)} levels"
    )


if __name__ == "__main__":
    for word in sys.argv[2:] or sys.exit(__doc__):
        experiment, _, path = word.partition("=")
        coverage(sys.argv[1], experiment, shipped_data(experiment, Path(path) if path else None))
