"""`reproduce` with a random test: the sample, corrected rows and MF-IPS."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ordrec_cli.data.ratings import Ratings
from ordrec_cli.experiment import config, datasets, ips, tasks
from ordrec_cli.experiment.cache import RunCache
from ordrec_cli.experiment.samples import Sample
from ordrec_cli.models import resolve_settings

COAT = config.load_experiment(config.find_config("coat"))


@pytest.fixture
def matrices(ordrec):
    """Chosen and random ratings, as CSV in `raw`. High ratings are far more often chosen."""
    random = np.random.default_rng(0)
    scores = random.normal(size=(100, 1)) / 2 + random.normal(size=60) / 2
    truth = (2.3 + scores + random.normal(size=scores.shape)).round().clip(1, 5).astype(int)
    found = [truth * (random.random(truth.shape) < p) for p in (truth**2 / 30, 0.25)]
    Path("raw").mkdir()
    for name, matrix in zip(("coat", "coat-random"), found, strict=True):
        lines = [f"{u},{i},{matrix[u, i]}\n" for u, i in np.argwhere(matrix)]
        Path(f"raw/{name}.csv").write_text("user,item,rating\n" + "".join(lines))
    return found


def obtained(source="raw"):
    Path("cache").mkdir(exist_ok=True)
    return datasets.obtain(COAT, Path(source), RunCache(Path("cache")))


def test_every_rating_of_both_files_is_kept_in_either_layout(matrices):
    for name, matrix in zip(("train", "test"), matrices, strict=True):
        np.savetxt(f"{name}.ascii", matrix, "%d")
        with zipfile.ZipFile("coat.zip", "a") as archive:
            archive.write(f"{name}.ascii", f"coat/{name}.ascii")
    for source in ("raw", "coat.zip", "raw"):  # the last comes from the cache
        data = obtained(source).load()
        users, items = data.users.array.astype(int), data.items.array.astype(int)
        splits = data.train.joined(data.validation), data.test
        for split, matrix in zip(splits, matrices, strict=True):
            found = np.zeros_like(matrix)
            found[users[split.users], items[split.items]] = split.levels + 1
            assert np.array_equal(found, matrix)
        assert data.origin.caveats[0].startswith(f"{np.all(matrices, axis=0).sum()} test pairs")


def test_each_seed_cuts_the_test_split_in_its_own_two_parts(matrices):
    data, samples = obtained().load(), set()
    for seed in (0, 1, 0):
        rest, sample = Sample(0.1, seed).drawn_from(data)
        keys = np.append(rest.test.pair_keys(), sample.train.pair_keys())
        assert np.array_equal(np.sort(keys), data.test.pair_keys())
        assert len(sample.train) == round(len(data.test) / 10)
        samples.add(sample.train.pair_keys().tobytes())
    assert len(samples) == 2


@pytest.mark.slow
@pytest.mark.parametrize("row", ["plain", "corrected", "ips"])
def test_no_row_tests_on_the_sample_or_learns_from_the_rest(matrices, row):
    data, sample, cache = obtained().load(), Sample(0.1, 0), RunCache(Path("cache"))
    rest = sample.drawn_from(data)[0].test
    tested = np.isin(data.test.pair_keys(), rest.pair_keys())

    def task(level):
        levels = np.where(tested, level, data.test.levels).astype(np.uint8)
        other = replace(data, test=replace(data.test, levels=levels))
        shared = {"data": tasks.DataFile.of(other, Path("unread")), "cache": cache}
        shared |= {"sample": sample, "fit_on": "train+validation"}
        if row == "ips":
            settings = resolve_settings({"model": "none"})
            return ips.IpsTask(settings=settings, by=(), liked=None, **shared)
        settings, corrected = resolve_settings({"factors": 2}), row == "corrected"
        ranker = "blend" if corrected else None
        return tasks.CellTask(settings=settings, corrected=corrected, ranker=ranker, **shared)

    low, high = (task(level).run(1).measures.sums["mae"] for level in (0, 4))
    assert np.array_equal(low[:, 1], rest.counts)
    # The same predictions are 4 in all from the two ends of the scale.
    assert low[:, 0] + high[:, 0] == pytest.approx(4 * rest.counts)
    one, others = task(0), (Sample(0.1, 1), Sample(0.2, 0))
    assert len({one.key, *(replace(one, sample=other).key for other in others)}) == 3


def test_propensities_by_a_worked_example():
    chosen, sample = (
        Ratings(np.array([0, len(levels)]), np.arange(len(levels)), np.array(levels, np.uint8))
        for levels in ([0, 1, 1, 1, 1, 1], [0, 0])
    )
    weights = ips.inverse_propensities(chosen, sample, 2)
    assert weights == pytest.approx([(3 / 4) / (2 / 8), (1 / 4) / (6 / 8)])


def test_weighted_als_recovers_a_planted_low_rank_matrix(data):
    random, shape = np.random.default_rng(0), (len(data.users), len(data.items))
    truth = 2 + np.outer(random.choice([-1, 1], shape[0]), random.integers(-2, 3, shape[1]))
    known = random.random(shape) < 0.6
    fitted, asked = (
        Ratings.group(*np.nonzero(mask), truth[mask], shape[0]) for mask in (known, ~known)
    )
    found = ips.predicted(data, fitted, asked, np.arange(1.0, 6), ips.Choice(1, 0.01, 0.01), 0)
    assert found == pytest.approx(data.scale.points[asked.levels], abs=0.02)


@pytest.mark.slow
def test_the_sample_undoes_a_planted_bias(ordrec, matrices, no_figures):
    rows = "biases,mf-ips,ordrec,ordrec-corrected"
    words = "--set", "sample=0.1", "--seeds", 2, "--factors", 2, "--workers", 1, "--threads", 1
    printed = ordrec("reproduce", "coat", "--data", "raw", "--models", rows, *words).stdout
    assert all(text in printed for text in ("MSE", "MAE", "OrdRec, corrected", "draws 10%"))
    found = json.loads(Path("out/coat/results.json").read_text())["experiments"]["coat"]
    error = {cell["row"]: cell["metrics"]["mse"]["value"] for cell in found["cells"]}
    assert error["mf-ips"] < 0.9 * error["biases"]
    assert error["ordrec-corrected"] < 0.9 * error["ordrec"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--data", "raw", "--set", "sample=0.01"], "at least 100"),
        (["--data", "raw", "--set", "sample=null"], "needs a random sample"),
        (["--data", "raw", "--folds", 2], "does not go with folds"),
        (["--data", "raw", "--set", "models.svdpp.corrected=true"], "cannot be corrected"),
        (["--data", "raw/coat.csv"], "Give the folder"),
    ],
)
def test_what_cannot_run_is_refused(ordrec, matrices, words, message):
    assert message in ordrec.error("reproduce", "coat", *words)
