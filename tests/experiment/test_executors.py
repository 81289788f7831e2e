"""Searches in real processes: killed, resumed, and spread over workers and a Dask cluster."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from conftest import Shell

from ordrec_cli.cli.console import as_flag
from ordrec_cli.errors import OrdrecError, option, spelling
from ordrec_cli.experiment.cluster import DaskCluster
from ordrec_cli.experiment.executors import LocalProcesses
from ordrec_cli.store.data import save_data
from ordrec_cli.system import machine

SEARCH = ("--factors", "20", "--max-trials", "60", "--set", "max_epochs=20")
two_cores = pytest.mark.skipif(machine.cores() < 2, reason="two workers need two cores")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def finished_trials(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).glob(".ordrec-cache/*.json")}


def outputs(folder):
    return [Path(folder, name).read_text() for name in ("tuned.yaml", "tuned.trials.csv")]


@pytest.fixture
def start():
    """Starts a Python module as a process, which ends with the test."""
    with ExitStack() as stack:

        def started(*words):
            process = stack.enter_context(
                subprocess.Popen([sys.executable, "-m", *map(str, words)])
            )
            stack.callback(process.kill)
            return process

        yield started


@pytest.fixture(scope="module")
def uninterrupted(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    save_data(data, folder / "data.h5")
    Shell()("tune", folder / "data.h5", "-o", folder / "tuned.yaml", "--workers", 1, *SEARCH)
    return outputs(folder)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=two_cores)])
def test_a_killed_search_resumes_without_repeating(
    ordrec, data_file, start, uninterrupted, workers
):
    command = ("tune", data_file, "-o", "killed/tuned.yaml", "--workers", workers, *SEARCH)
    process = start("ordrec_cli", *command)
    wait_until(lambda: len(finished_trials("killed")) >= 5)
    children = psutil.Process(process.pid).children()
    assert len(children) >= workers or workers == 1
    process.kill()
    process.wait()
    wait_until(lambda: not any(map(is_alive, children)))
    before = finished_trials("killed")
    assert len(before) < 60
    ordrec(*command)
    assert finished_trials("killed").items() > before.items()
    assert outputs("killed") == uninterrupted


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
@two_cores
def test_dask_agrees_though_a_worker_is_killed(ordrec, data_file, start, uninterrupted):
    from distributed import Client

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    start("distributed.cli.dask_scheduler", "--port", port, *local)
    workers = [
        start("distributed.cli.dask_worker", address, "--nthreads", 1, "--no-nanny", *local)
        for _ in range(2)
    ]
    with Client(address, timeout=60) as client:
        client.wait_for_workers(2, timeout=60)
    search = start(
        "ordrec_cli", "tune", data_file, "-o", "dask/tuned.yaml", "--scheduler", address, *SEARCH
    )
    wait_until(lambda: len(finished_trials("dask")) >= 12)
    workers[0].kill()
    assert len(finished_trials("dask")) < 60
    assert search.wait(60) == 0
    assert outputs("dask") == uninterrupted


def run_one(executor, work):
    task = SimpleNamespace(key="key", stored=lambda: None, run=work)
    return executor.run("Working", [task])[0]


def spelled_on(executor):
    """How a worker names an option to a caller on the command line, and then to one in Python."""
    in_python = spelling.set(as_flag)
    try:
        flag = run_one(executor, lambda threads: option("step"))
    finally:
        spelling.reset(in_python)
    return flag, run_one(executor, lambda threads: option("step"))


@pytest.mark.slow
def test_a_local_worker_spells_as_its_caller_and_its_death_is_explained():
    with closing(LocalProcesses(print, workers=1, threads=1)) as executor:
        assert spelled_on(executor) == ("--step", "`step`")
        with pytest.raises(OrdrecError, match=r"worker process was killed.*fewer `workers`"):
            run_one(executor, lambda threads: os._exit(9))


def test_a_dask_worker_spells_as_its_caller():
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **local) as cluster,
        closing(DaskCluster(print, cluster.scheduler_address, 1, 0)) as executor,
    ):
        assert spelled_on(executor) == ("--step", "`step`")


def test_a_silent_scheduler_is_named(ordrec, data_file, monkeypatch):
    monkeypatch.setattr("ordrec_cli.experiment.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        assert f"answers at {address}" in ordrec.error("tune", data_file, "--scheduler", address)


def test_a_scheduler_that_cannot_read_a_run_is_named(monkeypatch):
    from distributed import LocalCluster

    def without_ordrec(*_, **__):
        raise ModuleNotFoundError("No module named 'ordrec_cli'")

    monkeypatch.setattr("distributed.scheduler.deserialize", without_ordrec)
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **local) as cluster,
        closing(DaskCluster(print, cluster.scheduler_address, 1, 0)) as executor,
        pytest.raises(OrdrecError, match="scheduler cannot read"),
    ):
        run_one(executor, lambda threads: 1)


@pytest.mark.slow
def test_a_paused_dask_worker_is_named(monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr("ordrec_cli.experiment.cluster.LOOK_SECONDS", 0.2)
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=1, threads_per_worker=1, processes=False, memory_limit="10MB", **local
        ) as cluster,
        closing(DaskCluster(print, cluster.scheduler_address, 1, 0)) as executor,
    ):
        wait_until(lambda: cluster.workers[0].status.name == "paused")
        with pytest.raises(OrdrecError, match=r"paused.*memory limit"):
            run_one(executor, lambda threads: 1)
