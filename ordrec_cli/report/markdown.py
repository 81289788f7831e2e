"""Tables as GitHub-flavoured Markdown."""

import re

from ordrec_cli.report.table import Aside, Best, Table, Tied, one_line

MARKS: dict[type, str] = {Best: "**{}**", Tied: "*{}*", Aside: "… {}"}


def as_markdown(tables: list[Table], title: str, command: str) -> str:
    # A fence must be longer than any run of backticks inside it.
    fence = "```" + max(re.findall("`+", command), key=len, default="")
    head = [f"# {_escape(title)}", "Made by:", f"{fence}\n{command}\n{fence}"]
    return "\n\n".join([*head, *map(_section, tables)]) + "\n"


def _section(table: Table) -> str:
    lines = [
        [_escape(header) for header in table.headers],
        [":--"] + ["--:"] * (len(table.headers) - 1),
        *(
            [MARKS.get(type(cell), "{}").format(_escape(cell)) for cell in row]
            for row in table.rows
        ),
    ]
    return "\n\n".join(
        [
            f"## {_escape(table.title)}",
            *map(_paragraph, table.notes),
            "\n".join(f"| {' | '.join(line)} |" for line in lines),
            *map(_paragraph, table.legend_with_marks("Bold", "Italic")),
        ]
    )


def _escape(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", one_line(text))


def _paragraph(text: str) -> str:
    """Also keep its first characters from starting a list or a rule."""
    return re.sub(r"^(\d+(?=[.)](?: |$))|(?=[-+]))", r"\1\\", _escape(text))
