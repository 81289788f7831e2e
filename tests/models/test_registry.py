"""A model from another package joins by its entry point."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    source = shutil.copytree(Path(__file__).with_name("toy_package"), folder / "source")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--quiet"]
    pip = [sys.executable, "-m", "pip", "install", *offline]
    subprocess.run([*pip, "--target", folder / "site", source], check=True)
    return folder / "site"


@pytest.fixture
def with_toy(installed, ordrec):
    """The command line, in a process that has the toy package."""

    def run(command):
        path = os.pathsep.join([str(installed), os.environ.get("PYTHONPATH", "")])
        return subprocess.run(
            [sys.executable, "-m", "ordrec_cli", *command.split()],
            env=os.environ | {"PYTHONPATH": path},
            capture_output=True,
            text=True,
        )

    return run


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
