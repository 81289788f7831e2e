"""Saving a long run between epochs, so that it can go on after a kill."""

import time
from pathlib import Path

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.errors import OrdrecError
from ordrec_cli.store import hdf5
from ordrec_cli.store.arrays import read_arrays, write_arrays
from ordrec_cli.training.epochs import Run

SECONDS_BETWEEN_SAVES = 60.0
PROGRESS = "seconds", "scores", "interactions"  # a run's lists, with an entry for each epoch


class Checkpoint:
    """An observer of one run: it restores the run at its start, and saves it now and then."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.saved_at = time.monotonic()

    def __call__(self, run: Run) -> None:
        if not run.epoch:
            if self.path.exists():
                self._restore(run)
        elif time.monotonic() - self.saved_at >= SECONDS_BETWEEN_SAVES and not run.finished:
            self._save(run)
            self.saved_at = time.monotonic()

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)

    def _save(self, run: Run) -> None:
        with hdf5.writing(self.path, "checkpoint") as file:
            hdf5.write_json(file, "progress", {name: getattr(run, name) for name in PROGRESS})
            for name, arrays in _arrays(run).items():
                write_arrays(file.create_group(name), arrays)

    def _restore(self, run: Run) -> None:
        opened = False
        try:
            with hdf5.reading(self.path, "checkpoint") as file:
                opened = True
                if not run.exact:
                    run.best = {name: np.empty_like(a) for name, a in run.model.parameters.items()}
                for name, arrays in _arrays(run).items():
                    read_arrays(file[name], arrays)
                progress = hdf5.read_json(file, "progress")
                for name in PROGRESS:
                    setattr(run, name, progress[name])
        except OrdrecError as error:
            self.discard()
            if not opened:  # as when another command has just finished this run and removed it
                return
            raise OrdrecError(
                f"The checkpoint {self.path} was damaged, and is now removed. Run again."
            ) from error


def _arrays(run: Run) -> dict[str, dict[str, Array]]:
    return {"parameters": run.model.parameters, "state": run.model.training_state, "best": run.best}
