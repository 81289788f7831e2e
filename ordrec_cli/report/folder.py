"""Writing every format of a report into one folder."""

from pathlib import Path

from ordrec_cli.errors import OrdrecError
from ordrec_cli.experiment.results import Results
from ordrec_cli.report import notes, records
from ordrec_cli.report.latex import as_latex
from ordrec_cli.report.markdown import as_markdown
from ordrec_cli.report.page import as_html
from ordrec_cli.report.paper_tables import tables
from ordrec_cli.report.search_tables import summary_tables
from ordrec_cli.system import files

FILE_NAMES = (
    "tables.md",
    "tables.tex",
    "results.csv",
    "trials.csv",
    "results.json",
    "manifest.json",
    "report.html",
)


def write_report(results: list[Results], folder: Path, command: str) -> list[Path]:
    """Return the files written. `command` is the command line that made the results."""
    # A file name that is not UTF-8 reaches the command line as characters that cannot be written.
    command = command.encode(errors="replace").decode()
    title = f"Results on {', '.join(map(notes.data_name, results))}"
    main_tables = tables(results)
    all_tables = main_tables + [table for one in results for table in summary_tables(one)]
    # Make every text first, so that a failure never leaves a mixture of two reports.
    texts = {
        "tables.md": as_markdown(all_tables, title, command),
        "tables.tex": as_latex(all_tables),
        "results.csv": records.results_csv(results),
        "results.json": records.results_json(results, command),
        "manifest.json": records.manifest_json(results, command),
        "report.html": as_html(results, main_tables, title, command),
    }
    if any(one.searches for one in results):
        texts["trials.csv"] = records.experiment_trials_csv(results)
    else:
        try:
            (stale := folder / "trials.csv").unlink(missing_ok=True)
        except OSError as error:
            raise OrdrecError(f"Cannot remove the old {stale}: {error.strerror}.") from error
    for name, text in texts.items():
        files.write_text(folder / name, text)
    return [folder / name for name in FILE_NAMES if name in texts]
