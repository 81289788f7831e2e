"""`predict` and `recommend`, for every model, from the command line."""

import csv
import io
from itertools import permutations
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pytest
from planted import labelled_rows, planted_data

import ordrec_cli
from ordrec_cli.io.readers import scores
from ordrec_cli.models import MODELS
from ordrec_cli.serving import ranking
from ordrec_cli.store.data import save_data

QUICK = ("--factors", 3, "--epochs", 8, "--threads", 1)
KINDS = [("--model", name) for name in MODELS] + [("--set", "thresholds=product")]
every_model = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind[1])
ODD_IDS = ["a,b", 'say "hi"', "Zoë", "=1+1", "007", "-2", "@x", "two\nlines", "NA", "1e5"]


def write_rows(path, rows):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def records(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def column(rows, name):
    return np.array([float(row[name]) for row in rows])


@pytest.mark.slow
@every_model
@pytest.mark.parametrize("numeric", [True, False], ids=["numbers", "names"])
def test_metrics_from_the_output_equal_evals(ordrec, kind, numeric, monkeypatch):
    monkeypatch.setattr(scores, "BATCH", 100)
    save_data(data := planted_data(numeric=numeric), Path("data.h5"))
    positions = ("--set", "use_positions=true") * (kind[1] == "svdpp")
    ordrec("train", "data.h5", *kind, *QUICK, *positions)
    truth = labelled_rows(data, data.test)[::-1]
    write_rows("pairs.csv", [("user", "item", "rating"), *truth])
    rows, wanted = records(ordrec("predict", "model.h5", "pairs.csv")), ordrec.json("eval")
    assert [(row["user"], row["item"]) for row in rows] == [pair[:2] for pair in truth]
    ratings, score = np.array([pair[2] for pair in truth]), column(rows, "score")
    pairs = permutations(range(len(rows)), 2)
    right = [
        score[a] > score[b]
        for a, b in pairs
        if truth[a][0] == truth[b][0] and ratings[a] > ratings[b]
    ]
    assert np.mean(right) == pytest.approx(wanted["fcp"], abs=1e-12)
    if numeric:
        errors = column(rows, "prediction") - ratings
        assert np.sqrt(np.mean(errors**2)) == pytest.approx(wanted["rmse"], abs=1e-12)
    levels = [f"p_{label}" for label in data.scale.labels]
    distribution = [*levels, "stdev", "entropy"] * ("nll" in wanted)
    assert list(rows[0]) == ["user", "item", "prediction", "score", *distribution, "known"]
    if distribution:
        probabilities, points = (
            np.column_stack([column(rows, name) for name in levels]),
            np.arange(1, 6),
        )
        true_chances = probabilities[np.arange(len(rows)), ratings.astype(int) - 1]
        assert -np.log(true_chances).mean() == pytest.approx(wanted["nll"], abs=1e-12)
        variances = probabilities @ points**2 - (probabilities @ points) ** 2
        assert column(rows, "stdev") == pytest.approx(np.sqrt(variances))
        assert column(rows, "entropy") == pytest.approx(
            -np.sum(probabilities * np.log(probabilities), axis=1)
        )
        if not numeric:
            medians = np.argmax(probabilities.cumsum(axis=1) >= 0.5, axis=1)
            assert [row["prediction"] for row in rows] == [data.scale.labels[m] for m in medians]


@pytest.mark.slow
@every_model
def test_recommendations_equal_a_brute_force_ranking(ordrec, data, data_file, kind, monkeypatch):
    monkeypatch.setattr(ranking, "BLOCK_FLOATS", 3000)
    ordrec("train", data_file, *kind, *QUICK)
    model, items = ordrec_cli.load("model.h5"), data.items.ids
    support = data.train.item_counts(len(items))
    measures = {"expected": lambda found: found["score"]}
    if kind[1] not in ("svdpp", "biases"):
        weights = model.trained.model.level_weights
        measures["learned"] = lambda found: sum(
            w * found[f"p_{n}"] for n, w in enumerate(weights, 1)
        )
        measures |= {"safe": lambda found: 1 - found["p_1"], "daring": lambda found: found["p_5"]}
    for (rank, measure), (leave_out, least) in zip(
        measures.items(),
        [("rated", 0), ("trained", 0), ("rated", 36), ("trained", 45)],
        strict=False,
    ):
        splits = data.splits.values() if leave_out == "rated" else [data.train]
        seen = {row[:2] for split in splits for row in labelled_rows(data, split)}
        wanted = []
        for user in data.users.ids:
            values = measure(model.predict_columns([user] * len(items), items))
            best = np.argsort(-values, kind="stable")
            best = [n for n in best if (user, items[n]) not in seen and support[n] >= least][:7]
            wanted += [
                (user, str(k), items[n], pytest.approx(values[n])) for k, n in enumerate(best, 1)
            ]
        flags = ("--top", 7, "--rank", rank, "--leave-out", leave_out, "--min-support", least)
        rows = records(ordrec("recommend", "model.h5", "--all", *flags))
        assert [(r["user"], r["rank"], r["item"], float(r["score"])) for r in rows] == wanted


@pytest.mark.slow
def test_users_are_told_when_the_rankings_agree(ordrec, data_file):
    for scheme, agree in [("user", True), ("item", False)]:
        ordrec(
            "train", data_file, *QUICK, "--set", f"thresholds={scheme}", "--set", "gaps.rate=0.05"
        )
        safe, daring = (
            ordrec("recommend", "model.h5", "--all", "--rank", r) for r in ("safe", "daring")
        )
        assert ("same order" in safe.stderr) == agree
        assert ([r["item"] for r in records(safe)] == [r["item"] for r in records(daring)]) == agree


def test_short_lists_strangers_and_mistakes(ordrec, data_file):
    ordrec("train", data_file, "--model", "svdpp", *QUICK)
    result = ordrec("recommend", "model.h5", "--user", "u3", "nobody", "--top", 10**9)
    assert [row["user"] for row in records(result)] == ["u3"] * 30 + ["nobody"] * 60
    assert "'nobody'" in result.stderr
    assert not records(ordrec("recommend", "model.h5", "--all", "--min-support", 999))
    assert "one of" in ordrec.error("recommend", "model.h5")
    assert "no distribution" in ordrec.error("recommend", "model.h5", "--all", "--rank", "safe")
    assert "also an input" in ordrec.error("recommend", "model.h5", "--all", "-o", "model.h5")


def test_unknown_ids_are_marked_and_warned_of(ordrec, data_file):
    ordrec("train", data_file, *QUICK)
    write_rows("pairs.csv", [("u1", "i1"), ("i1", "u1"), ("u1", "new")])
    result = ordrec("predict", "model.h5", "pairs.csv")
    assert [row["known"] for row in records(result)] == ["true", "false", "false"]
    assert "WARNING: 2 of 3" in result.stderr


def test_a_bad_pair_leaves_the_earlier_output(ordrec, data_file):
    ordrec("train", data_file, *QUICK)
    Path("pairs.csv").write_text("user,item\n")
    ordrec("predict", "model.h5", "pairs.csv", "-o", "out.csv")
    header = Path("out.csv").read_text()
    assert header.startswith("user,item,prediction")
    Path("pairs.csv").write_text("user,item\nu1,i1\nu2,\n")
    assert "line 3" in ordrec.error("predict", "model.h5", "pairs.csv", "-o", "out.csv")
    assert Path("out.csv").read_text() == header


def read_back(path):
    if path.endswith(".parquet"):
        return duckdb.sql(f"FROM '{path}'").fetchall()
    if path.endswith(".xlsx"):
        cells = list(openpyxl.load_workbook(path).active.iter_rows(min_row=2))
        assert {row[0].data_type for row in cells} == {"s"}
        return [tuple(cell.value for cell in row) for row in cells]
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))[1:]


