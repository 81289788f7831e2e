"""Results written out in full, for the tests of reports: nothing trains."""

from dataclasses import replace

from ordrec_cli.data.dataset import Origin
from ordrec_cli.evaluation.confidence import CLASSIFIERS, KEPT_SHARES, MISS, ClassifierScore
from ordrec_cli.evaluation.summary import Statistics
from ordrec_cli.experiment.config import DataConfig, Experiment
from ordrec_cli.experiment.results import (
    Cell,
    ConfidenceTest,
    Estimate,
    ListUsers,
    Results,
    Search,
    Slice,
    Trial,
    UserScale,
)
from ordrec_cli.models import resolve_settings

NASTY = r"=1+1 <b>&</b> $x_^$ 5% #{\bye} ~|*a* [b] `c` -- é★映"
SEARCH = Search(
    resolve_settings({"item_bias": {"rate": 0.02, "penalty": 0.004}, "epochs": 7}).model_dump(),
    "rmse",
    0.9,
    [
        Trial(0, "", None, None, "finished", 0.95, 5, chosen=True),
        Trial(1, "item_bias", 0.01, 0.004, "finished", 0.94, 6),
        Trial(1, "item_bias", 0.01, 0.04, "stopped early", 0.99, 2),
        Trial(1, "item_bias", 0.02, 0.004, "finished", 0.9, 7, chosen=True),
        Trial(1, "item_bias", 0.02, 0.04, "finished", 0.91, 7),
        Trial(1, "item_bias", 5.0, 0.004, "diverged", None, 0),
    ],
    6,
    "it reached max_trials = 6",
    None,
)


def estimate(value, p_value=None, stdev=None):
    return Estimate(value, value - 0.01, value + 0.01, stdev, p_value is None, p_value)


CONFIDENCE = ConfidenceTest(
    1,
    0.25,
    dict.fromkeys(CLASSIFIERS, ClassifierScore(-0.5, 0.7, [0, 0.8, 1], KEPT_SHARES.tolist())),
    {
        name: {"log_likelihood": estimate(-0.5, p_value), "auc": estimate(0.7, p_value)}
        for name, p_value in (dict.fromkeys(CLASSIFIERS, 0.01) | {"all": 0.3, MISS: None}).items()
    },
    "Users were resampled.",
)


def cell(row, title, factors, rmse, fcp, **changes):
    made = Cell(
        row,
        title,
        factors,
        {"model": row, "factors": factors},
        metrics={"rmse": rmse, "fcp": fcp},
        epochs=2,
        seconds_per_epoch=0.25,
        curve_metric="rmse",
        curve=[1.0, 0.9, 0.95],
    )
    return replace(made, **changes)


def make_results(origin=None, **experiment):
    fixed = {"settings": {"model": "svdpp", "factors": 0}}
    bins = {"reliability": [(0.1, 0.12, 30), (0.8, 0.75, 50)]}
    cells = [
        cell("biases", "Biases only", 50, estimate(0.98, 0.002), estimate(0.6, 0.002), **fixed),
        cell("biases", "Biases only", 100, estimate(0.98, 0.002), estimate(0.6, 0.002), **fixed),
        cell("svdpp", "SVD++", 50, estimate(0.9, 0.05), estimate(0.75)),
        cell("svdpp", "SVD++", 100, estimate(0.91, 0.049), estimate(0.73, 0.01)),
        cell("ordrec", "OrdRec", 50, estimate(0.89), estimate(0.74, 0.3), confidence=CONFIDENCE),
        cell("ordrec", "OrdRec", 100, estimate(0.88), estimate(0.76), **bins),
    ]
    ratings = {"train": 7000, "validation": 1000, "test": 2000}
    levels, counts = [1.0, 2.0, 3.0], [1000, 2000, 4000]
    statistics = Statistics(
        1200, 300, levels, ratings, 4567, counts, True, "ab", origin or Origin()
    )
    config = Experiment(**{"title": "Films", "factors": (50, 100), **experiment})
    name = config.paper or "films"
    manifest, resampled = {"data_fingerprint": "ab"}, "Users were resampled."
    return Results(name, config, statistics, cells, {}, 1, 2, None, [], manifest, 1, resampled)


def changed(results, row, **changes):
    cells = [replace(one, **changes) if one.row == row else one for one in results.cells]
    return replace(results, cells=cells)


def study_results(name, title, origin=None):
    """One data set of a study, with folds, slices, lists, scales and every kind of row."""
    results = make_results(origin, title=title)
    floor = replace(estimate(0.99, 0.003), p_at_floor=True)
    outside = Cell("svd", "Their SVD", 0, {}, metrics={"rmse": floor}, kind="outside")
    listed = {"ndcg@10": estimate(0.1, 0.01)}
    popular = Cell("popularity", "Popularity", 0, {}, metrics=listed, kind="popularity")
    others = [replace(one, factors=factors) for one in (outside, popular) for factors in (50, 100)]
    cells = list(map(_sliced, [*results.cells, *others]))
    scales = [UserScale(20, [user / 10 - 1, user / 7]) for user in range(12)]
    for place in (4, 5):  # OrdRec's
        metrics = cells[place].metrics | {"ndcg@10": estimate(0.2)}
        cells[place] = replace(cells[place], metrics=metrics, scales=scales)
    results = replace(results, lists=ListUsers("3", 1200, 1100))
    return replace(results, name=name, cells=cells, folds=5, resampled=RESAMPLED, study="Mine")


RESAMPLED = "Users were resampled with their ratings in all 5 folds."


def _sliced(cell):
    if cell.kind == "popularity":
        return cell
    cold = estimate(1.1, {"biases": None, "svdpp": 0.4}.get(cell.row, 0.01))
    slices = [
        Slice("user-support", "0 (new)", 0, {}),
        Slice("user-support", "1-4 (cold)", 150, {"rmse": cold}),
        Slice("user-support", "5-19 (warm)", 9850, cell.metrics),
    ]
    return replace(cell, slices=slices)


def awkward_study():
    """Two data sets whose names clash as labels, with text and tables that strain a page."""
    first = study_results("映画", NASTY, Origin(simulated=True))
    credit = DataConfig(credit="https://films.example/" + "long_address" * 12)
    first = replace(first, experiment=first.experiment.model_copy(update={"data": credit}))
    first = changed(first, "ordrec", title="A model with a very long name indeed, " * 3)
    first = replace(changed(first, "svdpp", title="Модель 模型"), searches={"ordrec": SEARCH})
    labels = [NASTY, "x" * 150, "映画" * 20, *map(str, range(40))]
    slices = [Slice(NASTY, label, 5, {"rmse": estimate(1, 0.5)}) for label in labels]
    return [changed(first, "svd", slices=slices), study_results("音楽", "Müsik")]
