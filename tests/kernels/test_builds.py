"""What the ways of building the kernels promise."""

import os
import subprocess
import sys

import pytest

from ordrec_cli import _kernels

SUM_OF_ONE_ROW = """
import numpy as np
from ordrec_cli._kernels import active
from ordrec_cli.data.ratings import Ratings

pairs = Ratings(np.array([0, 1]), np.array([{item}], np.int32), np.zeros(1, np.uint8))
table, out = np.zeros((2000, 16), np.float32), np.zeros((1, 16), np.float32)
active.scaled_sums(pairs, np.ones({scales}, np.float32), table, out, 1)
"""


def test_a_clusters_workers_agree_on_the_source_hash_whatever_their_processors():
    hashes = {_kernels.load(build).SOURCE_HASH for build in _kernels.available()}
    assert hashes == {_kernels.active.SOURCE_HASH}


@pytest.mark.skipif("asan" not in os.environ.get("LD_PRELOAD", ""), reason="for `make checked`")
@pytest.mark.parametrize(
    ("item", "scales", "report"),
    [(1999, 0, "IndexError: Out of bounds"), (2000, 1, "heap-buffer-overflow")],
    ids=["memoryview", "pointer"],
)
def test_the_checked_build_reports_an_index_past_the_end(item, scales, report):
    # -P keeps the current folder, which has the unchecked build, off the path.
    command = [sys.executable, "-P", "-c", SUM_OF_ONE_ROW.format(item=item, scales=scales)]
    assert report in subprocess.run(command, capture_output=True, text=True).stderr
