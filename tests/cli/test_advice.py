"""An option takes effect or is refused, and advice names options that exist."""

import subprocess
import sys
from pathlib import Path

import h5py
import pytest


@pytest.fixture(autouse=True)
def trained(ordrec, data_file):
    ordrec("train", data_file, "--factors", 2, "--epochs", 2, "--threads", 1)
    Path("new.csv").write_text("who;what;stars\nu1;i1;4.2\nu1;i2;1\nu2;i1;oops\nu2;i3;5\n")


READING = ("--columns", "user=who,item=what,rating=stars", "--step", 1)


@pytest.mark.slow
def test_eval_scores_a_whole_table(ordrec):
    command = ("eval", "model.h5", "new.csv", *READING)
    assert "--skip-bad-rows to" in ordrec.error(*command)
    found = ordrec.json(*command, "--skip-bad-rows")
    assert (found["ratings"], found["split"]) == (3, "all")
    assert "on all of new" in ordrec(*command, "--skip-bad-rows").stdout
    assert "scored whole" in ordrec.error(*command, "--split", "train")


def test_recommend_has_the_option_that_it_advises(ordrec):
    command = ("recommend", "model.h5", "--ratings", "new.csv", *READING)
    message = ordrec.error(*command)
    assert "--skip-bad-rows to" in message
    assert "--levels" not in message
    assert len(ordrec(*command, "--skip-bad-rows", "--top", 1).stdout.splitlines()) == 3


def test_recommend_folds_in_a_data_file(ordrec, data_file):
    printed = ordrec("recommend", "model.h5", "--ratings", data_file, "--top", 1).stdout
    assert len(printed.splitlines()) == 121


@pytest.mark.parametrize("option", [("--step", 2), ("--encoding", "cp1252"), ("--delimiter", ";")])
def test_table_options_need_a_table(ordrec, option):
    assert f"{option[0]} is for" in ordrec.error("recommend", "model.h5", "--all", *option)
    assert f"takes no {option[0]}" in ordrec.error("eval", *option)


def test_another_commands_flag_comes_with_that_command(ordrec):
    Path("bad.csv").write_text("user,item,score,rating\na,b,1,good\nc,d,2,bad\n")
    assert "--levels (an option of `ordrec convert`)" in ordrec.error("train", "bad.csv")
    assert "(an option" not in ordrec.error("convert", "bad.csv", "-o", "d.h5")
    assert "--set data.levels" in ordrec.error("reproduce", "jester", "--data", "bad.csv")


@pytest.mark.slow
def test_a_model_that_is_open_elsewhere_is_read(ordrec):
    wanted = ordrec.json("eval")
    for mode in ("r", "r+"):
        with h5py.File("model.h5", mode):
            assert ordrec.json("eval") == wanted
    hold = "import h5py; a, b = (h5py.File(n, 'r+') for n in ('model.h5', 'data.h5')); "
    hold += "print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], **pipes) as writer:
        writer.stdout.readline()
        found = ordrec.json("eval"), ordrec.json("eval", "model.h5", "data.h5")
        writer.communicate(b"\n")
    assert found == (wanted, wanted)


def test_predict_takes_the_filled_cells_of_a_wide_table(ordrec):
    Path("wide.csv").write_text("user,a,b,c\nann,1,2,\nbob,,1,2\n")
    ordrec("train", "wide.csv", "--wide", "--model", "biases", "-o", "wide.h5")
    lines = ordrec("predict", "wide.h5", "wide.csv", "--wide").stdout.splitlines()
    assert [line[:5] for line in lines[1:]] == ["ann,a", "ann,b", "bob,b", "bob,c"]
