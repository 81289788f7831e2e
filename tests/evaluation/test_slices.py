from dataclasses import replace

import numpy as np
import pytest
from planted import ratings_of, table_with_columns

from ordrec_cli.data.columns import Column, SideTable
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.splits import parse_split
from ordrec_cli.data.splitting import split_table
from ordrec_cli.errors import OrdrecError
from ordrec_cli.evaluation.metrics import METRICS
from ordrec_cli.evaluation.slices import slices_of, sums_on, support_slices


def described(seed=0):
    return split_table(table_with_columns(), parse_split("random:0.2,0.4"), seed=seed)


def with_item_column(data, column, name="x"):
    return replace(data, item_table=SideTable(data.items, {name: column}))


def test_the_bins_of_support_have_these_edges():
    support = np.array([0, 1, 4, 5, 19, 20, 99, 100, 10**6])
    assert {label: support[mask].tolist() for label, mask in support_slices(support).items()} == {
        "0 (new)": [0],
        "1-4 (cold)": [1, 4],
        "5-19 (warm)": [5, 19],
        "20-99 (warm)": [20, 99],
        "100+ (warm)": [100, 10**6],
    }


@pytest.mark.parametrize("side", ["user", "item"])
@pytest.mark.parametrize("fitted", [["train"], ["train", "validation"]])
def test_support_counts_the_fitted_splits(side, fitted):
    data = described()
    seen = np.concatenate([getattr(data.splits[name], f"{side}s") for name in fitted]).tolist()
    cold = [1 <= seen.count(one) <= 4 for one in getattr(data.test, f"{side}s")]
    assert 0 < sum(cold) < len(cold)
    assert slices_of(data, "test", fitted, f"{side.upper()}_support")["1-4 (cold)"].tolist() == cold


@pytest.mark.parametrize(
    ("by", "labels"),
    [
        ("level", {"1", "2", "3", "4", "5"}),
        ("Device", {"phone", "tv", "(missing)"}),
        ("price", {"0.5", "3", "(missing)"}),
        ("AGE", {"31", "(missing)"}),
    ],
)
def test_a_column_parts_the_ratings_alike_in_every_split(by, labels):
    first, second = (slices_of(described(seed), "test", ["train"], by) for seed in (0, 1))
    assert list(first) == list(second)
    assert set(first) == labels
    assert (np.sum(list(first.values()), axis=0) == 1).all()


def test_context_stays_with_its_rating():
    data = described()
    cells = data.test.columns.context["device"].cells()
    assert set(cells[slices_of(data, "test", [], "device")["tv"]]) == {"tv"}


def test_a_list_puts_a_rating_in_several_slices():
    data = described()
    found = slices_of(data, "test", ["train"], "genres")
    items = {label: set(data.items.array[data.test.items[mask]]) for label, mask in found.items()}
    assert list(items) == ["Comedy", "Drama", "(missing)"]
    assert (items["Comedy"], items["Drama"]) == ({"i1", "i3"}, {"i1"})
    assert len(items["(missing)"]) == 18


def test_many_numbers_are_binned_and_many_categories_pooled(data):
    years = with_item_column(data, Column("number", 1950.0 + np.arange(60)))
    found = slices_of(years, "test", [], "x")
    assert len(found) == 5
    for label, mask in found.items():
        held = 1950 + data.test.items[mask]
        assert label == f"{held.min()} to {held.max()}"
        assert 0.12 < mask.mean() < 0.28
    names = with_item_column(data, Column("category", np.arange(60), tuple(data.items.ids)))
    found = slices_of(names, "test", [], "x")
    assert (len(found), list(found)[-1]) == (31, "(other)")
    assert (np.sum(list(found.values()), axis=0) == 1).all()


def test_a_name_that_is_taken_gets_its_owner(data):
    data = with_item_column(data, Column("number", np.arange(60.0) % 2), "level")
    assert list(slices_of(data, "test", [], "item.level")) == ["0", "1"]
    with pytest.raises(OrdrecError, match=r"'genre'.*item-support, level, item\.level\."):
        slices_of(data, "test", [], "genre")


def test_a_slice_is_measured_by_itself(data):
    truth = ratings_of([(0, 0, 0), (0, 1, 2), (0, 2, 4), (1, 0, 1)])
    expected = np.array([2.0, 1, 3, 2])
    prediction = Prediction(expected, expected, np.full((4, 5), 0.2))

    def measured(*mask):
        sums = sums_on(np.array(mask, bool), truth, prediction, data.scale, list(METRICS))
        return {name: METRICS[name].value(one.sum(axis=0)) for name, one in sums.items()}

    found = measured(1, 0, 1, 1)
    assert [found[name] for name in ("mae", "fcp", "nll")] == pytest.approx([1, 1, np.log(5)])
    assert measured(1, 1, 0, 0)["fcp"] == 0
    assert set(measured(0, 0, 0, 0).values()) == {None}
