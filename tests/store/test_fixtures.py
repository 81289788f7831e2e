"""Files that an earlier release wrote. Never make them again: add a folder for a new format."""

import csv
import io
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from planted import table_with_columns

import ordrec_cli
from ordrec_cli.data.splits import parse_split
from ordrec_cli.data.splitting import split_table
from ordrec_cli.models import MODELS
from ordrec_cli.store.data import load_data
from ordrec_cli.store.model import load_model

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODEL_FILES = [path for path in sorted(FIXTURES.glob("format-?/*.h5")) if path.stem != "data"]


def cells(text):
    def value(cell):
        try:
            return float(cell)
        except ValueError:
            return cell

    rows = enumerate(csv.DictReader(io.StringIO(text)))
    return {(number, name): value(cell) for number, row in rows for name, cell in row.items()}


@pytest.mark.parametrize("path", MODEL_FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_gives_its_stored_predictions(ordrec, path):
    stored = cells(path.with_suffix(".csv").read_text(encoding="utf-8"))
    pairs = "everything-pairs.csv" if path.stem.startswith("everything") else "pairs.csv"
    found = cells(ordrec("predict", path, path.with_name(pairs), "--threads", 1).stdout)
    assert {place: found[place] for place in stored} == pytest.approx(stored, abs=1e-5)


@pytest.mark.parametrize(("folder", "newer"), [("format-1", {"biases"}), ("format-2", set())])
def test_every_model_has_a_fixture(folder, newer):
    assert set(MODELS) - newer <= {path.stem for path in MODEL_FILES if path.parent.name == folder}


def test_a_stored_choice_model_gives_its_stored_lists(ordrec):
    path = FIXTURES / "format-2" / "choice.h5"
    stored = cells(path.with_name("choice-lists.csv").read_text(encoding="utf-8"))
    asked = ("--user", "007", "éva", "new", "--top", 4, "--explain", "--min-support", 1)
    found = cells(ordrec("recommend", path, *asked).stdout)
    assert {place: found[place] for place in stored} == pytest.approx(stored, abs=1e-5)


def test_a_stored_model_with_held_out_ratings_gives_its_stored_lists(ordrec):
    folder = FIXTURES / "format-2-shop"
    stored = cells((folder / "shop-lists.csv").read_text(encoding="utf-8"))
    found = ordrec("recommend", folder / "shop.h5", "--user", "u1", "u2", "new", "--top", 3)
    assert cells(found.stdout) == pytest.approx(stored, abs=1e-5)


def test_a_released_model_gives_its_released_lists(ordrec):
    stored = cells((FIXTURES / "format-1-lists.csv").read_text(encoding="utf-8"))
    found = cells(
        ordrec("recommend", FIXTURES / "format-1" / "ordrec.h5", "--all", "--top", 2).stdout
    )
    assert {place: found[place] for place in stored} == pytest.approx(stored, abs=1e-5)


def test_the_stored_columns_are_those_that_were_written():
    written = split_table(table_with_columns(), parse_split("time:0.2,0.2"))
    stored = load_data(FIXTURES / "format-2" / "data.h5")
    assert stored.fingerprint == written.fingerprint
    assert stored.columns_fingerprint == written.columns_fingerprint


def test_the_stored_data_still_belongs_to_its_models(ordrec):
    folder = FIXTURES / "format-1"
    facts = ordrec.json("info", folder / "data.h5")
    assert facts["ratings"] == {"train": 26, "validation": 12, "test": 11}
    assert not ordrec("eval", folder / "ordrec.h5", folder / "data.h5").stderr


def test_the_manual_names_every_array_and_attribute():
    manual = (Path(__file__).parents[2] / "docs" / "files.md").read_text(encoding="utf-8")
    manual = manual.replace("SIDE", "user") + manual.replace("SIDE", "item")
    for path in FIXTURES.glob("*/*.h5"):
        with h5py.File(path) as file:
            names = list(file.attrs)
            file.visit(names.append)
        for name in names:
            assert name.rstrip("/_0123456789").rpartition("/")[2] in manual, (path.name, name)


def test_a_stored_update_still_knows_the_ratings_that_it_took_in():
    trained = load_model(FIXTURES / "format-2" / "updated.h5")
    assert trained.added.levels.tolist() == [4, 1, 3]
    assert [trained.users.ids[user] for user in trained.added.users] == ["u0", "zoé", "zoé"]


def test_a_stranger_whom_format_2_left_flat_is_mended(tmp_path):
    path = shutil.copy(FIXTURES / "format-2" / "everything-bayes-ordrec.h5", tmp_path)
    sound = ordrec_cli.load(path)
    with h5py.File(path, "r+") as file:
        file["parameters/user_variances"][0, -1] = 77
    mended, items = ordrec_cli.load(path), sound.trained.items.ids
    spreads = [np.ptp(model.predict("nobody", items)) for model in (sound, mended)]
    assert spreads[1] == pytest.approx(spreads[0], rel=0.3)  # a variance of 77 leaves a fifth
