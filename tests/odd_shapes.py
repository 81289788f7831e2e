"""Invented ratings in shapes that are hard for defaults. benchmarks/defaults.py uses them too."""

import numpy as np
from planted import scale_of

from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.ratings import Ratings


def _scores(counts, items, random):
    """Pairs, and for each a score of variance about 1: two biases, two factors and noise."""
    who = np.repeat(np.arange(len(counts)), counts)
    what = np.concatenate([random.choice(items, count, replace=False) for count in counts])
    users, things = random.normal(size=(3, len(counts))), random.normal(size=(3, items))
    users, things = users[:, who], things[:, what]
    score = 0.35 * users[0] + 0.45 * things[0] + 0.15 * np.sum(users[1:] * things[1:], axis=0)
    return who, what, score + 0.8 * random.normal(size=len(who))


def _dataset(who, what, levels, level_count, random):
    users, items = who.max() + 1, what.max() + 1
    split = np.digitize(random.random(len(who)), [0.7, 0.8])
    return Dataset(
        IdMap([f"u{n}" for n in range(users)]),
        IdMap([f"i{n}" for n in range(items)]),
        scale_of(level_count),
        *(
            Ratings.group(who[split == n], what[split == n], levels[split == n], users)
            for n in range(3)
        ),
    )


def _with_shares(counts, items, shares, seed):
    random = np.random.default_rng(seed)
    who, what, score = _scores(counts, items, random)
    levels = np.digitize(score, np.quantile(score, np.cumsum(shares)[:-1]))
    return _dataset(who, what, levels, len(shares), random)


USUAL_SHARES = 0.08, 0.14, 0.28, 0.3, 0.2


def one_rating_each(users=20_000, items=200, seed=0):
    return _with_shares([1] * users, items, USUAL_SHARES, seed)


def nearly_all_top(users=2000, items=500, per_user=20, seed=0):
    return _with_shares([per_user] * users, items, (0.015, 0.005, 0.01, 0.02, 0.95), seed)


def one_heavy_user(heavy=200_000, users=1000, per_user=20, seed=0):
    return _with_shares([heavy] + [per_user] * users, heavy, USUAL_SHARES, seed)


def round_values(users=2000, items=1000, per_user=10, seed=0):
    """On 1 to 100, nine ratings in ten are rounded to a multiple of 10."""
    random = np.random.default_rng(seed)
    who, what, score = _scores([per_user] * users, items, random)
    values = 65 + 22 * score
    values = np.where(random.random(len(who)) < 0.9, values.round(-1), values.round())
    return _dataset(who, what, values.clip(1, 100).astype(int) - 1, 100, random)
