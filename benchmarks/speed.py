"""Epochs of our models beside LIBMF's, on 20 million simulated ratings of two shapes.

    python benchmarks/speed.py PATH/TO/mf-train [netflix] [ymusic2]
    python benchmarks/speed.py PATH/TO/mf-train --quick     # only OrdRec's and the RBM's main rows
    python benchmarks/speed.py --schedule                   # only the projection, at full size

Each shape has a share of the real users, over the real number of items. The limit is an epoch
that only reads and writes the same rows in the same order.
"""

import argparse
import tempfile
from pathlib import Path
from unittest.mock import patch

import libmf
import numpy as np
from tabulate import tabulate
from timing import Contender, epochs_of, ratios, spread, started_model, take_turns, timed

from ordrec_cli import _kernels
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.query import Query
from ordrec_cli.evaluation.metrics import METRICS
from ordrec_cli.models.sgd.schedule import Plan
from ordrec_cli.simulation import simulate_dataset
from ordrec_cli.system import machine

SHAPES = {"netflix": (0.205, 17_770), "ymusic2": (0.08, 624_961)}  # scale, items
ROUNDS, QUICK_ROUNDS, THREADS = 7, 3, 2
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


def print_size(name: str, data: Dataset) -> None:
    print(f"\nSIMULATED {name}: {len(data.train):,} ratings, {len(data.users):,} users")


def task_ratings(plan: Plan, tasks: int) -> np.ndarray:
    """[phase, task]: the ratings learned from, with the tasks that `FactorEpoch.run` makes."""
    schedule, own = plan.schedule, np.arange(tasks)
    size = schedule.stripes // tasks
    cells = np.diff(schedule.rated_cuts[plan.order])[:, schedule.stripe_ranges]
    cells = cells.reshape(-1, tasks, size).sum(axis=2)
    before = np.vstack([np.zeros_like(own), np.cumsum(cells, axis=0)])
    work = np.diff(before[plan.group_edges[::size]], axis=0).reshape(-1, tasks, tasks)
    return work[:, own[:, None] ^ own, own].reshape(-1, tasks)


def print_projection(data: Dataset) -> None:
    """The critical path is the sum of every phase's longest task."""
    schedule = started_model(data, factors=0).schedule
    plan, rows = schedule.plan(np.random.default_rng(0)), []
    for threads in (8, 16, 32, 64):
        work = task_ratings(plan, min(threads, schedule.stripes))
        path = work.max(axis=1).sum()
        speed_up = work.sum() / path
        rows.append(
            [threads, work.shape[1], f"{work.mean():,.0f}", f"{speed_up / work.shape[1]:.0%}",
             f"{path:,}", f"{speed_up:.1f}"]
        )  # fmt: skip
    print(
        f"\nPROJECTION, not timed, for {schedule.stripes} stripes and batches of "
        f"{schedule.batch_users:,} users.\nIt counts the learning turns, as if every rating cost "
        "the same and barriers nothing."
    )
    titles = "Threads", "At work", "Ratings a task", "Balance", "Critical path, ratings", "Speed-up"
    print(tabulate(rows, titles, tablefmt="github"))


def quick_ratios(program: Path, rounds: int = QUICK_ROUNDS) -> dict[str, list[float]]:
    """The main rows for both shapes, each with its ratio in every round."""
    rows, peer = {}, libmf.title(program)
    for name, (scale, items) in SHAPES.items():
        data = simulate_dataset(name, scale, items=items)
        contenders: dict[str, Contender] = {}
        with tempfile.TemporaryDirectory() as folder:
            libmf.write_ratings(data.train, data.scale, ratings := Path(folder, "ratings.txt"))
            for f in (200, 50):
                contenders[f"libmf {f}"] = libmf.iterations(program, ratings, f, THREADS)
                contenders[f"ordrec {f}"] = epochs_of(started_model(data, factors=f), THREADS)
            if name == "netflix":
                contenders["rbm"] = epochs_of(started_model(data, model="rbm"), THREADS)
            seconds = take_turns(contenders, rounds)
        for f in (50, 200):
            title = f"OrdRec's ratings a second ÷ {peer}'s, f = {f}, {items:,} items"
            rows[title] = ratios(seconds[f"libmf {f}"], seconds[f"ordrec {f}"])
        if "rbm" in seconds:
            rows["The RBM's epoch ÷ OrdRec's"] = ratios(seconds["rbm"], seconds["ordrec 50"])
    return rows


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

    print_size(name, data)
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
    print_projection(data)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("program", nargs="?", type=Path)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--schedule", action="store_true")
    given = parser.parse_args()
    if not (given.program or given.schedule):
        parser.error("give the path of LIBMF's mf-train")
    print(_kernels.describe(), machine.describe())
    if given.schedule:
        for shape in SHAPES:
            print_size(shape, full := simulate_dataset(shape, 1))
            print_projection(full)
    elif given.quick:
        quick = [[title, spread(row, 2)] for title, row in quick_ratios(given.program).items()]
        print(tabulate(quick, ["Measure", f"Median (range) of {QUICK_ROUNDS}"], tablefmt="github"))
    else:
        for shape in given.shapes:
            measure(given.program, shape)
