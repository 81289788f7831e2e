"""Folds, several data sets, outside rows, slices and list metrics, through `reproduce`."""

import csv
import json
import re
import runpy
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from planted import planted_data, rows_of

import ordrec_cli
from ordrec_cli.api.dataset import public
from ordrec_cli.evaluation.lists import list_sums
from ordrec_cli.experiment import config, executors, search, uncertainty
from ordrec_cli.experiment.ranker_rows import RankerRow
from ordrec_cli.experiment.study import load_study
from ordrec_cli.report import folder, notes
from ordrec_cli.report.accuracy_tables import accuracy_table, probability_tables
from ordrec_cli.report.slice_tables import slice_tables
from ordrec_cli.store.data import save_data

ONE = "data: {path: data.h5}\nfactors: [2]\nmodels: {ordrec: }\nconfidence: {models: []}\n"
OUTSIDE = "outside: {theirs: {predictions: 'parts/{data}/{fold}/theirs.csv', hint: Run mine.py.}}\n"
TWO = (
    "datasets: {a: {data: {path: data.h5}}, b: {title: Other, data: {path: other.h5}}}\n"
    "factors: [2]\nmodels: {ordrec: }\nfolds: 2\nby: [user-support]\nconfidence: {models: []}\n"
)
COMMAND = ("reproduce", "mine.yaml", "--workers", 1, "--threads", 1)


@pytest.fixture
def reproduce(ordrec, data_file, monkeypatch):
    """Runs a config, and returns each data set's Results. It draws no report, which is slow."""
    monkeypatch.setattr(uncertainty, "RESAMPLES", 200)  # which take most of the time here
    monkeypatch.setattr(uncertainty, "_resamples", cache(uncertainty._resamples.__wrapped__))
    save_data(planted_data(50, 30, 12, seed=1), Path("other.h5"))

    def run(text, *words, command=COMMAND):
        found = {}
        Path("mine.yaml").write_text(text)
        with monkeypatch.context() as patch:
            patch.setattr(
                folder, "write_report", lambda all, *_: found.update({r.name: r for r in all})
            )
            ordrec(*command, *words)
        return found

    return run


def cells(results):
    return {cell.row: cell for cell in results.cells}


def figures(found):
    return {name: [(c.metrics, c.slices) for c in one.cells] for name, one in found.items()}


def stored_runs():
    return {path: path.stat().st_mtime_ns for path in Path("out").glob("*/.ordrec-cache/*.json")}


def predict_outside(error):
    """Another tool, which is always `error` away from the truth, towards the middle."""
    for test in Path("parts").glob("*/*/test.csv"):
        rows = list(csv.reader(test.read_text().splitlines()))[:0:-1]
        lines = [f"{u},{i},{float(r) + (error if float(r) < 3 else -error)}\n" for u, i, r in rows]
        test.with_name("theirs.csv").write_text("user,item,prediction\n" + "".join(lines))


@pytest.mark.slow
def test_folds_pool_what_python_gives_on_each(reproduce, data):
    results = reproduce(ONE + "by: [level, User_Support]", "--folds", 3, "--set", "data.seed=4")
    cell, folds = cells(results["mine"])["ordrec"], public(data).folds(3, seed=4)
    options = {"factors": 2, "fit_on": "train+validation", "choice": "none", "threads": 1}
    each = [ordrec_cli.fit(fold, **options).evaluate(fold) for fold in folds]
    assert cell.metrics["rmse"].value ** 2 == pytest.approx(np.mean([e["rmse"] ** 2 for e in each]))
    assert "all 3 folds" in results["mine"].resampled
    for by in ("level", "user-support"):
        slices = [one for one in cell.slices if one.by == by]
        assert sum(one.count for one in slices) == 3600
        nll = sum(one.count * one.metrics["nll"].value for one in slices) / 3600
        assert nll == pytest.approx(np.mean([e["nll"] for e in each]))
    assert len(cell.scales) == 120
    assert all(np.all(np.diff(scale.thresholds) > 0) for scale in cell.scales)


