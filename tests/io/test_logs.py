"""Which tables are logs, and what is read from them."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from shop import events_of, shop_rows, write

from ordrec_cli import OrdrecError, load_ratings

pytestmark = pytest.mark.usefixtures("ordrec")  # for its empty folder

ROWS = shop_rows()
HEADER = "user,item,action,time"
COUNTS = [1 + n * 7 % 5 for n in range(len(ROWS))]


def read(source, **options):
    data = load_ratings(source, **options)
    return events_of(data, data.users, data.items)


def expected(levels=True, times=True, counts=False):
    found = {}
    for (user, item, action, time), count in zip(ROWS, COUNTS, strict=True):
        level = ["view", "cart", "buy"].index(action) * levels
        found.setdefault(user, []).append((item, level, *[time] * times, *[count] * counts))
    return found


def date(time, form):
    return datetime.fromtimestamp(time, UTC).strftime(form)


def test_retailrocket():
    words = {"view": "view", "cart": "addtocart", "buy": "transaction"}
    rows = [(t * 1000, u, words[a], i, t if a == "buy" else "") for u, i, a, t in ROWS]
    assert (
        read(write("a.csv", "timestamp,visitorid,event,itemid,transactionid", rows)) == expected()
    )


def test_rees46():
    header = "event_time,event_type,product_id,category_id,brand,price,user_id,user_session"
    rows = [
        (date(t, "%F %T UTC"), a.replace("buy", "purchase"), i, len(i), "", 9.5, u, f"s{t}")
        for u, i, a, t in ROWS
    ]
    assert read(write("a.csv", header, rows)) == expected()


def test_taobao_needs_its_columns_named():
    write("a.csv", "", [(u, i, len(i), a.replace("view", "pv"), t) for u, i, a, t in ROWS])
    with pytest.raises(OrdrecError, match="A log may have an action"):
        load_ratings("a.csv")
    assert read("a.csv", columns="user=1,item=2,action=4,time=5") == expected()


def test_online_retail_loses_its_returns_and_its_rows_without_a_customer():
    header = "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country"
    rows = [
        (t, i, f"A {i}", count, date(t, "%m/%d/%Y %T"), t % 97 / 4, u, ["UK.", "EIRE"][t % 7 > 0])
        for (u, i, _, t), count in zip(ROWS, COUNTS, strict=True)
    ]
    rows += [(*rows[0][:3], -2, *rows[0][4:]), (*rows[0][:6], "", "EIRE")]
    with pytest.raises(OrdrecError, match=r"the user is empty.*skip_bad_rows"):
        load_ratings(write("a.csv", header, rows))
    assert read("a.csv", skip_bad_rows=True) == expected(levels=False, counts=True)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
@pytest.mark.parametrize("kept", [(0, 1), (0, 1, 2), (0, 1, 3), (0, 1, 2, 3)])
def test_levels_and_times_may_be_absent(kept, delimiter, header):
    names, rows = HEADER.split(","), [tuple(row[n] for n in kept) for row in ROWS]
    write("a.csv", header * delimiter.join(names[n] for n in kept), rows, delimiter)
    in_memory = pd.DataFrame(rows, columns=[names[n] for n in kept]) if header else rows
    assert read("a.csv") == read(in_memory) == expected(2 in kept, 3 in kept)


def test_counts_are_found_by_name():
    rows = [(*row[:2], count) for row, count in zip(ROWS, COUNTS, strict=True)]
    assert read(write("a.csv", "user,item,count", rows)) == expected(False, False, True)
    assert read(write("b.csv", "", rows), columns="count=3") == expected(False, False, True)
    assert load_ratings("b.csv").events is None  # as a third column has always been ratings


def test_actions_can_be_ordered_and_left_out():
    write("a.csv", HEADER, [(u, i, a.replace("cart", "like"), t) for u, i, a, t in ROWS])
    with pytest.raises(OrdrecError, match="from worst to best with"):
        load_ratings("a.csv")
    assert read("a.csv", levels="view,like,buy") == expected()
    assert load_ratings("a.csv", missing="like").scale.labels == ("view", "buy")


@pytest.mark.parametrize(
    "values", [range(1, 6), "ABC", ["good", "poor"], [True, False], np.arange(-999, 999) / 100]
)
def test_ratings_under_a_strange_name_never_pass_for_a_log(values):
    rows = [(u, i, values[n % len(values)]) for n, (u, i, *_) in enumerate(ROWS)]
    with pytest.raises(OrdrecError, match=r"holds the rating\. It may be 'verdict'"):
        load_ratings(write("a.csv", "user,item,verdict", rows))
    assert read("a.csv", events=True) == expected(False, False)


def test_tables_of_ratings_stay_so():
    rows = [(u, i, n % 4 + 1.5) for n, (u, i, *_) in enumerate(ROWS)]
    ones = write("ones.csv", "user,item,rating", [(u, i, 1) for u, i, _ in rows])
    commas = write("a.txt", "", [(u, i, str(r).replace(".", ",")) for u, i, r in rows], " ")
    write("b.csv", "user,item,rating,event,quantity", [(*row, "view", 0) for row in rows])
    assert load_ratings(ones).scale.labels == ("event",)
    for data in (
        load_ratings(commas),
        load_ratings("b.csv"),
        load_ratings([ones, "b.csv"]),
        load_ratings(ones, test=[("u1", "i1", 0)]),
        load_ratings(write("c.csv", HEADER, ROWS), columns="rating=action", levels="view,cart,buy"),
    ):
        assert data.events is None
    with pytest.raises(OrdrecError, match=r"column of pairs\.csv holds the rating"):
        load_ratings([write("pairs.csv", "user,item", [("ann", "i1")]), "b.csv"])


def test_a_test_table_without_times_or_levels_comes_last_and_is_liked():
    test = write("test.csv", "user,item", [("u1", "i2"), ("u1", "i3")])
    data = load_ratings(write("a.csv", HEADER, ROWS), test=test)
    found = events_of(data, data.users, data.items)
    assert [event[:2] for event in found["u1"][-2:]] == [("i2", 2), ("i3", 2)]
    assert found | {"u1": found["u1"][:-2]} == expected()
    assert "baskets:1,0" in data.origin.summary[-1]


def test_the_summary_counts_the_repeats(ordrec):
    repeats = len(ROWS) - len({row[:2] for row in ROWS})
    printed = ordrec("convert", write("a.csv", HEADER, ROWS), "-o", "a.h5").stdout
    assert f"Kept {len(ROWS)} events of 40 items by 80 users; {repeats} repeat" in printed
    counts = {"train": len(ROWS) - 160, "validation": 80, "test": 80}
    assert ordrec.json("info", "a.h5")["events"] == counts


@pytest.mark.parametrize("header", ["user,item", "user,item,action,time,count"])
def test_the_parts_as_csv_are_the_events(ordrec, header):
    rows = [(*row, n / 10)[: header.count(",") + 1] for row, n in zip(ROWS, COUNTS, strict=True)]
    ordrec("convert", write("a.csv", header, rows), "-o", "a.h5")
    ordrec("split", "a.h5", "--csv", "parts")
    assert [*pd.read_csv("parts/train.csv")] == header.split(",")
    again = load_ratings(
        "parts/train.csv", validation="parts/validation.csv", test="parts/test.csv"
    )
    assert again.fingerprint == load_ratings("a.h5").fingerprint


def test_a_log_can_be_split_again_but_has_no_folds():
    data = load_ratings(ROWS)
    for rule in ("baskets:2,2", "latest:1,2", "time:0.1,0.1"):
        assert read_parts(data.split(rule)) == read_parts(load_ratings(ROWS, split=rule))
    with pytest.raises(OrdrecError, match="A log takes no"):
        data.folds(3)


def read_parts(data):
    return sorted(zip(*data.to_columns().values(), strict=True))


def test_rows_that_are_only_sorted_have_no_order():
    matrix = csr_array(np.random.default_rng(0).random((100, 30)) < 0.3)
    pairs = list(zip(*matrix.nonzero(), strict=True))
    by_text = sorted((str(user), str(item)) for user, item in pairs)
    by_count = [(user, item * 7 % 30, 200 - item) for user, item in pairs]
    for data in (
        load_ratings(matrix),
        load_ratings(by_text),
        load_ratings(by_count, columns="count=3"),
        load_ratings(matrix * 3, columns="count=rating"),
    ):
        assert not data.events.basket_ages.any()
        assert "taken to have no order" in "".join(data.origin.summary)
    tested = load_ratings(matrix).to_columns("test")["item"].astype(int)
    assert 10 < tested.mean() < 20  # and not the highest ids
    assert (
        load_ratings(pairs, split="latest:1,1").to_columns("test")["item"].astype(int).mean() > 25
    )


def test_a_matrix_market_pattern_is_a_log():
    header = "%%MatrixMarket matrix coordinate pattern general\n2 2 3"
    data = load_ratings(write("a.mtx", header, [(1, 1), (1, 2), (2, 1)], " "))
    assert len(data.events) == 3
