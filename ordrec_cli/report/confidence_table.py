"""How well each measure of confidence foretells a large error: the paper's Tables 6 and 7."""

from ordrec_cli.evaluation.confidence import MISS
from ordrec_cli.experiment.results import Cell, Estimate, Results
from ordrec_cli.report import notes
from ordrec_cli.report.estimates import p_text, with_mark
from ordrec_cli.report.rows import BEYOND_MARK, beyond_paper
from ordrec_cli.report.table import NOT_APPLICABLE, TextTable

METRIC_TITLES = {"log_likelihood": "Log-likelihood", "auc": "AUC"}  # in the paper's order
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
    MISS: "Probability of a miss",
}
PAPER_MODEL, PAPER_MARGIN = "ordrec", 1  # the only test whose figures the paper gives


def is_papers_model(cell: Cell) -> bool:
    return bool(cell.row == cell.settings["model"] == PAPER_MODEL)


def published_score(results: Results, cell: Cell, classifier: str, metric: str) -> float | None:
    if not (is_papers_model(cell) and cell.confidence and cell.confidence.margin == PAPER_MARGIN):
        return None
    figures = (results.published or {}).get("confidence", {}).get(classifier)
    return float(figures[list(METRIC_TITLES).index(metric)]) if figures else None


def confidence_table(results: Results, cell: Cell) -> TextTable:
    confidence, published = cell.confidence, results.published or {}
    assert confidence
    margin = f"{confidence.margin:g} level{'s' * (confidence.margin != 1)}"
    above = [
        *notes.preface(results, all_folds=False),
        f"f = {cell.settings['factors']}. An error is large when it is over {margin}; "
        f"{confidence.large_error_rate:.1%} are.",
        *notes.why_not_published(results),
    ]
    if not confidence.classifiers:
        above.append(
            "The errors were all large or all small, in the test split or one part of it, so no "
            "classifier was fitted. Try another confidence.margin."
        )
    legend = []
    if confidence.classifiers:
        at_floor = any(e.p_at_floor for row in confidence.estimates.values() for e in row.values())
        legend += [
            f"{confidence.resampled} The fitted classifiers are held fixed.",
            "p is from the paired test against the best row, adjusted for all pairs of rows."
            + " A < marks the smallest p that this many resamples can give." * at_floor,
            f"{BEYOND_MARK} marks a measure beyond the paper: the predicted probability of a large "
            "error. It is not among the eight features.",
        ]
    legend += [f"{cell.title} is a model beyond the paper."] * beyond_paper(cell)
    compared = published_score(results, cell, "constant", "auc") is not None
    if compared:
        legend.append(
            f'"Paper" columns are not our results: they were published by {notes.PAPER}, where '
            f"{published['large_error_rate']:.1%} of the errors are large."
        )
    elif "confidence" in published:
        legend.append("No published figure is shown: the paper's are OrdRec's, at a margin of 1.")
    lines = []
    for name, estimates in confidence.estimates.items():
        line = [CLASSIFIER_TITLES[name] + f" {BEYOND_MARK}" * (name == MISS)]
        for metric in METRIC_TITLES:
            ours, theirs = estimates[metric], published_score(results, cell, name, metric)
            line += _figures(ours)
            if theirs is not None:
                line += [f"{theirs:.3f}", f"{ours.value - theirs:+.3f}"]
            elif compared:
                line += [NOT_APPLICABLE] * 2
        lines.append(line)
    beside = ["95% interval", "p", *["Paper", "Ours - paper"] * compared]
    return TextTable(
        f"Foretelling {cell.title}'s large errors on {notes.data_name(results)}",
        ["Classifier", *(text for title in METRIC_TITLES.values() for text in (title, *beside))],
        lines,
        above,
        legend,
        f"{results.name} confidence {cell.row}",
        compared="by each metric",
    )


def _figures(estimate: Estimate) -> list[str]:
    # A dash between the ends would run into a log-likelihood's minus sign.
    ends = NOT_APPLICABLE if estimate.low is None else f"{estimate.low:.3f} to {estimate.high:.3f}"
    return [
        with_mark(f"{estimate.value:.3f}", estimate),
        ends,
        with_mark(p_text(estimate), estimate),
    ]
