"""The users' part of a sweep of Bayesian OrdRec."""

from functools import partial

import numpy as np

from ordrec_cli import _kernels
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models.bayes.conditionals import Gaps, Links, Side, normals
from ordrec_cli.models.bayes.effects import EffectsSampler

ADAPTATION = 0.2  # how fast a proposal's step size follows its acceptance, during burn-in


class UsersChain:
    """The users' rows and gaps, the ratings' latent scores, and any effects."""

    def __init__(
        self, ratings: Ratings, items: int, levels: int, factors: int, gap_steps: int
    ) -> None:
        self.side = Side(Links.by_user(ratings, items), factors)
        self.gaps, self.gap_steps = Gaps(self.side.links.pairs.counts, levels), gap_steps
        self.latents = np.zeros(max(len(ratings), 1), np.float32)
        self.sampler: EffectsSampler | None = None

    def draw(
        self, items: Array, random: np.random.Generator, adapt: bool, weight: float, threads: int
    ) -> float:
        """`weight` is this sweep's in the effects' posterior means. Returns the log-likelihood."""
        users, sampler = self.side, self.sampler
        noise = partial(normals, random, len(users.rows), threads=threads)
        likelihoods = _kernels.active.draw_latents(
            users.links.pairs,
            users.rows,
            items,
            users.size - 1,
            self.gaps,
            noise(self.gap_steps, len(self.gaps.root)),
            int(random.integers(2**63)),
            ADAPTATION * adapt / self.gap_steps,
            self.latents,
            threads,
            *((sampler.shifts, sampler.residuals) if sampler else ()),
        )
        if sampler:
            sampler.draw(self.latents, random, weight, threads)
        users.draw_rows(items, self.latents, noise(users.size), threads)
        return float(likelihoods.sum())
