"""The data set that Python users hold."""

from dataclasses import fields
from pathlib import Path

import numpy as np

from ordrec_cli.api.arguments import File, Ids, as_ids
from ordrec_cli.api.tidy import TidyDir
from ordrec_cli.data import dataset
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import SideTable
from ordrec_cli.data.core import MinRatings
from ordrec_cli.data.events import SPLITS
from ordrec_cli.data.folds import MAX_FOLDS, fold_of
from ordrec_cli.data.forgetting import all_users, data_without, found_among
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.splits import parse_split
from ordrec_cli.data.splitting import split_again, to_table
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.io.writers.parts import named_cells, rating_columns, write_parts
from ordrec_cli.store.data import save_data
from ordrec_cli.system.files import check_output


class Dataset(dataset.Dataset, TidyDir):
    """Ratings in train, validation and test parts, with whatever is known beside them.

    `load_ratings` makes one. It never changes: `split` and `sample` return new ones.

    Attributes
    ----------
    users, items : IdMap
        The ids, as text in ``.ids``. An id's position there is its number.
    scale : Scale
        The levels, worst first, in ``.labels`` and, if they are numbers, ``.values``.
    train, validation, test : Ratings
        The three parts, grouped by user. ``splits`` holds them by name.
    events : Events or None
        All the rows of a log. Its three parts hold each pair once, where it first came.
    user_table, item_table : SideTable or None
        The attributes of users and of items.
    origin : Origin
        The data's name, whether it is simulated, and what the conversion found.
    fingerprint : str
        A hash of the ids, the scale and every rating with its part.

    Examples
    --------
    >>> from ordrec_cli import load_ratings
    >>> columns = {"user": ["ann", "ann", "bob"], "item": [1, 2, 1], "rating": [5, 3, 4]}
    >>> load_ratings(columns, split="none")
    <Dataset 'ratings': 2 users, 2 items, 3 levels; 3 train, 0 validation, 0 test>
    """

    def save(self, path: File) -> None:
        """Write a data file, which `load_ratings` and every command can read.

        Parameters
        ----------
        path : str or path
            Where to write. A file already there is replaced only once the new one is whole.

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> from ordrec_cli import load_ratings
        >>> data = load_ratings({"user": [7, 7], "item": [1, 2], "rating": [5, 3]}, split="none")
        >>> with TemporaryDirectory() as folder:
        ...     data.save(f"{folder}/data.h5")
        ...     load_ratings(f"{folder}/data.h5").fingerprint == data.fingerprint
        True
        """
        path = Path(path)
        check_output(path, filter(self.origin.was_read_from, [path]))
        save_data(self, path)

    def split(
        self, split: str, *, min_ratings: MinRatings | None = None, seed: int = 0
    ) -> "Dataset":
        """Pool the three parts and split them anew, as `ordrec split` does.

        Parameters
        ----------
        split : str
            How much goes to validation and to test. ``"random:0.1,0.1"`` draws shares of all
            ratings, and ``"time:0.1,0.1"`` takes the newest. ``"latest:4,6"`` takes counts of each
            user's newest ratings, and ``"latest:0.1,0.2"`` shares. ``"baskets:1,1"`` counts a
            user's distinct times and not their rows. ``"none"`` holds nothing out.
        min_ratings : (int, int), optional
            The fewest ratings of a user and of an item. Those with fewer are dropped before the
            split, repeatedly, until all have enough.
        seed : int, default 0
            For a random split.

        Returns
        -------
        Dataset

        Examples
        --------
        >>> from ordrec_cli import load_ratings
        >>> columns = {"user": [7, 7, 7], "item": [1, 2, 3], "rating": [5, 3, 4], "time": [9, 5, 1]}
        >>> data = load_ratings(columns, split="none").split("latest:1,1")
        >>> data.to_columns()["split"].tolist()
        ['test', 'validation', 'train']
        """
        _check_seed(seed)
        return public(split_again(self, parse_split(split), seed=seed, min_ratings=min_ratings))

    def forget(self, users: Ids) -> "Dataset":
        """Remove users with their ratings, events and attributes, as `ordrec forget` does.

        Parameters
        ----------
        users : id or sequence of ids

        Returns
        -------
        Dataset
        """
        known = all_users(self.users, self.user_table, self.seen)
        return public(data_without(self, found_among(known, as_ids(users, "users"))))

    def folds(self, folds: int, *, seed: int = 0) -> list["Dataset"]:
        """Pool the three parts and cut them into the folds that `ordrec reproduce` tests on.

        Parameters
        ----------
        folds : int
            How many, from 2 to 100. Every rating is in the test part of exactly one. A log has no
            folds.
        seed : int, default 0
            What a config calls ``data.seed``.

        Returns
        -------
        list of Dataset
            In each, an eighth of the ratings that are not tested are for validation.

        Examples
        --------
        >>> from ordrec_cli import load_ratings
        >>> data = load_ratings({"user": [7] * 5, "item": range(5), "rating": [5, 3, 4, 4, 1]})
        >>> [len(fold.test) for fold in data.folds(2)]
        [3, 2]
        """
        _check_seed(seed)
        if not isinstance(folds, int | np.integer) or not 2 <= folds <= MAX_FOLDS:
            raise OrdrecError(
                f"Cannot use {option('folds', folds)}. Give a whole number from 2 to {MAX_FOLDS}."
            )
        return [public(fold_of(self, folds, number + 1, seed)) for number in range(folds)]

    def to_columns(self, split: str | None = None) -> dict[str, Array]:
        """The ratings as columns, in the order of their source.

        Parameters
        ----------
        split : {"train", "validation", "test"}, optional
            One part alone. The default is all three.

        Returns
        -------
        dict of str to numpy.ndarray
            ``user`` and ``item`` as text; ``rating``; ``time`` if there are times, in seconds since
            1970; each context column; and ``split``, the part's name. An empty cell is NaN among
            numbers and None among texts. `pandas.DataFrame` takes the result as it is. A log gives
            each user's events in order, with any ``action`` and ``count``.

        Examples
        --------
        >>> from ordrec_cli import load_ratings
        >>> columns = {"user": ["bob", "ann"], "item": [1, 2], "rating": [5, 3]}
        >>> back = load_ratings(columns, split="none").to_columns()
        >>> back["user"].tolist(), back["item"].tolist(), back["rating"].tolist()
        (['bob', 'ann'], ['1', '2'], [5.0, 3.0])
        """
        if split not in (None, *SPLITS):
            raise OrdrecError(f"{option('split')} is one of {', '.join(SPLITS)}, not {split!r}.")
        table = to_table(self)
        assert table.parts is not None
        rows = slice(None) if split is None else table.parts == SPLITS.index(split)
        return rating_columns(table, rows) | {"split": np.array(SPLITS, object)[table.parts[rows]]}

    def to_csv(self, folder: File) -> list[Path]:
        """Write the parts as train.csv, validation.csv and test.csv, for another tool.

        Parameters
        ----------
        folder : str or path
            It is made if need be. Parts that ordrec wrote there are replaced, but any other file
            of those names is an error.

        Returns
        -------
        list of Path
            The three files, which have the columns of `to_columns` but for ``split``.
        """
        return write_parts(self, Path(folder))

    def user_columns(self) -> dict[str, Array]:
        """The user table as columns, in the order of its source.

        Returns
        -------
        dict of str to numpy.ndarray
            ``user``, then each attribute, with empty cells as in `to_columns`. A list is one text,
            such as ``"Comedy|Drama"``. Data without a user table gives its users' ids alone.
        """
        return _side_columns("user", self.user_table, self.users)

    def item_columns(self) -> dict[str, Array]:
        """The item table as columns, in the order of its source.

        Returns
        -------
        dict of str to numpy.ndarray
            ``item``, then each attribute, as in `user_columns`.

        Examples
        --------
        >>> from ordrec_cli import load_ratings
        >>> columns = {"user": [7, 7], "item": ["oak", "ash"], "rating": [5, 3]}
        >>> load_ratings(columns, split="none").item_columns()["item"].tolist()
        ['ash', 'oak']
        """
        return _side_columns("item", self.item_table, self.items)


def public(data: dataset.Dataset) -> Dataset:
    """The same data, sharing its arrays, with the methods for Python users."""
    return Dataset(**{field.name: getattr(data, field.name) for field in fields(data)})


def _check_seed(seed: int) -> None:
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise OrdrecError(f"Cannot use {option('seed', seed)}. Give a whole number from 0.")


def _side_columns(role: str, table: SideTable | None, rated: IdMap) -> dict[str, Array]:
    table = table or SideTable(rated, {})
    ids = {role: table.ids.array.copy()}
    return ids | named_cells(table.columns, ids)
