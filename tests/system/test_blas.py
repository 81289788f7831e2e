import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from ordrec_cli.system.blas import inner_products, one_blas_thread


def blas_threads():
    return {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"}


def test_limits_that_overlap_hold_until_the_last_one_ends():
    with threadpool_limits(2, "blas"):
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}


@pytest.mark.parametrize(("rows", "columns"), [(0, 5), (5, 0), (1, 2), (7, 11)])
def test_inner_products_are_the_matrix_product(monkeypatch, rows, columns):
    monkeypatch.setattr("ordrec_cli.system.blas.THREAD_WORK", 1)
    random = np.random.default_rng(0)
    left, right = (random.integers(9, size=(n, 4)).astype(np.float32) for n in (rows, columns))
    with threadpool_limits(3, "blas"):
        assert_array_equal(inner_products(left, right), left @ right.T, strict=True)
        assert blas_threads() == {3}
