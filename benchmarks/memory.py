"""The memory that the check expects of a fit, over the peak that the fit reaches. Linux only.

    python benchmarks/memory.py [DATA.h5 ...]

Invented ratings of four shapes are used if no data file is named, and those with many items have
times. Each fit has a process of its own. Both figures are for that whole process.
"""

import argparse
import multiprocessing
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
from tabulate import tabulate

import ordrec_cli
from ordrec_cli.experiment.forecast import run_memory
from ordrec_cli.models import MODELS, resolve_settings
from ordrec_cli.store.data import load_data, save_data
from ordrec_cli.training.checks import sized
from ordrec_cli.training.fitting import fit_model

PROCESS_BYTES = 100_000_000  # of Python and the libraries that a fit needs
SHAPES = {  # users, items, ratings
    "Small, few items": (3_000, 1_200, 80_000),
    "Small, many items": (15_000, 12_000, 150_000),
    "Larger, few items": (60_000, 150, 3_000_000),
    "Larger, many items": (100_000, 60_000, 3_000_000),
}


def invented(users, items, ratings):
    random = np.random.default_rng(0)
    who, what = random.integers(users, size=ratings), (items * random.random(ratings) ** 2)
    who, what = np.divmod(np.unique(who * items + what.astype(int)), items)
    scores = random.normal(3.3, 0.6, items)[what] + random.normal(size=len(who))
    table = {"user": who, "item": what, "rating": scores.round().clip(1, 5)}
    if items > 10_000:  # times, in sittings of a few days
        table["timestamp"] = 10**9 + 3600 * who + 86_400 * random.integers(3, size=len(who))
    return ordrec_cli.load_ratings(table)


def measure(path, model, choice, fit_on, threads):
    """The expected and the measured bytes. The peak comes within a few epochs."""
    data = load_data(path)
    short = {"epochs": 8} if model == "bayes-ordrec" else {"max_epochs": 2}
    settings = sized(data, resolve_settings({"model": model, **short}))
    expected = PROCESS_BYTES + run_memory(data, settings, fit_on, choice == "auto", threads)
    fit_model(data, settings, choice=choice, fit_on=fit_on, threads=threads)
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return expected, 1024 * int(peak[1])


def in_new_process(*arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure, arguments)


def data_files(paths, folder):
    yield from ((path.name, path) for path in paths)
    for title, sizes in () if paths else SHAPES.items():
        save_data(invented(*sizes), folder / "data.h5")
        yield title, folder / "data.h5"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", type=Path)
    parser.add_argument("--models", default=",".join(MODELS))
    parser.add_argument("--choice", default="none,auto")
    parser.add_argument("--fit-on", default="train")
    parser.add_argument("--threads", type=int, default=2)
    given, rows = parser.parse_args(), []
    models = given.models.split(",")
    with tempfile.TemporaryDirectory() as folder:
        for title, path in data_files(given.data, Path(folder)):
            for choice in given.choice.split(","):
                found = [
                    in_new_process(path, model, choice, given.fit_on, given.threads)
                    for model in models
                ]
                cells = [f"{said / peak:.2f} of {peak / 1e6:.0f} MB" for said, peak in found]
                rows.append([title, choice, *cells])
                print(*rows[-1], sep=" | ", file=sys.stderr)
    print(tabulate(rows, ["Data", "Choice", *(MODELS[one].title for one in models)], "github"))
