"""OrdRec's best validation RMSE after the same number of trials of the grid and of Optuna.

    python benchmarks/search_methods.py movielens-small insteval movietweetings=PATH jester=PATH

Both start from the default settings at one number of factors. The last column lets Optuna search
that number too, with one seed. Data with more than --ratings train ratings is cut to a sample of
its users.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tabulate import tabulate
from timing import shipped_data, spread

from ordrec_cli.experiment.cache import RunCache
from ordrec_cli.experiment.config import SearchConfig
from ordrec_cli.experiment.executors import Executor
from ordrec_cli.experiment.search import search
from ordrec_cli.experiment.tasks import DataFile
from ordrec_cli.models import resolve_settings

HEADERS = ["Data", "Users", "Defaults", "Grid", "Optuna", "Optuna with factors"]


def compared(data, trials, seeds, threads):
    """Optuna's score depends on its seed, so it is given as the median, least and most."""
    with TemporaryDirectory() as folder:
        # One process runs every trial, so the data need not be in a file.
        data_file, cache = DataFile.of(data, Path(folder)), RunCache.inside(Path(folder))

        def best(given, **options):
            config, executor = SearchConfig(max_trials=trials, **options), Executor(quiet, threads)
            return search(data_file, resolve_settings(given), config, cache, executor)

        sized = {"factors": resolve_settings({}).factors}
        grid = best(sized)
        seeded = [best(sized, method="optuna", seed=seed).score for seed in range(seeds)]
        scores = [grid.trials[0].score], [grid.score], seeded, [best({}, method="optuna").score]
        return [spread(one, 4) if len(one) > 1 else f"{one[0]:.4f}" for one in scores]


def quiet(*progress):
    pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="+", metavar="NAME[=PATH]")
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--ratings", type=int, default=100_000)
    parser.add_argument("--threads", type=int, default=1)
    given, rows = parser.parse_args(), []
    for name, _, path in (word.partition("=") for word in given.experiments):
        data = shipped_data(name, Path(path) if path else None)
        data = data.sample(len(data.users) * given.ratings // len(data.train), seed=0)
        scores = compared(data, given.trials, given.seeds, given.threads)
        rows.append([name, f"{len(data.users):,}", *scores])
        print(*rows[-1], file=sys.stderr)
    print(tabulate(rows, HEADERS, "github", disable_numparse=True))
