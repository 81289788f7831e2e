"""A random sample corrects the probabilities for items that users did not choose."""

import csv
import io
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import ordrec_cli
from ordrec_cli import OrdrecError
from ordrec_cli.models import MODELS

USERS, ITEMS, CHOSEN = 400, 200, 30
QUICK = {"factors": 4, "epochs": 3, "threads": 1}


@cache
def world(bias):
    """Every pair's true distribution, the chosen ratings, and ratings of random pairs."""
    random = np.random.default_rng(0)
    tastes = 0.55 * random.normal(size=(USERS, 2)) @ random.normal(size=(2, ITEMS))
    scores = random.normal(0, 0.6, (USERS, 1)) + random.normal(0, 0.7, ITEMS) + tastes
    truth = np.diff(expit(np.array([-1, 0.3, 1.6, 2.9]) - scores[..., None]), prepend=0, append=1)
    levels = 1 + (random.random((USERS, ITEMS, 1)) > truth.cumsum(axis=2)[..., :-1]).sum(axis=2)
    wishes = 2 * bias * scores + random.normal(0, 0.6, ITEMS) + random.gumbel(size=scores.shape)
    picks = np.argsort(-wishes)[:, :CHOSEN]
    chosen = [(user, item, levels[user, item]) for user in range(USERS) for item in picks[user]]
    users, items = np.divmod(random.permutation(USERS * ITEMS)[:4000], ITEMS)
    return truth, chosen, list(zip(users, items, levels[users, items], strict=True))


@cache
def corrected(bias, size):
    _, chosen, drawn = world(bias)
    return ordrec_cli.fit(chosen, factors=4, sample=drawn[:size], threads=1)


def at_random(bias, size, exposure):
    """The true and the predicted distributions of random pairs that are not in the sample."""
    truth, _, drawn = world(bias)
    users, items, _ = map(np.array, zip(*drawn[1000:], strict=True))
    return truth[users, items], corrected(bias, size).predict_proba(users, items, exposure=exposure)


def divergence(truth, found):
    return np.sum(truth * np.log(truth / found), axis=1).mean()


@pytest.mark.slow
@pytest.mark.parametrize("size", [100, 1000])
def test_a_sample_recovers_the_distribution_of_random_items(size):
    truth, chosen = at_random(1, size, "chosen")
    found = at_random(1, size, None)[1]
    assert chosen[:, 3:].sum(axis=1).mean() > truth[:, 3:].sum(axis=1).mean() + 0.1
    # Two standard errors of a share, in a sample of this size
    assert np.abs(found.mean(axis=0) - truth.mean(axis=0)).max() < 1 / np.sqrt(size)
    assert divergence(truth, found) < 0.75 * divergence(truth, chosen)


def test_the_top_of_a_list_stays_near_the_truth():
    model = corrected(1, 1000)
    lists = model.recommend(leave_out="trained")
    users, items = (lists[side].astype(int) for side in ("user", "item"))
    chosen = model.predict_proba(users, items, exposure="chosen")
    assert np.mean(np.isclose(lists["liked"], chosen[:, 3:].sum(axis=1))) > 0.95
    truth = world(1)[0][users, items].mean(axis=0)
    found = [lists[f"p_{level}"].mean() for level in range(1, 6)]
    np.testing.assert_allclose(found, truth, atol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("size", [100, 1000])
def test_with_no_bias_it_does_no_harm(size):
    truth, chosen = at_random(0, size, "chosen")
    # The sample's own noise costs about half a nat over its size for each weight that it moves.
    assert divergence(truth, at_random(0, size, None)[1]) < divergence(truth, chosen) + 1 / size


@pytest.mark.parametrize("rank", ["best", "expected"])
def test_lists_predictions_and_eval_agree(rank):
    model, rest = corrected(1, 100), world(1)[2][1000:]
    lists = model.recommend([0, 1], candidates=range(0, ITEMS, 7), rank=rank)
    columns = model.predict_columns(lists["user"], lists["item"], at_least=4)
    np.testing.assert_allclose(lists["liked"], columns["at_least_4"])
    if rank == "expected":
        np.testing.assert_allclose(lists["score"], columns["prediction"])
    users, items, levels = zip(*rest, strict=True)
    for exposure in (None, "chosen"):
        errors = model.predict(users, items, exposure=exposure) - levels
        found = model.evaluate(rest, metrics="rmse", exposure=exposure)["rmse"]
        assert found == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_the_sample_is_never_tested_on_or_listed():
    model, drawn = corrected(1, 100), world(1)[2]
    assert model.evaluate(drawn) == model.evaluate(drawn[100:])
    with pytest.raises(OrdrecError, match="own sample"):
        model.evaluate(drawn[:100])
    user, item, _ = drawn[0]
    assert str(item) not in model.recommend(user, top=ITEMS)["item"]


@pytest.mark.parametrize("name", [name for name, kind in MODELS.items() if kind.has_distribution])
@pytest.mark.parametrize("choice", ["popularity", "none"])
def test_a_sample_changes_only_the_answers_for_random_items(name, choice):
    _, chosen, drawn = world(1)
    plain, model = (
        ordrec_cli.fit(chosen, name, choice=choice, sample=sample, **QUICK)
        for sample in (None, drawn[:300])
    )
    pairs = [0, 1, "nobody", 2], [5, "nothing", 7, 9]
    np.testing.assert_equal(
        model.predict_proba(*pairs, exposure="chosen"), plain.predict_proba(*pairs)
    )
    users, items, _ = zip(*drawn[300:600], strict=True)
    assert model.predict(users, items).mean() < plain.predict(users, items).mean() - 0.2


def test_files_updates_and_newcomers_keep_the_correction(tmp_path):
    (model := corrected(1, 100)).save(tmp_path / "model.h5")
    loaded, items = ordrec_cli.load(tmp_path / "model.h5"), range(ITEMS)
    np.testing.assert_equal(loaded.predict(3, items), model.predict(3, items))
    assert len(loaded.trained.sample) == 100
    for later in (loaded.update([("new", 1, 5)]), loaded.fold_in_user({1: 5})):
        gaps = later.predict("new", items, exposure="chosen") - later.predict("new", items)
        assert gaps.mean() > 0.2


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda rows: rows[:99], {}, "at least 100"),
        (lambda rows: [(u, i, 2 * r) for u, i, r in rows], {}, "on the data's scale"),
        (lambda rows: [(u, i, 1 + (r > 3)) for u, i, r in rows], {}, "another scale"),
        (lambda rows: [(u, f"x{i}", r) for u, i, r in rows], {}, "items that the data lacks"),
        (lambda rows: rows, {"model": "svdpp"}, "predicts none"),
    ],
)
def test_a_useless_sample_is_refused_before_training(change, options, cause):
    _, chosen, drawn = world(1)
    with pytest.raises(OrdrecError, match=cause):
        ordrec_cli.fit(chosen, sample=change(drawn[:200]), observe=None, **options)


