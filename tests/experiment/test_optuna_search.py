import csv
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from planted import scrambled

from ordrec_cli.experiment.tasks import TrialTask
from ordrec_cli.store.data import save_data

ALONE = ("--workers", 1, "--threads", 1)
OPTUNA = ("--method", "optuna", "--set", "max_epochs=12")


def ranges(values, **others):
    Path("search.yaml").write_text(yaml.safe_dump({"ranges": values, **others}))
    return "--search", "search.yaml"


def tried(found, key):
    return [trial["values"][key] for trial in found["trials"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "options", "key"),
    [
        ("ordrec", (), "factors"),
        ("rbm", ("--factors", 3), "weights.rate"),
        ("bayes-ordrec", ("--set", "epochs=4"), "factors"),
        ("biases", (), "epochs"),
    ],
)
def test_train_takes_the_output_of_the_default_ranges(ordrec, data_file, model, options, key):
    found = ordrec.json(
        "tune", data_file, "--model", model, *OPTUNA, *options, "--max-trials", 6, *ALONE
    )
    assert len(set(tried(found, key))) == found["runs"] == 6
    assert ("factors" in found["trials"][0]["values"]) == (key == "factors")
    assert found["score"] == min(t["score"] for t in found["trials"] if t["status"] == "finished")
    trained = ordrec.json("train", data_file, "--config", "tuned.yaml", "--choice", "none")
    assert trained["validation"] == {"rmse": found["score"]}
    assert trained["epochs"] == found["settings"]["epochs"]
    with Path("tuned.trials.csv").open() as file:
        written = [json.loads(row["values"])[key] for row in csv.DictReader(file)]
    assert written == tried(found, key)


@pytest.mark.slow
def test_workers_an_interruption_and_test_ratings_change_nothing(
    ordrec, data, data_file, monkeypatch
):
    def tune(folder, source, *options):
        Path(folder).mkdir(exist_ok=True)
        words = (*OPTUNA, "--factors", 2, "--max-trials", 11, *options)
        return ordrec.json("tune", source, "-o", f"{folder}/t.yaml", *words) | {"output": ""}

    save_data(scrambled(data), Path("other.h5"))
    whole = tune("parallel", "other.h5", "--workers", 2, "--threads", 1)
    work, calls = TrialTask.work, []

    def interrupted_once(*arguments):
        calls.append(1)
        if len(calls) == 7:
            raise KeyboardInterrupt
        return work(*arguments)

    monkeypatch.setattr(TrialTask, "work", interrupted_once)
    with pytest.raises((AssertionError, KeyboardInterrupt)):
        tune("resumed", data_file, *ALONE)
    assert tune("resumed", data_file, *ALONE) == whole
    assert len(calls) == 11 + 1


@pytest.mark.slow
def test_only_the_named_settings_move_and_they_keep_to_their_ranges(ordrec, data_file):
    given = {"factors": {"low": 1, "high": 4}, "gaps": {"penalty": {"low": 0, "high": "1e-3"}}}
    given["thresholds"] = ["item", "global"]
    options = (*OPTUNA, "--metric", "fcp", "--max-trials", 9, *ALONE)
    found = ordrec.json("tune", data_file, *ranges(given), *options)
    first = {"factors": 4, "thresholds": "item", "gaps.penalty": 0.001}
    assert found["trials"][0]["values"] == first
    assert {1, 4} <= set(tried(found, "factors")) <= {1, 2, 3, 4}
    assert set(tried(found, "thresholds")) == {"item", "global"}
    assert 0 <= min(tried(found, "gaps.penalty")) < max(tried(found, "gaps.penalty")) <= 0.001
    assert found["score"] == max(t["score"] for t in found["trials"] if t["status"] == "finished")
    both = ranges(given, add_default_ranges=True)
    found = ordrec.json("tune", data_file, *both, "--max-trials", 1, *ALONE)
    assert found["trials"][0]["values"].items() > (first | {"item_bias.rate": 0.02}).items()


@pytest.mark.slow
def test_few_choices_are_each_tried_once_and_divergence_is_survived(ordrec, data_file):
    given = ranges({"user_factors.rate": [900, 0.02], "factors": [1, 2, 3, 3]}, batch_trials=1)
    found = ordrec.json("tune", data_file, "--model", "svdpp", *given, *OPTUNA, *ALONE)
    assert (found["runs"], found["ending"]) == (6, "it tried every combination")
    diverged = [trial["status"] == "diverged" for trial in found["trials"]]
    assert diverged == [rate == 900 for rate in tried(found, "user_factors.rate")]
    assert found["settings"]["user_factors"]["rate"] == 0.02
    assert ordrec.json("tune", data_file, *given, "--dry-run", *ALONE)["runs"] == [8, 8]
    hopeless = ("--model", "svdpp", *ranges({"user_factors.rate": [800, 900]}), *ALONE)
    assert "Every trial diverged" in ordrec.error("tune", data_file, *hopeless)


