import csv
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from planted import planted_data, scrambled

from ordrec_cli.errors import OrdrecError
from ordrec_cli.experiment import checkpoints
from ordrec_cli.experiment.cache import RunCache
from ordrec_cli.experiment.resources import WORKER_OVERHEAD, Resources
from ordrec_cli.experiment.tasks import DataFile, TrialTask
from ordrec_cli.models import PAPER_MODELS, Model, resolve_settings
from ordrec_cli.store.data import save_data
from ordrec_cli.system import machine

QUICK = ("--factors", 3, "--workers", 1)
BRIEF = (*QUICK, "--set", "max_epochs=20")


@pytest.mark.slow
@pytest.mark.parametrize("model", PAPER_MODELS)
def test_train_takes_the_output_and_scores_the_same(ordrec, data_file, model):
    found = ordrec.json("tune", data_file, "--model", model, "--max-trials", 30, *QUICK)
    assert found["score"] < found["trials"][0]["score"]
    trained = ordrec.json("train", data_file, "--config", "tuned.yaml")
    assert trained["model"] == model
    assert trained["validation"] == {"rmse": found["score"]}
    assert trained["epochs"] == found["settings"]["epochs"]
    with Path("tuned.trials.csv").open() as trials:
        assert len(list(csv.DictReader(trials))) == len(found["trials"])


@pytest.mark.slow
def test_rounds_go_on_until_one_improves_nothing(ordrec, data_file):
    start = ("--factors", 0, "--set", "first_threshold.penalty=3")
    found = ordrec.json("tune", data_file, *start, "--workers", 1, "--max-trials", 999)
    assert found["ending"] == "a whole round improved nothing"
    assert found["trials"][-1]["round"] > 1
    again = ordrec.json(
        "tune", data_file, "--config", "tuned.yaml", "-o", "again.yaml", "--workers", 1
    )
    assert again["score"] == pytest.approx(found["score"], rel=1e-3)


@pytest.mark.slow
def test_a_grid_grows_past_its_edge_and_survives_divergence(ordrec, data_file):
    grids = {"user_factors": {"rate": [0.01, 900], "penalty": [0.1]}}
    grids["item_bias"] = {"rate": ["1e-4", "3e-4"], "penalty": [0.01]}
    Path("grid.yaml").write_text(yaml.safe_dump({"grids": grids, "max_rounds": 1}))
    start = ("--set", "item_bias.rate=1e-5", "--model", "svdpp")
    found = ordrec.json("tune", data_file, "--grid", "grid.yaml", *start, *QUICK)
    by_point = {(t["type"], t["rate"]): t["status"] for t in found["trials"]}
    assert by_point["user_factors", 900] == "diverged"
    assert {("item_bias", 0.0009), ("item_bias", 0.0027)} <= set(by_point)
    assert found["settings"]["item_bias"]["rate"] > 3e-4


@pytest.mark.slow
def test_the_metric_can_be_one_where_higher_is_better(ordrec, data_file):
    found = ordrec.json("tune", data_file, "--metric", "FCP", "--max-trials", 20, *BRIEF)
    scores = [trial["score"] for trial in found["trials"] if trial["status"] == "finished"]
    assert found["score"] == pytest.approx(max(scores), rel=3e-4)
    assert ordrec.json("train", data_file, "--config", "tuned.yaml")["validation"] == {
        "fcp": found["score"]
    }


@pytest.mark.slow
def test_test_ratings_choose_nothing(ordrec, data, data_file):
    save_data(scrambled(data), Path("other.h5"))
    first, second = (
        ordrec.json("tune", f, "--max-trials", 20, *BRIEF) for f in (data_file, "other.h5")
    )
    assert first == second


