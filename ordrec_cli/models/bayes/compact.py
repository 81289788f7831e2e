"""The compact form of Bayesian OrdRec: one set of parameters that stands for all the samples.

    P(rating ≤ r) = Φ((t_r^u − y)/√(1 + v_u + v_i))

Here y is the samples' mean score, from models/bayes/sketch.py, and v_u + v_i is their variance
about it. The arrays are those of a single sample with more factors, and the two variances.
"""

from collections.abc import Mapping

import numpy as np

from ordrec_cli.data.arrays import Array, einsum
from ordrec_cli.models.bayes.sketch import Stack, truncate
from ordrec_cli.system.blas import one_blas_thread
from ordrec_cli.system.late import special

# A side's arrays in the space of its rows. Centring moves the points, but not the directions.
POINTS = {
    "user": ("users", "user_mean", "user_attribute_new_mean"),
    "item": ("items", "item_attribute_new_mean"),
}
DIRECTIONS = {
    "user": ("implicit_factors", "user_attribute_weights"),
    "item": ("item_attribute_weights",),
}
LEAST_VARIANCE = 1e-8


class MeanThresholds:
    """Thresholds and a variance under which each user's levels are as on average over the samples.

    Uncertain thresholds give rare levels more chance than their means would. So what is averaged
    is F_r = Φ((t_r − a)/√(1 + V)), for a user whose scores have mean a and variance V over items.

    They also make the levels follow a score less closely, which the variance v reproduces:

        Σ_r φ(Φ⁻¹(mean F_r))/√(1 + mean V + v) = the mean of Σ_r ∂F_r/∂t_r

    If t − a were normal, v would be its variance. But gaps are log-normal, so that variance comes
    from a few draws that lie far beyond any score, and says nothing of the predictions.
    """

    def __init__(self, users: int, count: int) -> None:
        self.means = np.zeros((users, count + 2))  # of each F_r, their summed slope, and V

    def add(self, thresholds: Array, biases: Array, spreads: Array, weight: float) -> None:
        scales = (1 + spreads.astype(float)) ** -0.5
        distances = (thresholds - biases[:, None]) * scales[:, None]
        slopes = scales * _summed_density(distances)
        self.means += weight * np.column_stack([special.ndtr(distances), slopes, spreads])

    @property
    def quantiles(self) -> Array:
        return np.asarray(special.ndtri(self.means[:, :-2].clip(1e-9, 1 - 1e-9)))

    @property
    def variances(self) -> Array:
        slopes, spreads = self.means[:, -2:].T
        # The constant keeps v at 0 for a user whose thresholds are all out of any score's reach.
        widths = _summed_density(self.quantiles) / (slopes + 1e-6)
        return np.asarray((widths**2 - 1 - spreads).clip(0))

    def matched(self, biases: Array, spreads: Array) -> Array:
        """For the mean a, and the V to which all that is uncertain has been added."""
        return np.asarray(biases[:, None] + self.quantiles * np.sqrt(1 + spreads)[:, None])


def _summed_density(distances: Array) -> Array:
    return np.asarray(einsum("nr->n", np.exp(-0.5 * distances**2)) / np.sqrt(2 * np.pi))


