"""Bayesian OrdRec's whole `train` command beside an earlier release's, on the Netflix shape.

    python benchmarks/bayes_release.py PATH/TO/RELEASE/ordrec [SCALE [ROUNDS]]

The simulated data has that share of the users, and all 17,770 items. Both programs have 30 factors,
as they choose at full size, and otherwise their defaults. Below a scale of 0.041 the data is too
small for the shorter chain. They read the same file, and fit no ranker.
"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import ratios, spread, take_turns, timed

TITLE = "Bayesian OrdRec's time ÷ the release's"
SIMULATE = """
import sys
from pathlib import Path
from ordrec_cli.simulation import simulate_dataset
from ordrec_cli.store.data import save_data
save_data(simulate_dataset("netflix", float(sys.argv[1]), items=17_770), Path(sys.argv[2]))
"""


def measure(release: Path, scale: float = 0.05, rounds: int = 1) -> dict[str, list[float]]:
    """`release` is the program in a virtual environment, whose Python writes the data for both."""
    release, scores = Path(release).absolute(), {}
    programs = {"ours": [sys.executable, "-m", "ordrec_cli"], "the release": [release]}
    with tempfile.TemporaryDirectory() as folder:
        run = partial(subprocess.check_output, cwd=folder)
        run([release.with_name("python"), "-c", SIMULATE, str(scale), "data.h5"])

        def train(name: str) -> None:
            options = ["--model", "bayes-ordrec", "--factors", "30", "--choice", "none", "--json"]
            run([*programs[name], "train", "data.h5", *options, "-o", f"{name}.h5"])

        seconds = take_turns({name: timed(partial(train, name)) for name in programs}, rounds)
        for name in programs:
            options = ["data.h5", "--split", "validation", "--metric", "rmse", "--json"]
            printed = run([*programs["ours"], "eval", f"{name}.h5", *options])
            scores[name] = json.loads(printed)["rmse"]
    for name, rmse in scores.items():
        print(f"SIMULATED, {name}: {spread(seconds[name], 1)} s, validation RMSE {rmse:.5f}")
    return {TITLE: ratios(seconds["ours"], seconds["the release"])}


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    found = measure(Path(sys.argv[1]), *map(float, sys.argv[2:3]), *map(int, sys.argv[3:4]))
    print(f"{TITLE}: {spread(found[TITLE], 2)}")
