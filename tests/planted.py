"""Invented ratings, drawn from an ordinal model whose parameters are known."""

from dataclasses import dataclass, replace

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import Column, RatingColumns, SideTable
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.interactions import Interactions
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale
from ordrec_cli.training.fitting import fit_model


@dataclass(frozen=True)
class Planted:
    data: Dataset
    thresholds: Array  # [user, level − 1]
    scores: Array  # [user, item]


def scale_of(levels: int, numeric: bool = True) -> Scale:
    """The numbers 1, 2, 3... or the names grade1, grade2, grade3..."""
    numbers = range(1, levels + 1)
    return Scale.of_numbers(numbers) if numeric else Scale(tuple(f"grade{n}" for n in numbers))


def plant(
    users=60, items=40, per_user=20, levels=5, seed=0, *, numeric=True, validation=0.2, test=0.2
) -> Planted:
    """Users u0, u1... rate `per_user` of the items i0, i1..., with thresholds of their own.

    `validation` and `test` are each rating's chances of falling in those splits.
    """
    random = np.random.default_rng(seed)
    scores = random.normal(0, 1.5, items) + (
        random.normal(0, 0.8, (users, 2)) @ random.normal(0, 0.8, (2, items))
    )
    gaps = 7 / levels * np.exp(random.normal(0, 0.5, (users, levels - 1)))
    thresholds = np.cumsum(gaps, axis=1)
    thresholds += random.normal(0, 1, (users, 1)) - thresholds.mean(axis=1, keepdims=True)

    who = np.repeat(np.arange(users), per_user)
    what = np.concatenate([random.choice(items, per_user, replace=False) for _ in range(users)])
    felt = scores[who, what] + random.logistic(size=len(who))
    given = np.sum(felt[:, None] > thresholds[who], axis=1)
    split = np.digitize(random.random(len(who)), [1 - validation - test, 1 - test])
    data = Dataset(
        IdMap([f"u{n}" for n in range(users)]),
        IdMap([f"i{n}" for n in range(items)]),
        scale_of(levels, numeric),
        *(
            Ratings.group(who[split == n], what[split == n], given[split == n], users)
            for n in range(3)
        ),
    )
    return Planted(data, thresholds, scores)


def planted_data(*sizes, **options) -> Dataset:
    """The data alone. Takes the arguments of `plant`."""
    return plant(*sizes, **options).data


fit = fit_model


def ratings_of(rows, user_count: int | None = None) -> Ratings:
    """Ratings from rows of (user number, item number, level from 0)."""
    users, items, levels = np.array(rows, dtype=np.int64).reshape(-1, 3).T
    return Ratings.group(users, items, levels, user_count or int(users.max()) + 1)


def rows_of(ratings: Ratings) -> list[tuple[int, int, int]]:
    """The inverse of `ratings_of`."""
    columns = ratings.users, ratings.items, ratings.levels
    return list(zip(*(column.tolist() for column in columns), strict=True))


def scrambled(data: Dataset, split: str = "test", seed: int = 0) -> Dataset:
    """The same pairs, with one split's levels drawn afresh."""
    ratings = data.splits[split]
    levels = np.random.default_rng(seed).integers(
        len(data.scale), size=len(ratings), dtype=np.uint8
    )
    return replace(data, **{split: replace(ratings, levels=levels)})


def labelled_rows(data: Dataset, split: Ratings) -> list[tuple[str, str, float]]:
    """Sorted rows of (user id, item id, rating), which do not depend on how ids were numbered."""
    points = data.scale.points.tolist()
    return sorted((data.users.ids[u], data.items.ids[i], points[r]) for u, i, r in rows_of(split))


def table_with_columns():
    """Shuffled ratings with times, context and both side tables. Ids and times have quirks."""
    generator = np.random.default_rng(0)
    users, items = np.divmod(generator.permutation(600)[:240].astype(np.int32), 20)
    user_ids = IdMap(["007", "éva", *(f"u{number}" for number in range(28))])
    item_ids = IdMap([f"i{number}" for number in range(20)])
    context = {
        "device": Column("category", generator.integers(-1, 2, 240, np.int32), ("phone", "tv")),
        "price": Column("number", generator.choice([np.nan, 0.5, 3], 240)),
    }
    attributes = {
        "title": Column("label", np.array([0, 1, -1], np.int32), ("Up (2009)", "Amélie (2001)")),
        "genres": Column("list", np.array([1, 0, 1], np.int32), ("Comedy|Drama", "Comedy")),
    }
    return Interactions(
        user_ids,
        item_ids,
        scale_of(5),
        users,
        items,
        generator.integers(5, size=240, dtype=np.uint8),
        RatingColumns(1e9 + 86400.0 * generator.integers(60, size=240), context),
        user_table=SideTable(IdMap(["éva"]), {"age": Column("number", np.array([31.0]))}),
        item_table=SideTable(IdMap(["i3", "i1", "unrated"]), attributes),
    )
