"""What Bayesian OrdRec's compact form costs and saves, and how quickly it makes lists.

    python benchmarks/compact.py movielens-small insteval movietweetings=RATINGS,MOVIES jester=PATH

The same chain is kept once as its samples and once in the compact form, and scored on validation.
The files have no ranker, so the lists are ranked by the expected rating.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from side_information import RANDOM, SETS
from threadpoolctl import threadpool_limits
from timing import ratios, run_ordrec, shipped_data, spread, take_turns

import ordrec_cli
from ordrec_cli.api.reading import public


def measured(model, data):
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.h5"))
        metrics = model.evaluate(data, metrics=["rmse", "nll"], split="validation")
        return np.array([metrics["rmse"], metrics["nll"], path.stat().st_size / 1e6])


def recommend_all(model, path):
    """The whole command's processor time."""
    model.save(path)

    def contender():
        started = sum(os.times()[2:4])
        run_ordrec("recommend", path, "--all", "--threads", 1, "-o", path.with_suffix(".csv"))
        return sum(os.times()[2:4]) - started

    return contender


def compare(name, data, use):
    options = {"choice": "none", "threads": 1}
    bayes = options | {"model": "bayes-ordrec", "use": use}
    whole = measured(ordrec_cli.fit(data, keep_samples=True, max_megabytes=4000, **bayes), data)
    model = ordrec_cli.fit(data, **bayes)
    compact = measured(model, data)
    ordrec = ordrec_cli.fit(data, epochs=20, **options)
    with tempfile.TemporaryDirectory() as folder:
        models = {"bayes": model, "ordrec": ordrec}
        seconds = take_turns({k: recommend_all(m, Path(folder, k)) for k, m in models.items()}, 3)
    print(
        f"{name}, use {use}, f = {model.trained.model.settings.factors}: "
        f"RMSE {compact[0]:.4f} ({compact[0] - whole[0]:+.4f}), "
        f"NLL {compact[1]:.4f} ({compact[1] - whole[1]:+.4f}), "
        f"{compact[2]:.1f} MB for {whole[2]:.0f} MB, "
        f"recommend --all ÷ OrdRec's {spread(ratios(seconds['bayes'], seconds['ordrec']), 2)}",
        model.trained.diagnostics,
        flush=True,
    )


if __name__ == "__main__":
    threadpool_limits(1)
    for word in sys.argv[1:] or sys.exit(__doc__):
        name, _, paths = word.partition("=")
        if name in SETS:
            data = SETS[name][0](RANDOM, *filter(None, paths.split(",")))
            compare(name, data, "time,attributes,context")
        else:
            data = public(shipped_data(name, Path(paths) if paths else None))
        compare(name, data, "none")
