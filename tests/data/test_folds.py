import numpy as np
import pytest
from planted import rows_of, table_with_columns

from ordrec_cli.api.dataset import public
from ordrec_cli.data.splits import parse_split
from ordrec_cli.data.splitting import split_table
from ordrec_cli.errors import OrdrecError


def all_rows(data):
    return sorted(row for split in data.splits.values() for row in rows_of(split))


def test_every_rating_is_tested_once_and_never_beside_itself(data):
    folds = public(data).folds(7)
    assert sorted(row for fold in folds for row in rows_of(fold.test)) == all_rows(data)
    assert np.ptp([len(fold.test) for fold in folds]) <= 1
    for fold in folds:
        assert all_rows(fold) == all_rows(data)
        assert len(fold.validation) == (len(fold.train) + len(fold.validation)) // 8


def test_the_seed_decides_the_folds_and_the_datas_own_split_does_not(data):
    first = public(data).folds(3)[0].fingerprint
    assert public(data).split("random:0.3,0.3").folds(3)[0].fingerprint == first
    assert public(data).folds(3, seed=1)[0].fingerprint != first


def test_times_and_context_stay_with_their_ratings():
    data = public(split_table(table_with_columns(), parse_split("time:0.1,0.1")))
    whole, fold = data.to_columns(), data.folds(3)[1].to_columns()
    for name in ("user", "item", "rating", "time", "device"):
        assert fold[name].tolist() == whole[name].tolist()


@pytest.mark.parametrize("folds", [1, 101, 2.5, "5"])
def test_a_wrong_number_of_folds_is_refused(data, folds):
    with pytest.raises(OrdrecError, match="from 2 to 100"):
        public(data).folds(folds)


def test_no_fold_may_be_empty(data):
    with pytest.raises(OrdrecError, match="30 ratings are too few"):
        public(data).sample(1, 0).folds(31)