@pytest.mark.slow
def test_a_sample_of_users_stands_in(ordrec, data, data_file):
    save_data(data.sample(40, seed=0), Path("part.h5"))
    sampled = ordrec.json("tune", data_file, "--sample-users", 40, "--max-trials", 9, *BRIEF)
    assert sampled["trials"] == ordrec.json("tune", "part.h5", "--max-trials", 9, *BRIEF)["trials"]


def test_a_dry_run_counts_the_first_round(ordrec, data_file):
    assert ordrec.json("tune", data_file, "--dry-run", *QUICK)["runs"] == [1 + 6 * 8, 200]
    assert not Path("tuned.yaml").exists()


@pytest.mark.parametrize(
    ("grid", "cause"),
    [
        ("grids: {bias: {rate: [0.1]}}", "no type of parameter bias"),
        (f"grids: {{gaps: {{rate: {list(range(21))}}}}}", "at most 20"),
        ("grids: {gaps: {rate: [-1]}}", "greater than or equal to 0"),
        ("max_trial: 3", "unknown key max_trial"),
    ],
)
def test_a_bad_grid_is_refused(ordrec, data_file, grid, cause):
    Path("grid.yaml").write_text(grid)
    assert cause in ordrec.error("tune", data_file, "--grid", "grid.yaml")


def test_tuning_needs_validation(ordrec):
    save_data(planted_data(validation=0), Path("data.h5"))
    assert "needs validation" in ordrec.error("tune", "data.h5", *QUICK)


def trial(data, data_file, folder, **values):
    settings, cache = resolve_settings({"factors": 3, **values}), RunCache.inside(folder)
    return TrialTask(data=DataFile.of(data, data_file), settings=settings, cache=cache)


def test_a_hopeless_trial_stops_early(data, data_file, tmp_path):
    baseline = trial(data, data_file, tmp_path).run(1)
    still = {name: {"rate": 1e-6} for name in resolve_settings({}).rates}
    slow = replace(
        trial(data, data_file, tmp_path, patience=50, **still), baseline=tuple(baseline.scores)
    )
    assert (slow.run(1).status, len(slow.run(1).scores)) == ("stopped early", 6)


@pytest.mark.slow
@pytest.mark.parametrize("model", PAPER_MODELS)
def test_a_long_run_resumes_from_its_last_saved_epoch(
    data, data_file, tmp_path, monkeypatch, model
):
    whole = trial(data, data_file, tmp_path / "whole", model=model).run(1)
    task, score, calls = (
        trial(data, data_file, tmp_path, model=model),
        Model.is_sound,
        [],
    )

    def interrupted_once(*arguments):
        calls.append(1)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return score(*arguments)

    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(Model, "is_sound", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        task.run(1)
    assert task.run(1) == whole
    assert len(calls) == len(whole.scores) + 1  # only the interrupted epoch was repeated
    assert not list(task.cache.folder.glob("*.h5"))


def test_a_worker_refuses_other_data_or_other_code(data, data_file, tmp_path):
    task = trial(data, data_file, tmp_path)
    with pytest.raises(OrdrecError, match="another version"):
        replace(task, version="older").run(1)
    save_data(scrambled(data), data_file)
    DataFile.forget()
    with pytest.raises(OrdrecError, match="not the data that this run started with"):
        task.run(1)


@pytest.mark.parametrize(
    ("asked", "runs_that_fit", "share"),
    [
        ({}, 99, (8, 1)),
        ({}, 2, (2, 4)),
        ({"workers": 3}, 99, (3, 2)),
        ({"threads": 4}, 99, (2, 4)),
        ({"workers": 50, "threads": 50}, 99, (8, 1)),
    ],
)
def test_workers_fit_the_cores_and_the_memory(monkeypatch, asked, runs_that_fit, share):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)  # a Dask cluster leaves it set
    monkeypatch.setattr(machine, "cores", lambda: 8)
    monkeypatch.setattr(machine, "free_memory", lambda: runs_that_fit * (10**9 + WORKER_OVERHEAD))
    assert Resources(**asked).local_share(10**9) == share
