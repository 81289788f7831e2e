"""The HTML report: one file, with no scripts and nothing to fetch."""

import base64
import json
from importlib.resources import files

from ordrec_cli.evaluation.names import title_of
from ordrec_cli.experiment.results import Results
from ordrec_cli.report import notes
from ordrec_cli.report.drawing import Drawing
from ordrec_cli.report.heat_maps import heat_maps
from ordrec_cli.report.paper_tables import own_tables, shared_tables
from ordrec_cli.report.search_tables import summary_tables
from ordrec_cli.report.table import one_line, spans


def as_html(
    results: list[Results],
    drawings: list[list[Drawing]],
    title: str,
    command: str,
) -> str:
    """`drawings` holds a list for each of the results."""
    import jinja2  # it is slow to import, and `ordrec tune` uses this package without it

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        one_line=one_line, spans=spans, mark=_mark, data_address=_data_address
    )
    template = files("ordrec_cli.report").joinpath("report.html").read_text(encoding="utf-8")
    experiments = [
        {
            "name": notes.data_name(one),
            "caveats": notes.caveats(one),
            "tables": own_tables(one),
            "drawings": drawn,
            "searches": [
                (summary, title_of(search.metric, one.statistics.numeric), heat_maps(search))
                for summary, search in zip(summary_tables(one), one.searches.values(), strict=True)
            ],
            "manifest": json.dumps(one.manifest, indent=2, ensure_ascii=False),
        }
        for one, drawn in zip(results, drawings, strict=True)
    ]
    return environment.from_string(template).render(
        title=title, command=command, tables=shared_tables(results), experiments=experiments
    )


def _mark(cell: str) -> str:
    """The cell's class in the style sheet: best, tied, aside or heading."""
    return "" if type(cell) is str else type(cell).__name__.lower()


def _data_address(svg: str) -> str:
    """As an image of its own, a drawing shares no ids or styles with the others."""
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
