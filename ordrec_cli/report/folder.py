"""Writing every format of a report into one folder."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ordrec_cli.errors import OrdrecError, option, printable
from ordrec_cli.experiment.results import Results
from ordrec_cli.report import latex, notes, records
from ordrec_cli.report.labels import labelled
from ordrec_cli.report.markdown import as_markdown
from ordrec_cli.report.page import as_html
from ordrec_cli.report.paper_tables import tables
from ordrec_cli.report.search_tables import summary_tables
from ordrec_cli.system import files

LISTING = "results.json"  # it tells which files the report has
# How each file begins, or what it holds near its start, if a report wrote it
_SIGNS = {
    "tables.md": r"\A# .*\n\nMade by:\n\n```",
    "tables.tex": r"\A% To \\input\. It needs, in the preamble:",
    "figures.tex": r"\A% To \\input\. It needs, in the preamble:",
    "results.csv": r"\Aexperiment,data,simulated,row,title,model,",
    "slices.csv": r"\Aexperiment,data,simulated,row,title,factors,",
    "confidence.csv": r"\Aexperiment,data,simulated,row,classifier,",
    "trials.csv": r"\Adata,simulated,row,metric,",
    "results.json": r'\A\{\n "command": ".*",\n "experiments": \{',
    "manifest.json": r'\A\{\n "command": ".*",\n "experiments": \{',
    "report.html": r"\.figures \.aside th \{",
}
FILE_NAMES = tuple(_SIGNS)


def check_report(folder: Path, sliced: bool, searched: bool, inputs: Sequence[Path] = ()) -> None:
    """Refuse, before the work, a folder in which a report would replace someone else's file."""
    for name in FILE_NAMES:
        files.check_output(folder / name, inputs)
    needed = {"slices.csv": sliced, "trials.csv": searched}
    _check_own(folder, (name for name in FILE_NAMES if needed.get(name, True)), _own_files(folder))


def write_report(results: list[Results], folder: Path, command: str) -> list[Path]:
    """Return the files written. `command` is the command line that made the results."""
    from ordrec_cli.report.figures import drawings  # matplotlib is slow to import

    # A file name that is not UTF-8 reaches the command line as characters that cannot be written.
    command = printable(command.encode(errors="replace").decode())
    results = [replace(one, manifest=records.publishable(one.manifest)) for one in results]
    names, study = ", ".join(map(notes.data_name, results)), results[0].study
    title = f"{study}: {names}" if study else f"Results on {names}"
    all_tables = tables(results) + [table for one in results for table in summary_tables(one)]
    drawn = list(map(drawings, results))
    figures = [drawing for each in drawn for drawing in each]
    pdfs = {latex.figure_file(label): one.pdf for label, one in labelled(figures).items()}
    # Make every text first, so that a failure never leaves a mixture of two reports.
    texts = {
        LISTING: records.results_json(results, command),
        "tables.md": as_markdown(all_tables, title, command),
        "tables.tex": latex.tables_as_latex(all_tables),
        "figures.tex": latex.figures_as_latex(figures),
        "results.csv": records.results_csv(results),
        "confidence.csv": records.confidence_csv(results),
        "manifest.json": records.manifest_json(results, command),
        "report.html": as_html(results, drawn, title, command),
    }
    if any(cell.slices for one in results for cell in one.cells):
        texts["slices.csv"] = records.slices_csv(results)
    if any(one.searches for one in results):
        texts["trials.csv"] = records.experiment_trials_csv(results)
    own = _own_files(folder)
    _check_own(folder, [*texts, *pdfs], own)
    try:
        for name in own - {*texts, *pdfs}:
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise OrdrecError(f"Cannot replace the old {error.filename}: {error.strerror}.") from error
    # A file comes after the one that lists it, so that an interruption disowns none.
    for name, text in texts.items():
        files.write_text(folder / name, text)
    for name, pdf in pdfs.items():
        with files.replacing(folder / name) as temporary:
            temporary.write_bytes(pdf)
    return [folder / name for name in (*FILE_NAMES, *pdfs) if name in texts or name in pdfs]


def _check_own(folder: Path, names: Iterable[str], own: set[str]) -> None:
    remedy = f"Move it away, or choose another folder with {option('out')}."
    paths = {files.real(folder / name) for name in own}
    for name in names:
        files.check_own(folder / name, paths.__contains__, remedy)


def _own_files(folder: Path) -> set[str]:
    """The names of what the last report wrote in the folder."""

    def text(name: str, size: int = -1) -> str:
        with files.real(folder / name).open(encoding="utf-8", errors="replace") as file:
            return file.read(size)

    present = (name for name in FILE_NAMES if files.real(folder / name).is_file())
    own = {name for name in present if re.search(_SIGNS[name], text(name, 1 << 20))}
    try:
        last = json.loads(text(LISTING))["experiments"].values() if LISTING in own else []
    except ValueError:
        last = []
    if not any(one.get("searches") for one in last):
        own.discard("trials.csv")  # `tune` writes the same columns
    if not any(cell.get("slices") for one in last for cell in one["cells"]):
        own.discard("slices.csv")
    return own.union(latex.figure_files_in(text("figures.tex")) if "figures.tex" in own else ())
