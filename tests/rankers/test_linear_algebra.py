"""The products behind the eigenvectors and the embedding, against dense NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from ordrec_cli.data.arrays import offsets_of
from ordrec_cli.data.columns import RatingColumns
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.rankers import linear_algebra as algebra
from ordrec_cli.rankers import svd
from ordrec_cli.system.blas import one_blas_thread


def test_sparse_products_are_the_dense_ones_on_any_threads():
    random = np.random.default_rng(0)
    dense = random.random((300, 200), "f4") * (random.random((300, 200)) < 0.3)
    dense[7] = 0
    rows, columns = np.nonzero(dense)
    offsets = offsets_of(np.count_nonzero(dense, axis=1))
    matrix = algebra.Sparse(offsets, columns.astype("i4"), dense[rows, columns])
    basis = algebra.random_matrix(200, 100, random)

    def products(threads):
        image, twice = matrix.times(basis, threads), basis.copy()
        matrix.add_transposed_times(twice, image, threads)
        return image, twice

    assert_equal(products(3), products(1))
    assert_allclose(products(1)[0], dense @ basis, atol=1e-4)
    assert_allclose(products(1)[1], basis + dense.T @ dense @ basis, atol=1e-2)


def test_a_basis_is_orthonormal_though_columns_depend_on_each_other(monkeypatch):
    monkeypatch.setattr(algebra, "BLOCK_FLOATS", 1)
    matrix = algebra.random_matrix(500, 20, np.random.default_rng(0))
    matrix[:, 19] = matrix[:, 0]
    with one_blas_thread():
        basis = algebra.orthonormal(matrix, 3)
        assert_equal(algebra.orthonormal(matrix, 1), basis)
    assert_allclose((basis.T @ basis)[:19, :19], np.eye(19), atol=1e-5)
    assert_allclose(basis @ (basis.T @ matrix), matrix, atol=1e-3)


def test_halves_are_rounded_as_numpy_rounds_them():
    values = algebra.random_matrix(50, 16, np.random.default_rng(0)) / 2
    values *= np.logspace(0, -9, 50, dtype="f4")[:, None]
    assert_allclose(algebra.in_halves(values, 2), values, rtol=2**-11, atol=2**-24)


@pytest.mark.parametrize("timed", [False, True])
def test_the_matrix_has_a_row_for_each_user_and_each_of_their_sessions(monkeypatch, timed):
    monkeypatch.setattr(svd, "BLOCK_RATINGS", 200)
    random, items, rows = np.random.default_rng(0), 100, []
    who, what = np.nonzero(random.random((12, items)) < np.linspace(0, 1, 12)[:, None])
    levels, times = random.integers(5, size=len(who)), random.permutation(len(who)).astype(float)
    for user in range(12):
        newest = np.flatnonzero(who == user)[np.argsort(-times[who == user])]
        cuts = range(svd.SESSION, len(newest), svd.SESSION)
        sessions = [(one, svd.SESSION_WEIGHT) for one in np.split(newest, cuts)] * timed
        for own, weight in [(newest, 1), *sessions]:
            rows.append(weight * np.bincount(what[own], np.where(levels[own] >= 3, 1, 0.5), items))
    columns = RatingColumns(times if timed else None)
    halves = random.random(len(who)) < 0.5
    splits = [
        Ratings.group(who[own], what[own], levels[own], 12, columns.take(own))
        for own in (halves, ~halves)
    ]
    values, vectors = svd.leading_eigenvectors(splits, items, 3, random, 2, lambda *_: None)
    assert_allclose(vectors * values @ vectors.T, np.transpose(rows) @ rows, atol=1e-3)
