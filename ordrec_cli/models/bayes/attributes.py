"""Attributes in Bayesian OrdRec: a regression in the prior mean of users' or items' rows.

    row ~ N(mean + implicit sum + Σ_a (z_a − its average)·w_a, 1/precision), lane by lane
    w_a = s_a·v_a        v_a ~ N(0, 1/φ_a)        φ_a ~ χ²(1)        s_a ~ N(0, τ²)

So the weights of attribute a have the standard deviation |s_a|/√φ_a, which is half-Cauchy with
scale τ (Gelman 2006). Unlike a Gamma prior on the precision, that lets a useless attribute reach
zero, and drawing s_a gets it there quickly. All attributes share τ, so many useless ones lower it.

Sums go through einsum and SciPy's sparse products, which use no threads.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Self

import numpy as np

from ordrec_cli.data.arrays import Array, einsum, offsets_of
from ordrec_cli.models.base import Shape, row_bytes
from ordrec_cli.models.bayes.conditionals import Side, normals
from ordrec_cli.models.features.attributes import Attribute, Encoded

if TYPE_CHECKING:
    from scipy.sparse import csr_array

TYPICAL_SCALE = 0.1  # with A attributes, τ² has the prior this²/(A·χ²(1))
RARE_SHARE = 0.1  # of the rated rows: those with the fewest ratings, which a new row resembles
TOLERANCE, MAX_STEPS = 0.05, 30  # of conjugate gradients


def described_sides(shape: Shape) -> list[tuple[str, int, tuple[Attribute, ...]]]:
    """The sides that have attributes, with their numbers of rows."""
    users, items = shape.features.user_attributes, shape.features.item_attributes
    return [one for one in [("user", shape.users, users), ("item", shape.items, items)] if one[2]]


def sample_shapes(shape: Shape, size: int) -> dict[str, tuple[int, ...]]:
    return {
        f"{entity}_attribute_{name}": sizes
        for entity, _, attributes in described_sides(shape)
        for name, sizes in {
            "weights": (sum(one.width for one in attributes) + 1, size),  # see `design_of`
            "variances": (len(attributes), size),  # of each one's term, among the rated rows
            "score_variances": (len(attributes),),  # that each gives to the scores
            "new_mean": (size,),  # of a row with no ratings, apart from its attributes
            "new_variance": (size,),
        }.items()
    }


def memory(shape: Shape, factors: int) -> int:
    """The bytes that training takes beside the samples, if a list has about five entries."""
    total = 0
    for _, rows, attributes in described_sides(shape):
        entries = rows * sum(5 if one.kind == "list" else 1 for one in attributes)
        width = sum(one.width for one in attributes)
        total += 40 * entries + (3 * rows + 24 * width) * row_bytes(factors + 1)
    return total


def score_variances(samples: Mapping[str, Array], shape: Shape) -> dict[str, float]:
    """What each attribute gives to the scores, by title. A title on both sides names its side."""
    found = [
        (entity, attribute.title, float(variance))
        for entity, _, attributes in described_sides(shape)
        for attribute, variance in zip(
            attributes, samples[f"{entity}_attribute_score_variances"].mean(axis=0), strict=True
        )
    ]
    uses = Counter(title for _, title, _ in found)
    return {f"{entity} " * (uses[title] > 1) + title: value for entity, title, value in found}


def design_of(encoded: Encoded) -> tuple["csr_array", "csr_array"]:
    """[id, category] and [id, attribute], which is 1 where the id is in a category of it.

    The first has one more column, which is 1 if the id is in any category. Its weight centres the
    others, so an id of which nothing is known is average.
    """
    from scipy.sparse import csr_array, hstack  # slow to import, and seldom needed

    present = np.column_stack([np.diff(matrix.indptr) > 0 for matrix in encoded.matrices])
    known = csr_array(present.any(axis=1, keepdims=True))
    return hstack([*encoded.matrices, known], "csr", np.float32), csr_array(present)


@dataclass(frozen=True)
class Prior:
    """What the kept samples say about some users, or items, from their attributes alone."""

    samples: Mapping[str, Array]
    entity: str  # "user" or "item"
    design: "csr_array"
    present: "csr_array"

    @classmethod
    def of(cls, samples: Mapping[str, Array], entity: str, encoded: Encoded) -> Self | None:
        """None if the model has no attributes of this side."""
        if f"{entity}_attribute_weights" not in samples:
            return None
        if encoded.matrices:
            return cls(samples, entity, *design_of(encoded))
        from scipy.sparse import csr_array

        widths = (
            samples[f"{entity}_attribute_{name}"].shape[1] for name in ("weights", "variances")
        )
        return cls(samples, entity, *(csr_array((encoded.count, width)) for width in widths))

    def kept(self, name: str) -> Array:
        return self.samples[f"{self.entity}_attribute_{name}"]

    def _terms(self, sample: int) -> tuple[Array, Array]:
        """[id, lane]: the sum of an id's terms, and the variance of those that it lacks."""
        variances = self.kept("variances")[sample]
        lacking = np.maximum(variances.sum(axis=0) - self.present @ variances, 0)
        return self.design @ self.kept("weights")[sample], lacking

    def rows(self, sample: int, noise: Array) -> Array:
        """A draw for ids with no ratings. `noise` is a row of `paired_noise`."""
        shifts, lacking = self._terms(sample)
        spread = np.sqrt(self.kept("new_variance")[sample] + lacking)
        return np.asarray(self.kept("new_mean")[sample] + shifts + spread * noise)

    def score_variances(self) -> Array:
        """In the compact form: an unknown id's variance, less what each id's attributes explain."""
        unknown = self.samples[f"{self.entity}_variances"][0, -1]
        shares = self.kept("score_variances")[0]
        return np.asarray(np.maximum(unknown - self.present @ shares, min(unknown, 0)))

    def apply(self, sample: int, side: Side) -> None:
        """Give a side that is being folded in its shifts, once it has its mean and precision."""
        lanes, (shifts, lacking) = slice(side.size), self._terms(sample)
        side.shifts = np.zeros_like(side.rows)
        side.shifts[:-1, lanes] = shifts
        side.shifts[side.links.norms == 0, lanes] += (
            self.kept("new_mean")[sample] - side.mean[lanes]
        )
        lacking = lacking.sum(axis=0) / max(len(lacking), 1)  # the rows share one precision
        side.precision[lanes] = 1 / (1 / side.precision[lanes] + lacking)


