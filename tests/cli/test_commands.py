"""train, eval, info and reproduce, as a user types them."""

from pathlib import Path

import pytest

from ordrec_cli import __version__, _kernels


@pytest.mark.slow
def test_a_bare_eval_follows_training_on_a_table(ordrec, table):
    told = ordrec("train", table, "--factors", 4).stderr
    assert "ratings.csv.data.h5" in told
    result = ordrec.json("eval", "--metric", "fcp")
    assert 0.7 < result["fcp"] < 1
    assert "rmse" not in result
    assert f"{result['fcp']:.2%}" in ordrec("eval", "--metric", "FCP").stdout


def test_flags_override_set_which_overrides_the_config(ordrec, data_file):
    Path("c.yaml").write_text("model: svdpp\nfactors: 3\nseed: 4\nuser_bias: {rate: 2e-3}\n")
    sets = ["--set", "factors=5", "--set", "user_bias.penalty=0.5", "--set", "seed=6"]
    trained = ordrec.json(
        "train", data_file, "--config", "c.yaml", *sets, "--seed", 7, "--epochs", 2
    )
    assert trained["epochs"] == 2
    assert trained["seconds_per_epoch"] > 0
    settings = ordrec.json("info", "model.h5")["settings"]
    assert (settings["factors"], settings["seed"]) == (5, 7)
    assert settings["user_bias"] == {"rate": 0.002, "penalty": 0.5}
    assert "holds settings for svdpp" in ordrec.error(
        "train", data_file, "--config", "c.yaml", "--model", "rbm"
    )


def test_info_counts_the_data(ordrec, data_file, data):
    facts = ordrec.json("info", data_file)
    assert (facts["users"], facts["items"]) == (len(data.users), len(data.items))
    assert facts["levels"] == [1, 2, 3, 4, 5]
    assert facts["ratings"] == {name: len(split) for name, split in data.splits.items()}
    assert f"ordered_test_pairs: {facts['ordered_test_pairs']}" in ordrec("info", data_file).stdout


@pytest.mark.slow
def test_evaluating_on_fitted_ratings_warns(ordrec, data_file):
    ordrec("train", data_file, "--epochs", 2)
    assert "TRAINED ON" not in ordrec("eval").stderr
    assert "TRAINED ON" in ordrec("eval", "--split", "train").stderr
    ordrec("train", data_file, "--epochs", 2, "--fit-on", "all")
    assert "TRAINED ON" in ordrec("eval").stderr


@pytest.mark.slow
def test_a_diverged_run_keeps_the_earlier_model(ordrec, data_file):
    ordrec("train", data_file, "--epochs", 1)
    before = Path("model.h5").read_bytes()
    message = ordrec.error("train", data_file, "--model", "svdpp", "--set", "item_bias.rate=500")
    assert "Lower item_bias.rate" in message
    assert Path("model.h5").read_bytes() == before


@pytest.mark.slow
def test_the_model_finds_its_data_after_both_move_but_not_after_it_changes(ordrec, table):
    ordrec("convert", table, "-o", "a/data.h5")
    ordrec("train", "a/data.h5", "-o", "a/model.h5", "--epochs", 2)
    before = ordrec.json("eval", "a/model.h5")
    Path("a").rename("b")
    assert ordrec.json("eval", "b/model.h5") == before
    ordrec("convert", table, "-o", "b/data.h5", "--seed", 1)
    assert "has changed" in ordrec.error("eval", "b/model.h5")
    assert ordrec.json("eval", "b/model.h5", "b/data.h5")["trained_on"] == 0
    assert "which are left out" in ordrec("eval", "b/model.h5", "b/data.h5").stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["train", "data.h5", "--model", "svd"], "Choose from svdpp"),
        (["train", "data.h5", "--set", "gap.rate=1"], "unknown key gap"),
        (["train", "data.h5", "--factors", "-1"], "factors is '-1'"),
        (["train", "data.h5", "-o", "data.h5"], "also an input"),
        (["eval"], "no model file at model.h5"),
        (["eval", "data.h5"], "is a data file, not a model file"),
        (["reproduce", "nothing"], "movielens-small"),
    ],
)
def test_mistakes_get_a_message(ordrec, data_file, words, cause):
    assert cause in ordrec.error(*words)


def test_version_names_the_kernels(ordrec):
    build = _kernels.active.__name__.rpartition(".")[2]
    assert ordrec("--version").stdout.startswith(f"ordrec {__version__} ({build} kernels, ")


def test_train_splits_a_table_as_convert_does(ordrec, table):
    quick = "--epochs", 1, "--choice", "none"
    ordrec("convert", table, "-o", "whole.h5", "--split", "none")
    made = ordrec.json("train", table, "--split", "none", *quick)["data"]
    assert ordrec.json("info", made) == ordrec.json("info", "whole.h5")
    assert "takes no --split" in ordrec.error("train", "whole.h5", "--split", "none", *quick)