@pytest.mark.slow
def test_a_config_chooses_the_metrics_of_its_tables_and_the_liked_level(reproduce, data):
    text = ONE + "by: [user-support]\nmetrics: [MAE, auc, ece]\n"
    options = {"factors": 2, "fit_on": "train+validation", "choice": "none", "threads": 1}
    model = ordrec_cli.fit(data, **options)
    for liked in (2, 5):  # the second must not be answered from the cache of the first
        results = reproduce(text + f"liked: {liked}")["mine"]
        cell, wanted = (
            cells(results)["ordrec"],
            model.evaluate(data, liked=liked, by="user-support"),
        )
        by_label = {one["slice"]: one for one in wanted["slices"]}
        parts = [
            (cell.metrics, wanted),
            *((one.metrics, by_label[one.label]) for one in cell.slices),
        ]
        for (found, own), name in product(parts, ("mae", "ece", "rps", "auc")):
            assert found[name].value == pytest.approx(own[name])
    assert list(cells(results)) == ["biases", "ordrec"]
    assert cell.metrics["auc"].low < cell.metrics["auc"].value < cell.metrics["auc"].high
    accuracy, (sliced,) = accuracy_table(results), slice_tables(results)
    assert [one.split()[0] for one in accuracy.headers[1:]] == ["MAE", "AUC", "Calibration"]
    (rest,), rps = probability_tables(results), cell.metrics["rps"]
    assert rest.headers[2:] == ["RPS", "95% interval", "p"]
    assert rest.rows[1][2:4] == [f"{rps.value:.4f}", f"{rps.low:.4f}–{rps.high:.4f}"]
    assert "rating of 5 or higher" in " ".join(accuracy.legend)
    assert {"MAE", "AUC", "Calibration error"} <= {row[0] for row in sliced.rows}


@pytest.mark.slow
def test_each_fold_is_tuned_on_its_own_ratings(reproduce, data, monkeypatch):
    seen, real = [], search.search
    monkeypatch.setattr(search, "search", lambda file, *a: seen.append(file) or real(file, *a))
    results = reproduce(ONE + "search: {max_trials: 3}", "--folds", 2, "--tune")["mine"]
    assert [file.fingerprint for file in seen] == [f.fingerprint for f in public(data).folds(2)]
    assert results.other_searches[0]["ordrec"].score != results.searches["ordrec"].score


@pytest.mark.slow
def test_folds_set_aside_rates_that_were_tuned_on_their_test_ratings(ordrec, reproduce):
    tuned = ONE.replace("{ordrec: }", "{ordrec: {item_bias: {rate: 0.0123}}}") + "tuned: true"
    assert cells(reproduce(tuned)["mine"])["ordrec"].settings["item_bias"]["rate"] == 0.0123
    assert figures(reproduce(tuned, "--folds", 2)) == figures(reproduce(ONE, "--folds", 2))
    printed = " ".join(ordrec(*COMMAND, "--folds", 2, "--set", "tuned=true").stdout.split())
    assert "(untuned)" in printed
    assert "tuned on ratings that these folds test" in printed


def test_a_dry_run_counts_the_folds(ordrec, data_file):
    Path("mine.yaml").write_text(ONE)
    printed = ordrec(*COMMAND, "--dry-run", "--folds", 4).stdout
    assert printed.splitlines()[-1].split()[:3] == ["In", "all", str(4 * (1 + 2))]


