"""A rating model and a ranker from another package join by their entry points."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ordrec_cli.testing.ratings import GROUPS, ITEMS, made_up_rows


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    source = shutil.copytree(Path(__file__).with_name("toy_package"), folder / "source")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--quiet"]
    pip = [sys.executable, "-m", "pip", "install", *offline]
    subprocess.run([*pip, "--target", folder / "site", source], check=True)
    return folder / "site"


@pytest.fixture
def python(installed, ordrec):
    """Python, in a process that has the toy package."""
    path = os.pathsep.join([str(installed), os.environ.get("PYTHONPATH", "")])
    return lambda *words: subprocess.run(
        [sys.executable, *words],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )


@pytest.fixture
def with_toy(python):
    return lambda command: python("-m", "ordrec_cli", *command.split())


@pytest.mark.slow
def test_they_keep_the_contracts(python):
    checks = "check_model('item-means'); check_ranker('together')"
    done = python("-c", f"from ordrec_cli.testing import check_model, check_ranker; {checks}")
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_together_they_train_recommend_eval_and_reproduce(ordrec, with_toy):
    def output(command):
        done = with_toy(command)
        assert done.returncode == 0, done.stderr
        return done.stdout

    rows = [("user", "item", "rating", "time"), *made_up_rows()]
    Path("ratings.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    ordrec("convert", "ratings.csv", "-o", "data.h5")
    output("train data.h5 --model item-means --choice together")

    # Each user picks from one group of items, which only the ranker can know.
    output("recommend model.h5 --user u1 --top 3 -o lists.csv")
    listed = csv.DictReader(Path("lists.csv").read_text().splitlines())
    assert [int(row["item"][1:]) // (ITEMS // GROUPS) for row in listed] == [1, 1, 1]

    ranked, rated = (
        json.loads(output(f"eval --metric ndcg@10 --rank {rank} --json"))["ndcg@10"]
        for rank in ("best", "expected")
    )
    assert ranked > rated

    Path("toy.yaml").write_text(
        "fit_on: train\nfactors: [2]\nmodels: {item-means: }\n"
        "metrics: [ndcg@10]\nrank: best\nchoice: together\n"
    )
    tables = output("reproduce toy.yaml --data data.h5 --workers 1").splitlines()
    assert any("Item means" in row and f"{ranked:.4f}" in row for row in tables)


@pytest.mark.slow
def test_an_outside_model_is_trained_scored_tuned_and_reported(ordrec, with_toy, data, data_file):
    trained = json.loads(with_toy("train data.h5 --model item-means --json").stdout)
    scored = json.loads(with_toy("eval --json").stdout)
    assert scored["rmse"] < 0.95 * data.scale.points[data.test.levels].std()

    tuned = with_toy("tune data.h5 --model item-means --max-trials 5 --workers 2 --json")
    assert json.loads(tuned.stdout)["runs"] == 5
    assert json.loads(tuned.stdout)["score"] <= trained["validation"]["rmse"]

    Path("toy.yaml").write_text("fit_on: train\nfactors: [2]\nmodels: {item-means: }\n")
    tables = with_toy("reproduce toy.yaml --data data.h5 --workers 1").stdout.splitlines()
    assert any("Item means" in row and f"{scored['rmse']:.4f}" in row for row in tables)

    message = ordrec.error("eval")  # this process lacks the package
    assert "install the package" in message
    assert "damaged" not in message


def test_a_broken_entry_point_is_named(with_toy, data_file):
    failed = with_toy("train data.h5 --model broken")
    assert failed.stderr.startswith("Error: Cannot load the model broken from ordrec_toy:Absent")
