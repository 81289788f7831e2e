"""Degenerate data works, with finite figures, or is refused with its cause."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest

from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale
from ordrec_cli.models import MODELS
from ordrec_cli.store.data import save_data

QUICK = ("--factors", 2, "--threads", 1)
ONE_PROCESS = ("--workers", 1, "--threads", 1)


def rows(users, items, rating=lambda user, item: (user * 7 + item * item) % 5 + 1):
    return [(f"u{u}", f"i{i}", rating(u, i)) for u in range(users) for i in range(items)]


# The rows, and options of `convert`
USABLE = {
    "one user": (rows(1, 60), ()),
    "one item": (rows(60, 1), ()),
    "two levels": (rows(10, 8, lambda user, item: (user + item) % 2), ()),
    # Every error is small too, so the confidence label has one class.
    "one level in use": (rows(10, 8, lambda user, item: 3), ("--levels", "1,2,3")),
    "no ordered pairs": (rows(10, 8, lambda user, item: user % 5), ()),
    "nothing rated twice": ([(f"u{n}", f"i{n}", n % 3) for n in range(40)], ()),
}


def write_table(path, table):
    lines = "".join(f"{user},{item},{rating}\n" for user, item, rating in table)
    Path(path).write_text("user,item,rating\n" + lines)


def convert(ordrec, table, *options):
    write_table("ratings.csv", table)
    ordrec("convert", "ratings.csv", "-o", "data.h5", *options)


def reproduce(*options):
    models = {name: {"epochs": 3, "max_epochs": 3, "factors": 2} for name in MODELS}
    del models["biases"]["factors"]
    config = {"factors": [2], "models": models, "search": {"max_trials": 2}}
    Path("small.yaml").write_text(json.dumps(config))
    return "reproduce", "small.yaml", "--data", "data.h5", *ONE_PROCESS, *options


def assert_finite(result):
    records = list(csv.DictReader(io.StringIO(result.stdout)))
    assert records
    for row in records:
        numbers = [row[name] for name in row if name not in ("user", "item", "known")]
        assert np.isfinite(np.array(numbers, float)).all(), row


@pytest.mark.slow
@pytest.mark.parametrize("case", USABLE)
def test_every_model_trains_and_predicts(ordrec, case):
    table, options = USABLE[case]
    convert(ordrec, table, *options)
    for model in MODELS:
        ordrec("train", "data.h5", "--model", model, "--epochs", 3, *QUICK)
        figures = ordrec.json("eval", "--threads", 1)
        assert np.isfinite(figures["rmse"])
        if case not in ("one user", "two levels"):
            assert figures["fcp"] is None
        assert_finite(ordrec("predict", "model.h5", "ratings.csv", "--threads", 1))
        assert_finite(
            ordrec("recommend", "model.h5", "--all", "--leave-out", "trained", "--threads", 1)
        )


@pytest.mark.slow
@pytest.mark.parametrize("case", USABLE)
def test_tuning_and_reproducing_work(ordrec, case, monkeypatch):
    if case != "one level in use":  # drawing takes seconds, and that case has the least to draw
        monkeypatch.setattr("ordrec_cli.report.folder.write_report", lambda *arguments: None)
    table, options = USABLE[case]
    convert(ordrec, table, *options)
    ordrec("tune", "data.h5", "--max-trials", 2, "--set", "max_epochs=3", *ONE_PROCESS)
    assert "nan" not in ordrec(*reproduce("--tune")).stdout.split()


def test_one_level_is_refused_unless_it_is_a_logs_constant_1(ordrec):
    write_table("ratings.csv", rows(5, 5, lambda user, item: 3))
    assert "at least two levels" in ordrec.error("train", "ratings.csv")
    write_table("log.csv", rows(5, 5, lambda user, item: 1))
    assert "this is a log of events" in ordrec("train", "log.csv").output


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_one_rating_trains_but_has_nothing_to_test_or_tune_on(ordrec, model):
    convert(ordrec, rows(1, 1), "--levels", "1,2", "--split", "none")
    ordrec("train", "data.h5", "--model", model, "--epochs", 3, *QUICK)
    assert_finite(ordrec("predict", "model.h5", "ratings.csv", "--threads", 1))
    assert len(ordrec("recommend", "model.h5", "--all").stdout.splitlines()) == 1
    assert "test split is empty" in ordrec.error("eval")
    assert "validation" in ordrec.error("tune", "data.h5", *ONE_PROCESS)
    assert "test split is empty" in ordrec.error(*reproduce())


def test_fcp_cannot_choose_epochs_without_ordered_pairs(ordrec):
    convert(ordrec, USABLE["no ordered pairs"][0])
    assert "that differ" in ordrec.error("train", "data.h5", "--set", "metric=fcp")
    assert "that differ" in ordrec.error("tune", "data.h5", "--metric", "fcp", *ONE_PROCESS)


@pytest.mark.slow
def test_one_user_with_more_ordered_pairs_than_32_bits_count(ordrec):
    items = np.arange(160_000)
    train, test = (Ratings.group(0 * part, part, part % 5, 1) for part in np.split(items, [50_000]))
    ids = IdMap(["u"]), IdMap(list(map(str, range(len(items)))))
    scale = Scale.of_numbers(range(5))
    save_data(Dataset(*ids, scale, train, Ratings.empty(1), test), Path("data.h5"))
    ordrec("train", "data.h5", "--epochs", 1, "--choice", "none", *QUICK)
    # Every test item is new, so all 4.8 billion ordered pairs tie.
    assert ordrec.json("info", "data.h5")["ordered_test_pairs"] == 10 * 22_000**2
    assert ordrec.json("eval", "--metric", "fcp", "--threads", 1)["fcp"] == 0
