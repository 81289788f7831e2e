"""Products and axes of tall matrices, with the same bits on any number of threads.

Their rows are padded with zeros as the kernels need. BLAS must be held to one thread.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ordrec_cli._kernels import active as kernels
from ordrec_cli.data.arrays import Array, chunks

BLOCK_FLOATS, MOST_BLOCKS = 1 << 18, 256  # of a matrix, which a thread takes at a time
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Sparse:
    """A matrix in compressed rows, whose indices the kernel trusts."""

    offsets: Array  # int64
    indices: Array  # int32
    weights: Array  # float32

    def times(self, dense: Array, threads: int) -> Array:
        out = kernels.aligned_zeros(len(self.offsets) - 1, dense.shape[1])
        self._add(out, dense, False, threads)
        return out

    def add_transposed_times(self, out: Array, dense: Array, threads: int) -> None:
        self._add(out, dense, True, threads)

    def _add(self, out: Array, dense: Array, transposed: bool, threads: int) -> None:
        kernels.add_sparse_product(
            out, self.offsets, self.indices, self.weights, dense, transposed, threads
        )


def random_matrix(rows: int, columns: int, random: np.random.Generator) -> Array:
    """With mean 0 and variance 1. Uniform numbers do as well as normal ones, and are quicker."""
    matrix = kernels.aligned_zeros(rows, columns)
    random.random(out=matrix, dtype=np.float32)
    matrix -= 0.5
    matrix *= 12**0.5
    matrix[:, columns:] = 0
    return matrix


def times(tall: Array, small: Array, threads: int) -> Array:
    out, small = kernels.aligned_zeros(len(tall), small.shape[1]), small.astype(np.float32)
    used, width = small.shape
    _by_blocks(
        lambda rows: np.matmul(tall[rows, :used], small, out=out[rows, :width]), tall, threads
    )
    return out


def cross_product(first: Array, second: Array, threads: int) -> Array:
    """firstᵀ·second, which must be symmetric."""
    parts = _by_blocks(lambda rows: first[rows].T @ second[rows], first, threads)
    product = np.sum(parts, axis=0, dtype=float)
    return np.asarray((product + product.T) / 2)


def gram_matrix(matrix: Array, threads: int) -> Array:
    """matrixᵀ·matrix in doubles, since it squares the spread of the singular values."""
    parts = _by_blocks(lambda rows: (part := matrix[rows].astype(float)).T @ part, matrix, threads)
    return np.asarray(np.sum(parts, axis=0))


def orthonormal(matrix: Array, threads: int) -> Array:
    """A basis of its columns, by Cholesky's QR. A small ridge lets some depend on the others."""
    gram = gram_matrix(matrix, threads)
    gram += 1e-13 * np.trace(gram) * np.eye(len(gram))
    return times(matrix, np.linalg.inv(np.linalg.cholesky(gram)).T, threads)


def positive_eigenpairs(matrix: Array, cut: float) -> tuple[Array, Array]:
    """Largest first, without those that are only rounding error."""
    values, vectors = np.linalg.eigh(matrix)
    kept = np.flatnonzero(values > cut * values[-1])[::-1]
    return values[kept], vectors[:, kept]


def principal_axes(tall: Array, small: Array, threads: int) -> tuple[Array, Array]:
    """The eigenvalues and orthonormal eigenvectors of A·Aᵀ, for A = tall·small."""
    gram = gram_matrix(tall, threads)[: len(small), : len(small)]
    values, vectors = positive_eigenpairs(small.T @ gram @ small, 1e-12)
    return values, times(tall, small @ (vectors / np.sqrt(values)), threads)[:, : len(values)]


def in_halves(matrix: Array, threads: int) -> Array:
    """In float16, for entries of at most 1. Adding ¾ first rounds them to its finest step, since
    NumPy takes many times as long over each number that underflows."""
    out, shift = np.empty(matrix.shape, np.float16), np.float32(0.75)
    _by_blocks(lambda rows: np.copyto(out[rows], matrix[rows] + shift - shift), matrix, threads)
    return out


def _by_blocks(work: Callable[[slice], Result], matrix: Array, threads: int) -> list[Result]:
    size = max(
        BLOCK_FLOATS // (1 + matrix.shape[1]), 2 * matrix.shape[1], len(matrix) // MOST_BLOCKS
    )
    with ThreadPoolExecutor(threads) as pool:
        return [*pool.map(work, chunks(len(matrix), size))]
