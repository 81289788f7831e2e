"""Seconds from a text file of ratings to a given validation RMSE: LIBMF's process, and ours.

    python benchmarks/time_to_accuracy.py PATH/TO/mf-train [simulated] [jester=PATH] [cache=FOLDER]

Both have 50 factors and two threads, learn from every rating of the same file, and write a model.
LIBMF takes, for each target, whichever of its nine settings gets there in the fewest iterations.
Ours is one `ordrec train`, which is not tuned, and whose model is checked against the target.

The ratings and LIBMF's curves are kept in the cache folder, since its search takes many minutes on
the simulated ones. Delete the folder to search again.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path

import libmf
import numpy as np
import pandas as pd
from tabulate import tabulate
from timing import ratios, shipped_data, spread, take_turns, timed

import ordrec_cli
from ordrec_cli.data.query import Query
from ordrec_cli.models.protocols import Refreshes
from ordrec_cli.simulation import simulate_dataset

FACTORS, THREADS, MOST_ITERATIONS = 50, 2, 30
MOST_EPOCHS, PATIENCE = 100, 6
RATES, PENALTIES = (0.05, 0.1, 0.2), (0.025, 0.05, 0.1)
MARGINS = (1.01, 1.002)  # the targets, over the best RMSE that both reach
MODELS = {"SVD++": "svdpp", "OrdRec": "ordrec"}
CACHE = Path("out/time-to-accuracy")


def read(path):
    return pd.read_csv(path, sep=" ", names=["user", "item", "rating"])


def rating_files(name, source, cache):
    train, validation = (cache / name / one for one in ("train.txt", "valid.txt"))
    if not validation.exists():
        if name == "simulated":
            data = simulate_dataset("netflix", 0.205, items=17_770)
        else:
            data = shipped_data(name, source)
        train.parent.mkdir(parents=True, exist_ok=True)
        libmf.write_ratings(data.train, data.scale, train)
        libmf.write_ratings(data.validation, data.scale, unfinished := train.with_name("part"))
        unfinished.rename(validation)
    return train, validation


def libmf_log(program, train, validation, options, useless):
    """Its lines, until the RMSE stops falling, or at its present pace would stay `useless`."""
    words = libmf.command(program, train, *options, "-t", MOST_ITERATIONS, "-p", validation)
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        lines, curve = [next(process.stdout)], []
        for left in reversed(range(MOST_ITERATIONS)):
            lines.append(next(process.stdout))
            curve.append(float(lines[-1].split()[2]))
            pace = (curve[-3] - curve[-1]) / 2 if curve[3:] else None
            if pace is not None and not (pace > 0 and curve[-1] - left * pace <= useless):
                break
        process.kill()
    return "".join(lines)


def libmf_curves(program, train, validation):
    """Its penalty is in the ratings' units, and its default suits a standard deviation of 1."""
    curves, unit, best = {}, read(validation).rating.std().round(3), np.inf
    for rate, penalty in product(RATES, PENALTIES):
        options = "-k", FACTORS, "-s", THREADS, "-r", rate, "-l2", f"{penalty * unit:g}"
        if not (log := train.with_name("libmf" + "".join(map(str, options)) + ".log")).exists():
            log.write_text(libmf_log(program, train, validation, options, max(MARGINS) * best))
        curves[options] = np.loadtxt(log, skiprows=1, usecols=2)
        best = min(best, np.nanmin(curves[options]))
    return curves


def rmse(predicted, truth):
    return float(np.sqrt(np.mean((predicted - truth.rating.to_numpy()) ** 2)))