@pytest.mark.slow
def test_what_a_model_learns_from_can_be_searched(ordrec, table):
    frame = pd.read_csv(table)
    frame["device"] = np.random.default_rng(0).choice(["tv", "phone"], len(frame))
    frame["rating"] += frame["device"] == "tv"
    frame.to_csv(table, index=False)
    ordrec("convert", table, "-o", "views.h5", "--context", "device")
    given = ranges({"use": ["none", "context"]})
    printed = ordrec("tune", "views.h5", *given, *OPTUNA, "--factors", 2, *ALONE).stdout
    assert ["use", "[]", "[context]"] in [line.split() for line in printed.splitlines()]


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [None, [1, 4]])
@pytest.mark.usefixtures("no_figures")
def test_all_that_is_chosen_reaches_an_experiments_models(ordrec, data_file, sizes):
    given = {"thresholds": ["item", "sum"], "max_epochs": [5], "gap_steps": [3]}
    search = {"ranges": given | ({"factors": sizes} if sizes else {}), "max_trials": 3}
    models = {"ordrec": None, "bayes-ordrec": {"epochs": 4}}
    config = {"data": {"path": str(data_file)}, "models": models, "factors": [2, 3]}
    config |= {"search": search, "confidence": {"models": []}}
    Path("mine.yaml").write_text(yaml.safe_dump(config))
    printed = ordrec("reproduce", "mine.yaml", "--tune", *ALONE).stdout
    results = json.loads(Path("out/mine/results.json").read_text())["experiments"]["mine"]
    assert set(results["searches"]) == set(models)
    for cell in results["cells"][2:]:
        found = results["searches"][cell["row"]]["settings"]
        size = found["factors"] if sizes or cell["row"] != "ordrec" else cell["factors"]
        assert not sizes or size in sizes
        assert cell["settings"] | {"epochs": 0} == found | {"factors": size, "epochs": 0}
        assert found.get("gap_steps") == 3 or found["thresholds"] in given["thresholds"]
    assert ("\nOrdRec (fixed f=" in printed) == bool(sizes)
    assert "gap_steps" in Path("out/mine/report.html").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.usefixtures("no_figures")
def test_by_default_an_experiment_searches_only_the_sizes_that_are_no_columns(ordrec, data_file):
    Path("mine.yaml").write_text("models: {ordrec: {max_epochs: 3}, bayes-ordrec: {epochs: 4}}")
    search = ("--tune", "--set", "search={method: optuna, max_trials: 1}", "--factors", 2)
    ordrec("reproduce", "mine.yaml", "--data", data_file, *search, *ALONE)
    trials = pd.read_csv("out/mine/trials.csv", index_col="row")["values"]
    found = trials.str.contains('factors"').to_dict()
    assert found == {"biases": False, "ordrec": False, "bayes-ordrec": True}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"gap.rate": [1]}, "gap.rate cannot be searched here. Choose from factors,"),
        ({"metric": ["mae"]}, "metric cannot be searched"),
        ({"epochs": [5, 9]}, "epochs cannot be searched"),
        ({"factors": []}, "list of choices"),
        ({"factors": {"low": 2}}, "both a low and a high"),
        ({"factors": {"low": 2, "hi": 3}}, "unknown key ranges.factors.hi"),
        ({"factors": {"low": 1.5, "high": 3}}, "valid integer"),
        ({"decay": {"low": 1, "high": 0.5}}, "at most high"),
        ({"decay": {"low": 0.5, "high": 2}}, "less than or equal to 1"),
        ({"gaps.rate": {"low": 0, "high": 1, "log": True}}, "above zero on a log scale"),
        ({"thresholds": ["user", "nobody"]}, "thresholds is 'nobody'"),
    ],
)
def test_a_bad_range_is_refused(ordrec, data_file, given, cause):
    assert cause in ordrec.error("tune", data_file, *ranges(given))


def test_a_search_that_cannot_run_says_what_would(ordrec, data_file, monkeypatch):
    bayes = ("tune", data_file, "--model", "bayes-ordrec")
    assert "--method optuna" in ordrec.error(*bayes)
    assert "nothing to search" in ordrec.error(*bayes, *OPTUNA, "--factors", 3)
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert "pip install optuna" in ordrec.error(*bayes, *OPTUNA)