def extended(
    samples: dict[str, Array], entity: str, encoded: Encoded, noise: Array
) -> dict[str, Array]:
    """The samples with rows for these ids. What attributes do not say is as for an unknown id."""
    if not encoded.count:
        return samples
    grown = dict(samples)
    variances = f"{entity}_variances"  # which only the compact form has
    other = "thresholds" if entity == "user" else "implicit_factors"
    for name in samples.keys() & {f"{entity}s", other, variances}:
        more = [(0, 0), (0, encoded.count), (0, 0)][: samples[name].ndim]
        grown[name] = np.pad(samples[name], more, mode="edge")
    if prior := Prior.of(samples, entity, encoded):
        for sample, rows in enumerate(grown[f"{entity}s"]):
            rows[-1 - encoded.count : -1] = prior.rows(sample, noise[sample])
        if variances in samples:
            grown[variances][0, -1 - encoded.count : -1] = prior.score_variances()
    return grown


def paired_noise(random: np.random.Generator, samples: int, size: int) -> Array:
    """[sample, lane], with unit variance. Each second sample mirrors the one before.

    Shared by all new rows, it widens their predictions but hardly moves or reorders their means.
    """
    half, noise = random.standard_normal((samples // 2, size)), np.zeros((samples, size))
    half /= np.sqrt(np.square(half).sum(axis=0) / max(len(half), 1))
    noise[: 2 * len(half) : 2], noise[1::2] = half, -half
    return noise.astype(np.float32)


class Regression:
    """One side's weights during training. It keeps `side.shifts` equal to their terms."""

    def __init__(self, side: Side, other: Side, entity: str, encoded: Encoded) -> None:
        from scipy.sparse import csr_array

        self.side, self.other, self.entity = side, other, entity
        counts, lanes = side.links.pairs.counts, len(side.mean)
        rated = counts > 0
        self.unrated = np.flatnonzero(~rated)
        self.rare = np.flatnonzero(rated & (counts <= np.quantile(counts[rated], RARE_SHARE)))
        self.rare_count = float(counts[self.rare].mean())
        design, present = design_of(encoded)
        for matrix in (design, present):  # a last row for the unknown id
            matrix.resize(len(counts), matrix.shape[1])
        self.unrated_design = design[self.unrated], present[self.unrated]

        widths = [matrix.shape[1] for matrix in encoded.matrices]
        self.starts, self.attribute = (
            offsets_of(np.array(widths)),
            np.repeat(range(len(widths)), widths),
        )
        self.active = _active_categories(design[rated], self.starts)
        design.data *= np.append(self.active, True)[design.indices]
        design.eliminate_zeros()
        self.design = design
        self.transposed = csr_array(design.multiply(rated[:, None]).T)  # only rated rows teach
        exact = self.transposed.astype(float)
        totals, squares = exact.sum(axis=1), exact.power(2).sum(axis=1)
        self.count = max(totals[-1], 1)  # of the rated rows with any category
        self.averages, self.squares = totals[:-1] / self.count, squares[:-1] / self.count
        # With few categories, a product by their Gram matrix is quicker than two by the design.
        self.gram = exact @ exact.T if len(totals) ** 2 <= 4 * exact.nnz else None
        self.lists = {
            number: matrix[rated[:-1]]
            for number, matrix in enumerate(encoded.matrices)
            if np.diff(matrix.indptr).max() > 1
        }

        self.typical_scale = TYPICAL_SCALE / np.sqrt(len(widths))
        self.values = np.zeros((len(self.active), lanes))  # v
        self.value_precisions = np.ones((len(widths), lanes))  # φ
        self.scales = np.full((len(widths), lanes), self.typical_scale)  # s
        self.scale_precision = np.full(lanes, self.typical_scale**-2)  # 1/τ²
        self.shifts = side.shifts = np.zeros_like(side.rows)
        self.typical = np.zeros(lanes, np.float32)  # the rare rows' mean implicit sum

    @property
    def state(self) -> dict[str, Array]:
        names = "values", "value_precisions", "scales", "scale_precision"
        return {f"{self.entity}_attribute_{name}": getattr(self, name) for name in names}

    @property
    def weights(self) -> Array:
        return np.asarray(self.values * self.scales[self.attribute] * self.active[:, None])

    def draw(self, sweep: int, random: np.random.Generator, threads: int) -> None:
        """Draw v in two sweeps of three and s in the third, and then φ and τ."""
        side = self.side
        real = np.arange(len(side.mean)) < side.size  # padding lanes get no noise, and stay zero
        errors = normals(random, *side.rows.shape, threads=threads)
        errors *= real / np.sqrt(side.precision)
        errors += side.rows
        errors -= side.sums
        errors -= side.mean
        targets = self._gathered(self.transposed @ errors)
        if sweep % 3 < 2:
            self.draw_values(targets, real * normals(random, *self.values.shape))
        else:
            self.draw_scales(targets, real * normals(random, *self.scales.shape))
        self._draw_precisions(random)
        side.sums -= self.shifts
        # Unrated rows have no implicit sum, so they take that of the rarely rated.
        self.typical[:] = einsum("nk->k", side.sums.take(self.rare, axis=0)) / len(self.rare)
        self.shifts[:] = self.design @ self._centred(self.weights).astype(np.float32)
        self.shifts[self.unrated] += self.typical
        side.sums += self.shifts

    def first_shifts(self) -> Array:
        """For each row of the other side, as models/bayes/first_ratings.py defines them."""
        side, other, bias = self.side, self.other, self.side.size - 1
        terms = side.implicit * np.float32(self.rare_count**-0.5)
        terms -= self.typical / np.float32(self.rare_count)
        shifts = einsum("nk,nk->n", terms[:, :bias], other.rows[:, :bias]) + terms[:, bias]
        return np.asarray(shifts * (other.links.norms > 0))

    def draw_values(self, targets: Array, noise: Array) -> None:
        """`targets` is Zᵀ(errors + ε/√precision) for the centred design Z, and `noise` is ε'."""
        factors, precision = self.scales[self.attribute] * self.active[:, None], self.side.precision
        prior = self.value_precisions[self.attribute]
        self.values += _solve(
            lambda step: precision * factors * self._gram_times(factors * step) + prior * step,
            precision * factors * targets - prior * self.values + np.sqrt(prior) * noise,
            precision * factors**2 * self._diagonal() + prior,
        )

    def draw_scales(self, targets: Array, noise: Array) -> None:
        """The same regression, with the roles of s and v exchanged."""
        factors, precision = self.values * self.active[:, None], self.side.precision
        prior = self.scale_precision

        def gathered(terms: Array) -> Array:
            return np.asarray(precision * self._by_attribute(factors * terms))

        self.scales += _solve(
            lambda step: gathered(self._gram_times(factors * step[self.attribute])) + prior * step,
            gathered(targets) - prior * self.scales + np.sqrt(prior) * noise,
            gathered(factors * self._diagonal()) + prior,
        )

    def _draw_precisions(self, random: np.random.Generator) -> None:
        lanes, widths = slice(self.side.size), np.diff(self.starts)[:, None]
        rates = (1 + self._by_attribute(self.values[:, lanes] ** 2)) / 2
        self.value_precisions[:, lanes] = random.gamma((1 + widths) / 2, 1 / rates)
        rates = (self.typical_scale**2 + np.square(self.scales[:, lanes]).sum(axis=0)) / 2
        self.scale_precision[lanes] = random.gamma((1 + len(widths)) / 2, 1 / rates)

    def keep(self, sample: Mapping[str, Array], noise: Array) -> None:
        """Fill in a sample's `sample_shapes`, and draw its unrated rows as new ones are."""
        side, other, lanes = self.side, self.other, slice(self.side.size)
        samples = {name: array[None] for name, array in sample.items()}
        prior = Prior(samples, self.entity, *self.unrated_design)
        implicit = side.sums.take(self.rare, axis=0) - self.shifts.take(self.rare, axis=0)
        implicit -= self.typical
        # A term t adds t·r to a score, for r = (the other side's factors, 1).
        weights, counts = self.weights[:, lanes], other.links.pairs.counts
        others = other.rows[:, lanes].copy()
        others[:, -1] = 1
        shares = (counts / counts.sum()).astype(np.float32)[:, None]
        moments = einsum("nj,nk->jk", shares * others, others)  # E rrᵀ
        in_scores = self._covariances(weights, einsum("cj,jk->ck", weights, moments))
        for name, value in {
            "weights": self._centred(weights),
            "variances": np.maximum(self._covariances(weights, weights), 0),
            "score_variances": np.maximum(in_scores.sum(axis=1), 0),
            "new_mean": (side.mean + self.typical)[lanes],
            "new_variance": (
                1 / side.precision + einsum("nk,nk->k", implicit, implicit) / len(implicit)
            )[lanes],
        }.items():
            prior.kept(name)[0] = value
        sample[f"{self.entity}s"][self.unrated] = prior.rows(0, noise)

    def _covariances(self, first: Array, second: Array) -> Array:
        """[attribute, lane]: of z_a·first_a and z_a·second_a, among the rated rows."""
        products = self._by_attribute(self.squares[:, None] * first * second)
        for number, matrix in self.lists.items():  # their categories occur together
            own = slice(*self.starts[number : number + 2])
            terms = (matrix @ one[own].astype(np.float32) for one in (first, second))
            products[number] = einsum("nk,nk->k", *terms) / self.count
        means = [self._by_attribute(self.averages[:, None] * one) for one in (first, second)]
        return np.asarray(products - means[0] * means[1])

    def _by_attribute(self, terms: Array) -> Array:
        return np.add.reduceat(terms, self.starts[:-1])

    def _centred(self, weights: Array) -> Array:
        """With the weight of the design's last column."""
        return np.concatenate([weights, -einsum("c,ck->k", self.averages, weights)[None]])

    def _gathered(self, totals: Array) -> Array:
        """The transpose of `_centred`."""
        return np.asarray(totals[:-1] - self.averages[:, None] * totals[-1])

    def _gram_times(self, weights: Array) -> Array:
        centred = self._centred(weights)
        if self.gram is not None:
            return self._gathered(self.gram @ centred)
        return self._gathered(self.transposed @ (self.design @ centred.astype(np.float32)))

    def _diagonal(self) -> Array:
        return np.asarray(self.count * np.maximum(self.squares - self.averages**2, 0)[:, None])


def _active_categories(rated: "csr_array", starts: Array) -> Array:
    """Those that get a weight. Of just two, as in a flag, the commoner one needs none."""
    counts = np.bincount(rated.indices, minlength=rated.shape[1])
    active = counts[:-1] > 0
    for start, end in pairwise(starts):
        own = counts[start:end]
        if np.count_nonzero(own) == 2 and own.sum() == counts[-1]:
            active[start + own.argmax()] = False
    return active


def _solve(times: Callable[[Array], Array], residual: Array, diagonal: Array) -> Array:
    """The x for which times(x) = residual in each lane, by preconditioned conjugate gradients."""
    solution, direction = np.zeros_like(residual), residual / diagonal
    norm = einsum("nk,nk->k", residual, direction)
    target = TOLERANCE**2 * norm
    for _ in range(MAX_STEPS):
        product = times(direction)
        step = norm / (einsum("nk,nk->k", direction, product) + 1e-300)
        solution += step * direction
        residual = residual - step * product
        scaled = residual / diagonal
        previous, norm = norm, einsum("nk,nk->k", residual, scaled)
        if (norm <= target).all():
            break
        direction = scaled + norm / (previous + 1e-300) * direction
    return solution