def our_curve(model, train, truth, enough):
    """The RMSE after each epoch of the timed fit, until it is `enough` or has stopped falling."""
    data, curve = ordrec_cli.load_ratings(train, split="none"), []
    query = Query(data.users.numbers(truth.user), data.items.numbers(truth.item))

    def observe(run):
        if run.epoch:
            if isinstance(run.model, Refreshes):
                run.model.refresh(THREADS)
            curve.append(rmse(run.model.predict(query, THREADS).expected, truth))
            if curve[-1] <= enough or len(curve) - np.argmin(curve) > PATIENCE:
                raise StopIteration

    options = {"factors": FACTORS, "choice": "none", "threads": THREADS}
    with suppress(StopIteration):
        ordrec_cli.fit(data, model, epochs=MOST_EPOCHS, observe=observe, **options)
    return np.array(curve)


def passes_to(target, curve):
    return 1 + int(np.argmax(curve <= target)) if (curve <= target).any() else np.inf


def writing_to(folder, *words):
    """A contender that finds nothing of an earlier round in its folder."""
    limited = os.environ | {"OMP_NUM_THREADS": str(THREADS)}  # which holds for reading too
    run = partial(subprocess.run, env=limited, check=True, capture_output=True)
    work = timed(partial(run, [*map(str, words)]))

    def contender():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return work()

    return contender


def measure(program, train, validation, model, margins, rounds):
    """For each margin: the target, and each program's passes and its seconds in each round."""
    theirs, truth = libmf_curves(program, train, validation), read(validation)
    their_best = min(map(np.nanmin, theirs.values()))
    ours = our_curve(model, train, truth, their_best)
    for target in max(their_best, ours.min()) * np.array(margins):
        options = min(theirs, key=lambda one: passes_to(target, theirs[one]))
        passes = {"LIBMF": passes_to(target, theirs[options]), "ours": passes_to(target, ours)}
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "round", "model.h5")
            quiet = program, *options, "-t", passes["LIBMF"], "--quiet", train, output
            fit = sys.executable, "-m", "ordrec_cli", "train", train, "-o", output, "--model", model
            fit += "--factors", FACTORS, "--threads", THREADS, "--epochs", passes["ours"]
            commands = {"LIBMF": quiet, "ours": (*fit, "--split", "none", "--choice", "none")}
            contenders = {key: writing_to(output.parent, *one) for key, one in commands.items()}
            seconds = take_turns(contenders, rounds)
            predicted = ordrec_cli.load(output).predict(truth.user, truth.item)
        assert rmse(predicted, truth) <= target, "the model that was written misses the target"
        yield target, passes, seconds


def headline(program: Path, jester: Path | None, cache: Path = CACHE) -> dict[str, list[float]]:
    """OrdRec's time ÷ LIBMF's in each round, to within 1%. Jester needs its file or the cache."""
    found = {}
    for name, title, rounds in (("jester", "Jester", 5), ("simulated", "20 million ratings", 3)):
        if name == "simulated" or jester or (cache / name).exists():
            files = rating_files(name, jester, cache)
            ((_, _, seconds),) = measure(program, *files, "ordrec", MARGINS[:1], rounds)
            row = f"Time from a file to the same RMSE ÷ {libmf.title(program)}'s, {title}"
            found[row] = ratios(seconds["ours"], seconds["LIBMF"])
    return found


def main():
    given = dict(word.partition("=")[::2] for word in sys.argv[2:]) or sys.exit(__doc__)
    program, cache, rows = Path(sys.argv[1]), Path(given.pop("cache", CACHE)), []
    for (name, source), (title, model) in product(given.items(), MODELS.items()):
        files = rating_files(name, Path(source) if source else None, cache)
        for target, passes, seconds in measure(program, *files, model, MARGINS, rounds=5):
            rows.append([name, title, f"{target:.4f}"])
            rows[-1] += [f"{passes[key]}: {spread(seconds[key], 2)}" for key in ("ours", "LIBMF")]
            rows[-1].append(spread(ratios(seconds["ours"], seconds["LIBMF"]), 2))
    headers = ["Data", "Model", "Target", "Passes: seconds", f"{libmf.title(program)}'s", "Ratio"]
    print(tabulate(rows, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
