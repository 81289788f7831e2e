"""Top-10 lists from a log: ordrec's defaults beside EASE, iALS and SASRec, on the same split.

    python benchmarks/events.py toys.csv.gz --sasrec-python PYTHON --sasrec-seconds 480
    python benchmarks/events.py retail.csv.gz --split time:0.1,0.1 --sasrec-python PYTHON

Install `ordrec[bench]` here. RecTools needs an older NumPy than ordrec does, so PYTHON is that of
another environment, with `rectools[torch]`. Without it, SASRec is shown only if it is in the cache.

Every model is fitted on the train split and tuned on validation, and is then given each test user's
train and validation events. It ranks the whole catalogue, less what ordrec's rule leaves out.
Everything runs on one thread, and times are the processor's. Ours tunes itself within its one fit.
A SASRec that was CUT OFF ran out of time before early stopping ended it, and may do better.
"""

import argparse
import json
import time
from functools import partial
from pathlib import Path

import numpy as np
from event_peers import SHOWN, Task, folded_in, sasrec
from tabulate import tabulate
from threadpoolctl import threadpool_limits

import ordrec_cli
from ordrec_cli.evaluation.lists import metric_named
from ordrec_cli.training.ranking import leave_out_rule

FORMATS = ["", ".4f", ".4f", ".1f", ".1f", ".2f", ".2f", ".2f", ".2f"]


def ours(data):
    started = time.process_time()
    model = ordrec_cli.fit(data, threads=1)
    seconds = time.process_time() - started
    return [*model.evaluate(data, metrics=SHOWN).values(), seconds, seconds]


def peers(arguments, validation, test):
    """Each row's name and findings, from the cache if it has them."""
    python, seconds = arguments.sasrec_python, arguments.sasrec_seconds
    runs = {name: partial(folded_in, name) for name in ("EASE", "iALS")}
    runs[f"SASRec-{seconds}"] = python and partial(sasrec, python, seconds)
    for name, run in runs.items():
        path = arguments.cache and arguments.cache / f"{test.data.fingerprint[:16]}-{name}.json"
        if path and path.exists():
            yield from json.loads(path.read_text()).items()
        elif run:
            found = dict(run(validation, test))
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(json.dumps(found))
            yield from found.items()
        else:
            print(f"SASRec was not run: no --sasrec-python, and no cached run of {seconds} s.")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("log", type=Path)
    parser.add_argument("--split", help="as in `ordrec convert`, with the same default")
    parser.add_argument("--sasrec-python", metavar="PYTHON", help="one that has RecTools")
    parser.add_argument("--sasrec-seconds", type=int, default=360, help="its budget (default: 360)")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' lists")
    arguments = parser.parse_args()
    data = ordrec_cli.load_ratings(arguments.log, events=True, split=arguments.split)
    validation, test = Task(data, "validation"), Task(data, "test")
    print(
        f"{test.events.user_count:,} test users, {np.sum(test.events.counts == 0):,} with no past. "
        f"Own items left out: {leave_out_rule(data)}."
    )
    figures = {}
    for name, found in peers(arguments, validation, test):
        print(f"{name} ({found['version']}): {found['budget']}; {found['settings']}", flush=True)
        label = f"{name}, CUT OFF" if "CUT OFF" in found["budget"] else name
        lists = np.array(found["lists"])
        figures[label] = [*test.measured(lists), found["seconds"], found["all_seconds"]]
    own = ours(data)
    rows = [
        [name, *row, *np.divide(own, row)]
        for name, row in {"ordrec, defaults": own, **figures}.items()
    ]
    columns = [*(metric_named(name).title for name in SHOWN), "Fit, s", "With tuning, s"]
    title = f"{arguments.log.name}, {arguments.split or 'default split'}"
    headers = [title, *columns, *(f"Ours ÷ {name.removesuffix(', s')}" for name in columns)]
    print(tabulate(rows, headers, "github", FORMATS))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
