"""An experiment's figures, as SVG. Importing this module imports matplotlib, which is slow."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ordrec_cli.evaluation.confidence import TRADITIONAL
from ordrec_cli.evaluation.metrics import metric_title
from ordrec_cli.experiment.results import Cell, Results
from ordrec_cli.report import notes
from ordrec_cli.report.confidence_table import CLASSIFIER_TITLES
from ordrec_cli.report.rows import rows_of
from ordrec_cli.report.table import one_line

STYLE = {
    "text.parse_math": False,  # a user's $ is a dollar sign
    "svg.fonttype": "none",  # the browser draws the text, and has more scripts than matplotlib
    "svg.hashsalt": "ordrec",  # the same results give the same file
    "font.size": 9,
    "axes.titlesize": 9,
    "figure.titlesize": 10,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
PANELS_ACROSS = 3
MAX_LEVEL_LABELS = 21
DASHES = ("-", "--", ":", "-.")


@dataclass(frozen=True)
class Drawing:
    title: str
    caption: str
    svg: str


def drawings(results: Results) -> list[Drawing]:
    # Starting from the default style keeps a user's matplotlibrc, such as usetex, out of it.
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        warnings.filterwarnings("ignore", "Matplotlib currently does not support")
        return [
            _histogram(results),
            *_learning_curves(results),
            *_reliability(results),
            *(_roc(results, c) for c in results.cells if c.confidence and c.confidence.classifiers),
        ]


def _histogram(results: Results) -> Drawing:
    data = results.statistics
    figure = Figure((6, 3.4), layout="constrained")
    axes = figure.subplots()
    shares = np.array(data.level_counts) / max(sum(data.level_counts), 1)
    axes.bar(range(len(shares)), shares)
    ticks = range(0, len(shares), math.ceil(len(shares) / MAX_LEVEL_LABELS))
    levels = [data.levels[tick] for tick in ticks]
    labels = [_short(level, 24) if isinstance(level, str) else f"{level:g}" for level in levels]
    axes.set_xticks(ticks, labels)
    if max(map(len, labels)) * len(labels) > 65:  # characters that fit side by side
        axes.set_xticks(ticks, labels, rotation=40, ha="right")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="Level", ylabel="Share of ratings")
    title = f"Figure 1. Rating levels in {notes.data_name(results)}"
    return _finished(figure, title, "The share of each level in the train split.")


def _learning_curves(results: Results) -> Iterator[Drawing]:
    rows = [row for row in rows_of(results) if any(cell.curve for cell in row.runs)]
    if not rows:
        return
    figure, panels = _panels(len(rows))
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
        axes.set(title=_short(row.name), xlabel="Epoch", ylabel=f"Validation {name}")
        axes.legend()
    yield _finished(
        figure,
        f"Learning curves on {notes.data_name(results)}",
        "Fitted on the train split and scored on validation. A dot marks the chosen epoch.",
    )


def _reliability(results: Results) -> Iterator[Drawing]:
    rows = [row for row in rows_of(results) if any(cell.reliability for cell in row.runs)]
    if not rows:
        return
    figure, panels = _panels(len(rows))
    for row, axes in zip(rows, panels, strict=True):
        _diagonal(axes)
        for cell in row.runs:
            if cell.reliability:
                forecasts, observed, _ = zip(*cell.reliability, strict=True)
                axes.plot(forecasts, observed, marker=".", **_style_of(results, cell))
        axes.set(title=_short(row.name), xlabel="Forecast P(rating ≤ r)", ylabel="Observed share")
        axes.legend()
    yield _finished(
        figure,
        f"Reliability on {notes.data_name(results)}",
        "Test forecasts for every level r but the highest, in bins. A calibrated model follows the "
        "diagonal.",
    )


def _roc(results: Results, cell: Cell) -> Drawing:
    assert cell.confidence
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    _diagonal(axes)
    for name, score in cell.confidence.classifiers.items():
        if name != "constant":  # that is the diagonal
            rates = score.true_positive_rates
            axes.plot(
                np.linspace(0, 1, len(rates)),
                rates,
                linestyle="--" if name in (*TRADITIONAL, "all_traditional") else "-",
                linewidth=1.2,
                label=f"{CLASSIFIER_TITLES[name]} ({score.auc:.3f})",
            )
    axes.set(xlabel="False positive rate", ylabel="True positive rate")
    figure.legend(loc="outside right center", title="Classifier (AUC)")
    return _finished(
        figure,
        f"ROC curves for {cell.title}'s large errors on {notes.data_name(results)}",
        f"f = {cell.settings['factors']}, margin {cell.confidence.margin:g}. Dashed classifiers "
        "do not use the predicted distribution. The diagonal is the constant one.",
    )


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    across = min(count, PANELS_ACROSS)
    down = math.ceil(count / across)
    figure = Figure((max(3.3 * across, 4.5), 2.8 * down + 0.4), layout="constrained")
    return figure, [figure.add_subplot(down, across, place + 1) for place in range(count)]


def _style_of(results: Results, cell: Cell) -> dict[str, Any]:
    """A number of factors looks the same in every panel."""
    size, columns = cell.settings["factors"], results.experiment.factors
    if size not in columns:
        return {"label": f"f = {size}", "color": "0.3"}
    place = columns.index(size)
    return {"label": f"f = {size}", "color": f"C{place}", "linestyle": DASHES[place % len(DASHES)]}


def _diagonal(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], color="0.75", linewidth=0.8)
    axes.set(xlim=(0, 1), ylim=(0, 1))


def _short(text: str, width: int = 30) -> str:
    text = one_line(text)
    return text if len(text) <= width else text[: width - 1] + "…"


def _finished(figure: Figure, title: str, caption: str) -> Drawing:
    # The title is part of the picture, so that a copy of it still says SIMULATED.
    figure.suptitle(textwrap.fill(one_line(title), int(11 * figure.get_figwidth())))
    svg = io.StringIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return Drawing(title, caption, svg.getvalue())
