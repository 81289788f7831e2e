"""Tables and figures as LaTeX floats, to \\input into a paper."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from ordrec_cli.report.drawing import Drawing
from ordrec_cli.report.labels import labelled
from ordrec_cli.report.table import Aside, Best, Heading, TextTable, Tied, one_line, spans

PREAMBLE = r"""% To \input. It needs, in the preamble:
%   \usepackage[T1]{fontenc}
%   \usepackage{booktabs,graphicx}
% pdflatex prints a character that it lacks as its code point, instead of stopping.
\providecommand{\ordrecchar}[2]{\ifdefined\Umathchar#1\else
  \ifcsname u8:\detokenize{#1}\endcsname#1\else[U+#2]\allowbreak\fi\fi}
"""
FIND_FIGURES = r"% From another folder, it also needs \graphicspath{{THIS/FOLDER/}}." + "\n"
MARKS: dict[type, str] = {
    Best: r"\textbf{%s}",
    Tied: r"\underline{%s}",
    Aside: r"\quad\emph{%s}",
    Heading: r"\emph{%s}",
}
ESCAPES = {
    **{special: "\\" + special for special in "&%$#_{}"},
    **{special: f"{{{special}}}" for special in "[]*"},  # after \\ they would be syntax
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "`": r"\textasciigrave{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "–": r"\textendash{}",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
}
LINES_PER_FLOAT = 30  # with a caption and notes, they fill a page of the article class
FLOATS_AT_ONCE = 24  # LaTeX stops if over 52 wait for a page, and a paper may input two files
LONG_NAME = 36  # characters; a longer name is folded, or it would shrink the whole table
LONG_WORD = 30  # characters; a longer word, such as an address, may break anywhere


def tables_as_latex(tables: list[TextTable]) -> str:
    floats = [one for label, table in labelled(tables).items() for one in _floats(table, label)]
    return _file(PREAMBLE, floats)


def figures_as_latex(drawings: list[Drawing]) -> str:
    floats = [_figure(drawing, label) for label, drawing in labelled(drawings).items()]
    return _file(PREAMBLE + FIND_FIGURES, floats)


def figure_file(label: str) -> str:
    return f"figures/{label}.pdf"


def figure_files_in(latex: str) -> list[str]:
    """The files that a text from `figures_as_latex` includes. Any other text has none."""
    return re.findall(r"\{(figures/[a-z0-9-]+\.pdf)\}", latex) if FIND_FIGURES in latex else []


def _file(head: str, floats: list[str]) -> str:
    starts = range(0, len(floats), FLOATS_AT_ONCE)
    groups = ("\n".join(floats[start : start + FLOATS_AT_ONCE]) for start in starts)
    return head + "\n" + "\n\\clearpage\n\n".join(groups)


def _figure(drawing: Drawing, label: str) -> str:
    size = rf"width={drawing.share_of_line:.2f}\linewidth,height=0.8\textheight,keepaspectratio"
    lines = [
        r"\begin{figure}[htbp]",
        r"\centering\sloppy",
        rf"\includegraphics[{size}]{{{figure_file(label)}}}",
        _caption(f"{drawing.title}. {drawing.caption}"),
        rf"\label{{fig:{label}}}",
        r"\end{figure}",
    ]
    return "\n".join(lines) + "\n"


def _floats(table: TextTable, label: str) -> Iterator[str]:
    """A float cannot break across pages, so a long table becomes several."""
    headers = zip_longest(*(header.split("\n") for header in table.headers), fillvalue="")
    head = [_line(list(line)) for line in headers]
    notes = table.notes + table.legend_with_marks("Bold", "Underlining")
    parts = _parts(table.rows)
    for number, rows in enumerate(parts, 1):
        lines = [
            f"% {one_line(table.full_title)}",
            r"\begin{table}[htbp]",
            r"\centering\sloppy",
            _caption(table.title + f" (part {number} of {len(parts)})" * (len(parts) > 1)),
            rf"\label{{tab:{label}{f':{number}' * (number > 1)}}}",
            r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(table.headers) - 1)}}}",
            r"\toprule",
            *head,
            r"\midrule",
            *_body(rows),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\par\smallskip\footnotesize\raggedright",
            *(rf"{_escape(note)}\par" for note in notes),
            r"\end{table}",
        ]
        yield "\n".join(lines) + "\n"


def _parts(rows: list[list[str]]) -> list[list[list[str]]]:
    """Rows that fit a page. An aside stays with its row, and each part repeats its heading."""
    parts: list[list[list[str]]] = [[]]
    heading: list[list[str]] = []
    for row in rows:
        if isinstance(row[0], Heading):
            heading = [row]
            continue
        lines = sum(1 + _width(one[0]) // (LONG_NAME + 1) for one in parts[-1])
        if lines >= LINES_PER_FLOAT and not isinstance(row[0], Aside):
            parts.append([])
        parts[-1] += [one for one in heading if one not in parts[-1]] + [row]
    return parts


def _width(text: str) -> int:
    """In characters, at worst: pdflatex may have to print code points."""
    return sum(1 if ord(one) < 0x180 or one in ESCAPES else len("[U+0000]") for one in text)


def _caption(title: str) -> str:
    return rf"\caption{{{_escape(title)}}}"


def _body(rows: list[list[str]]) -> Iterator[str]:
    for index, row in enumerate(rows):
        if index and isinstance(row[0], Heading):
            yield r"\midrule"
        yield _line(row)


def _line(cells: list[str]) -> str:
    texts = []
    for cell, span in spans(cells):
        text = MARKS.get(type(cell), "%s") % _escape(cell)
        text = re.sub(r"^-(?=\d)", "$-$", text)  # a hyphen before a figure is a minus sign
        if _width(cell) > LONG_NAME:
            text = rf"\parbox[t]{{19em}}{{\raggedright {text}\strut}}"
        side = "l" if isinstance(cell, Heading) else "c"
        texts.append(text if span == 1 else rf"\multicolumn{{{span}}}{{{side}}}{{{text}}}")
    return " & ".join(texts) + r" \\"


def _escape(text: str) -> str:
    escaped = " ".join(
        (r"\allowbreak{}" * (len(word) > LONG_WORD)).join(map(_character, word))
        for word in one_line(text).split(" ")
    )
    return re.sub("-(?=-)", "-{}", escaped)  # or --tune would begin with a dash


def _character(character: str) -> str:
    if character in ESCAPES:
        return ESCAPES[character]
    code = ord(character)
    return character if code < 0x100 else rf"\ordrecchar{{{character}}}{{{code:04X}}}"
