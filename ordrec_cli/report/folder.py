"""Writing every format of a report into one folder."""

from pathlib import Path

from ordrec_cli.errors import OrdrecError
from ordrec_cli.experiment.results import Results
from ordrec_cli.report import latex, notes, records
from ordrec_cli.report.labels import labelled
from ordrec_cli.report.markdown import as_markdown
from ordrec_cli.report.page import as_html
from ordrec_cli.report.paper_tables import tables
from ordrec_cli.report.search_tables import summary_tables
from ordrec_cli.system import files

FILE_NAMES = (
    "tables.md",
    "tables.tex",
    "figures.tex",
    "results.csv",
    "slices.csv",
    "trials.csv",
    "results.json",
    "manifest.json",
    "report.html",
)


def write_report(results: list[Results], folder: Path, command: str) -> list[Path]:
    """Return the files written. `command` is the command line that made the results."""
    from ordrec_cli.report.figures import drawings  # matplotlib is slow to import

    # A file name that is not UTF-8 reaches the command line as characters that cannot be written.
    command = command.encode(errors="replace").decode()
    names, study = ", ".join(map(notes.data_name, results)), results[0].study
    title = f"{study}: {names}" if study else f"Results on {names}"
    all_tables = tables(results) + [table for one in results for table in summary_tables(one)]
    drawn = list(map(drawings, results))
    figures = [drawing for each in drawn for drawing in each]
    pdfs = {latex.figure_file(label): one.pdf for label, one in labelled(figures).items()}
    # Make every text first, so that a failure never leaves a mixture of two reports.
    texts = {
        "tables.md": as_markdown(all_tables, title, command),
        "tables.tex": latex.tables_as_latex(all_tables),
        "figures.tex": latex.figures_as_latex(figures),
        "results.csv": records.results_csv(results),
        "results.json": records.results_json(results, command),
        "manifest.json": records.manifest_json(results, command),
        "report.html": as_html(results, drawn, title, command),
    }
    if any(cell.slices for one in results for cell in one.cells):
        texts["slices.csv"] = records.slices_csv(results)
    if any(one.searches for one in results):
        texts["trials.csv"] = records.experiment_trials_csv(results)
    for name, pdf in pdfs.items():
        with files.replacing(folder / name) as temporary:
            temporary.write_bytes(pdf)
    _remove_stale(folder, {*texts, *pdfs})
    for name, text in texts.items():
        files.write_text(folder / name, text)
    return [folder / name for name in (*FILE_NAMES, *pdfs) if name in texts or name in pdfs]


def _remove_stale(folder: Path, current: set[str]) -> None:
    """Remove what only the last report had. Its list of figures tells them from a user's own."""
    listing = folder / "figures.tex"
    try:
        last = listing.read_text("utf-8", "replace") if listing.exists() else ""
        for name in {"slices.csv", "trials.csv", *latex.figure_files_in(last)} - current:
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise OrdrecError(f"Cannot replace the old {error.filename}: {error.strerror}.") from error
