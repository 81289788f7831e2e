import json
from pathlib import Path

import numpy as np
import pytest
from planted import planted_data

from ordrec_cli.evaluation.metrics import METRICS
from ordrec_cli.experiment.uncertainty import compare
from ordrec_cli.store.data import save_data

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def reproduce(ordrec, data_file):
    """Runs a small experiment, and returns its cells by row and factors."""
    Path("mine.yaml").write_text("data: {path: data.h5}\nfactors: [2, 4]\n")

    def run(*words):
        run.printed = ordrec("reproduce", "mine.yaml", "--workers", 1, *words).stdout
        (run.results,) = json.loads(Path("out/mine/results.json").read_text())[
            "experiments"
        ].values()
        return {(cell["row"], cell["factors"]): cell for cell in run.results["cells"]}

    return run


def stored():
    return {path: path.stat().st_mtime_ns for path in Path("out/mine/.ordrec-cache").iterdir()}


@pytest.mark.slow
def test_the_tables_hold_what_train_and_eval_give(ordrec, data_file, reproduce):
    cells = reproduce()
    for number in (1, 2, 5, 6):
        assert f"Table {number}." in reproduce.printed
    for model, title in [("svdpp", "SVD++"), ("ordrec", "OrdRec"), ("rbm", "RBM")]:
        ordrec("train", data_file, "--model", model, "--factors", 4, "--fit-on", "train+validation")
        result = ordrec.json("eval")
        assert {"rmse", "fcp"} <= set(cells[model, 4]["metrics"])
        for name, estimate in cells[model, 4]["metrics"].items():
            assert estimate["value"] == pytest.approx(result[name], rel=1e-12)
            assert name == "ece" or estimate["low"] < estimate["high"]
        row = next(line for line in reproduce.printed.splitlines() if line.startswith(title))
        assert f"{result['rmse']:.4f}" in row
        assert f"{result['fcp']:.2%}" in row
    assert cells["biases", 2]["settings"]["factors"] == 0


@pytest.mark.slow
def test_only_what_a_change_affects_runs_again(reproduce):
    reproduce("--models", "ordrec,svdpp", "--factors", 2)
    before = stored()
    reproduce("--models", "svdpp", "--factors", 2)
    assert stored() == before
    reproduce("--models", "ordrec,svdpp", "--factors", 2, "--set", "models.svdpp.decay=0.9")
    assert stored().items() > before.items()
    assert len(stored()) == len(before) + 3  # one model's choice of epochs, test and timing


@pytest.mark.slow
def test_new_data_is_not_answered_from_the_cache(reproduce):
    only = ("--models", "ordrec", "--factors", 2)
    first = reproduce(*only)["ordrec", 2]["metrics"]
    save_data(planted_data(120, 60, 30, seed=1), Path("data.h5"))
    assert reproduce(*only)["ordrec", 2]["metrics"] != first


@pytest.mark.slow
def test_a_damaged_cache_entry_is_worked_out_again(reproduce):
    first = reproduce("--models", "ordrec")["ordrec", 2]["metrics"]
    for path in stored():
        path.write_text("{")
    assert reproduce("--models", "ordrec")["ordrec", 2]["metrics"] == first


@pytest.mark.slow
def test_seeds_give_the_mean_and_the_spread(ordrec, data_file, reproduce):
    estimate = reproduce("--models", "ordrec", "--seeds", 3)["ordrec", 2]["metrics"]["rmse"]
    values = []
    for seed in range(3):
        ordrec("train", data_file, "--factors", 2, "--fit-on", "train+validation", "--seed", seed)
        values.append(ordrec.json("eval")["rmse"])
    assert estimate["value"] == pytest.approx(np.mean(values))
    assert estimate["seed_stdev"] == pytest.approx(np.std(values, ddof=1))


@pytest.mark.slow
def test_any_model_with_a_distribution_takes_the_confidence_test(reproduce):
    cells = reproduce("--factors", 2, "--set", "confidence.models=[rbm, multimf, svdpp]")
    assert [row for (row, _), cell in cells.items() if cell["confidence"]] == ["rbm", "multimf"]


@pytest.mark.slow
def test_a_cell_that_cannot_run_is_marked(reproduce):
    save_data(planted_data(120, 60, 30, numeric=False), Path("data.h5"))
    cells = reproduce("--factors", 2, "--set", "models.multimf.item_factors.rate=900")
    assert "needs numbers" in cells["svdpp", 2]["problem"]
    assert "item_factors.rate" in cells["multimf", 2]["problem"]
    assert cells["ordrec", 2]["metrics"]["fcp"]["value"] > 0.6


@pytest.mark.slow
def test_tuning_feeds_every_size_of_a_row(reproduce):
    cells = reproduce("--models", "ordrec", "--tune", "--set", "search.max_trials=30")
    found = reproduce.results["searches"]["ordrec"]
    assert found["runs"] == 30
    assert found["score"] < found["trials"][0]["score"]
    for factors in (2, 4):
        for name in ("user_factors", "item_factors"):
            assert cells["ordrec", factors]["settings"][name] == found["settings"][name]
    assert "--tune" not in reproduce.printed


def test_a_dry_run_counts_and_trains_nothing(ordrec, reproduce):
    printed = ordrec("reproduce", "mine.yaml", "--dry-run", "--seeds", 2).stdout
    assert printed.splitlines()[-1].split()[:3] == ["In", "all", str((1 + 4 * 2 * 2) * 2)]
    assert not Path("out").exists()


def test_intervals_match_theory_and_the_test_is_paired():
    random = np.random.default_rng(0)
    errors, ones = random.gamma(4, 0.25, 2000), np.ones(2000)
    noise = random.normal(0, 0.05, 2000)
    models = {
        "best": errors,
        "worse": errors + 0.01,
        "level": errors + noise - noise.mean() + 1e-4,
    }
    found = compare(METRICS["mae"], {k: np.stack([v, ones], 1)[None] for k, v in models.items()})
    width = found["best"].high - found["best"].low
    assert width == pytest.approx(2 * 1.96 * errors.std() / np.sqrt(2000), rel=0.08)
    assert found["best"].best
    assert found["worse"].low < found["best"].value  # the intervals overlap, and yet:
    assert found["worse"].p_value < 0.01
    assert found["level"].p_value > 0.5


@pytest.mark.parametrize("row", ["{user_bias: {rate: 0.01}}", "{model: svdpp}", "{factors: 5}"])
def test_the_row_biases_is_never_another_model(ordrec, row):
    Path("mine.yaml").write_text(f"models: {{biases: {row}}}")
    assert "another name and add `model: svdpp, factors: 0" in ordrec.error(
        "reproduce", "mine.yaml"
    )
