"""The paper's tables, from an experiment's results."""

from ordrec_cli.experiment.results import Cell, Results
from ordrec_cli.metrics import METRICS, metric_title
from ordrec_cli.report.table import Best, Table, figure

CLASSIFIER_TITLES = {
    "constant": "Constant",
    "user_support": "User support",
    "user_stdev": "Stdev of the user's ratings",
    "item_support": "Item support",
    "item_stdev": "Stdev of the item's ratings",
    "all_traditional": "The four above",
    "stdev": "Predicted stdev",
    "max_probability": "Largest probability",
    "entropy": "Entropy",
    "gini": "Gini impurity",
    "all": "All eight features",
}


def tables(results: Results) -> list[Table]:
    confident = [cell for cell in results.cells if cell.confidence]
    return [
        _statistics(results),
        _accuracy(results),
        _timing(results),
        *(_confidence(results, cell) for cell in confident),
    ]


def _by_model(results: Results) -> dict[str, list[Cell]]:
    rows: dict[str, list[Cell]] = {}
    for cell in results.cells:
        rows.setdefault(cell.title, []).append(cell)
    return rows


def _statistics(results: Results) -> Table:
    data = results.statistics
    counts = [data.users, data.items, *data.ratings.values(), data.ordered_test_pairs]
    return Table(
        "Table 1. The data",
        ["Data set", "Users", "Items", "Train", "Validation", "Test", "Ordered test pairs"],
        [[results.experiment.title, *(f"{count:,}" for count in counts)]],
        [results.experiment.data.credit],
    )


def _accuracy(results: Results) -> Table:
    columns = [(name, f) for name in ("rmse", "fcp") for f in results.experiment.factors]
    rows = [[title] for title in _by_model(results)]
    for name, factors in columns:
        values = [cell.metrics[name] for cell in results.cells if cell.factors == factors]
        best = min(
            (v for v in values if v is not None), key=METRICS[name].loss, default=float("nan")
        )
        for row, value in zip(rows, values, strict=True):
            row.append(Best(figure(name, value)) if value == best else figure(name, value))
    headers = [f"{metric_title(name, results.statistics.numeric)} f={f}" for name, f in columns]
    return Table(f"Table 2. Test accuracy on {results.experiment.title}", ["Model", *headers], rows)


def _timing(results: Results) -> Table:
    factors = results.experiment.factors
    return Table(
        f"Table 5. Training on {results.experiment.title}, {results.threads} threads",
        ["Model", *(f"Epochs f={f}" for f in factors), *(f"s/epoch f={f}" for f in factors)],
        [
            [
                title,
                *(str(cell.history.epochs) for cell in cells),
                *(f"{cell.history.seconds_per_epoch:.4f}" for cell in cells),
            ]
            for title, cells in _by_model(results).items()
        ],
    )


def _confidence(results: Results, cell: Cell) -> Table:
    assert cell.confidence
    return Table(
        f"Table 6. Foretelling {cell.title}'s large errors on {results.experiment.title}",
        ["Classifier", "Log-likelihood", "AUC"],
        [
            [CLASSIFIER_TITLES[name], f"{score.log_likelihood:.3f}", f"{score.auc:.3f}"]
            for name, score in cell.confidence.classifiers.items()
        ],
        [
            f"f = {cell.factors}. An error is large when it is over {cell.confidence.margin:g} "
            f"level(s); {cell.confidence.large_error_rate:.1%} are."
        ],
    )
