"""Tasks on a Dask cluster, whose workers must see the data file and the run cache."""

import queue
import socket
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import Any

from ordrec_cli.errors import OrdrecError, option, spelling
from ordrec_cli.experiment.executors import Executor, run_task
from ordrec_cli.experiment.tasks import Task
from ordrec_cli.system import machine
from ordrec_cli.system.progress import Progress

CONNECT_SECONDS = 10
LOOK_SECONDS = 10  # between looks at a cluster that returns nothing


def _describe_worker(dask_worker: Any) -> dict[str, Any]:
    """Runs on each worker."""
    return {
        # Workers that a batch scheduler has pinned to different cores do not compete.
        "affinity": (socket.gethostname(), *sorted(machine.core_numbers())),
        "cores": machine.cores(),
        "slots": dask_worker.state.nthreads,
        "limit": dask_worker.memory_manager.memory_limit,
        "memory": machine.total_memory(),
        "busy": dask_worker.state.executing_count > 0,
        "paused": dask_worker.status.name == "paused",
    }


class DaskCluster(Executor):
    def __init__(
        self, progress: Progress, address: str, threads: int | None, bytes_per_run: int
    ) -> None:
        super().__init__(progress, threads or machine.MAX_THREADS)  # the most for a run
        try:
            import distributed
        except ImportError as error:
            raise OrdrecError(
                f"{option('scheduler')} needs `pip install 'dask[distributed]'`."
            ) from error
        self.dask: Any = distributed  # its functions carry no types
        self.bytes_per_run = bytes_per_run
        try:
            self.client = self.dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise OrdrecError(f"No Dask scheduler answers at {address}.") from error

    def finish(self, tasks: list[Task[Any]]) -> Iterator[tuple[str, Any]]:
        try:
            self.progress("Waiting for a Dask worker", 0, len(tasks))
            while not self.client.nthreads():  # `wait_for_workers` would not count paused ones
                time.sleep(0.1)
            threads = self._threads_per_run()
            # Dask gives a dead worker's tasks to the others.
            futures = [
                self.client.submit(run_task, task, threads, spelling.get(), pure=False)
                for task in tasks
            ]
            yield from self._results(futures)
        except RuntimeError as error:
            if "deserializ" not in str(error):
                raise
            raise OrdrecError(
                "The Dask scheduler cannot read the runs. Install the same version of ordrec for "
                "it as for the workers."
            ) from error
        except (self.dask.KilledWorker, CancelledError, ImportError, OSError) as error:
            raise OrdrecError(
                f"The Dask cluster failed ({error}). Finished runs are kept: mend it, and run the "
                "command again."
            ) from error

    def _results(self, futures: list[Any]) -> Iterator[tuple[str, Any]]:
        """As they end. A paused worker keeps its runs waiting, so watch for a standstill."""
        ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(ended.put)
        waiting, looks = len(futures), 0
        while waiting:
            try:
                future = ended.get(timeout=LOOK_SECONDS)
            except queue.Empty:
                looks = looks + 1 if self._stands_still() else 0
                if looks == 2:
                    raise OrdrecError(
                        "No run is going on, since a Dask worker has paused near its memory limit "
                        "(at 80% by default). Finished runs are kept: start the workers with a "
                        "higher limit, and run the command again."
                    ) from None
            else:
                waiting, looks = waiting - 1, 0
                yield future.result()

    def _stands_still(self) -> bool:
        workers = self._workers()
        return any(one["paused"] for one in workers) and not any(one["busy"] for one in workers)

    def _workers(self) -> list[dict[str, Any]]:
        return list(self.client.run(_describe_worker, on_error="ignore").values())

    def _threads_per_run(self) -> int:
        """Workers come and go, so look again before each set of tasks."""
        answers = self._workers()
        slots: Counter[tuple[Any, ...]] = Counter()
        for worker in answers:
            slots[tuple(worker["affinity"])] += worker["slots"]
        threads = self.threads
        for worker in answers:
            host, *cores = affinity = tuple(worker["affinity"])
            if slots[affinity] > len(cores):
                raise OrdrecError(
                    f"The workers on {host} run {slots[affinity]} tasks at once on {len(cores)} "
                    "core(s). Start fewer, each with one thread (Dask's nthreads)."
                )
            allowed = min(
                worker["memory"] / slots[affinity], (worker["limit"] or 1e18) / worker["slots"]
            )
            if self.bytes_per_run > allowed:
                raise OrdrecError(
                    f"A run needs {machine.gigabytes(self.bytes_per_run)}, and the workers on "
                    f"{host} have {machine.gigabytes(allowed)} for each. Start fewer, with more "
                    "memory."
                )
            threads = min(threads, max(1, worker["cores"] // slots[affinity]))
        return threads if answers else 1

    def close(self) -> None:
        self.client.close()
