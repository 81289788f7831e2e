"""LaTeX that is ready to paste: labels, figure files, and pages that nothing runs off."""

import re
import shutil
import subprocess
from dataclasses import replace
from unittest.mock import patch

import matplotlib
import pytest
from made_results import awkward_study, make_results
from matplotlib import font_manager
from matplotlib.font_manager import FontProperties

from ordrec_cli.errors import OrdrecError
from ordrec_cli.report import canvas
from ordrec_cli.report.folder import write_report
from ordrec_cli.report.labels import labelled
from ordrec_cli.report.latex import tables_as_latex
from ordrec_cli.report.table import Aside, TextTable, heading


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper") / "out"
    with patch.dict(canvas.STYLE, {"pdf.fonttype": 3}):  # quicker to embed
        write_report(awkward_study(), folder, "")
    return folder


def one_figure(name):
    results = make_results()
    cells = [replace(one, curve=[], reliability=[], confidence=None) for one in results.cells]
    return [replace(results, name=name, cells=cells)]


def test_labels_are_plain_and_never_clash():
    keys = ["Café_1 data", "cafe 1 data", "cafe-1 data 2", "../映画 data", "x" * 300 + " data"]
    assert list(labelled(TextTable("", [], [], key=key) for key in keys)) == [
        *("cafe-1-data", "cafe-1-data-2", "cafe-1-data-2-2", "data", "x" * 95 + "-data")
    ]


def test_every_float_has_a_label_and_every_figure_a_file(folder):
    tables, figures = ((folder / f"{one}.tex").read_text("utf-8") for one in ("tables", "figures"))
    labels = re.findall(r"\\label\{(.*)\}", tables + figures)
    assert len(set(labels)) == (tables + figures).count(r"\caption{")
    assert {"tab:summary", "tab:accuracy", "tab:accuracy-2", "fig:scales-2"} <= set(labels)
    included = re.findall(r"\\includegraphics.*\{(.*)\}", figures)
    assert len(included) == 12
    assert {folder / name for name in included} == set((folder / "figures").iterdir())


def test_a_long_table_is_cut_between_rows_and_repeats_its_heading():
    rows = [row for n in range(20) for row in ([f"row {n}", "1"], [Aside("aside"), "2"])]
    latex = tables_as_latex(
        [TextTable("Long", ["a", "b"], [heading("Head", 2), *rows], key="long")]
    )
    _, first, second = latex.split(r"\begin{table}")
    assert r"\label{tab:long}" in first and r"\label{tab:long:2}" in second
    assert "(part 2 of 2)" in second and "{Head}} \\\\\nrow 15 &" in second
    assert re.findall(r"row (\d+)", latex) == list(map(str, range(20)))


@pytest.mark.slow
def test_figures_keep_their_bytes_and_only_the_last_reports_are_removed(tmp_path, monkeypatch):
    figures = tmp_path / "figures"
    figures.mkdir()
    (figures / "own.pdf").write_bytes(b"")
    (tmp_path / "figures.tex").write_text(r"\includegraphics{figures/own.pdf}")
    with pytest.raises(OrdrecError, match=r"figures\.tex exists"):
        write_report(one_figure("old"), tmp_path, "")
    (tmp_path / "figures.tex").unlink()
    write_report(one_figure("old"), tmp_path, "")
    before = (figures / "old-levels.pdf").read_bytes()
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1000000000")  # matplotlib's clock
    write_report(one_figure("new"), tmp_path, "")
    assert sorted(path.name for path in figures.iterdir()) == ["new-levels.pdf", "own.pdf"]
    assert (figures / "new-levels.pdf").read_bytes() == before
    assert b"/Type3" not in before


def test_figures_take_what_their_own_font_lacks_from_another():
    with canvas.styled("Ordinal é Ж"):
        assert matplotlib.rcParams["font.family"] == ["sans-serif"]
    with canvas.styled("ℊ"):  # matplotlib ships other fonts that have this letter
        _, further = matplotlib.rcParams["font.family"]
    path = font_manager.findfont(FontProperties(family=[further]))
    assert ord("ℊ") in font_manager.get_font(path).get_charmap()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_it_compiles_with_the_packages_that_it_names_and_fits_the_page(folder):
    tables = (folder / "tables.tex").read_text("utf-8")
    packages = "".join(re.findall(r"^% +(\\usepackage.*)", tables, re.MULTILINE))
    (folder.parent / "paper.tex").write_text(
        rf"\documentclass{{article}}{packages}\graphicspath{{{{out/}}}}\begin{{document}}"
        r"{\raggedright\sloppy\listoftables} See \ref{tab:summary}."
        r"\input{out/tables}\input{out/figures}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "paper"]
    for _ in range(2):  # the second pass reads the captions and labels back
        run = subprocess.run(command, cwd=folder.parent, capture_output=True, check=False)
        log = run.stdout.decode(errors="replace")
        assert run.returncode == 0, log[-1000:]
    assert not re.findall("(?:Overfull|Float too large|.*undefined|.*multiply).*", log)
