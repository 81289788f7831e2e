"""How figures are styled and saved. Importing this module imports matplotlib, which is slow."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ordrec_cli.experiment.results import Results
from ordrec_cli.report import notes
from ordrec_cli.report.drawing import Drawing
from ordrec_cli.report.table import one_line

STYLE = {
    "text.parse_math": False,  # a user's $ is a dollar sign
    "svg.fonttype": "none",  # the browser draws the text, and has more scripts than matplotlib
    "svg.hashsalt": "ordrec",  # the same results give the same file
    "pdf.fonttype": 42,  # TrueType, since publishers refuse the default, Type 3
    "font.size": 9,
    "axes.titlesize": 9,
    "figure.titlesize": 10,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
FULL_WIDTH = 6.6  # inches: about the line of a one-column paper
PANELS_ACROSS = 3


@contextmanager
def styled(users_text: str) -> Iterator[None]:
    """Figures are drawn and saved within this. `users_text` holds all that they may have to say."""
    # Starting from the default style keeps a user's matplotlibrc, such as usetex, out of it.
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        warnings.filterwarnings("ignore", "Matplotlib currently does not support")
        if further := list(_further_fonts(users_text)):
            # matplotlib would embed an OpenType font as TrueType, which makes a faulty PDF.
            matplotlib.rcParams.update({"font.family": ["sans-serif", *further], "pdf.fonttype": 3})
        if "font.enable_last_resort" in matplotlib.rcParams:
            # From 3.11, that font's boxes stand for lacking characters, at a second for each PDF.
            matplotlib.rcParams["font.enable_last_resort"] = False
        yield


def _further_fonts(text: str) -> Iterator[str]:
    """Installed fonts that have the characters which matplotlib's own font lacks."""
    plain = [one for one in font_manager.fontManager.ttflist if one.weight == 400]
    names = {one.name for one in plain if one.style == "normal" and "Last Resort" not in one.name}
    lacking = set(map(ord, one_line(text))) - _characters("sans-serif")
    for name in sorted(names, key=lambda name: ("Sans" not in name, name)):
        if not lacking:
            return
        if has := lacking & _characters(name):
            lacking -= has
            yield name


def _characters(family: str) -> set[int]:
    path = font_manager.findfont(font_manager.FontProperties(family=[family]))
    try:
        return set(font_manager.get_font(path).get_charmap())
    except (OSError, RuntimeError):  # a font of bitmaps, as for coloured emoji
        return set()


def panels(count: int, height: float = 2.4) -> tuple[Figure, list[Axes]]:
    across = min(count, PANELS_ACROSS)
    down = math.ceil(count / across)
    figure = Figure((FULL_WIDTH if count > 1 else 3.6, height * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, index + 1) for index in range(count)]


def short(text: str, width: int = 24) -> str:
    """On at most two lines of this many characters."""
    return textwrap.fill(one_line(text), width, max_lines=2, placeholder="…")


def finished(figure: Figure, results: Results, key: str, title: str, caption: str) -> Drawing:
    if results.statistics.origin.simulated:  # so that a copy without the caption still says so
        figure.suptitle(short(notes.data_name(results), int(11 * figure.get_figwidth())))
    svg, pdf = io.StringIO(), io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    figure.set_layout_engine("none")  # the layout takes most of the time, and is done
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    share = figure.get_figwidth() / FULL_WIDTH
    caption = " ".join([caption, *notes.first_fold(results)])
    return Drawing(f"{results.name} {key}", title, caption, svg.getvalue(), pdf.getvalue(), share)
