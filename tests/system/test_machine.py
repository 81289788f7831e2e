"""Cores and memory that are not all ours, forks, and Windows."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ordrec_cli.errors import OrdrecError
from ordrec_cli.experiment.resources import Resources
from ordrec_cli.system import files, machine

linux = pytest.mark.skipif(sys.platform != "linux" or machine.cores() < 2, reason="needs 2 cores")


def python(code, *arguments, **variables):
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize(
    ("line", "quota", "cores"),
    [
        ("0::/job/step", {"job/step/cpu.max": "50000 100000"}, 1),
        ("0::/job/step", {"job/step/cpu.max": "max 100000", "job/cpu.max": "250000 100000"}, 3),
        ("0::/job/step", {"cpu.max": "max 100000"}, 8),
        ("2:cpu,cpuacct:/job", {"cpu/cpu.cfs_quota_us": "200", "cpu/cpu.cfs_period_us": "100"}, 2),
        ("2:cpu,cpuacct:/job", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 8),
    ],
)
def test_a_cpu_quota_limits_threads_and_workers(tmp_path, monkeypatch, line, quota, cores):
    monkeypatch.setattr("ordrec_cli.system.cgroups.MOUNT", tmp_path)
    monkeypatch.setattr("ordrec_cli.system.cgroups.MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(machine, "core_numbers", lambda: set(range(8)))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    for name, text in (quota | {"cgroup": line}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert machine.threads(None) == cores
    assert Resources(threads=1).local_share(0) == (cores, 1)


@pytest.mark.parametrize(
    ("value", "threads"), [("3", 3), (" 3,1", 3), ("99", 8), ("0", 8), ("", 8), ("many", 8)]
)
def test_omp_num_threads_lowers_the_default(monkeypatch, value, threads):
    monkeypatch.setattr(machine, "cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert machine.threads(None) == threads
    assert Resources(workers=1).local_share(0) == (1, threads)
    assert machine.threads(5) == Resources(threads=5).threads_alone == 5


V1 = ("4:memory:/job/step", "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
V2 = ("0::/job/step", "", "memory.max", "memory.current", "")


@pytest.mark.parametrize("limited", ["", "job", "job/step"])
@pytest.mark.parametrize(("line", "mount", "limit", "usage", "prefix"), [V1, V2])
def test_a_memory_quota_counts(tmp_path, monkeypatch, limited, line, mount, limit, usage, prefix):
    monkeypatch.setattr("ordrec_cli.system.cgroups.MOUNT", tmp_path)
    monkeypatch.setattr("ordrec_cli.system.cgroups.MEMBERSHIP", tmp_path / "cgroup")
    (tmp_path / "cgroup").write_text(f"1:cpu:/\n{line}\n")
    for name in ("", "job", "job/step"):
        (folder := tmp_path / mount / name).mkdir(exist_ok=True)
        (folder / limit).write_text(f"{9000 if name == limited else 2**63 if mount else 'max'}\n")
        (folder / usage).write_text("5000\n")
        (folder / "memory.stat").write_text(f"{prefix}active_file 100\n{prefix}inactive_file 900\n")
    assert (machine.total_memory(), machine.free_memory()) == (9000, 5000)


@pytest.mark.slow
@linux
def test_omp_proc_bind_leaves_every_core():
    code = """
import ordrec_cli.experiment.tasks
from contextlib import closing
from ordrec_cli.experiment.executors import LocalProcesses
from ordrec_cli.system import machine
with closing(LocalProcesses(print, 1, 1)) as executor:
    print(machine.cores(), executor.pool.submit(machine.cores).result())
"""
    assert python(code, OMP_PROC_BIND="true") == [str(machine.cores())] * 2


@pytest.mark.slow
@linux
def test_a_forked_child_trains_to_the_same_bits(table):
    code = """
import os, signal, sys, ordrec_cli
def show():
    model = ordrec_cli.fit(sys.argv[1], factors=2, epochs=2, stripes=2, threads=2)
    print(model.predict_proba("u1", "i1").tobytes().hex(), flush=True)
show()
if not os.fork():
    signal.alarm(30)
    show()
    os._exit(0)
os.wait()
show()
"""
    before, child, after = python(code, table)
    assert before == child == after


def test_windows_gets_at_most_61_workers(monkeypatch):
    monkeypatch.setattr(machine, "free_memory", lambda: 10**15)
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        windows.setattr(os, "cpu_count", lambda: 128)
        windows.setattr(os, "sched_getaffinity", lambda _: set(range(128)), raising=False)
        workers, _ = Resources(workers=128).local_share(0)
    assert workers <= 61


def test_a_folder_that_refuses_files_is_asked_once(tmp_path, monkeypatch):
    """On Windows, tempfile takes a refusal for a clash of names, and tries 2**31 others."""
    tries = []

    def refuse(path, *_, **__):
        tries.append(path)
        raise PermissionError(13, "Access is denied")

    files.check_folder(tmp_path)
    assert not list(tmp_path.iterdir())
    with monkeypatch.context() as windows:
        windows.setattr("tempfile.TemporaryFile", None)
        windows.setattr(os, "open", refuse)
        with pytest.raises(OrdrecError, match="Access is denied"):
            files.check_folder(tmp_path)
    assert [Path(path).parent for path in tries] == [tmp_path]
