"""Where tasks run: in this process, in local processes, or on Dask. Results are the same."""

import multiprocessing
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, as_completed
from contextlib import contextmanager
from typing import Any

from joblib.externals import loky

from ordrec_cli.errors import OrdrecError, Spelling, option, spelling
from ordrec_cli.experiment.tasks import Result, Task
from ordrec_cli.system import late
from ordrec_cli.system.blas import one_blas_thread
from ordrec_cli.system.progress import Progress
from ordrec_cli.system.worker import start_worker


class Executor:
    """Runs tasks in this process, one at a time. Its subclasses send them elsewhere."""

    def __init__(self, progress: Progress, threads: int) -> None:
        self.progress, self.threads = progress, threads

    def run(self, label: str, tasks: Sequence[Task[Result]]) -> list[Result]:
        """The tasks' results in their order. Stored ones are reused; equal tasks run once."""
        distinct = {task.key: task for task in tasks}
        results = {key: task.stored() for key, task in distinct.items()}
        waiting = [distinct[key] for key, result in results.items() if result is None]
        if waiting:
            self.progress(label, 0, len(waiting))
            for done, (key, result) in enumerate(self.finish(waiting), 1):
                results[key] = result
                self.progress(f"{label}: {done} of {len(waiting)} runs", done, len(waiting))
        return [results[task.key] for task in tasks]  # type: ignore[misc]

    def finish(self, tasks: list[Task[Any]]) -> Iterator[tuple[str, Any]]:
        """Run the tasks, and yield each one's key and result as it ends."""
        return (run_task(task, self.threads, spelling.get()) for task in tasks)

    def close(self) -> None:
        """End any workers, or the connection to them."""


def run_task(task: Task[Any], threads: int, caller_spelling: Spelling) -> tuple[str, Any]:
    spelling.set(caller_spelling)  # a worker does not inherit the caller's context
    late.import_all()
    # One thread for BLAS, whose sums would otherwise round by the thread count.
    with one_blas_thread():
        return task.key, task.run(threads)


class LocalProcesses(Executor):
    def __init__(self, progress: Progress, workers: int, threads: int) -> None:
        super().__init__(progress, threads)
        # Not fork, which is unsafe beside other threads.
        context = multiprocessing.get_context("spawn")
        self.pool = loky.ProcessPoolExecutor(workers, context=context, initializer=start_worker)
        # loky replaces a worker whose memory has grown. That loses nothing, and needs no remedy.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")

    def finish(self, tasks: list[Task[Any]]) -> Iterator[tuple[str, Any]]:
        try:
            with _interrupts_held():
                futures = [
                    self.pool.submit(run_task, task, self.threads, spelling.get()) for task in tasks
                ]
            for future in as_completed(futures):
                yield future.result()
        except BrokenExecutor as error:
            raise OrdrecError(
                "A worker process was killed, perhaps for lack of memory. Finished runs are kept: "
                f"run the command again, with fewer {option('workers')} if need be."
            ) from error

    def close(self) -> None:
        self.pool.shutdown(kill_workers=True)  # whatever they had finished is already stored


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Workers that start now inherit this, or Ctrl-C would print a traceback from their imports."""
    if sys.platform == "win32":
        yield
    else:
        earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, earlier)