@pytest.fixture
def sources(ordrec, data):
    """Timed ratings, a ready-made test file, and a side table."""
    rows = [
        f"u{u},i{i},{r + 1},{1e9 + (u * 61 + i * 997) % 5003:.0f}\n"
        for u, i, r in rows_of(data.train)
    ]
    Path("timed.csv").write_text("user,item,rating,time\n" + "".join(rows))
    Path("test.csv").write_text("user,item,rating,time\nu1,new,3,1000000000\nu2,new,4,1000000000\n")
    Path("users.csv").write_text(
        "user,club\n" + "".join(f"u{n},{'xy'[n % 2]}\n" for n in range(120))
    )
    return "models: {biases: }\nfactors: [2]\ndata:\n  path: timed.csv\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{"split": "time:0.1,0.2"}, {"min_ratings": "18,5"}, {"test": "test.csv"}],
    ids=lambda options: next(iter(options)),
)
def test_a_config_splits_as_convert_does(reproduce, sources, options):
    keys = "".join(f"  {key}: {value}\n" for key, value in options.items())
    statistics = reproduce(sources + keys)["mine"].statistics
    assert statistics.fingerprint == ordrec_cli.load_ratings("timed.csv", **options).fingerprint
    assert statistics.fingerprint != ordrec_cli.load_ratings("timed.csv").fingerprint


@pytest.mark.slow
def test_slices_follow_a_changed_side_table_into_the_folds(reproduce, sources):
    text = sources + "  users: users.csv\nby: [club]\nfolds: 2"
    assert {one.label for one in reproduce(text)["mine"].cells[0].slices} == {"x", "y"}
    Path("users.csv").write_text(Path("users.csv").read_text().replace(",x", ",z"))
    assert {one.label for one in reproduce(text)["mine"].cells[0].slices} == {"z", "y"}


def test_folds_say_what_they_set_aside(reproduce, sources):
    ordrec_cli.load_ratings("timed.csv", split="time:0.1,0.1").save("data.h5")
    results = reproduce(ONE + "folds: 2", "--models", "biases")["mine"]
    assert "any split that the data came with is set aside" in notes.preface(results)[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("data: {path: data.h5, split: 'time:0.1,0.1'}\nfolds: 2", "one split with --folds 1"),
        ("data: {path: data.h5, test: t.csv}\nfolds: 2", "ready-made part in data.test"),
        (ONE + "folds: 0", "folds is '0'"),
        (ONE + "by: [age]", "Cannot slice the ratings by 'age'"),
        (ONE + "metrics: [rmsd]", "ndcg@K"),
        (ONE + "metrics: [hit@5]\nliked: 9", "liked"),
        (ONE + "liked: 9", "liked"),
        (ONE + "choice: popularity", "choice applies only to lists"),
        (ONE + "metrics: [hit@5]\nchoice: nobodys", "There is no ranker 'nobodys'"),
        (ONE + "metrics: [hit@5]\nchoice: none", "does not go with `rank: best`"),
        (ONE + "metrics: [hit@5]\nchoice: blend\nrank: safe", "does not go with `rank: safe`"),
        (ONE + "rank: expected", "rank applies only to lists"),
        (ONE + "metrics: [hit@5]\nrank: top", "rank is 'top'"),
        (ONE + "outside: {ordrec: {predictions: p.csv}}", "two rows are called ordrec"),
        (ONE + "outside: {x: {predictions: p.csv}}\nfolds: 2", "must hold {fold}"),
        (TWO + "outside: {x: {predictions: '{fold}.csv'}}", "must hold {data}"),
        ("datasets: []", "from 1 to 50"),
        ("datasets: {a: ratings.csv}", "lines such as"),
        ("datasets: [../a]", "will name a folder"),
        ("datasets: {a: {factors: [2]}}", "cannot have the key factors"),
        ("datasets: {a: , b: {models: {bayes-ordrec: }}}", "different rows"),
        ("datasets: [jester]", "needs --data jester=PATH"),
    ],
)
def test_a_mistake_is_named_before_any_training(ordrec, data_file, text, cause):
    Path("mine.yaml").write_text(text)
    assert cause in ordrec.error(*COMMAND)
    assert not stored_runs()