@pytest.mark.parametrize("width", [2, 3])
def test_a_log_without_levels_is_why_its_sample_is_refused(width):
    _, chosen, drawn = world(1)
    with pytest.raises(OrdrecError, match="this log has no levels"):
        ordrec_cli.fit([row[:2] for row in chosen], sample=[row[:width] for row in drawn[:200]])


@pytest.mark.slow
@pytest.mark.parametrize("converted", [False, True])
def test_a_sample_from_harsher_times_is_not_taken_for_a_bias(converted):
    def dated(rows, days):
        return [
            (user, item, max(level - (day < 500), 1), 1_500_000_000 + 86_400 * day)
            for (user, item, level), day in zip(rows, days, strict=True)
        ]

    _, chosen, drawn = world(0)
    days = np.random.default_rng(0).integers(1000, size=len(chosen))
    data = ordrec_cli.load_ratings(dated(chosen, days), split="random:0.1,0.1")
    sample = dated(drawn[:1000], days[:1000] // 3)
    sample = ordrec_cli.load_ratings(sample) if converted else sample
    model = ordrec_cli.fit(data, factors=4, use="time", choice="none", sample=sample, threads=1)
    users, items, _ = zip(*drawn[1000:], strict=True)
    gaps = model.predict(users, items, exposure="chosen") - model.predict(users, items)
    assert abs(gaps.mean()) < 0.2


@pytest.mark.slow
def test_the_commands(ordrec):
    _, chosen, drawn = world(1)
    for name, rows in (("chosen", chosen), ("sample", drawn[:100]), ("rest", drawn[100:400])):
        lines = ["user,item,rating", *(",".join(map(str, row)) for row in rows)]
        Path(f"{name}.csv").write_text("\n".join(lines))
    train = ("train", "chosen.csv", "--factors", 2, "--epochs", 3)
    ordrec(*train)
    assert "--sample" in ordrec.error("predict", "model.h5", "rest.csv", "--exposure", "random")
    assert "also an input" in ordrec.error(*train, "--sample", "sample.csv", "-o", "sample.csv")
    assert ordrec.json(*train, "--sample", "sample.csv")["sample"] == 100
    means, errors = [], []
    for flags in ((), ("--exposure", "chosen")):
        rows = csv.DictReader(io.StringIO(ordrec("predict", "model.h5", "rest.csv", *flags).stdout))
        means.append(np.mean([float(row["prediction"]) for row in rows]))
        errors.append(ordrec.json("eval", "model.h5", "rest.csv", *flags)["rmse"])
    assert means[0] < means[1] and errors[0] < errors[1]


@pytest.mark.parametrize("levels", [[0.5, 1, 2, 4, 5], ["F", "D", "C", "B", "A"]])
def test_the_chance_of_a_miss_sums_the_levels_beyond_the_margin(levels):
    rows = [(user, item, levels[level - 1]) for user, item, level in world(0)[1]]
    model = ordrec_cli.fit(ordrec_cli.load_ratings(rows, levels=levels), choice="none", **QUICK)
    columns, chances = (
        model.predict_columns(0, range(9), margin=1),
        model.predict_proba(0, range(9)),
    )
    points = dict(zip(levels, levels if levels[0] == 0.5 else range(5), strict=True))
    for guess, miss, row in zip(columns["prediction"], columns["miss"], chances, strict=True):
        far = [abs(point - points.get(guess, guess)) > 1 for point in points.values()]
        assert miss == pytest.approx(row[far].sum())
    with pytest.raises(OrdrecError, match="margin"):
        model.predict_columns(0, 0, margin=-1)
