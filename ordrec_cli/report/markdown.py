"""Tables as GitHub-flavoured Markdown."""

import re

from ordrec_cli.report.table import Aside, Best, Heading, TextTable, Tied, one_line, unmerged

MARKS: dict[type, str] = {Best: "**{}**", Tied: "*{}*", Aside: "… {}", Heading: "***{}***"}


def as_markdown(tables: list[TextTable], title: str, command: str) -> str:
    # A fence must be longer than any run of backticks inside it.
    fence = "```" + max(re.findall("`+", command), key=len, default="")
    head = [f"# {_escape(title)}", "Made by:", f"{fence}\n{command}\n{fence}"]
    return "\n\n".join([*head, *map(_section, tables)]) + "\n"


def _section(table: TextTable) -> str:
    rows = [
        [MARKS.get(type(cell), "{}").format(_escape(cell)) for cell in unmerged(row)]
        for row in table.rows
    ]
    alignment = [":--"] + ["--:"] * (len(table.headers) - 1)
    lines = [[_escape(header) for header in table.headers], alignment, *rows]
    body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    notes = map(_paragraph, table.notes)
    legend = map(_paragraph, table.legend_with_marks("Bold", "Italic"))
    return "\n\n".join([f"## {_escape(table.full_title)}", *notes, body, *legend])


def _escape(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", one_line(text))


def _paragraph(text: str) -> str:
    """Also keep its first characters from starting a list or a rule."""
    return re.sub(r"^(\d+(?=[.)](?: |$))|(?=[-+]))", r"\1\\", _escape(text))