@pytest.mark.slow
def test_outside_rows_are_compared_and_never_cached(ordrec, reproduce, data):
    reproduce(TWO + OUTSIDE, "--write-parts", "parts")
    written = ordrec_cli.load_ratings("parts/a/2/test.csv", split="none").to_columns()
    wanted = public(data).folds(2)[1].to_columns("test")
    assert all(written[name].tolist() == wanted[name].tolist() for name in ("user", "item"))
    predict_outside(0.25)
    last = Path("parts/b/2/theirs.csv")
    last.write_text("\n".join(last.read_text().splitlines()[:-1]))
    assert str(last) in ordrec.error(*COMMAND)
    last.write_text("u1,i1,3,3.5\n")
    assert "`outside.theirs.columns: prediction=4`" in ordrec.error(*COMMAND)
    last.unlink()
    message = ordrec.error(*COMMAND)
    assert all(words in message for words in (str(last), "--write-parts DIR", "Run mine.py."))
    assert not stored_runs()
    for error in (0.25, 2):
        predict_outside(error)
        for results in reproduce(TWO + OUTSIDE).values():
            ours, theirs = cells(results)["ordrec"], cells(results)["theirs"]
            assert theirs.metrics["rmse"].value == pytest.approx(error)
            assert theirs.metrics["rmse"].best == (error < 1) != theirs.metrics["rmse"].p_at_floor
            assert [one.count for one in theirs.slices] == [one.count for one in ours.slices]
    last.unlink()
    assert list(cells(reproduce(TWO + OUTSIDE, "--models", "biases")["b"])) == ["biases"]


@pytest.mark.slow
def test_a_study_writes_a_summary_and_each_data_sets_report(ordrec, reproduce, data_file):
    reproduce(TWO + OUTSIDE.replace("theirs.csv", "surprise-svd.csv"), "--write-parts", "parts")
    script = runpy.run_path(str(config.config_folder() / "surprise_svd.py"))
    for fold in Path("parts").glob("*/*"):
        script["predict"](fold)
    printed = ordrec(*COMMAND, "--models", "biases,theirs", "--set", "by=[]").stdout
    whole, own = (
        json.loads(Path("out/mine", place, "results.json").read_text())["experiments"]
        for place in ("", "b")
    )
    assert (list(whole), list(own)) == (["a", "b"], ["b"])
    assert whole["b"]["cells"] == own["b"]["cells"]
    ours, theirs = (cell["metrics"]["rmse"]["value"] for cell in whole["a"]["cells"])
    assert theirs == pytest.approx(ours, rel=0.1)
    assert f"{theirs:.4f}" in printed


@pytest.mark.slow
def test_a_data_set_can_be_given_or_have_its_own_settings(reproduce):
    own = ("--set", "datasets.b.models.ordrec.widening=1.3", "--data", "b=data.h5")
    a, b = reproduce(TWO, "--models", "ordrec", *own).values()
    assert a.statistics.fingerprint == b.statistics.fingerprint
    assert [one.cells[0].settings["widening"] for one in (a, b)] == [1.1, 1.3]
    assert [one.experiment.title for one in (a, b)] == ["a", "Other"]


def test_the_shipped_study_takes_the_shipped_data_and_no_tuned_rates():
    for name, experiment in load_study(config.find_config("study")).experiments.items():
        assert experiment.data == config.load_experiment(config.find_config(name)).data
        assert (experiment.folds, experiment.tuned) == (5, False)


@pytest.mark.slow
def test_a_study_is_the_same_when_resumed_or_on_dask(ordrec, reproduce, monkeypatch):
    from distributed import LocalCluster

    reproduce(TWO + OUTSIDE, "--write-parts", "parts")
    predict_outside(0.9)
    alone = figures(reproduce(TWO + OUTSIDE, "--out", "alone"))

    def dying(*arguments):
        if len(stored_runs()) >= 4:
            raise KeyboardInterrupt
        return real(*arguments)

    real = executors.run_task
    with monkeypatch.context() as patch:
        patch.setattr(executors, "run_task", dying)
        ordrec.error(*COMMAND)
    before = stored_runs()
    assert figures(reproduce(TWO + OUTSIDE)) == alone
    assert stored_runs().items() > before.items()
    assert before

    sizes = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1"}
    with LocalCluster(**sizes, dashboard_address=None) as cluster:
        where = ("--out", "dask", "--scheduler", cluster.scheduler_address)
        assert figures(reproduce(TWO + OUTSIDE, *where, command=COMMAND[:2])) == alone


