"""The team of threads in ext/common/team.h."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal

from ordrec_cli import _kernels
from ordrec_cli.system.machine import MAX_THREADS


def add_ones(threads, times):
    """A share that was done twice, never, or after its call had returned would leave its mark."""
    out, groups = np.zeros(1 << 18, np.float32), np.zeros(1 << 18, np.int32)
    for done in range(1, times + 1):
        _kernels.active.add_effects(
            out, groups, np.ones(1, np.float32), threads[done % len(threads)]
        )
        assert out.min() == out.max() == done


@pytest.mark.parametrize("threads", [[2], [64, 2, 7, 1, 3], [MAX_THREADS]], ids=str)
def test_each_share_is_done_once_by_the_end_of_the_call(threads):
    add_ones(threads, 30)


def test_python_threads_can_call_kernels_at_once():
    def normals(key, threads=3):
        return _kernels.active.normals(key, 1 << 15, threads)

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(normals, range(40))), [normals(k, 1) for k in range(40)])


def test_callers_that_come_and_go_reuse_the_same_threads():
    def call():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(add_ones, [4], 1).result()
        return psutil.Process().num_threads()

    first = call()
    assert [call() for _ in range(10)][-1] <= first + 1  # the last caller may still be ending


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_starts_threads_of_its_own():
    code = """
import os, psutil
from ordrec_cli._kernels import active
active.normals(0, 1 << 16, 5)
if not os.fork():
    active.normals(0, 1 << 16, 3)
    print(psutil.Process().num_threads(), flush=True)
    os._exit(0)
os.wait()
"""
    assert subprocess.check_output([sys.executable, "-P", "-c", code], timeout=60).strip() == b"3"
