"""Sharing cores and memory between runs, and choosing the executor."""

from contextlib import closing
from dataclasses import dataclass

from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.experiment.cluster import DaskCluster
from ordrec_cli.experiment.executors import Executor, LocalProcesses
from ordrec_cli.system import machine
from ordrec_cli.system.progress import Progress

log = logger(__name__)

WORKER_OVERHEAD = 250_000_000  # bytes that a process takes before it holds any data


@dataclass(frozen=True)
class Resources:
    """The user's choice of where to run. None leaves it to the machine."""

    workers: int | None = None
    threads: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.workers and self.scheduler:
            raise OrdrecError(f"Give {option('workers')} or {option('scheduler')}, not both.")

    @property
    def threads_alone(self) -> int:
        return min(self.threads or machine.threads(None), machine.cores())

    def local_share(self, bytes_per_run: int) -> tuple[int, int]:
        """Workers, and threads for each, that fit the cores and the memory."""
        cores = machine.cores()
        requested = self.workers or max(1, cores // (self.threads or 1))
        fitting = machine.free_memory() // (bytes_per_run + WORKER_OVERHEAD)
        workers = max(1, min(requested, cores, fitting))
        return workers, min(self.threads_alone, cores // workers)

    def executor(self, bytes_per_run: int, progress: Progress) -> "closing[Executor]":
        if self.scheduler:
            return closing(DaskCluster(progress, self.scheduler, self.threads, bytes_per_run))
        workers, threads = self.local_share(bytes_per_run)
        if workers < (self.workers or 0) or threads < (self.threads or 0):
            log.info(f"Cores and memory allow {workers} worker(s) of {threads} thread(s).")
        if workers == 1:
            return closing(Executor(progress, threads))
        return closing(LocalProcesses(progress, workers, threads))
