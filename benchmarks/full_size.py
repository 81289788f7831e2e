"""The paper's sizes, on simulated ratings, with the shipped configs' settings.

    python benchmarks/full_size.py reproduce            a whole `ordrec reproduce netflix`
    python benchmarks/full_size.py netflix [MODEL...]   OrdRec and SVD++ to convergence, at f = 50
    python benchmarks/full_size.py ymusic2 [MODEL:F...] one epoch of each cell of Table 5

A model that is not the paper's, such as bayes-ordrec, has its default settings.
MODEL:F:N times an epoch on one Nth of the users, with all the items, and multiplies by N.
The simulated data is kept in out/full-size, and takes 2 GB.
"""

import json
import math
import sys
import tempfile
import time
from contextlib import suppress
from itertools import product
from pathlib import Path

import psutil
import yaml
from timing import epochs_of, run_ordrec

from ordrec_cli.errors import OrdrecError
from ordrec_cli.evaluation.scoring import evaluate
from ordrec_cli.experiment.config import find_config, load_experiment
from ordrec_cli.models import PAPER_MODELS
from ordrec_cli.simulation import simulate_dataset, write_simulation
from ordrec_cli.simulation.planted import PlantedModel, planted_losses
from ordrec_cli.simulation.profiles import scaled_profile
from ordrec_cli.store.data import load_data, save_data
from ordrec_cli.store.model import load_model
from ordrec_cli.system import machine
from ordrec_cli.training.checks import check_trainable
from ordrec_cli.training.epochs import started_model

FOLDER = Path("out/full-size")


def data_file(name: str) -> Path:
    if not (path := FOLDER / f"{name}.h5").exists():
        save_data(simulate_dataset(name, 1), path)
    return path


def reproduce() -> None:
    """From the raw dump, with no cached run. The memory is that of all its processes together."""
    with tempfile.TemporaryDirectory() as folder:
        write_simulation("netflix", raw := Path(folder, "raw"), 1)
        words = "-m", "ordrec_cli", "reproduce", "netflix", "--data", raw, "--out", f"{folder}/out"
        started, peak = time.perf_counter(), 0
        with psutil.Popen([sys.executable, *words]) as command:
            while command.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    processes = command, *command.children(recursive=True)
                    peak = max(peak, sum(one.memory_info().rss for one in processes))
                time.sleep(0.2)
        minutes = (time.perf_counter() - started) / 60
    if command.returncode:
        sys.exit("The command failed.")
    print(f"SIMULATED Netflix, {machine.describe()}: {minutes:.1f} min, {peak / 1e9:.1f} GB")


def converge(rows: list[str]) -> None:
    path, experiment = data_file("netflix"), load_experiment(find_config("netflix"))
    planted = PlantedModel(scaled_profile("netflix", 1), 0)
    losses = sum(planted_losses(block.parts[2], block.thresholds) for block in planted.blocks())
    squares, nll = losses / planted.profile.size.test
    print(json.dumps({"model": "planted", "rmse": math.sqrt(squares), "nll": nll}), flush=True)
    for row in rows or ("ordrec", "svdpp"):
        config, output = FOLDER / f"{row}.yaml", FOLDER / "model.h5"
        values = experiment.settings(row, 50).model_dump() if row in PAPER_MODELS else {}
        config.write_text(yaml.safe_dump(values | {"model": row}))
        seconds, peak = run_ordrec(
            "train", path, "--config", config, "--choice", "none", "-o", output
        )
        trained = load_model(output)
        found = {
            "model": row,
            **evaluate(trained, load_data(path)).metrics,
            **trained.diagnostics,
            "factors": trained.model.settings.factors,
            "megabytes": output.stat().st_size / 1e6,
            "epochs": trained.training.epochs,
            "seconds_per_epoch": trained.training.seconds_per_epoch,
            "seconds": seconds,
            "peak_gb": peak / 1e9,
        }
        print(json.dumps(found), flush=True)


def time_cells(cells: list[list[str]]) -> None:
    data, experiment = load_data(data_file("ymusic2")), load_experiment(find_config("ymusic2"))
    for row, factors, *parts in cells or product(PAPER_MODELS, experiment.factors):
        part = data.sample(len(data.users) // int(*parts or [1]), seed=0)
        settings = experiment.settings(row, int(factors))
        try:
            check_trainable(data, settings)
        except OrdrecError as error:
            print(error, flush=True)
            continue
        seconds = epochs_of(started_model(part, settings), machine.cores())()
        seconds *= len(data.train) / len(part.train)
        print(f"{row}, f = {factors}: {seconds:.1f} s{', projected' * bool(parts)}", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["reproduce"]:
            reproduce()
        case ["netflix", *rows]:
            converge(rows)
        case ["ymusic2", *cells]:
            time_cells([cell.split(":") for cell in cells])
        case _:
            sys.exit(__doc__)