@pytest.mark.slow
def test_list_metrics_are_those_of_eval_and_bring_popularity(ordrec, reproduce):
    found = cells(reproduce(ONE + "metrics: [ndcg@5]\nliked: 5\nbaseline: false")["mine"])
    ordrec("train", "data.h5", "--factors", 2, "--fit-on", "train+validation", "--threads", 1)
    wanted = ordrec.json("eval", "--metric", "ndcg@5", "--liked", 5)["ndcg@5"]
    assert found["ordrec"].metrics["ndcg@5"].value == pytest.approx(wanted)
    assert (found["popularity"].kind, list(found["popularity"].metrics)) == (
        "popularity",
        ["ndcg@5"],
    )
    for rank in ("expected", "daring"):  # with the cache that the runs before left
        found = cells(reproduce(ONE + f"metrics: [ndcg@5]\nliked: 5\nrank: {rank}")["mine"])
        other = ordrec.json("eval", "--metric", "ndcg@5", "--liked", 5, "--rank", rank)["ndcg@5"]
        assert found["ordrec"].metrics["ndcg@5"].value == pytest.approx(other) != wanted
        assert ("ndcg@5" in found["biases"].metrics) == (rank == "expected")


@pytest.mark.slow
def test_choice_names_the_ranker_of_the_lists(ordrec, reproduce):
    def hits(choice):
        found = cells(reproduce(ONE + f"metrics: [ndcg@5]\nchoice: {choice}")["mine"])
        return [found[row].metrics["ndcg@5"].value for row in ("ordrec", "popularity")]

    ours, popular = hits("auto")
    assert hits("popularity") == [popular, popular] != [ours, popular]  # in the same cache
    assert "Ranker popularity" in ordrec(*COMMAND, "--dry-run").stdout
    assert "the list of the ranker popularity" in " ".join(ordrec(*COMMAND).stdout.split())


@pytest.mark.slow
def test_the_table_of_lists_says_what_it_measures(ordrec, data, data_file):
    Path("mine.yaml").write_text(ONE + "metrics: [MAP@5, coverage@5]\nliked: 5")
    printed = " ".join(ordrec(*COMMAND, "--folds", 2).stdout.split())
    fans = {row[0] for part in data.splits.values() for row in rows_of(part) if row[2] == 4}
    assert "the blend, with that model's probability that the item is liked" in printed
    assert "A hit is a test rating of 5 or higher." in printed
    assert f"the {len(fans)} users who have one, of 120 with a test rating" in printed
    assert "RecBole" in printed
    lines = list(csv.DictReader(Path("out/mine/results.csv").read_text().splitlines()))
    covered = [line for line in lines if line["metric"] == "coverage@5"]
    assert [line["low"] + line["high"] + line["p_value"] for line in covered] == [""] * 3
    assert not any(f"*{float(line['value']):.4f}" in printed for line in covered)
    assert len(re.findall(r"95% interval 0\.\d+–0\.\d+ – ", printed)) == 3


@pytest.mark.parametrize("top", [3, 1000])
def test_popularity_lists_the_most_rated_items_that_a_user_lacks(top):
    data, names = planted_data(1100, 20, 8), (f"ndcg@{top}", f"novelty@{top}")
    rated = {row[:2] for row in rows_of(data.train)}
    support = data.train.item_counts(20)
    order = sorted(range(20), key=lambda item: -support[item])
    rows = [
        (user, rank, item)
        for user in range(1100)
        for rank, item in enumerate([i for i in order if (user, i) not in rated][:top], 1)
    ]
    wanted = list_sums([tuple(np.array(rows).T)], names, data.test, data.scale, 3, support)
    found = RankerRow.of({"model": "popularity"}, "").measured(data, "train", "test", names, 1)
    for name in names:
        assert np.allclose(found[name], wanted[name])
