"""Tables as LaTeX floats, to \\input into a paper."""

import re
from itertools import zip_longest

from ordrec_cli.report.table import Aside, Best, Table, Tied, one_line

PREAMBLE = r"""% Tables to \input. They need, in the preamble:
%   \usepackage[T1]{fontenc}
%   \usepackage{booktabs,graphicx}
% pdflatex prints a character that it lacks as its code point, instead of stopping.
\providecommand{\ordrecchar}[2]{\ifdefined\Umathchar#1\else
  \ifcsname u8:\detokenize{#1}\endcsname#1\else[U+#2]\fi\fi}
"""
MARKS: dict[type, str] = {Best: r"\textbf{%s}", Tied: r"\underline{%s}", Aside: r"\quad\emph{%s}"}
ESCAPES = {
    **{special: "\\" + special for special in "&%$#_{}"},
    **{special: f"{{{special}}}" for special in "[]*`"},  # after \\ or ! they would be syntax
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "–": r"\textendash{}",
    "†": r"\dag{}",
}


def as_latex(tables: list[Table]) -> str:
    return "\n".join([PREAMBLE, *map(_float, tables)])


def _float(table: Table) -> str:
    caption = re.sub(r"^Table \d+\. ", "", table.title)  # the document numbers its own tables
    headers = zip_longest(*(header.split("\n") for header in table.headers), fillvalue="")
    notes = table.notes + table.legend_with_marks("Bold", "Underlining")
    lines = [
        f"% {one_line(table.title)}",
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{_escape(caption)}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(table.headers) - 1)}}}",
        r"\toprule",
        *(_line(list(line)) for line in headers),
        r"\midrule",
        *map(_line, table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\par\smallskip\footnotesize\raggedright",
        *(rf"{_escape(note)}\par" for note in notes),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _line(cells: list[str]) -> str:
    texts = [MARKS.get(type(cell), "%s") % _escape(cell) for cell in cells]
    # A hyphen before a figure is a minus sign.
    return " & ".join(re.sub(r"^-(?=\d)", "$-$", text) for text in texts) + r" \\"


def _escape(text: str) -> str:
    escaped = "".join(map(_character, one_line(text)))
    return re.sub("-(?=-)", "-{}", escaped)  # or --tune would begin with a dash


def _character(character: str) -> str:
    if character in ESCAPES:
        return ESCAPES[character]
    code = ord(character)
    return character if code < 0x100 else rf"\ordrecchar{{{character}}}{{{code:04X}}}"