class Summary:
    """Takes `count` samples one at a time, and makes their compact form.

    Each sample's factors are first centred on the average rating's user and item, and its biases
    take up the difference. The variance of a score then splits into the user's and the item's.
    """

    def __init__(
        self, sample: Mapping[str, Array], counts: Mapping[str, Array], rank: int, count: int
    ) -> None:
        """`sample` only gives the shapes, and `counts` has each side's numbers of ratings."""
        self.rank, self.count, self.factors = rank, count, sample["users"].shape[1] - 1
        self.batch = max(rank // max(self.factors, 1), 1)  # samples between truncations
        width = rank + self.batch * self.factors
        self.stacks = {
            entity: Stack(
                {
                    name: len(np.atleast_2d(sample[name]))
                    for name in POINTS[entity] + DIRECTIONS[entity]
                    if name in sample
                },
                own,
                width,
            )
            for entity, own in counts.items()
        }
        self.shares = {
            entity: (own / own.sum()).astype(np.float32) for entity, own in counts.items()
        }
        # For each row: the mean square of its scores over the other side, less the other's biases
        self.squares = {entity: np.zeros(len(own)) for entity, own in counts.items()}
        self.thresholds = MeanThresholds(*sample["thresholds"].shape)
        self.covariances = np.zeros((len(_user_variances(sample)), 1 + width, 1 + width))
        self.means = {
            name: np.zeros(sample[name].shape)
            for name in sample
            if name.endswith(("_score_variances", "gap_mean", "gap_root"))
        }

    @property
    def state(self) -> dict[str, Array]:
        found = self.means | {"thresholds": self.thresholds.means, "covariances": self.covariances}
        for entity, stack in self.stacks.items():
            found |= {f"{entity}_columns": stack.columns, f"{entity}_squares": self.squares[entity]}
        return {f"summary_{name}": array for name, array in found.items()}

    def add(self, sample: Mapping[str, Array], number: int) -> None:
        with one_blas_thread():  # whose rounding depends on threads
            self._add(sample, self.rank + number % self.batch * self.factors)
            if self.rank and ((number + 1) % self.batch == 0 or number + 1 == self.count):
                user_map = truncate(self.stacks["user"], self.stacks["item"], self.rank)
                whole = np.zeros(self.covariances.shape[1:])
                whole[0, 0], whole[1:, 1 : 1 + self.rank] = 1, user_map
                self.covariances[:] = whole.T @ self.covariances @ whole

    def _add(self, sample: Mapping[str, Array], start: int) -> None:
        centres = {entity: shares @ sample[f"{entity}s"] for entity, shares in self.shares.items()}
        rows = {}
        for entity, other in [("user", "item"), ("item", "user")]:
            level = centres["item"][-1] + centres["user"][:-1] @ centres["item"][:-1]
            level = centres["user"][-1] + level if entity == "user" else 0  # users hold the mean
            stack = self.stacks[entity]
            for name in stack.parts:
                is_point = name in POINTS[entity]
                part = np.atleast_2d(sample[name]) - is_point * centres[entity]
                part[:, -1] += part[:, :-1] @ centres[other][:-1] + is_point * level
                # Only one side's factors are divided, or their product would be twice over.
                factors = part[:, :-1] / (self.count if entity == "user" else 1)
                stack.put(name, start, factors, part[:, -1] / self.count)
                rows[name] = part
        interactions, item_spread = self._spreads(rows["users"], rows["items"])
        self.squares["user"] += interactions["user"] / self.count
        self.squares["item"] += (interactions["item"] + rows["items"][:, -1] ** 2) / self.count
        spreads = interactions["user"] + item_spread
        self.thresholds.add(sample["thresholds"], rows["users"][:, -1], spreads, 1 / self.count)

        lanes = np.zeros((self.factors + 1, self.covariances.shape[1]))  # a row's, in the stack
        lanes[:, 0] = np.append(centres["item"][:-1], 1)
        lanes[:-1, 1 + start : 1 + start + self.factors] = np.eye(self.factors)
        self.covariances += lanes.T * _user_variances(sample)[:, None] @ lanes / self.count
        for name, mean in self.means.items():
            value = sample[name].astype(float)
            mean += (value.T @ value if name == "gap_root" else value) / self.count

    def _spreads(self, users: Array, items: Array) -> tuple[dict[str, Array], float]:
        """Each row's mean (p·q)² over the other side, and the variance of the items' biases."""
        found = {}
        for entity, own, other, shares in [
            ("user", users[:, :-1], items[:, :-1], self.shares["item"]),
            ("item", items[:, :-1], users[:, :-1], self.shares["user"]),
        ]:
            found[entity] = einsum("nk,nk->n", own @ (other.T * shares @ other), own)
        return found, float(self.shares["item"] @ items[:, -1] ** 2)

    def compact_form(self) -> dict[str, Array]:
        with one_blas_thread():
            found = self.means | {
                name: stack.rows(name, self.rank)
                for stack in self.stacks.values()
                for name in stack.parts
            }
            found["gap_root"] = np.linalg.cholesky(found["gap_root"]).T
            users, items = found["users"], found["items"]
            certain, item_spread = self._spreads(users, items)
            by_user = (self.squares["user"] - certain["user"]).clip(0)
            by_item = (self.squares["item"] - certain["item"] - items[:, -1] ** 2).clip(0)
            # Both hold the average pair's uncertain p·q, which must count only once.
            shared = min(self.shares["user"] @ by_user, self.shares["item"] @ by_item)
            found["user_variances"] = by_user - shared + self.thresholds.variances
            found["item_variances"] = by_item
            spreads = certain["user"] + item_spread + found["user_variances"]
            spreads += self.shares["item"] @ found["item_variances"]
            found["thresholds"] = self.thresholds.matched(users[:, -1], spreads)
            self._make_prior_diagonal(found)
            mean = self.shares["item"] @ found["items"]
            variances = self.shares["item"] @ (found["items"] - mean) ** 2
            found["item_moments"] = np.array([mean, variances])
        return found

    def _make_prior_diagonal(self, found: dict[str, Array]) -> None:
        """Change the frame to one in which the users' prior has independent lanes, for fold-in.

        The factors are rotated, and the bias gives its regression on them to the items' factors.
        """
        order = np.roll(np.arange(1 + self.rank), -1)
        covariances = self.covariances[:, order][:, :, order]
        values, vectors = np.linalg.eigh(covariances[0, :-1, :-1])
        slopes = covariances[0, -1, :-1] @ vectors / np.maximum(values, LEAST_VARIANCE)
        maps = {"user": np.eye(1 + self.rank), "item": np.eye(1 + self.rank)}
        maps["user"][:-1] = np.column_stack([vectors, -vectors @ slopes])
        maps["item"][:-1, :-1] = vectors
        for entity, stack in self.stacks.items():
            for name in stack.parts:
                found[name] = found[name] @ maps[entity].astype(np.float32)
                if name in POINTS["item"]:
                    found[name][:, :-1] += slopes
        variances = einsum("jk,ajk->ak", maps["user"], covariances @ maps["user"])
        found["user_log_precision"] = -np.log(np.maximum(variances[0], LEAST_VARIANCE))
        if len(variances) > 1:
            found["user_attribute_variances"] = variances[1:].clip(0)


def _user_variances(sample: Mapping[str, Array]) -> Array:
    """[term, lane]: of the users' prior, and then of each attribute's term in its mean."""
    own = np.exp(-sample["user_log_precision"])
    return np.vstack([own, *sample.get("user_attribute_variances", ())])
