import gc
import json

import pytest
from click.testing import CliRunner
from planted import planted_data, rows_of

from ordrec_cli.cli import main
from ordrec_cli.store.data import save_data


def pytest_collection_finish():
    gc.freeze()  # or every full collection would search all the libraries again


class Shell:
    """Runs `ordrec` commands in this process."""

    def __call__(self, *words):
        result = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    def json(self, *words):
        return json.loads(self(*words, "--json").stdout)

    def error(self, *words):
        """The message of a command that must fail with no traceback."""
        result = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
        assert result.exit_code != 0, result.output
        return " ".join(result.stderr.split())


@pytest.fixture
def ordrec(tmp_path, monkeypatch):
    """The command line, in an empty folder."""
    from ordrec_cli.report import canvas  # here, since pytest's parent process needs no matplotlib

    monkeypatch.chdir(tmp_path)
    # Embedding TrueType takes half the time of a report. The tests of reports cover it.
    monkeypatch.setitem(canvas.STYLE, "pdf.fonttype", 3)
    return Shell()


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes most of a small experiment's time. For tests that never look at a figure."""
    monkeypatch.setattr("ordrec_cli.report.figures.drawings", lambda results: [])


@pytest.fixture(scope="session")
def data():
    return planted_data(120, 60, 30)


@pytest.fixture
def data_file(data, tmp_path):
    save_data(data, tmp_path / "data.h5")
    return tmp_path / "data.h5"


@pytest.fixture
def table(data, tmp_path):
    """All the ratings of `data`, as a CSV file."""
    rows = [row for split in data.splits.values() for row in rows_of(split)]
    lines = [f"u{user},i{item},{level + 1}\n" for user, item, level in rows]
    (tmp_path / "ratings.csv").write_text("user,item,rating\n" + "".join(lines))
    return tmp_path / "ratings.csv"
