"""What a reader must be told beside an experiment's tables and figures."""

from collections.abc import Callable, Collection

from ordrec_cli.experiment.results import Results
from ordrec_cli.report.rows import (
    BEYOND_MARK,
    OUTSIDE_MARK,
    RANKER_KINDS,
    RATING_KINDS,
    beyond_paper,
    rows_of,
)
from ordrec_cli.report.table import NOT_RUN

PAPER = "Koren and Sill (RecSys 2011)"


def data_name(results: Results) -> str:
    return results.statistics.origin.labelled(results.experiment.title)


def caveats(results: Results) -> list[str]:
    return list(results.statistics.origin.caveats)


def is_tuned(results: Results) -> bool:
    return (results.experiment.tuned and not _splits_anew(results)) or bool(results.searches)


def _splits_anew(results: Results) -> bool:
    return results.folds > 1 or bool(results.experiment.windows)


def _rankers_with_settings(results: Results) -> bool:
    return any(cell.kind == "ranker" and len(cell.settings) > 1 for cell in results.cells)


def untuned_mark(results: Results) -> str:
    tunable = rows_of(results, ["model"]) or _rankers_with_settings(results)
    return " (untuned)" if tunable and not is_tuned(results) else ""


def subject(results: Results) -> str:
    """What the title of a table of test figures ends with."""
    return data_name(results) + untuned_mark(results)


def protocol(results: Results, all_folds: bool = True) -> list[str]:
    splits = {"train": "the train split", "train+validation": "the train and validation splits"}
    sentences = first_fold(results)
    if (windows := results.experiment.windows) and all_folds:
        periods = f"{windows} successive periods are" if windows > 1 else "period is"
        sentences = [
            f"The last {periods} tested, and nothing is learned from a period or what follows it "
            "before its test. Any split that the data came with is set aside."
        ]
    elif sentences and all_folds:
        sentences = [
            f"{results.folds}-fold cross-validation tests every rating once. The folds are random, "
            "and any split that the data came with is set aside."
        ]
    if share := results.experiment.sample:
        sentences.append(
            f"Each seed draws {100 * share:g}% of the test ratings as a sample, on which no row is "
            "tested. Only corrected rows and MF-IPS learn from it."
        )
    if not rows_of(results, ["model", *RANKER_KINDS]):
        return sentences
    # How another tool's model was fitted is not known.
    outside = all_folds and rows_of(results, ["outside", "lists"])
    fitted = "Our models were fitted" if outside else "Fitted"
    sentences.append(f"{fitted} on {splits[results.experiment.fit_on]}.")
    if results.experiment.held_out_pairs or any(
        cell.settings.get("held_out_pairs") for cell in results.cells
    ):
        sentences.append("The pairs (never the ratings) of validation and test count in R(u).")
    if untuned_mark(results):
        what = "Settings" if _rankers_with_settings(results) else "Rates and penalties"
        sentences.append(f"{what} are untuned: --tune searches for better ones.")
        if results.experiment.tuned:
            sentences.append("The config's own were tuned on ratings that these folds test.")
    return [" ".join(sentences)]


def preface(results: Results, all_folds: bool = True) -> list[str]:
    """What stands above a table of test figures."""
    return [*caveats(results), *protocol(results, all_folds)]


def first_fold(results: Results) -> list[str]:
    noun = "windows" if results.experiment.windows else "folds"
    return [f"This is from the first of the {results.folds} {noun}."] * (results.folds > 1)


def why_not_published(results: Results) -> list[str]:
    if results.published is not None or not results.differences:
        return []
    reasons = "; ".join(results.differences)
    return [f"No published figure is shown, since this run differs from the paper's: {reasons}."]


def row_legend(
    results: Results, by_column: bool = True, kinds: Collection[str] = RATING_KINDS
) -> list[str]:
    """The marks on rows. `by_column` is for tables with a column for each number of factors."""
    legend, cells = [], [cell for cell in results.cells if cell.kind in kinds]
    if rows_of(results) and any(row.fixed for row in rows_of(results, kinds)):
        if not by_column and len(results.experiment.factors) == 1:
            legend.append("The rows are compared with each other, whatever their f.")
        elif not by_column:
            legend.append(
                "A model of fixed size is listed once, and compared with the others at "
                f"f = {results.experiment.factors[0]}, or at its own f if they ran there."
            )
        elif len(results.experiment.factors) > 1:
            legend.append(
                "A model with a fixed f ran at that size only, and is compared at every f."
            )
    if any(map(beyond_paper, cells)):
        legend.append(f"{BEYOND_MARK} marks a model beyond the paper.")
    if any(cell.kind == "outside" for cell in cells):
        legend.append(f"{OUTSIDE_MARK} marks another tool's predictions, which ordrec only scored.")
    if any(cell.kind == "lists" for cell in cells):
        legend.append(f"{OUTSIDE_MARK} marks another tool's lists, which ordrec only scored.")
    titles_by_problem: dict[str, dict[str, None]] = {}
    for cell in cells:
        if cell.problem:
            titles_by_problem.setdefault(cell.problem, {})[cell.title] = None
    return legend + [
        f"{NOT_RUN} ({', '.join(titles)}): {problem}"
        for problem, titles in titles_by_problem.items()
    ]


def said_once(results: list[Results], say: Callable[[Results], list[str]]) -> list[str]:
    """What holds for every data set, and then what holds for some, under their names."""
    said = list(map(say, results))
    common = [text for text in said[0] if all(text in texts for texts in said)]
    return common + [
        f"{data_name(one)}: {text}"
        for one, texts in zip(results, said, strict=True)
        for text in texts
        if text not in common
    ]
