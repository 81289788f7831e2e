"""How well each measure of confidence foretells a large error: the paper's Tables 6 and 7."""

from ordrec_cli.experiment.results import Cell, Results
from ordrec_cli.report import notes
from ordrec_cli.report.rows import beyond_paper
from ordrec_cli.report.table import TextTable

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
PAPER_MODEL, PAPER_MARGIN = "ordrec", 1  # the only test whose figures the paper gives


def is_papers_model(cell: Cell) -> bool:
    return bool(cell.row == cell.settings["model"] == PAPER_MODEL)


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
    legend = [f"{cell.title} is a model beyond the paper."] * beyond_paper(cell)
    compared = "confidence" in published and is_papers_model(cell)
    compared &= confidence.margin == PAPER_MARGIN
    if compared:
        legend.append(
            f'"Paper" columns are not our results: they were published by {notes.PAPER}, where '
            f"{published['large_error_rate']:.1%} of the errors are large."
        )
    elif "confidence" in published:
        legend.append("No published figure is shown: the paper's are OrdRec's, at a margin of 1.")
    lines = []
    for name, score in confidence.classifiers.items():
        line = [CLASSIFIER_TITLES[name]]
        for column, ours in enumerate((score.log_likelihood, score.auc)):
            line.append(f"{ours:.3f}")
            if compared:
                theirs = published["confidence"][name][column]
                line += [f"{theirs:.3f}", f"{ours - theirs:+.3f}"]
        lines.append(line)
    beside = ["Paper", "Ours - paper"] * compared
    return TextTable(
        f"Foretelling {cell.title}'s large errors on {notes.data_name(results)}",
        ["Classifier", "Log-likelihood", *beside, "AUC", *beside],
        lines,
        above,
        legend,
        f"{results.name} confidence {cell.row}",
    )
