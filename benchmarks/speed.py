"""Epochs of our models beside LIBMF's, on 20 million simulated ratings of two shapes.

    python benchmarks/speed.py PATH/TO/mf-train [netflix] [ymusic2]

Each shape has a share of the real users, over the real number of items. The limit is an epoch
that only reads and writes the same rows in the same order.
"""

import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import libmf
import numpy as np
from tabulate import tabulate
from timing import epochs_of, ratios, spread, started_model, take_turns, timed

from ordrec_cli import _kernels
from ordrec_cli.data.query import Query
from ordrec_cli.evaluation.metrics import METRICS
from ordrec_cli.models.sgd.schedule import Schedule
from ordrec_cli.simulation import simulate_dataset
from ordrec_cli.system import machine

SHAPES = {"netflix": (0.205, 17_770), "ymusic2": (0.08, 624_961)}  # scale, items
ROUNDS, THREADS = 7, 2
MEASURES = [  # the first contender's time over the second's
    ("SVD++ speed ÷ LIBMF's, f = 50", "libmf 50", "svdpp 50"),
    ("OrdRec speed ÷ LIBMF's, f = 50", "libmf 50", "ordrec 50"),
    ("SVD++ speed ÷ LIBMF's, f = 200", "libmf 200", "svdpp 200"),
    ("OrdRec speed ÷ LIBMF's, f = 200", "libmf 200", "ordrec 200"),
    *(
        (f"{title}'s share of the limit, f = {f}", f"limit {f}", f"{model} {f}")
        for f in (50, 200)
        for model, title in (("svdpp", "SVD++"), ("ordrec", "OrdRec"))
    ),
    ("OrdRec speed ÷ that with AVX2, f = 50", "ordrec 50, AVX2", "ordrec 50"),
    ("OrdRec speed ÷ that with AVX2, f = 200", "ordrec 200, AVX2", "ordrec 200"),
    ("OrdRec time ÷ SVD++'s", "ordrec 50", "svdpp 50"),
    ("MultiMF time ÷ OrdRec's", "multimf 50", "ordrec 50"),
    ("RBM time ÷ OrdRec's, one Gibbs step", "rbm 50", "ordrec 50"),
    ("SVD++ speed, two threads ÷ one", "svdpp, one thread", "svdpp 50"),
    ("OrdRec speed, two threads ÷ one", "ordrec, one thread", "ordrec 50"),
    ("OrdRec time ÷ that for a tenth of the ratings", "ordrec 50", "ordrec, a tenth"),
    ("Validation time ÷ OrdRec's epoch", "validation", "ordrec 50"),
]


def work_over_span(schedule: Schedule) -> float:
    """The speed-up of the learning turns on a core per stripe, if every rating cost the same."""
    plan, stripes = schedule.plan(np.random.default_rng(0)), np.arange(schedule.stripes)
    cells = np.diff(schedule.rated_cuts[plan.order])[:, schedule.stripe_ranges]
    before = np.vstack([np.zeros_like(stripes), np.cumsum(cells, axis=0)])
    work = np.diff(before[plan.group_edges], axis=0).reshape(-1, len(stripes), len(stripes))
    return work.sum() / sum(work[:, stripes ^ turn, stripes].max(axis=1).sum() for turn in stripes)


def measure(program: Path, name: str) -> None:
    scale, items = SHAPES[name]
    data = simulate_dataset(name, scale, items=items)
    contenders, models = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        libmf.write_ratings(data.train, data.scale, ratings := Path(folder, "ratings.txt"))
        for factors in (200, 50):
            contenders[f"libmf {factors}"] = libmf.iterations(program, ratings, factors, THREADS)
            for model in ("svdpp", "ordrec"):
                models[model] = started_model(data, model=model, factors=factors)
                contenders[f"{model} {factors}"] = epochs_of(models[model], THREADS)
                if factors == 50:  # next in turn, since the machine's speed drifts within a round
                    alone = started_model(data, model=model)
                    contenders[f"{model}, one thread"] = epochs_of(alone, 1)
            idle = started_model(data, model="svdpp", factors=factors)
            idle.kernel = lambda decay: _kernels.active.RowTraffic()
            contenders[f"limit {factors}"] = epochs_of(idle, THREADS)
            if _kernels.available()[-1] == "avx512":
                narrower = patch.object(_kernels, "active", _kernels.load("avx2"))
                contenders[f"ordrec {factors}, AVX2"] = narrower(contenders[f"ordrec {factors}"])
        ordrec = models["ordrec"]

        def validate() -> None:
            ordrec.refresh(THREADS)
            METRICS["rmse"](
                data.validation, ordrec.predict(Query.of(data.validation), THREADS), data.scale
            )

        contenders["validation"] = timed(validate)
        tenth = simulate_dataset(name, scale / 10, items=items)
        contenders["ordrec, a tenth"] = epochs_of(started_model(tenth), THREADS)
        for model in ("multimf", "rbm") if len(data.scale) == 5 else ():
            contenders[f"{model} 50"] = epochs_of(started_model(data, model=model), THREADS)
        seconds = take_turns(contenders, ROUNDS)

    print(f"\nSIMULATED {name}: {len(data.train):,} ratings, {len(data.users):,} users")
    rows = [
        [title.replace("LIBMF", libmf.title(program)), spread(ratios(seconds[a], seconds[b]), 2)]
        for title, a, b in MEASURES
        if a in seconds
    ]
    rows += [
        [f"Million ratings a second, {key}", spread([len(data.train) / t / 1e6 for t in times], 1)]
        for key, times in seconds.items()
        if key[-1].isdigit()
    ]
    print(tabulate(rows, ["Measure", f"Median (range) of {ROUNDS}"], tablefmt="github"))
    schedule = ordrec.schedule
    print(
        f"{schedule.stripes} tasks a turn, in batches of {schedule.batch_users} users; "
        f"all the work ÷ the longest tasks' is {work_over_span(schedule):.1f}."
    )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    print(_kernels.describe(), machine.describe())
    for shape in sys.argv[2:] or SHAPES:
        measure(Path(sys.argv[1]), shape)
