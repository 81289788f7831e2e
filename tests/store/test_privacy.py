"""A model is shared, so it holds no more than it needs."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ordrec_cli


@pytest.mark.parametrize("flags", [(), ("--use", "attributes"), ("--choice", "none")])
def test_a_model_holds_only_what_it_uses_of_users(ordrec, table, flags):
    people = {
        "user": [f"u{n}" for n in range(130)],
        "email": [f"person{max(n, 1)}@example.org" for n in range(130)],  # two share the first
        "name": [f"Secret Name {n}" for n in range(130)],
        "clubs": [f"{'ab'[n % 2]}|private{n}" for n in range(130)],
    }
    pd.DataFrame(people).to_csv("people.csv", index=False)
    ordrec("train", table, "--users", "people.csv", "--epochs", 2, "--factors", 2, *flags)
    stored = Path("model.h5").read_bytes()
    assert not [text for text in (b"person7@", b"Secret", b"private") if text in stored]
    model = ordrec_cli.load("model.h5")
    assert ("clubs" in model.trained.user_table.columns) == ("none" not in flags)
    whole = model.with_users(people)
    np.testing.assert_equal(*(one.recommend(["u125", "u126"]) for one in (model, whole)))


@pytest.mark.slow
@pytest.mark.parametrize("output", ["home/ann/work/m.h5", "home/ann/m.h5", "shared/m.h5"])
def test_no_file_shows_a_home_folder(ordrec, table, tmp_path, monkeypatch, output):
    home = tmp_path / "home" / "ann"
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    (home / "work").mkdir(parents=True)
    source, data = shutil.move(table, home / "work"), home / "work" / "data.h5"
    ordrec("convert", source, "--missing", "-1", "-o", data)
    ordrec("train", data, "--model", "biases", "-o", tmp_path / output)
    for path in (data, Path(output)):
        assert not [t for t in (b"home/ann", tmp_path.name.encode()) if t in path.read_bytes()]
    figures = ordrec.json("eval", output)
    assert ordrec.json("eval", shutil.move(output, "moved.h5")) == figures
