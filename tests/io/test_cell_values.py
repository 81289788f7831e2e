"""Codes for "not rated", levels that differ by rounding, and results that are implausible."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ordrec_cli import OrdrecError, calibrate, fit, load_ratings
from ordrec_cli.experiment.config import DataConfig


def rows_with(ratings, repeats=1):
    shuffled = np.random.default_rng(0).permutation(np.array(list(ratings) * repeats, object))
    return [(n // 7, n % 7, rating) for n, rating in enumerate(shuffled)]


@pytest.mark.parametrize(
    ("codes", "missing"),
    [
        (["99", "99.0"], 99),
        ([99, -1], "-1,99.0"),
        (["NA", "na", "NA", ""], "NA,"),
        ([None, np.nan], [None]),
        ([""], ""),
        ([0.2], 0.2),
    ],
)
def test_missing_ratings_are_left_out_and_counted(codes, missing):
    data = load_ratings(rows_with([1, 2, *codes]), missing=missing, step=1, split="none")
    assert (data.scale.labels, len(data.train)) == (("1", "2"), 2)
    assert f"Left out {len(codes)} row(s)" in "\n".join(data.origin.summary)


def test_missing_excuses_nothing_else():
    with pytest.raises(OrdrecError, match=r"'x' is not a number.*`missing`"):
        load_ratings(rows_with([1, 2, 3, 99, "x"]), missing=99)
    with pytest.raises(OrdrecError, match="holds no ratings"):
        load_ratings(rows_with([99, 99]), missing=99)


def test_missing_takes_a_level_from_an_ordered_categorical():
    grades = pd.Categorical(["bad", "good", "?"], ["bad", "good", "?"], ordered=True)
    data = load_ratings(([1, 1, 1], [1, 2, 3], grades), missing="?", split="none")
    assert data.scale.labels == ("bad", "good")


@pytest.mark.slow
def test_missing_is_taken_wherever_ratings_are_read(ordrec):
    rows = rows_with([1, 2, 3, 4, 5, -1], 20)
    lines = "".join(f"{user},{item},{rating},{item / 7}\n" for user, item, rating in rows)
    Path("r.csv").write_text("user,item,rating,score\n" + lines)
    warned = ordrec.error("convert", "r.csv", "-o", "d.h5")
    assert "-1 (16.7% of them)" in warned
    assert "--missing -1" in warned
    converted = ordrec("convert", "r.csv", "-o", "d.h5", "--missing", "-1")
    assert ("Left out 20 row(s)" in converted.stdout, converted.stderr) == (True, "")
    fit(load_ratings("d.h5"), factors=2).save("m.h5")
    folded = ordrec("recommend", "m.h5", "--ratings", "r.csv", "--missing", "-1")
    assert "Left out 20 row(s)" in folded.stderr
    assert "--missing -1" in ordrec.error("calibrate", "r.csv")
    assert ordrec.json("calibrate", "r.csv", "--missing", "-1")["levels"] == list("12345")
    assert calibrate("r.csv", missing=[-1]).levels == tuple("12345")
    assert DataConfig(missing=-1).missing == ("-1",)


STARS = [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("ratings", "odd"),
    [
        *(([*STARS, code], str(code)) for code in (-1, 0, 9, 99, -999)),
        ([*STARS, -1, 98, 99], "-1,98,99"),
        ([*range(11), -1], "-1"),
        ([*range(1, 11), *[0] * 16], "0"),
        *((scale, "") for scale in (STARS, range(11), range(-10, 11, 2), [-1, 0, 1], [0, 1])),
        *((scale, "") for scale in ([1, 2, 5], range(5), [0, 30, 50, 70, 80, 90, 100])),
    ],
)
def test_an_odd_level_is_pointed_out(caplog, ratings, odd):
    with pytest.raises(OrdrecError, match=f"`missing='{odd}'`.*`levels=") if odd else nullcontext():
        load_ratings(rows_with(ratings, 10))
    load_ratings(rows_with(ratings, 10), levels=sorted(set(ratings)))
    assert not caplog.text


def test_the_wrong_column_is_pointed_out(caplog):
    rows = rows_with(STARS, 8)
    load_ratings([(n, *row) for n, row in enumerate(rows)])
    assert "Every user has one rating" in caplog.text
    with pytest.raises(OrdrecError, match="like a counter"):
        load_ratings([(user, item, n) for n, (user, item, _) in enumerate(rows)])


def test_without_a_header_the_summary_shows_ids():
    data = load_ratings([("B00X1", "A3F9K", 5), ("B00X1", "A77", 4)], split="none")
    assert "users such as 'B00X1' and items such as 'A3F9K', 'A77'" in data.origin.summary[0]


@pytest.mark.parametrize(
    ("ids", "cause"),
    [(["9.78014E+12", "7"], "spreadsheet"), (["caf\xe9", "cafe\u0301"], "Unicode")],
)
def test_spoiled_ids_stay_exact_with_a_warning(caplog, ids, cause):
    data = load_ratings([(1, one, n) for n, one in enumerate(ids)], split="none")
    assert set(data.items.ids) == set(ids)
    assert cause in caplog.text


@pytest.mark.parametrize("kind", ["Int64", "float32"])
def test_ids_in_parquet_stay_exact(tmp_path, kind):
    ids = [1000010, 2**53 + 1 if kind == "Int64" else 3]
    frame = pd.DataFrame({"user": pd.array([*ids, None], kind), "item": 1, "rating": [1, 2, 3]})
    frame.to_parquet(tmp_path / "r.parquet")
    data = load_ratings(tmp_path / "r.parquet", skip_bad_rows=True, split="none")
    assert set(data.users.ids) == set(map(str, ids))


NEAR = [0.3, 0.1 + 0.2, float(np.float32(0.3)), 0, 0.1 + 0.2 - 0.3, 1 / 3]


def test_rounding_error_makes_no_new_level():
    assert load_ratings(rows_with(NEAR), split="none").scale.values == (0, 0.3, 1 / 3)
    declared = load_ratings(rows_with(NEAR), levels=[0, 0.1 * 3, 1 / 3], split="none")
    assert np.bincount(declared.train.levels).tolist() == [2, 3, 1]
    assert len(load_ratings(rows_with([10**9, 10**9 + 1]), split="none").scale) == 2


def test_rounding_error_is_forgiven_in_fold_in():
    model = fit(load_ratings(rows_with([0.1, 0.2, 0.3], 30)), factors=2)
    exact = model.fold_in_user({1: 0.3}).predict(["new"], [2])
    assert model.fold_in_user({1: 0.1 + 0.2}).predict(["new"], [2]) == exact
    assert model.fold_in([("new", 1, 0.1 + 0.2)]).predict(["new"], [2]) == exact


@pytest.mark.parametrize(
    ("top", "codes"), [(5, [7]), (5, [8, 9]), (5, [0, 9]), (5, [-3, -2, -1]), (7, [9]), (4, [8])]
)
def test_a_surveys_codes_for_no_answer_are_refused(top, codes):
    rows = [(n, n % 7, level) for n, level in enumerate([*range(1, top + 1), *codes] * 3)]
    with pytest.raises(OrdrecError, match=f"missing=.{','.join(map(str, codes))}."):
        load_ratings(rows)
