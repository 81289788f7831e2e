"""Seconds from a text file of ratings to a given validation RMSE: LIBMF's process, and ours.

    python benchmarks/time_to_accuracy.py PATH/TO/mf-train [simulated] [jester=PATH]

Both have 50 factors and two threads, read the same file and write a model. LIBMF takes, for each
target, whichever of its nine settings gets there in the fewest iterations. Ours are not tuned.
"""

import subprocess
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import libmf
import numpy as np
from tabulate import tabulate
from timing import ratios, shipped_data, spread, take_turns, timed

import ordrec_cli
from ordrec_cli.simulation import simulate_dataset

FACTORS, THREADS, ROUNDS, MOST_ITERATIONS = 50, 2, 5, 30
RATES, PENALTIES = (0.05, 0.1, 0.2), (0.025, 0.05, 0.1)
MARGINS = (1.01, 1.002)  # the targets, over the best RMSE that all three reach
MODELS = {"SVD++": "svdpp", "OrdRec": "ordrec"}


def libmf_curves(program, train, validation, spread_of_ratings):
    """Its penalty is in the ratings' units, and its default suits a standard deviation of 1."""
    curves = {}
    for rate, penalty in product(RATES, PENALTIES):
        options = "-k", FACTORS, "-s", THREADS, "-r", rate, "-l2", penalty * spread_of_ratings
        words = libmf.command(program, train, *options, "-t", MOST_ITERATIONS, "-p", validation)
        lines = subprocess.check_output(words, text=True).splitlines()[1:]
        curves[options] = np.array([float(line.split()[2]) for line in lines])
    return curves


def passes_to(target, curve):
    return 1 + int(np.argmax(curve <= target)) if (curve <= target).any() else np.inf


def run(*commands):
    for words in commands:
        subprocess.run([*map(str, words)], check=True, capture_output=True)


def measure(program, name, data, folder):
    train, validation, stored = (folder / one for one in ("train.txt", "valid.txt", "data.h5"))
    libmf.write_ratings(data.train, data.scale, train)
    libmf.write_ratings(data.validation, data.scale, validation)
    theirs = libmf_curves(program, train, validation, data.scale.points[data.train.levels].std())
    both, ours = ordrec_cli.load_ratings(train, validation=validation), {}
    for title, model in MODELS.items():
        fitted = ordrec_cli.fit(both, model, factors=FACTORS, choice="none", threads=THREADS)
        ours[title] = np.array(fitted.trained.training.validation)
    best = {"LIBMF": min(map(np.nanmin, theirs.values()))} | {k: c.min() for k, c in ours.items()}
    print(f"\n{name}, best validation RMSE:", *(f"{k} {value:.4f}" for k, value in best.items()))

    ordrec, rows = [sys.executable, "-m", "ordrec_cli"], []
    for target in max(best.values()) * np.array(MARGINS):
        options = min(theirs, key=lambda one: passes_to(target, theirs[one]))
        passes = {k: passes_to(target, c) for k, c in ({"LIBMF": theirs[options]} | ours).items()}
        quiet = libmf.command(program, train, *options, "-t", passes["LIBMF"], "--quiet")
        contenders = {"LIBMF": timed(partial(run, quiet))}
        for title, model in MODELS.items():
            convert = *ordrec, "convert", train, "--split", "none", "-o", stored
            fit = *ordrec, "train", stored, "-o", folder / "model.h5", "--choice", "none"
            fit += "--model", model, "--factors", FACTORS, "--threads", THREADS
            contenders[title] = timed(partial(run, convert, (*fit, "--epochs", passes[title])))
        seconds = take_turns(contenders, ROUNDS)
        for title, times in seconds.items():
            share = spread(ratios(times, seconds["LIBMF"]), 2)
            rows.append([f"{target:.4f}", title, passes[title], spread(times, 1), share])
    headers = ["Target", "Program", "Passes", "Seconds", f"÷ {libmf.title(program)}'s"]
    print(tabulate(rows, headers, "github", disable_numparse=True), flush=True)


if __name__ == "__main__":
    for word in sys.argv[2:] or sys.exit(__doc__):
        name, _, path = word.partition("=")
        if name == "simulated":
            name, data = "SIMULATED netflix", simulate_dataset("netflix", 0.205, items=17_770)
        else:
            data = shipped_data(name, Path(path) if path else None)
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(sys.argv[1]), name, data, Path(folder))