@pytest.mark.slow
@pytest.mark.parametrize("output", ["out.csv", "out.parquet", "out.xlsx"])
def test_odd_ids_survive_a_round_trip(ordrec, output):
    pairs = list(permutations(ODD_IDS, 2))
    write_rows("in.csv", [("user", "item", "rating")] + [(*p, n % 3) for n, p in enumerate(pairs)])
    ordrec("train", "in.csv", *QUICK, "--fit-on", "all")
    ordrec("predict", "model.h5", "in.csv", "-o", output)
    rows = read_back(output)
    spelled = {"=1+1": "'=1+1"} if output.endswith(".csv") else {}
    assert [list(row[:2]) for row in rows] == [[spelled.get(x, x) for x in pair] for pair in pairs]
    assert {row[-1] for row in rows} <= {True, "true"}
    wanted = ordrec_cli.load("model.h5").predict(*zip(*pairs, strict=True))
    assert [float(row[2]) for row in rows] == pytest.approx(wanted, rel=1e-14)
    ordrec("recommend", "model.h5", "--all", "-o", output)
    written = [spelled.get(one, one) for one in ODD_IDS]
    assert {(row[0], row[2]) for row in read_back(output)} == {(one, one) for one in written}


@pytest.mark.slow
def test_a_shop_log_goes_from_end_to_end(ordrec, data):
    actions = ["view", "view", "cart", "buy", "buy"]
    rows = [(u, i, actions[int(r) - 1]) for u, i, r in labelled_rows(data, data.train)]
    write_rows(
        "log.csv", [("user", "item", "rating"), *rows, *((u, i, "VIEW") for u, i, _ in rows)]
    )
    shop = ("--levels", "view,cart,buy", "--duplicates", "highest")
    ordrec("convert", "log.csv", "-o", "shop.h5", *shop)
    assert "needs numbers" in ordrec.error("train", "shop.h5", "--model", "svdpp")
    assert "nll" in ordrec.json("train", "shop.h5", "--factors", 3)["validation"]
    assert ordrec.json("eval")["fcp"] > 0.65
    write_rows("new.csv", [("ann", "i1", "view"), ("ann", "i1", "Buy"), ("ann", "gone", "cart")])
    result = ordrec(
        "recommend", "model.h5", "--ratings", "new.csv", "--duplicates", "highest", "--top", 99
    )
    assert {row["item"] for row in records(result)} == set(data.items.ids) - {"i1"}
    assert {row["prediction"] for row in records(result)} <= set(actions)
    assert "Passed over 1 rating" in result.stderr
    write_rows("new.csv", [("ann", "i1", "return")])
    assert "view, cart, buy" in ordrec.error("recommend", "model.h5", "--ratings", "new.csv")
