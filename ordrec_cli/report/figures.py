"""An experiment's figures. Importing this module imports matplotlib, which is slow."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ordrec_cli.evaluation.confidence import KEPT_SHARES, MISS, TRADITIONAL
from ordrec_cli.evaluation.metrics import metric_title
from ordrec_cli.experiment.results import Cell, Results
from ordrec_cli.report import canvas, notes
from ordrec_cli.report.canvas import finished, short
from ordrec_cli.report.confidence_table import CLASSIFIER_TITLES
from ordrec_cli.report.drawing import Drawing
from ordrec_cli.report.rows import rows_of

DASHES = ("-", "--", ":", "-.")
WITHOUT_DISTRIBUTION = (*TRADITIONAL, "all_traditional")


def drawings(results: Results) -> list[Drawing]:
    names = [results.experiment.title, *(cell.title for cell in results.cells)]
    assessed = [cell for cell in results.cells if cell.confidence and cell.confidence.classifiers]
    with canvas.styled("".join(map(str, [*names, *results.statistics.levels]))):
        return [
            *([_histogram(results)] if len(results.statistics.levels) > 1 else []),
            *_learning_curves(results),
            *_reliability(results),
            *_scales(results),
            *(draw(results, cell) for cell in assessed for draw in (_roc, _kept_error)),
        ]


def _histogram(results: Results) -> Drawing:
    data = results.statistics
    figure = Figure((4.7, 2.6), layout="constrained")
    axes = figure.subplots()
    shares = np.array(data.level_counts) / max(sum(data.level_counts), 1)
    axes.bar(range(len(shares)), shares)
    ticks, labels = _level_ticks(results, 21)
    axes.set_xticks(ticks, labels)
    if max(map(len, labels)) * len(labels) > 50:  # characters that fit side by side
        axes.set_xticks(ticks, labels, rotation=40, ha="right")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="Level", ylabel="Share of ratings")
    title = f"Rating levels in {notes.data_name(results)}"
    drawn = finished(
        figure, results, "levels", title, "The share of each level in the train split."
    )
    return replace(drawn, number=1 if results.study is None else None)


def _learning_curves(results: Results) -> Iterator[Drawing]:
    rows = [row for row in rows_of(results) if any(cell.curve for cell in row.runs)]
    if not rows:
        return
    figure, panels = canvas.panels(len(rows))
    first_with_metric: dict[str, Axes] = {}
    for row, axes in zip(rows, panels, strict=True):
        for cell in row.runs:
            if cell.curve:
                epochs, style = range(1, len(cell.curve) + 1), _style_of(results, cell)
                chosen = [cell.epochs - 1] if 0 < cell.epochs <= len(cell.curve) else []
                axes.plot(epochs, cell.curve, marker="o", markersize=5, markevery=chosen, **style)
                metric = cell.curve_metric
        if first_with_metric.setdefault(metric, axes) is not axes:
            axes.sharey(first_with_metric[metric])
            axes.autoscale(axis="y")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        name = metric_title(metric, results.statistics.numeric)
        axes.set(title=short(row.name), xlabel="Epoch", ylabel=f"Validation {name}")
        axes.legend()
    yield finished(
        figure,
        results,
        "learning curves",
        f"Learning curves on {notes.data_name(results)}",
        "Fitted on the train split and scored on validation. A dot marks the chosen epoch.",
    )


def _reliability(results: Results) -> Iterator[Drawing]:
    rows = [row for row in rows_of(results) if any(cell.reliability for cell in row.runs)]
    if not rows:
        return
    figure, panels = canvas.panels(len(rows))
    for row, axes in zip(rows, panels, strict=True):
        _diagonal(axes)
        for cell in row.runs:
            if cell.reliability:
                forecasts, observed, _ = zip(*cell.reliability, strict=True)
                axes.plot(forecasts, observed, marker=".", **_style_of(results, cell))
        axes.set(title=short(row.name), xlabel="Forecast P(rating ≤ r)", ylabel="Observed share")
        axes.legend()
    yield finished(
        figure,
        results,
        "reliability",
        f"Reliability on {notes.data_name(results)}",
        "Test forecasts for every level r but the highest, in bins. A calibrated model follows the "
        "diagonal.",
    )


def _scales(results: Results) -> Iterator[Drawing]:
    """Each user is a line, coloured by the level between whose thresholds a score falls."""
    firsts = [next((cell for cell in row.runs if cell.scales), None) for row in rows_of(results)]
    if not (cells := [cell for cell in firsts if cell]):
        return
    figure, panels = canvas.panels(len(cells), height=3)
    figure.set_figwidth(canvas.FULL_WIDTH if len(cells) > 1 else 4.7)
    count = len(results.statistics.levels)
    colours = ScalarMappable(Normalize(-0.5, count - 0.5), colormaps["viridis"].resampled(count))
    for cell, axes in zip(cells, panels, strict=True):
        thresholds = np.array(sorted((one.thresholds for one in cell.scales), key=np.median))
        low, high = np.quantile(thresholds[:, 0], 0.05), np.quantile(thresholds[:, -1], 0.95)
        margin = (high - low) / 8 or 1
        left, right = low - margin, high + margin
        lines = np.arange(len(thresholds) + 1)
        starts = np.insert(np.vstack([thresholds, thresholds[-1]]), 0, left, axis=1)
        for level, colour in enumerate(colours.to_rgba(np.arange(count))):
            # Each level is painted over the lower ones, which leaves no seam between them.
            start = starts[:, level].clip(left, right)
            axes.fill_betweenx(lines, start, right, step="post", color=colour, linewidth=0)
        axes.set(xlim=(left, right), ylim=(0, len(thresholds)), yticks=[])
        axes.set_xlabel("Item's score (0 is average)")
        axes.set_title(short(f"{cell.title}, f = {cell.settings['factors']}"))
        axes.set_ylabel(f"{len(thresholds):,} users, generous to strict")
    bar = figure.colorbar(colours, ax=panels, label="Level")
    ticks, labels = _level_ticks(results, 11)
    bar.set_ticks(ticks, labels=labels)
    yield finished(
        figure,
        results,
        "scales",
        f"How users' scales differ on {notes.data_name(results)}",
        "Each line is one user of a sample, and changes colour at that user's thresholds. A "
        "shifted line is a generous or a strict user, and a wide band is a level that they favour.",
    )


def _level_ticks(results: Results, most: int) -> tuple[range, list[str]]:
    levels = results.statistics.levels
    ticks = range(0, len(levels), math.ceil(len(levels) / most))
    shown = [levels[tick] for tick in ticks]
    return ticks, [short(level) if isinstance(level, str) else f"{level:g}" for level in shown]


def _roc(results: Results, cell: Cell) -> Drawing:
    assert cell.confidence
    figure = Figure((canvas.FULL_WIDTH, 3.6), layout="constrained")
    axes = figure.subplots()
    _diagonal(axes)
    for name, score in cell.confidence.classifiers.items():
        if name != "constant":  # that is the diagonal
            rates = score.true_positive_rates
            axes.plot(
                np.linspace(0, 1, len(rates)),
                rates,
                linestyle="--" if name in WITHOUT_DISTRIBUTION else "-",
                color="black" if name == MISS else None,  # the ten colours are taken
                linewidth=1.2,
                label=f"{CLASSIFIER_TITLES[name]} ({score.auc:.3f})",
            )
    axes.set(xlabel="False positive rate", ylabel="True positive rate")
    figure.legend(loc="outside right center", title="Classifier (AUC)")
    return finished(
        figure,
        results,
        f"roc {cell.row}",
        f"ROC curves for {cell.title}'s large errors on {notes.data_name(results)}",
        f"f = {cell.settings['factors']}, margin {cell.confidence.margin:g}. Dashed classifiers "
        "do not use the predicted distribution. The diagonal is the constant one.",
    )


def _kept_error(results: Results, cell: Cell) -> Drawing:
    assert cell.confidence
    scores = cell.confidence.classifiers
    traditional = max(WITHOUT_DISTRIBUTION, key=lambda name: scores[name].auc)
    titles = CLASSIFIER_TITLES | {"all_traditional": "Users' and items' support and stdev"}
    figure = Figure((4.7, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.axhline(scores[MISS].kept_rmse[-1], color="0.75", linewidth=0.8)
    for name, dashes in ((MISS, "-"), ("stdev", "-."), (traditional, "--")):
        axes.plot(KEPT_SHARES, scores[name].kept_rmse, linestyle=dashes, label=titles[name])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlim=(0, 1), xlabel="Share of predictions kept, most confident first")
    axes.set_ylabel(metric_title("rmse", results.statistics.numeric))
    axes.legend()
    return finished(
        figure,
        results,
        f"kept error {cell.row}",
        f"Error of {cell.title}'s most confident predictions on {notes.data_name(results)}",
        f"f = {cell.settings['factors']}, margin {cell.confidence.margin:g}, on the test ratings "
        "that the classifiers did not learn from. The dashed line has the best AUC without the "
        "predicted distribution. The grey line is the error of all these predictions.",
    )


def _style_of(results: Results, cell: Cell) -> dict[str, Any]:
    """A number of factors looks the same in every panel."""
    size, columns = cell.settings["factors"], results.experiment.factors
    if size not in columns:
        return {"label": f"f = {size}", "color": "0.3"}
    index = columns.index(size)
    return {"label": f"f = {size}", "color": f"C{index}", "linestyle": DASHES[index % len(DASHES)]}


def _diagonal(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], color="0.75", linewidth=0.8)
    axes.set(xlim=(0, 1), ylim=(0, 1))
