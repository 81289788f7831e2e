"""Experiments on logs, rankers as rows, other tools' lists, and tests in time."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ordrec_cli
from ordrec_cli.data.windows import window_of
from ordrec_cli.rankers import baselines

pytestmark = pytest.mark.usefixtures("no_figures")
RUN = ("reproduce", "mine.yaml", "--workers", 1, "--threads", 1)
METRICS = ("ndcg@10", "recall@10", "hit@10", "mrr@10")


def write(kind, name="data.csv"):
    """60 users in three groups of taste. `kind` is log, actions or ratings."""
    random, lines = np.random.default_rng(0), []
    for user in range(60):
        chances = np.where(np.arange(40) % 3 == user % 3, 10, 1.0)
        for item in random.choice(40, 12, kind != "ratings", chances / chances.sum()):
            level = {
                "log": "",
                "actions": f",{random.choice(['view', 'cart', 'buy'])}",
                "ratings": f",{random.integers(1, 6)}",
            }[kind]
            lines.append(f"u{user},i{item},{random.integers(10**9, 2 * 10**9)}{level}\n")
    header = {"log": "", "actions": ",action", "ratings": ",rating"}[kind]
    Path(name).write_text(f"user,item,time{header}\n" + "".join(lines))
    return name


def run(ordrec, config, *words):
    Path("mine.yaml").write_text("data: {path: data.h5}\nfactors: [2]\n" + config)
    printed = " ".join(ordrec(*RUN, *words).stdout.split())
    found = json.loads(Path("out/mine/results.json").read_text())["experiments"]["mine"]
    return printed, {cell["row"]: cell for cell in found["cells"]}, found["searches"]


def figures(cell):
    return {name: cell["metrics"][name]["value"] for name in METRICS}


def evaluated(ordrec, *words):
    found = ordrec.json("eval", *words, *(f"--metric={name}" for name in METRICS))
    return {name: found[name] for name in METRICS}


@pytest.mark.slow
def test_the_shipped_config_runs_on_a_log(ordrec):
    command = ("reproduce", "log", "--data", write("log"), "--workers", 1)
    assert "iALS, search" in ordrec(*command, "--dry-run", "--tune").stdout
    assert not Path("out").exists()
    printed = " ".join(ordrec(*command).stdout.split())
    assert "Top-K lists on Your log (untuned)" in printed and "Test accuracy" not in printed
    assert printed.count("95% interval 0.") == 6
    assert "A hit is any test event" in printed and "Every row may list items" in printed


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["log", "actions", "ratings"])
def test_each_row_has_the_figures_of_eval(ordrec, kind):
    ordrec("convert", write(kind), "-o", "data.h5")
    printed, cells, _ = run(ordrec, "fit_on: train\nmodels: {ordrec: , ease: , own: , blend: }")
    assert ("Test accuracy" in printed) == ("ordrec" in cells) == (kind != "log")
    for row, choice in {
        "ease": "ease",
        "own": "own",
        "blend" if kind == "log" else "ordrec": "auto",
    }.items():
        ordrec("train", "data.h5", "--choice", choice, *("--factors", 2) * (kind != "log"))
        assert figures(cells[row]) == pytest.approx(evaluated(ordrec))
    assert cells["blend"]["metrics"]["ndcg@10"]["low"] > 0
    assert "Blend" in ordrec(*RUN, "--dry-run").stdout


@pytest.mark.slow
def test_a_log_needs_only_its_path_and_a_row_that_cannot_run_says_why(ordrec, monkeypatch):
    monkeypatch.setattr(baselines, "MAX_EASE_ITEMS", 10)
    ordrec("convert", write("log"), "-o", "data.h5")
    printed, cells, _ = run(ordrec, "")
    assert list(cells) == ["blend", "own", "knn", "ease", "popularity"]
    assert "EASE takes at most 10 items" in printed
    _, cells, _ = run(ordrec, "leave_out: rated", "--models", "own")
    assert figures(cells["own"]) == figures(cells["popularity"])  # since no own item is listed


@pytest.mark.slow
@pytest.mark.parametrize("method", ["grid", "optuna"])
def test_tuning_reads_validation_and_never_the_test(ordrec, method):
    data = ordrec_cli.load_ratings(write("log"))
    data.save("data.h5")
    config = f"fit_on: train\nmodels: {{ease: }}\nsearch: {{method: {method}, max_trials: 7}}"
    printed, cells, searches = run(ordrec, config, "--tune")
    ordrec("train", "data.h5", "--choice", "ease")
    trials = searches["ease"]["trials"]
    assert trials[0]["score"] == evaluated(ordrec, "--split", "validation")["ndcg@10"]
    best = max(trials, key=lambda trial: trial["score"])
    assert cells["ease"]["settings"]["penalty"] == best["values"]["penalty"] != 250
    assert "Tuning EASE" in Path("out/mine/tables.md").read_text() and "untuned" not in printed
    items = np.where(data.events.parts == 2, 0, data.events.items).astype(np.int32)
    data.with_events(replace(data.events, items=items)).save("data.h5")
    _, other, again = run(ordrec, config, "--tune")
    assert again == searches and figures(other["ease"]) != figures(cells["ease"])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["log", "actions", "ratings"])
def test_our_lists_as_another_tools_have_the_figures_of_eval(ordrec, kind):
    ordrec("convert", write(kind), "-o", "data.h5")
    ordrec("train", "data.h5", *("--model", "biases") * (kind != "log"))
    lists = ordrec("recommend", "model.h5", "--all", "--leave-out", "trained")
    Path("lists.csv").write_text(lists.stdout)
    wanted = evaluated(ordrec)
    assert evaluated(ordrec, "--lists", "lists.csv", "data.h5") == pytest.approx(wanted)
    assert ordrec_cli.evaluate_lists("lists.csv", "data.h5") == pytest.approx(wanted)
    assert f"{wanted['ndcg@10']:.4f}" in ordrec("eval", "--lists", "lists.csv", "data.h5").stdout
    config = "fit_on: train\nmodels: {own: }\noutside: {theirs: {lists: lists.csv}}"
    printed, cells, _ = run(ordrec, config)
    assert figures(cells["theirs"]) == pytest.approx(wanted) and "another tool's lists" in printed


@pytest.mark.slow
def test_an_outside_row_gets_the_leave_out_rule(ordrec):
    ordrec("convert", write("log"), "-o", "data.h5")
    train = ordrec_cli.load_ratings("data.h5")
    order = train.items.array[np.argsort(-train.train.item_counts(40), kind="stable")]
    lines = [f"{user},{item},{n}\n" for user in train.users.ids for n, item in enumerate(order)]
    Path("lists.csv").write_text("".join(reversed(lines)))
    config = "fit_on: train\nleave_out: rated\nmodels: {own: }\noutside: {all: {lists: lists.csv}}"
    _, cells, _ = run(ordrec, config)
    assert figures(cells["all"]) == pytest.approx(figures(cells["popularity"]))


def test_unknown_items_and_missing_lists_are_misses():
    truth = [("ann", "up"), ("bob", "up")]
    lists = [("ann", "new", 1), ("ann", "up", 2), ("cy", "up", 1)]
    assert ordrec_cli.evaluate_lists(lists, truth, metrics="mrr@5") == {"mrr@5": 0.25}
    for bad, message in [
        ([*lists, ("ann", "up", 3)], "this item twice"),
        ([*lists, ("ann", "other", 2)], "this rank twice"),
        ([("ann", "up", 0.7)], "is not 0, 1, 2"),
        ([("cy", "up", 1)], "None of the users"),
    ]:
        with pytest.raises(ordrec_cli.OrdrecError, match=message):
            ordrec_cli.evaluate_lists(bad, truth)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["log", "ratings"])
def test_windows_follow_each_other_and_are_pooled(ordrec, kind):
    ordrec("convert", write(kind), "-o", "data.h5")
    printed, cells, _ = run(ordrec, "models: {own: , biases: }", "--windows", 3)
    assert "The last 3 successive periods are tested" in printed
    ordrec(*RUN, "--windows", 3, "--write-parts", "parts")
    with Path("data.csv").open() as file:
        every = sorted(int(row["time"]) for row in csv.DictReader(file))
    hits = users = 0
    for number in (1, 2, 3):
        folder, times = Path("parts/mine", str(number)), []
        for part in ("train", "validation", "test"):
            with (folder / f"{part}.csv").open() as file:
                rows = list(csv.DictReader(file))
            times += sorted(int(row["time"]) for row in rows)
        assert times == every[: 504 + 72 * number] and len(rows) == 72
        count = len({row["user"] for row in rows if kind == "log" or int(row["rating"]) >= 4})
        window = window_of(ordrec_cli.load_ratings("data.h5"), 3, number)
        model = ordrec_cli.fit(window, "none", fit_on="train+validation", choice="own")
        hits += count * model.evaluate(window, metrics="ndcg@10")["ndcg@10"]
        users += count
    assert figures(cells["own"])["ndcg@10"] == pytest.approx(hits / users)


@pytest.mark.parametrize("kind", ["log", "ratings"])
def test_later_items_change_nothing_in_a_window(ordrec, kind):
    header, *lines = Path(write(kind)).read_text().splitlines()
    rows = [line.split(",") for line in lines]
    for n, row in enumerate(sorted(rows, key=lambda row: row[2])[-100:]):
        row[1] = f"a{n}"
    Path("other.csv").write_text("\n".join([header, *map(",".join, rows)]))
    first, second = (window_of(ordrec_cli.load_ratings(n), 3, 1) for n in ("data.csv", "other.csv"))
    assert first.fingerprint == second.fingerprint


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("folds: 2", "Use --windows 2 instead"),
        ("folds: 2\nwindows: 2", "not both"),
        ("windows: 2", "needs times"),
        ("windows: 2\nheld_out_pairs: true", "train on the future"),
        ("models: {ease: {rate: 1}}", "rate"),
        ("models: {blend: {factors: 1}}", "tunes itself"),
        ("by: [level]", "has no levels"),
        ("outside: {theirs: {title: x}}", "either predictions or lists"),
    ],
)
def test_mistakes(ordrec, config, message):
    Path("data.csv").write_text("user,item\n" + "".join(f"u{n % 5},i{n % 7}\n" for n in range(40)))
    Path("mine.yaml").write_text("data: {path: data.csv}\n" + config)
    assert message in ordrec.error(*RUN)


@pytest.mark.slow
def test_a_study_of_logs_and_ratings_runs_in_workers_and_is_summed_up_by_its_lists(ordrec):
    sets = {kind: {"data": {"path": write(kind, f"{kind}.csv")}} for kind in ("log", "ratings")}
    search = {"max_trials": 3, "grids": {"penalty": {"values": [1, 5]}}}
    models = {"biases": None, "ials": {"factors": 3, "epochs": 1}}
    config = {"datasets": sets, "models": models, "search": search}
    Path("mine.yaml").write_text(json.dumps(config))
    printed = ordrec("reproduce", "mine.yaml", "--tune", "--seeds", 2, "--workers", 2).stdout
    summary = printed.split("The data")[0]
    assert "NDCG@10" in summary and summary.count("iALS") == 2 and summary.count("Biases") == 1
    found = json.loads(Path("out/mine/results.json").read_text())["experiments"]["log"]
    tried = [trial["values"]["penalty"] for trial in found["searches"]["ials"]["trials"]]
    assert tried[:3] == [30, 1, 5]
    assert found["cells"][0]["metrics"]["ndcg@10"]["seed_stdev"] > 0
