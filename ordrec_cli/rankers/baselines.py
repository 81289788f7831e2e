"""The usual baselines of lists. None reads the levels, and only `Own` counts repeats."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from ordrec_cli._kernels.limits import MAX_FACTORS
from ordrec_cli.data.arrays import Array
from ordrec_cli.errors import OrdrecError
from ordrec_cli.rankers.base import BLOCK_FLOATS, RankerData, Users
from ordrec_cli.rankers.popularity import Popularity
from ordrec_cli.system import machine
from ordrec_cli.system.blas import one_blas_thread
from ordrec_cli.system.late import linalg, sparse
from ordrec_cli.system.settings import Checked

MAX_EASE_ITEMS = 20_000  # its time grows with their cube
MAX_KNN_ITEMS = 100_000  # and this one's with their square
TIE = 1e-7  # the most that popularity adds to a score
SearchRanges = dict[str, tuple[float, float]]


class Personal(Popularity):
    """Popularity breaks its ties, and so makes the list of a user with no history."""

    @abstractmethod
    def personal(self, users: Users) -> Array:
        """[user, item]"""

    def scores(self, users: Users) -> Array:
        counts = self.parameters["counts"]
        return np.asarray(self.personal(users) + TIE * counts / max(counts.max(), 1))


class Own(Personal):
    """An item's score is the number of the user's events with it, or the sum of their counts."""

    title = "Own most used"

    def personal(self, users: Users) -> Array:
        events = users.events
        uses = np.ones(len(events)) if events.amounts is None else events.amounts
        shape = len(users), self.item_count
        return np.asarray(sparse.csr_array((uses, (events.users, events.items)), shape).toarray())


class KnnSettings(Checked):
    neighbours: int = Field(default=100, ge=1, le=2000)
    shrinkage: float = Field(default=10.0, ge=0, le=1e6)
    search_ranges: ClassVar[SearchRanges] = {"neighbours": (5, 1000), "shrinkage": (0.1, 1000)}


class ItemKnn(Personal):
    """Each of a user's items j adds to its nearest items i, where n counts users:

    n_ij / (sqrt(n_i · n_j) + shrinkage)
    """

    title = "Item-kNN"
    settings_class = KnnSettings

    @classmethod
    def check(cls, item_count: int) -> None:
        _check_items(cls.title, item_count, MAX_KNN_ITEMS)

    @classmethod
    def learn(cls, settings: KnnSettings, data: RankerData) -> dict[str, Array]:
        count, norms = len(data.items), np.sqrt(data.ratings.item_counts(len(data.items)))
        shape = count, min(settings.neighbours, count)
        neighbours, weights = np.empty(shape, np.int32), np.empty(shape, np.float32)
        for rows, together in _users_in_common(data):
            together[np.arange(len(together)), rows] = 0
            alike = together / (np.outer(norms[rows], norms) + settings.shrinkage).clip(1)
            neighbours[rows] = np.argpartition(-alike, shape[1] - 1)[:, : shape[1]]
            weights[rows] = np.take_along_axis(alike, neighbours[rows], axis=1)
        return super().learn(settings, data) | {"neighbours": neighbours, "weights": weights}

    @cached_property
    def _links(self) -> "sparse.csr_array":
        items, weights = self.parameters["neighbours"], self.parameters["weights"]
        offsets = np.arange(len(items) + 1) * items.shape[1]
        return sparse.csr_array((weights.ravel(), items.ravel(), offsets), (len(items), len(items)))

    def personal(self, users: Users) -> Array:
        return np.asarray((users.matrix @ self._links).toarray())

    def fits(self, item_count: int, level_count: int) -> bool:
        items, count = self.parameters["neighbours"], self.item_count
        return bool(
            super().fits(item_count, level_count)
            and items.shape == self.parameters["weights"].shape == (count, items.shape[-1])
            and items.dtype == np.int32
            and 0 <= items.min() <= items.max() < count
        )


class EaseSettings(Checked):
    penalty: float = Field(default=250.0, ge=0.1, le=1e7)
    search_ranges: ClassVar[SearchRanges] = {"penalty": (1, 20_000)}


class Ease(Personal):
    """Steck's EASE. The scores are X·B, where B_ji = −P_ji / P_ii off the diagonal, and

    P = (XᵀX + penalty · I)⁻¹
    """

    title = "EASE"
    settings_class = EaseSettings

    @classmethod
    def memory(cls, item_count: int) -> int:
        return 8 * item_count**2

    @classmethod
    def check(cls, item_count: int) -> None:
        _check_items(cls.title, item_count, MAX_EASE_ITEMS)
        machine.check_memory(cls.memory(item_count), f"EASE with {item_count:,} items")

    @classmethod
    def learn(cls, settings: EaseSettings, data: RankerData) -> dict[str, Array]:
        gram = np.empty((len(data.items), len(data.items)), np.float32)
        for rows, together in _users_in_common(data):
            gram[rows] = together
        gram[np.diag_indices_from(gram)] += settings.penalty
        lapack = linalg.lapack  # first, so that its BLAS is held too
        with one_blas_thread():  # in place, for which LAPACK needs the transpose
            factor, failed = lapack.spotrf(gram.T, overwrite_a=True)
            if failed:
                raise OrdrecError(f"EASE needs a penalty above {settings.penalty:g} on this data.")
            weights = lapack.spotri(factor, overwrite_c=True)[0].T
        weights += weights.T  # it gave one triangle
        weights /= -weights.diagonal() / 2
        np.fill_diagonal(weights, 0)
        return super().learn(settings, data) | {"weights": weights}

    def personal(self, users: Users) -> Array:
        return np.asarray(users.matrix @ self.parameters["weights"])

    def fits(self, item_count: int, level_count: int) -> bool:
        square = self.parameters["weights"].shape == (self.item_count, self.item_count)
        return square and super().fits(item_count, level_count)


class IalsSettings(Checked):
    factors: int = Field(default=64, ge=1, le=MAX_FACTORS)
    penalty: float = Field(default=30.0, ge=1e-3, le=1e6)
    confidence: float = Field(default=5.0, ge=1, le=1e4)  # of a pair that occurs; the others have 1
    epochs: int = Field(default=15, ge=1, le=1000)
    search_ranges: ClassVar[SearchRanges] = {
        "penalty": (0.01, 1000),
        "confidence": (1, 100),
        "factors": (8, 256),
    }


class Ials(Personal):
    """Hu, Koren and Volinsky's implicit ALS, fitted by the library `implicit`.

    A user's vector is solved from their history H, with the items' vectors V and the confidence c:

        (VᵀV + (c − 1) · V_HᵀV_H + penalty · I)⁻¹ · c · Σ_H v
    """

    title = "iALS"
    settings_class = IalsSettings
    libraries = ("implicit",)

    @classmethod
    def check(cls, item_count: int) -> None:
        _implicit_als()

    @classmethod
    def learn(cls, settings: IalsSettings, data: RankerData) -> dict[str, Array]:
        kind, ratings = _implicit_als(), data.ratings
        shape = ratings.user_count, len(data.items)
        matrix = sparse.csr_matrix(
            (np.ones(len(ratings), "f4"), ratings.items, ratings.offsets), shape
        )
        with one_blas_thread():
            model = kind(
                factors=settings.factors,
                regularization=settings.penalty,
                alpha=settings.confidence,
                iterations=settings.epochs,
                num_threads=data.threads,
                random_state=data.random(9),
            )
            model.fit(matrix, show_progress=False)
        return super().learn(settings, data) | {"vectors": model.item_factors}

    def personal(self, users: Users) -> Array:
        vectors, history = self.parameters["vectors"].astype(float), users.history
        found, confidence = np.zeros((len(users), vectors.shape[1])), self.settings.confidence
        with one_blas_thread():
            shared = vectors.T @ vectors + self.settings.penalty * np.eye(vectors.shape[1])
            for user in np.flatnonzero(history.counts):
                own = vectors[history.items[history.offsets[user] : history.offsets[user + 1]]]
                system = shared + (confidence - 1) * own.T @ own
                found[user] = np.linalg.solve(system, confidence * own.sum(axis=0))
            return np.asarray(found @ vectors.T)

    def fits(self, item_count: int, level_count: int) -> bool:
        whole = self.parameters["vectors"].shape == (self.item_count, self.settings.factors)
        return whole and super().fits(item_count, level_count)


def _implicit_als() -> Any:
    try:
        from implicit.cpu.als import AlternatingLeastSquares
    except ImportError as error:
        raise OrdrecError(
            "iALS needs `pip install implicit`, which the extra `ials` installs."
        ) from error
    return AlternatingLeastSquares


def _check_items(title: str, count: int, most: int) -> None:
    if count > most:
        raise OrdrecError(
            f"{title} takes at most {most:,} items, and this data has {count:,}. "
            "The rankers blend and ials have no such limit."
        )


def _users_in_common(data: RankerData) -> Iterator[tuple[Array, Array]]:
    """Blocks of the rows of XᵀX, each with its items' numbers."""
    matrix, count = data.matrix, len(data.items)
    by_item, size = matrix.T.tocsr(), max(1, BLOCK_FLOATS // count)
    for first in range(0, count, size):
        rows = np.arange(first, min(first + size, count))
        yield rows, (by_item[rows] @ matrix).toarray()
